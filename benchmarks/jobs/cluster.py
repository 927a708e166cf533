"""`analyze --each` on a real Dask scheduler: 1 worker against 2, and 100 files against 1,000."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from harness import RDMASCOPE, Bench, Row, Timing, check

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PACKETS_A_FILE = 10_000


def _start(stack: ExitStack, folder: Path, *words: str) -> None:
    command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", "scheduler.json"]
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)


def run(bench: Bench) -> Iterator[Row]:
    capture, truth = bench.synthetic(PACKETS_A_FILE, "--flows", "4", "--loss", "0.001")
    few, many = bench.count(100), bench.count(1000)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = [folder / f"node-{number}.pcap" for number in range(many)]
        for file in files:
            file.symlink_to(capture.resolve())

        def timed(count: int, *options: str) -> Timing:
            command = [*RDMASCOPE, "analyze", "--each", *files[:count], "--json", *options]
            timing = bench.time(command, keep_output=True, repeats=1)
            naks = [report["totals"]["naks"] for report in json.loads(timing.output)["reports"]]
            check("each file's NAKs", naks, [truth["naks"]] * count)
            return timing

        def row(count: int, where: str, timing: Timing, result: str = "") -> Row:
            job = f"`analyze --each`, {count:,} files of {PACKETS_A_FILE:,} packets, {where}"
            return Row(job, f"{timing.seconds:.2f} s, {timing.peak_mb:.0f} MB", result=result)

        yield row(few, "no Dask", timed(few))
        _start(stack, folder, "scheduler", "--port", "0")
        client = stack.enter_context(Client(scheduler_file=str(folder / "scheduler.json")))
        cluster = "--cluster", client.scheduler.address
        timings = []
        for workers in (1, 2):
            _start(stack, folder, "worker", "--nthreads", "1", "--no-nanny")
            client.wait_for_workers(workers, timeout=60)
            timed(min(4, many), *cluster)  # a worker imports rdmascope with its first task
            timings.append(timed(many, *cluster))
        one, two = timings
        yield row(many, "1 worker", one)
        yield row(many, "2 workers", two, f"{one.seconds / two.seconds:.2f}x 1 worker")
        small = timed(few, *cluster)
        yield row(few, "2 workers", small, f"{many:,} take {two.seconds / small.seconds:.1f}x as long")
