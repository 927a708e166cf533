"""`analyze --html` beside a plain `analyze`: the page's size, and the time that it adds."""

import json
import re
from collections.abc import Iterator

from harness import RDMASCOPE, Bench, Row, check

PACKETS = 10_000_000
MOST_MB, MOST_TIMES = 10, 2


def run(bench: Bench) -> Iterator[Row]:
    path, truth = bench.synthetic(bench.count(PACKETS), "--loss", "0.001")
    out = bench.work / "report.html"
    plain, ours = bench.in_turns([*RDMASCOPE, "analyze", path], [*RDMASCOPE, "analyze", path, "--html", out])
    (chart,) = re.findall('data-chart="throughput"><script[^>]*>(.*?)</script>', out.read_text(encoding="utf-8"))
    drawn = {row["kind"]: sum(row["counts"]) for row in json.loads(chart)["events"]}
    check("the count of NAKs drawn", drawn.get("nak", 0), truth["naks"])
    check("the count of resends drawn", drawn.get("resent", 0), truth["retransmitted_packets"])

    job, ratio = f"`analyze --html`, {truth['packets']:,} packets", ours.seconds / plain.seconds
    cost, peer = f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB", f"`analyze`: {plain.seconds:.2f} s"
    yield Row(job, cost, peer, f"{ratio:.2f} times as long", f"at most {MOST_TIMES}", ratio <= MOST_TIMES)
    size_mb = out.stat().st_size / 1e6
    yield Row(f"{job}: the file", f"{size_mb:.2f} MB", floor=f"under {MOST_MB} MB", met=size_mb < MOST_MB)
