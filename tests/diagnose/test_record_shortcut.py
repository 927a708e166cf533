"""The recorder's shortcut must give the records that the long way gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from repeating import WRAPPERS, records, steady

edits = st.tuples(st.integers(0, 90), st.sampled_from([1, 2, 4, 0x10, 0x20, 0x40, 0x80]))
OPCODES = [*range(0x18), 0x1C, 0x24, 0x27, 0x2A, 0x44, 0x64, 0x81, 0xA4]
packets = st.tuples(st.sampled_from(OPCODES), st.integers(-1, 2), st.none() | edits, st.integers(40, 200))


@pytest.mark.parametrize("name", WRAPPERS)
@given(chosen=st.lists(packets, min_size=10, max_size=30))
def test_any_opcode_flipped_bit_or_cut_is_recorded_alike(name, chosen):
    wrap, link = WRAPPERS[name]
    raws, psn = steady(name), 1000
    for opcode, step, edit, snap in chosen:
        raw = bytearray(wrap(p.bth(opcode, 17, psn := psn + step, bytes(range(1, 41)), ack_request=step == 2)))
        if edit and edit[0] < len(raw):
            raw[edit[0]] ^= edit[1]
        raws = [*raws, bytes(raw[: min(snap, len(raw) - 8)])]  # without the ICRC, which would send it the long way
    assert records(raws, link) == records(raws, link, long_way_from=len(steady(name)))
