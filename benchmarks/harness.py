"""Times whole commands, start-up included. A module in jobs/ has `run(bench)`, which yields `Row`s.

One whose parts can run alone names them in `CASES`, and asks `bench.wants`.
"""

import compileall
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

RDMASCOPE = [sys.executable, "-m", "rdmascope"]
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str

    def scaled(self, factor: float) -> "Timing":
        return Timing(self.seconds * factor, self.cpu_seconds * factor, self.peak_mb, self.output)


@dataclass(frozen=True)
class Row:
    """One line of the results. `met` is None where there is no floor to meet."""

    job: str
    ours: str
    peer: str = ""
    result: str = ""
    floor: str = ""
    met: bool | None = None


def versus(job: str, ours: Timing, peer_name: str, peer: Timing, floor: float | None = None) -> Row:
    ratio = peer.seconds / ours.seconds
    return Row(
        job,
        f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB",
        f"{peer_name}: {peer.seconds:.2f} s",
        f"{ratio:.3g}x",
        f"{floor:g}x" if floor else "",
        ratio >= floor if floor else None,
    )


def compile_package() -> None:
    """As an install does. Under PYTHONDONTWRITEBYTECODE, every timed run would otherwise compile its modules."""
    (folder,) = importlib.util.find_spec("rdmascope").submodule_search_locations
    if not compileall.compile_dir(folder, quiet=1):
        raise SystemExit(f"cannot compile the bytecode of {folder}")


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"wrong answer: {what} is {found}, and should be {expected}")


@dataclass(frozen=True)
class Bench:
    work: Path
    scale: float  # 1 is the published size
    repeats: int
    cases: Collection[str] = ()  # of a job that lists `CASES`; none means all

    def wants(self, case: str) -> bool:
        return not self.cases or case in self.cases

    def count(self, published: int) -> int:
        return max(1, round(published * self.scale))

    def time(self, command: Command, *, keep_output: bool = False, repeats: int | None = None) -> Timing:
        """The median of several runs."""
        return self.in_turns(command, keep_output=keep_output, repeats=repeats)[0]

    def in_turns(self, *commands: Command, keep_output: bool = False, repeats: int | None = None) -> list[Timing]:
        """The median run of each. They take turns, so that a slow spell of the machine falls on all alike."""
        rounds = [[_once(command, keep_output) for command in commands] for _ in range(repeats or self.repeats)]
        return [sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True)]

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input file, made once and kept in the work folder."""
        path = self.work / name
        if not path.exists():
            make(partial := path.with_name(f"partial-{name}"))
            partial.rename(path)
        return path

    def synthetic(self, packets: int, *options: str) -> tuple[Path, dict[str, int]]:
        """A capture from make_capture.py, and that generator's own counts."""
        name = "_".join([str(packets), *(option.lstrip("-") for option in options)])
        truth = self.work / f"{name}.json"
        generate = [sys.executable, str(Path(__file__).with_name("make_capture.py")), "--packets", str(packets)]
        path = self.made(
            f"{name}.pcap", lambda out: truth.write_bytes(subprocess.check_output([*generate, *options, str(out)]))
        )
        return path, json.loads(truth.read_text())


def _once(command: Command, keep_output: bool) -> Timing:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as peak:
        # A child of this process would start with this process's peak memory as its own; one of GNU time does not.
        command = ["time", "-f", "%M", "-o", peak.name, *command]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output if keep_output else subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed: {errors.read().decode(errors='replace')}")
        output.seek(0)
        return Timing(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024, output.read().decode())
