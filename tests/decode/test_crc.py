"""The invariant and variant CRCs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from support import shared

UNCHECKED, GOOD, BAD = "012"
# Each carrier: its link type, its builder, and the bytes in which a switch may change the bits of a mask.
CARRIERS = {
    "IPv4": (101, p.roce_ip, {1: 0xFF, 8: 0xFF, 10: 0xFF, 11: 0xFF, 26: 0xFF, 27: 0xFF, 32: 0xFF}),
    "IPv6": (
        101,
        lambda transport: p.roce_ip(transport, "::1", "::2"),
        {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF, 46: 0xFF, 47: 0xFF, 52: 0xFF},
    ),
    "RoCE v1": (1, p.roce_v1, dict.fromkeys((*range(12), 15, 16, 17, 21, 58), 0xFF) | {14: 0x0F}),
    "InfiniBand": (247, p.infiniband, {0: 0xF0, 12: 0xFF, 32: 0xFF, 33: 0xFF}),
}


def flipped(raw, at, bit):
    return raw[:at] + bytes([raw[at] ^ 1 << bit]) + raw[at + 1 :]


@pytest.mark.parametrize(("link", "wrap", "variant"), CARRIERS.values(), ids=CARRIERS)
def test_the_icrc_covers_exactly_the_bits_that_no_switch_changes(cells, link, wrap, variant):
    raw = wrap(p.bth(p.SEND_ONLY, 17, 5, payload=b"hello"))
    bits = [(at, bit) for at in range(len(raw)) for bit in range(8)]
    rows = cells(p.pcap((flipped(raw, *bit) for bit in bits), link), "invariant.crc.status")
    still_good = [bit for bit, (status,) in zip(bits, rows, strict=True) if status == GOOD]
    assert still_good == [(at, bit) for at, bit in bits if variant.get(at, 0) >> bit & 1]


@given(payload=st.integers(0, 4096).flatmap(lambda size: st.binary(min_size=size, max_size=size)))
def test_any_payload_size(cells, payload):
    raw = p.infiniband(p.bth(p.SEND_ONLY, 17, 5, payload=payload))
    capture = p.pcap([raw, flipped(raw, len(raw) - 7, 0), flipped(raw, 0, 7), raw[:-1], raw[:-3]], 247)
    assert cells(capture, "invariant.crc.status variant.crc.status") == [
        [GOOD, GOOD],
        [BAD, BAD],
        [GOOD, BAD],
        [GOOD, UNCHECKED],
        [UNCHECKED, UNCHECKED],
    ]


def test_a_line_marks_each_bad_crc(dump):
    raw = flipped(p.infiniband(p.bth(p.SEND_ONLY, 17, 5, payload=b"data")), 21, 0)
    assert dump(p.pcap([raw], 247)).out.endswith(" [bad ICRC] [bad VCRC]\n")


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("ib-wireshark-sample", {f"{GOOD}\t{GOOD}"}),  # with and without a GRH
        ("fromtext-roce1-write-ack", {f"{GOOD}\t"}),
        ("fromtext-roce2-cnp", {f"{GOOD}\t"}),
    ],
)
def test_packets_from_hardware(cli, name, checks):
    ran = cli("dump", shared(f"captures/public/{name}.pcap"), "-e", "invariant.crc.status", "-e", "variant.crc.status")
    assert set(ran.lines) == checks
