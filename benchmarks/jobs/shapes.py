"""`analyze` on each shape of traffic that benchmarks/shapes.py writes, beside `tshark -q -z io,stat,0`."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus
from jobs.core import beside_tshark
from shapes import SHAPES, generate, round_of

CASES = (*SHAPES, "ecmp-growth", "top")
STEADY_PACKETS, STEADY_FLOOR = 4_000_000, 15
FRESH_PACKETS, FRESH_FLOOR, FRESH_MB = 1_000_000, 1.5, 500
TSHARK_PACKETS = 200_000
FEWEST_PACKETS = 20_000  # many rounds for each connection, at any scale

# `--json` would also write out every connection, which takes longer than finding them.
_TOTALS = "import json, sys, rdmascope; print(json.dumps({'totals': rdmascope.open(sys.argv[1]).analyze().totals}))"


@contextmanager
def _capture(bench: Bench, shape: str, packets: int, flows: int = 256) -> Iterator[tuple[Path, dict]]:
    """Deleted after use, as all the shapes together would take 8 GB."""
    with tempfile.NamedTemporaryFile(suffix=".pcap", dir=bench.work) as file:
        truth = generate(shape, packets, file, flows)
        file.flush()
        yield Path(file.name), truth


def _packets(bench: Bench, published: int) -> int:
    return max(FEWEST_PACKETS, bench.count(published))


def _check_totals(shape: str, printed: str, truth: dict) -> None:
    totals = json.loads(printed)["totals"]
    check(f"the totals of {shape}", {name: totals[name] for name in truth["totals"]}, truth["totals"])


def _check_counts(bench: Bench, shape: str, path: Path, truth: dict) -> None:
    _check_totals(shape, bench.time([sys.executable, "-c", _TOTALS, path], keep_output=True, repeats=1).output, truth)


def _beside_tshark(bench: Bench, shape: str) -> Row:
    fresh = round_of(shape).fresh
    with (
        _capture(bench, shape, _packets(bench, FRESH_PACKETS if fresh else STEADY_PACKETS)) as (path, truth),
        _capture(bench, shape, min(truth["packets"], TSHARK_PACKETS)) as (short, short_truth),
    ):
        command = [*RDMASCOPE, "analyze", path, *(() if fresh else ["--json"])]
        factor = truth["packets"] / short_truth["packets"]
        ours, peer = beside_tshark(bench, [command], short, factor, "-q", "-z", "io,stat,0", keep_output=True)
        if fresh:
            _check_counts(bench, shape, path, truth)
        else:
            _check_totals(shape, ours.output, truth)
    row = versus(
        f"`{shape}`, {truth['packets']:,} packets", ours, "tshark", peer, FRESH_FLOOR if fresh else STEADY_FLOOR
    )
    return replace(row, floor=f"{row.floor}, {FRESH_MB} MB", met=row.met and ours.peak_mb <= FRESH_MB) if fresh else row


def _ecmp_growth(bench: Bench) -> Row:
    timings, few = [], bench.count(1600)
    for flows in (few, 10 * few):
        with _capture(bench, "ecmp", 20 * flows, flows) as (path, truth):
            _check_counts(bench, "ecmp", path, truth)
            timings.append(bench.time([*RDMASCOPE, "analyze", path]))
    small, large = timings
    growth = large.seconds / small.seconds
    return Row(
        f"`ecmp`, {20 * few:,} directions of 10 packets",
        f"{large.seconds:.2f} s, {large.peak_mb:.0f} MB",
        f"{2 * few:,} directions: {small.seconds:.2f} s",
        f"{growth:.3g}x the time",
        "at most 12x",
        growth <= 12,
    )


def _top_memory(bench: Bench) -> Row:
    peaks, few = [], _packets(bench, FRESH_PACKETS // 2)
    for packets in (few, 3 * few):
        with _capture(bench, "short", packets) as (path, truth):
            timing = bench.time([*RDMASCOPE, "top", "-r", path], keep_output=True, repeats=1)
        check("that `top` counts every packet", f"{truth['packets']:,} packets" in timing.output, True)
        peaks.append(timing.peak_mb)
    small, large = peaks
    return Row(
        f"`top` on `short`, {truth['rounds']:,} connections",
        f"{large:.0f} MB",
        f"a third as many: {small:.0f} MB",
        f"{large / small:.2f}x the memory",
        "flat: at most 1.2x",
        large <= 1.2 * small,
    )


def run(bench: Bench) -> Iterator[Row]:
    yield from (_beside_tshark(bench, shape) for shape in SHAPES if bench.wants(shape))
    if bench.wants("ecmp-growth"):
        yield _ecmp_growth(bench)
    if bench.wants("top"):
        yield _top_memory(bench)
