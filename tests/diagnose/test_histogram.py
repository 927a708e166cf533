"""Quantiles against a sorted list, to the precision that docs/usage.md states."""

import math

from hypothesis import example, given
from hypothesis import strategies as st

import packets as p
from analysed import report_of

PSN = 51  # its place in a frame; a packet counts even with a stale ICRC
runs = st.lists(st.tuples(st.integers(1, 2**31), st.integers(1, 40)), min_size=1, max_size=12)


@given(runs)
@example([(5000, 66_000), (7, 30), (2**30, 900)])  # more than a narrow bucket can count, from the start
@example([(7, 70), (2**30, 900), (5000, 66_000)])  # and later on
def test_message_sizes_are_exact_when_few_and_close_when_many(chosen):
    sizes = [size for size, times in chosen for _ in range(times)]
    models = {size: p.roce(p.bth(p.WRITE_FIRST, 9, 0, p.reth(size))) for size, _ in chosen}
    frames = (models[size][:PSN] + psn.to_bytes(3) + models[size][PSN + 3 :] for psn, size in enumerate(sizes))
    (connection,) = report_of(p.pcap(frames)).connections
    spread, ordered = connection.directions[0].message_bytes, sorted(sizes)

    assert (spread.samples, spread.min, spread.max) == (len(sizes), ordered[0], ordered[-1])
    for found, share in ((spread.median, 0.5), (spread.p99, 0.99)):
        true = ordered[math.ceil(share * len(sizes)) - 1]
        assert abs(found - true) <= (0 if len(sizes) <= 64 else true / 32)
