"""Counting into a table gives what counting one event at a time gives."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rdmascope.tally.timeline import MAX_STEPS, EventTimeline, Series

SERIES = [Series("cnp", flow) for flow in range(20)]
times = st.one_of(st.integers(-300_000, 300_000), st.integers(0, 10**12))
events = st.lists(st.tuples(st.integers(0, len(SERIES) - 1), times), max_size=20)


@given(st.lists(events, max_size=6))
def test_events_fall_in_their_steps_whatever_their_order(batches):
    counter = EventTimeline()
    for batch in batches:
        counter.count(SERIES, *np.array(batch, np.int64).reshape(-1, 2).T)
    found = counter.frozen()
    expected = Counter((SERIES[which], time // found.step_ns) for batch in batches for which, time in batch)
    assert {(series, step): n for series, sums in found.sums.items() for step, n in sums.items()} == expected
    assert len(found.steps) <= MAX_STEPS
