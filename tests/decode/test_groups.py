"""Grouping rows gives what a dictionary gives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rdmascope.decode.groups import groups

keys = st.one_of(st.integers(-2, 2), st.integers(-(2**63), 2**63 - 1))


@given(st.lists(st.tuples(keys, keys), max_size=70))
def test_rows_with_equal_keys_are_together_and_in_order(rows):
    expected = {}
    for place, row in enumerate(rows):
        expected.setdefault(row, []).append(place)
    found = groups(*np.array(rows, np.int64).reshape(-1, 2).T)
    assert [places.tolist() for places in found] == list(expected.values())
