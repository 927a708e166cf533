"""What time accounting adds to `analyze`, in time and in memory."""

import json
import sys
from collections.abc import Iterator

from harness import RDMASCOPE, Bench, Row, check

MOST_TIMES, MOST_MB = 1.15, 30
# The same command, with the two trackers of time made to do nothing once `main` has set the process up.
WITHOUT = """
import sys
from rdmascope import cli
def dispatch(argv, as_usual=cli._dispatch):
    from rdmascope.analysis.clock import FrameClock
    from rdmascope.transports.bth.timing.keeper import Timekeeper
    FrameClock.observe = Timekeeper.watch = lambda *_: None
    Timekeeper.observe = lambda *_: ()
    return as_usual(argv)
cli._dispatch = dispatch
sys.exit(cli.main())
"""


def run(bench: Bench) -> Iterator[Row]:
    for packets, connections in ((bench.count(10_000_000), 256), (bench.count(3_000_000), bench.count(150_000))):
        path, _ = bench.synthetic(packets, "--loss", "0.001", "--flows", str(connections))
        without = [sys.executable, "-c", WITHOUT, "analyze", path]
        plain, ours = bench.in_turns(without, [*RDMASCOPE, "analyze", path])
        first = bench.time([*RDMASCOPE, "connections", path, "--json", "-c", "1"], keep_output=True, repeats=1)
        parts = [way["time_ns"] for way in json.loads(first.output)["connections"][0]["directions"]]
        check("whether time was accounted for", any(sum(own.values()) > own["unknown"] for own in parts), True)
        ratio, grown_mb = ours.seconds / plain.seconds, ours.peak_mb - plain.peak_mb
        yield Row(
            f"Time accounting in `analyze`, {packets:,} packets on {connections:,} connections",
            f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB",
            f"without it: {plain.seconds:.2f} s, {plain.peak_mb:.0f} MB",
            f"{ratio:.2f} times as long ({ours.cpu_seconds / plain.cpu_seconds:.2f} in CPU time), {grown_mb:+.0f} MB",
            f"at most {MOST_TIMES}, {MOST_MB} MB",
            ratio <= MOST_TIMES and grown_mb <= MOST_MB,
        )
