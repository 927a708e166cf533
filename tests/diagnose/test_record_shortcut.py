"""The recorder's shortcut must give the records that the long way gives."""

import pytest

import packets as p
from repeating import WRAPPERS, records, steady

pytestmark = pytest.mark.parametrize("name", WRAPPERS)


def request(name, opcode, psn, headers=bytes(range(1, 41))):
    """Without its ICRC, as a bad one would send it the long way."""
    return WRAPPERS[name][0](p.bth(opcode, 17, psn, headers, ack_request=psn % 2))[:-8]


def assert_alike(name, raws):
    before, link = steady(name), WRAPPERS[name][1]
    assert records([*before, *raws], link) == records([*before, *raws], link, long_way_from=len(before))


def test_with_any_bit_of_the_headers_flipped(name):
    raws = []
    for bit in range(8 * (len(request(name, p.SEND_ONLY, 0, b"")) + 1)):
        flipped = bytearray(request(name, p.WRITE_FIRST, 1000 + 2 * bit))
        flipped[bit // 8] ^= 1 << bit % 8
        raws += [bytes(flipped), request(name, p.WRITE_FIRST, 1001 + 2 * bit)]
    assert_alike(name, raws)


def test_with_any_opcode(name):
    for headers in (bytes(range(1, 41)), p.aeth(p.NAK) + bytes(36)):
        assert_alike(name, [request(name, opcode, 1000 + opcode, headers) for opcode in range(256)])


def test_cut_anywhere(name):
    assert_alike(name, [request(name, p.WRITE_FIRST, 1200 - size)[:size] for size in range(120, 0, -1)])


@pytest.mark.parametrize("step", [0, -1])
def test_with_a_copy_or_a_retransmission(name, step):
    assert_alike(name, [request(name, p.WRITE_FIRST, psn) for psn in (1000, 1001, 1001 + step, 1001, 1002)])
