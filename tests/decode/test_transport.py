"""Opcodes, their extension headers, and the lines that tell of them."""

import re
import struct

import pytest

import packets as p
from rdmascope.wire.opcodes import OPCODE_NAMES
from support import shared

# Each header's bytes, and what some of its fields then hold.
HEADERS = {
    "RDETH": (struct.pack(">I", 11), {"rdeth.eecnxt": 11}),
    "DETH": (struct.pack(">II", 12, 13), {"deth.q_key": 12, "deth.srcqp": 13}),
    "XRCETH": (struct.pack(">I", 14), {"xrceth.srqn": 14}),
    "FETH": (struct.pack(">I", 0x12), {"feth.sel": 1, "feth.plt": 2}),
    "RETH": (struct.pack(">QII", 2**63 + 1, 15, 16), {"reth.va": 2**63 + 1, "reth.r_key": 15, "reth.dmalen": 16}),
    "AtomicETH": (
        struct.pack(">QIQQ", 17, 18, 2**64 - 1, 19),
        {"reth.va": 17, "atomiceth.r_key": 18, "reth.r_key": 18, "atomiceth.swapdt": 2**64 - 1, "atomiceth.cmpdt": 19},
    ),
    "AETH": (struct.pack(">I", 0x05000014), {"aeth.syndrome.credit_count": 5, "aeth.msn": 20}),
    "AtomicAckETH": (struct.pack(">Q", 21), {"atomicacketh.origremdt": 21}),
    "ImmDt": (struct.pack(">I", 22), {"immdt.data": 22}),
    "IETH": (struct.pack(">I", 23), {"ieth.r_key": 23}),
}
# By the IBA's table of opcodes, and Linux's rxe_opcode.c for the last two.
AFTER_BTH = {
    **dict.fromkeys((0x00, 0x01, 0x02, 0x04, 0x07, 0x08, 0x0E), ""),
    **dict.fromkeys((0x03, 0x05, 0x09), "ImmDt"),
    **dict.fromkeys((0x06, 0x0A, 0x0C), "RETH"),
    0x0B: "RETH ImmDt",
    **dict.fromkeys((0x0D, 0x0F, 0x10, 0x11), "AETH"),
    0x12: "AETH AtomicAckETH",
    **dict.fromkeys((0x13, 0x14), "AtomicETH"),
    **dict.fromkeys((0x16, 0x17), "IETH"),
    0x1C: "FETH RETH",
    0x1D: "RETH",
}
RESPONSES = range(0x0D, 0x13)
TRANSPORTS = {
    "RC": AFTER_BTH,
    "UC": {0x20 | code: after for code, after in AFTER_BTH.items() if code <= 0x0B},
    "RD": {
        0x40 | code: f"RDETH {'DETH' * (code not in RESPONSES)} {after}"
        for code, after in (AFTER_BTH | {0x15: ""}).items()
        if code <= 0x15
    },
    "UD": {0x64: "DETH", 0x65: "DETH ImmDt"},
    "XRC": {0xA0 | code: f"{'XRCETH' * (code not in RESPONSES)} {after}" for code, after in AFTER_BTH.items()},
    "CNP": {0x80: "", 0x81: ""},
}


@pytest.mark.parametrize("opcodes", TRANSPORTS.values(), ids=TRANSPORTS)
def test_each_opcode_has_its_extension_headers_and_no_others(cells, opcodes):
    names = list({name: None for _, fields in HEADERS.values() for name in fields})
    frames, expected = [], []
    for opcode, after in opcodes.items():
        headers = [HEADERS[name] for name in after.split()]
        frames.append(p.roce(p.bth(opcode, 9, 1, b"".join(raw for raw, _ in headers), b"\1\2\3")))
        held = {name: value for _, fields in headers for name, value in fields.items()}
        expected.append([*(str(held.get(name, "")) for name in names), "010203"])
    assert cells(p.pcap(frames), " ".join([*names, "payload"])) == expected


def test_opcode_names_are_wiresharks():
    text = shared("background/wireshark-infiniband-header.txt").read_text()
    theirs = {int(value): name for name, value in re.findall(r"#define ((?:RC|UC|RD|UD)_\w+) (\d+)", text)}
    assert len(theirs) == 59
    assert theirs.items() <= OPCODE_NAMES.items()


def test_every_bit_of_the_bth(cells):
    raw = p.pcap(
        [p.roce(bytes.fromhex("04 a3 8001 80 abcdef 80 123456 00000000")), p.roce(p.bth(0x81, 1, 0, becn=True))]
    )
    assert cells(raw, "bth.se bth.m bth.padcnt bth.tver bth.p_key bth.fecn bth.becn bth.destqp bth.a bth.psn") == [
        [str(value) for value in (1, 0, 2, 3, 0x8001, 1, 0, 0xABCDEF, 1, 0x123456)],
        [str(value) for value in (0, 0, 0, 0, 0xFFFF, 0, 1, 1, 0, 0)],
    ]


def _ack(syndrome):
    return p.bth(p.ACKNOWLEDGE, 17, 5, p.aeth(syndrome, 3))


LINES = {
    "RC ACK qp=17 psn=5 msn=3": _ack(p.ACK),
    "RC NAK PSN sequence error qp=17 psn=5 msn=3": _ack(p.NAK),
    "RC NAK remote access error qp=17 psn=5 msn=3": _ack(p.NAK | 2),
    "RC RNR NAK 655 ms qp=17 psn=5 msn=3": _ack(p.RNR_NAK),
    "RC RNR NAK 10 us qp=17 psn=5 msn=3": _ack(p.RNR_NAK | 1),
    "RC RNR NAK 640 us qp=17 psn=5 msn=3": _ack(p.RNR_NAK | 12),
    "RC RNR NAK 492 ms qp=17 psn=5 msn=3": _ack(p.RNR_NAK | 31),
    "RC READ request qp=17 psn=5 va=0x10 rkey=0x20 len=9": p.bth(p.READ_REQUEST, 17, 5, p.reth(9, 16, 32)),
    "RC SEND only qp=17 psn=5 payload=3 ackreq [FECN]": p.bth(4, 17, 5, b"", b"abc", ack_request=True, fecn=True),
    "UD SEND only qp=17 psn=5 srcqp=18 payload=2": p.bth(p.UD_SEND, 17, 5, p.deth(18), b"ab"),
    "CNP qp=17 psn=0 [BECN]": p.bth(p.CNP, 17, 0, bytes(16), becn=True),
    "opcode 0xc5 qp=17 psn=5": p.bth(0xC5, 17, 5, bytes(16)),
}


@pytest.mark.parametrize("words", LINES)
def test_lines_speak_plainly(dump, words):
    frame = p.roce(LINES[words])
    assert dump(p.pcap([frame])).out.split() == f"1 0.000000000 {p.A} > {p.B} RoCEv2 {len(frame)} {words}".split()
