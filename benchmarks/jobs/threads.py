"""`analyze` on one core and on two, and the share of its work that no number of cores divides."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check
from jobs.core import beside_tshark, check_report, inputs

STAGES = Path(__file__).resolve().parents[1] / "stages.py"
SERIAL = ("start-up", "judging")
SHARED_BY = {"decoding": 4}  # reading counts as one thread's, as its indexing is
# Start-up and judging, with these stages shared perfectly between two cores, and the others free.
BOUNDS = {
    "if following and accounting were free": ("reading", "decoding", "labelling", "topics", "recording"),
    "if all before them were free": ("following", "lanes", "accounting"),
}


def run(bench: Bench) -> Iterator[Row]:
    path, truth, short, factor = inputs(bench)
    first, second = sorted(os.sched_getaffinity(0))[:2]
    analyze = [*RDMASCOPE, "analyze", path, "--json"]
    commands = [
        ["taskset", "-c", f"{first}", *analyze, "--threads", "1"],
        ["taskset", "-c", f"{first},{second}", *analyze],
        [sys.executable, STAGES, path],
    ]
    one, two, staged, tshark = beside_tshark(bench, commands, short, factor, "-q", "-z", "io,stat,0", keep_output=True)
    check_report(one.output, truth)
    check("whether the two reports are the same", one.output == two.output, True)
    yield Row("`analyze`, one core", f"{one.seconds:.2f} s, {one.peak_mb:.0f} MB")
    gain = f"{one.seconds / two.seconds:.2f}x one core"
    yield Row("`analyze`, two cores", f"{two.seconds:.2f} s, {two.peak_mb:.0f} MB", result=gain)

    stages, crew = json.loads(staged.output).values()
    total = sum(stages.values())
    yield Row("Each stage's share of the work", ", ".join(f"{name} {own / total:.0%}" for name, own in stages.items()))
    for title, names in BOUNDS.items():
        seconds = sum(stages[name] for name in SERIAL) + sum(stages[name] for name in names) / 2
        peer = f"tshark: {tshark.seconds:.2f} s"
        yield Row(f"A bound for two cores: {title}", f"{seconds:.2f} s", peer, f"{tshark.seconds / seconds:.3g}x")
    stages["following"] += crew  # that stage waits for the lanes
    slowest = max(own / SHARED_BY.get(name, 1) for name, own in stages.items() if name not in (*SERIAL, "lanes"))
    share = (sum(stages[name] for name in SERIAL) + slowest) / total
    yield Row("Serial share: start-up, judging and the slowest stage", f"{share:.0%}")
    yield Row(
        "16 cores: an estimate from that share", f"{one.seconds * share:.2f} s", result=f"{1 / share:.1f}x one core"
    )
