"""Analysing, filtering, printing and exporting 10 million packets, beside tshark and tcpdump."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import RDMASCOPE, Bench, Command, Row, Timing, check, versus

LAB = Path(__file__).resolve().parents[2] / "tests/captures/lab"
LOSS = ("--loss", "0.001")
MEMORY_MB = 150
NUMPY_ALONE = [sys.executable, "-c", "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; import numpy; os._exit(0)"]
FIELDS = ("frame.time_epoch", "infiniband.bth.destqp", "infiniband.bth.psn")
NAKS = "infiniband.aeth.syndrome == 0x60"
# The same test in BPF: an RC ACKNOWLEDGE with that syndrome, over IPv4 or IPv6, with or without a VLAN tag.
_UNTAGGED = "(udp dst port 4791 and ((ip and udp[8] == 17 and udp[20] == 0x60) or (ip6[48] == 17 and ip6[60] == 0x60)))"
NAKS_IN_BPF = f"{_UNTAGGED} or (vlan and {_UNTAGGED})"


def check_report(text: str, truth: dict[str, int]) -> None:
    report = json.loads(text)
    for name, expected in truth.items():
        check(name, (report["capture"] | report["totals"])[name], expected)
    losses = sum(finding["count"] for finding in report["findings"] if finding["code"] == "packet-loss")
    check("packet-loss", losses, truth["naks"])


def beside_tshark(
    bench: Bench, commands: Sequence[Command], short: Path, factor: float, *options: str, keep_output: bool = False
) -> list[Timing]:
    """The commands, and last tshark on a shorter file, scaled to the whole one. Its start-up is counted once."""
    tshark = ["tshark", "-n", "-r", short, *options]
    *others, start_up, run = bench.in_turns(*commands, [*tshark, "-c", "1"], tshark, keep_output=keep_output)
    return [*others, run.scaled((start_up.seconds + (run.seconds - start_up.seconds) * factor) / run.seconds)]


def inputs(bench: Bench) -> tuple[Path, dict[str, int], Path, float]:
    """The capture and its counts; a shorter one for tshark, and how many times shorter."""
    path, truth = bench.synthetic(bench.count(10_000_000), *LOSS)
    short, short_truth = bench.synthetic(bench.count(300_000), *LOSS)
    return path, truth, short, truth["packets"] / short_truth["packets"]


def _memory(job: str, *timings: Timing) -> Row:
    peak = max(timing.peak_mb for timing in timings)
    return Row(f"{job}, peak memory", f"{peak:.0f} MB", floor=f"{MEMORY_MB} MB", met=peak <= MEMORY_MB)


def _analyze(bench: Bench) -> Iterator[Row]:
    path, truth, short, factor = inputs(bench)
    check_report(bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True, repeats=1).output, truth)
    analyze, peer = beside_tshark(bench, [[*RDMASCOPE, "analyze", path]], short, factor, "-q", "-z", "io,stat,0")
    yield versus("`analyze`", analyze, "`tshark -q -z io,stat,0`", peer, floor=100)
    yield _memory("`analyze`", analyze)
    tenth, _ = bench.synthetic(bench.count(1_000_000), *LOSS)
    smaller = bench.time([*RDMASCOPE, "analyze", tenth])
    growth, swelling = analyze.seconds / smaller.seconds, analyze.peak_mb / smaller.peak_mb
    yield Row(
        "`analyze`, a tenth of the packets",
        f"{smaller.seconds:.2f} s, {smaller.peak_mb:.0f} MB",
        result=f"ten times takes {growth:.2g}x the time, {swelling:.2f}x the memory",
        floor="12x, flat",
        met=growth <= 12 and swelling <= 1.2,
    )


def _filter(bench: Bench) -> Iterator[Row]:
    path, truth, short, factor = inputs(bench)
    counters = [*RDMASCOPE, "dump", path, "--count", "-Y", NAKS], ["tcpdump", "--count", "-r", path, NAKS_IN_BPF]
    count, tcpdump, peer = beside_tshark(bench, counters, short, factor, "-Y", NAKS, keep_output=True)
    check("matches", int(count.output), truth["naks"])
    check("tcpdump's matches", int(tcpdump.output.split()[0]), truth["naks"])
    yield versus("`dump -Y --count`", count, "`tshark -Y`", peer, floor=100)
    yield versus("`dump -Y --count`, beside BPF", count, "tcpdump's BPF", tcpdump, floor=1)
    yield _memory("`dump -Y --count`", count)


def _text(bench: Bench) -> Iterator[Row]:
    path, _, short, factor = inputs(bench)
    columns = [word for field in FIELDS for word in ("-e", field)]
    exporters = [*RDMASCOPE, "dump", short, *columns], ["tshark", "-n", "-r", short, "-c5000", "-Tfields", *columns]
    rows, tshark_rows = (run.output.splitlines() for run in bench.in_turns(*exporters, keep_output=True, repeats=1))
    check("exported PSNs", [row.split()[2] for row in rows[:5000]], [row.split()[2] for row in tshark_rows])
    check("lines", bench.time([*RDMASCOPE, "dump", short], keep_output=True, repeats=1).output.count("\n"), len(rows))
    lines, peer = beside_tshark(bench, [[*RDMASCOPE, "dump", path]], short, factor)
    yield versus("`dump`", lines, "tshark's lines", peer, floor=15)
    export, peer = beside_tshark(bench, [[*RDMASCOPE, "dump", path, *columns]], short, factor, "-Tfields", *columns)
    yield versus("`dump -e`, three fields", export, "`tshark -T fields`", peer, floor=50)
    yield _memory("`dump` and `dump -e`", lines, export)


def _start_up(bench: Bench) -> Iterator[Row]:
    small = LAB / "rping_v4.pcap"
    tshark = ["tshark", "-n", "-r", small]
    commands = [*RDMASCOPE, "analyze", small], NUMPY_ALONE, [*tshark, "-q", "-z", "io,stat,0"]
    analyze, numpy, peer = bench.in_turns(*commands, repeats=11)
    yield versus("`analyze`, 53 packets", analyze, "tshark", peer, floor=2)
    yield versus("Python that only imports NumPy", numpy, "tshark", peer)
    dump, peer = bench.in_turns([*RDMASCOPE, "dump", small], tshark, repeats=11)
    yield versus("`dump`, 53 packets", dump, "tshark", peer, floor=1)


CASES = {"analyze": _analyze, "filter": _filter, "text": _text, "start-up": _start_up}


def run(bench: Bench) -> Iterator[Row]:
    for name, case in CASES.items():
        if bench.wants(name):
            yield from case(bench)
