"""`job` on a modelled ring with one late host, beside `analyze --each` on the same captures."""

import json
from collections.abc import Iterator
from pathlib import Path

from collectives import Model, Scenario
from harness import RDMASCOPE, Bench, Row, Timing, check

PACKETS_A_FILE = 100_000
ITERATIONS = 6


def _ring(bench: Bench, hosts: int) -> tuple[Path, str]:
    """Each capture has about as many packets, however many hosts there are."""
    messages = 2 * ITERATIONS * 2 * (hosts - 1)
    packets = round(bench.count(PACKETS_A_FILE) / messages) - 1  # and an ACK
    model = Model(
        Scenario(hosts=hosts, iterations=ITERATIONS, packets=max(1, packets), fault="late", delay_ns=2_000_000)
    )

    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        model.write(folder)

    return bench.made(f"ring_{hosts}_{packets}", write), model.address(model.culprit)


def _judged(timing: Timing, culprit: str) -> Timing:
    findings = json.loads(timing.output)["findings"]
    check("the culprit", [one["culprit"] for one in findings if one["severity"] != "note"], [culprit])
    return timing


def run(bench: Bench) -> Iterator[Row]:
    many = max(40, bench.count(256))
    few = round(many / 10)
    (large, late), (small, late_of_few) = _ring(bench, many), _ring(bench, few)
    ours, each, tenth = bench.in_turns(
        [*RDMASCOPE, "job", large, "--json"],
        [*RDMASCOPE, "analyze", "--each", large, "--json"],
        [*RDMASCOPE, "job", small, "--json"],
        keep_output=True,
    )
    ratio, growth = _judged(ours, late).seconds / each.seconds, ours.seconds / _judged(tenth, late_of_few).seconds
    size = f"captures of {bench.count(PACKETS_A_FILE):,} packets"
    yield Row(
        f"`job`, {many} {size}",
        f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB",
        f"`analyze --each`: {each.seconds:.2f} s",
        f"{ratio:.2f}x its time",
        "at most 1.5x and 500 MB",
        ratio <= 1.5 and ours.peak_mb <= 500,
    )
    yield Row(
        f"`job`, a tenth of the hosts, {few} {size}",
        f"{tenth.seconds:.2f} s, {tenth.peak_mb:.0f} MB",
        result=f"ten times takes {growth:.1f}x the time",
        floor="12x",
        met=growth <= 12,
    )
