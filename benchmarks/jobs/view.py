"""`view` on an 80 by 24 pseudo-terminal: the time to its first screen, to its findings and to a filter's matches."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from terminals import on_terminal

PACKETS = 10_000_000
FIRST_SCREEN_SECONDS, PEAK_MB = 1, 300


def _session(path: Path, packets: int, naks: int) -> tuple[float, float, float, float]:
    started = time.perf_counter()
    with on_terminal([*RDMASCOPE, "view", path]) as session:
        session.expect("psn=")
        session.expect("0030  ")  # the bytes are the last pane to fill
        first = time.perf_counter() - started
        session.expect("Findings (")
        analysed = time.perf_counter() - started
        session.type("G")
        session.expect(f"{packets} ")
        typed = time.perf_counter()
        session.type("/aeth.syndrome.opcode == NAK\r")
        session.expect(f" {naks:,} of {packets:,} packets ")
        searched = time.perf_counter() - typed
        session.type("q")
        session.drain()
        _, status, usage = os.wait4(session.process.pid, 0)
        check("the exit status", status, 0)
    return first, analysed, searched, usage.ru_maxrss / 1024


def run(bench: Bench) -> Iterator[Row]:
    path, truth = bench.synthetic(bench.count(PACKETS))
    sessions = [_session(path, truth["packets"], truth["naks"]) for _ in range(bench.repeats)]
    first, analysed, searched = (min(figures[at] for figures in sessions) for at in range(3))
    peak_mb, subject = max(figures[3] for figures in sessions), f"{truth['packets']:,} packets"
    floor = f"under {FIRST_SCREEN_SECONDS} s"
    yield Row(f"`view`, first screen, {subject}", f"{first:.2f} s", floor=floor, met=first < FIRST_SCREEN_SECONDS)
    yield Row("`view`, all indexed and analysed", f"{analysed:.2f} s")
    yield Row("`view`, a filter over all", f"{searched:.2f} s")
    yield Row("`view`, peak memory", f"{peak_mb:.0f} MB", floor=f"under {PEAK_MB} MB", met=peak_mb < PEAK_MB)
