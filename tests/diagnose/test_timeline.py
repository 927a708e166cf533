"""Counting into a table gives what counting one event at a time gives."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from rdmascope.tally.steps import StepCounts
from rdmascope.tally.timeline import MAX_STEPS, Series

SERIES = [Series("cnp", flow) for flow in range(20)]
times = st.one_of(st.integers(-300_000, 300_000), st.integers(0, 10**12), st.integers(-(2**63), 2**63 - 1))


@given(st.lists(st.tuples(st.integers(0, len(SERIES) - 1), times), max_size=60))
def test_events_fall_in_their_steps_whatever_their_order(events):
    counter = StepCounts(len(SERIES))
    for which, time in events:
        counter.add(which, time)
    found = counter.frozen(SERIES)
    expected = Counter((SERIES[which], time // found.step_ns) for which, time in events)
    assert {(series, step): n for series, sums in found.sums.items() for step, n in sums.items()} == expected
    assert len(found.steps) <= MAX_STEPS
