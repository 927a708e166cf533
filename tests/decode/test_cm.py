"""What tshark cannot vouch for: the CM messages that it lacks or misreads. Offsets are from ibta_vol1_c12.h."""

import pytest

import packets as p

REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, LAP, APR = range(0x10, 0x1B)
GID = "fe80" + "00" * 13


def message(attribute, hex_at, tid=1):
    body = bytearray(232)
    for at, text in hex_at.items():
        body[at : at + len(bytes.fromhex(text))] = bytes.fromhex(text)
    return p.roce(p.mad(0x07, 0x03, attribute, bytes(body), tid=tid, version=2))


MESSAGES = {
    "req": (
        message(REQ, {56: f"{GID}01{GID}02", 88: "91a3c003", 100: f"{GID}03{GID}04", 132: "0000103f"}),
        {"prim_flowlabel": 0x91A3C, "prim_pktrate": 3, "alt_flowlabel": 1, "alt_pktrate": 63}
        | {
            "prim_localgid": "fe80::1",
            "prim_remotegid": "fe80::2",
            "alt_localgid": "fe80::3",
            "alt_remotegid": "fe80::4",
        },
    ),
    "mra": (
        message(MRA, {0: "00000001 00000002 40 a0 ff"}),
        {"localcommid": 1, "remotecommid": 2, "msgmraed": 1, "servicetimeout": 20, "private": "ff" + "00" * 221},
    ),
    "rej": (
        message(REJ, {8: "40 04 001a abcdef", 84: "ee"}),
        {"msgrej": 1, "rejinfolen": 2, "reason": 26, "ari": "abcd", "private": "ee" + "00" * 147},
    ),
    "sidr_req": (
        message(SIDR_REQ, {0: "00000005 8001", 8: "0000000001111c06 00 40 c001", 32: "c0000201", 48: "c0000202"}),
        {"requestid": 5, "pkey": 0x8001, "serviceid.protocol": 0x11, "serviceid.dport": 7174}
        | {"ip_cm.sport": 0xC001, "ip_cm.sip4": "192.0.2.1", "ip_cm.dip4": "192.0.2.2", "ip_cm.sip6": ""},
    ),
    "sidr_rep": (
        message(SIDR_REP, {0: "00000005 04 01 0000 000123 00 0000000000000009 01234567 ab", 96: "ee"}),
        {"status": 4, "qpn": 0x123, "serviceid": 9, "qkey": 0x01234567, "info": "ab", "private": "ee" + "00" * 135},
    ),
    "lap": (
        message(LAP, {12: "000123 a0", 20: f"0004 0005 {GID}01{GID}02 91a3c0 60 40 03 58 70 ee"}),
        {"remoteqpn": 0x123, "remoteresptout": 20, "alt_locallid": 4, "alt_remotelid": 5, "alt_remotegid": "fe80::2"}
        | {"alt_flowlabel": 0x91A3C, "alt_tfcclass": 96, "alt_hoplim": 64, "alt_pktrate": 3, "alt_sl": 5}
        | {"alt_subnetlocal": 1, "alt_localacktout": 14, "private": "ee" + "00" * 167},
    ),
    "apr": (
        message(APR, {8: "01 05 0000 ab", 84: "ee"}),
        {"status": 5, "info": "ab", "private": "ee" + "00" * 147},
    ),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_layouts(cells, name):
    raw, fields = MESSAGES[name]
    (row,) = cells(p.pcap([raw]), " ".join(f"cm.{name}.{field}" for field in fields))
    assert dict(zip(fields, row, strict=True)) == {field: str(value) for field, value in fields.items()}


def test_every_message_has_a_line_however_it_is_snapped(dump):
    names = ["REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR REQ", "SIDR REP", "LAP", "APR"]
    for attribute, name in enumerate(names, REQ):
        raw = message(attribute, {0: "01" * 232})
        records = b"".join(p.pcap([raw], snaplen=kept)[24:] for kept in range(80, len(raw) + 1))
        ran = dump(p.pcap([]) + records)
        assert [line for line in ran.lines if f" CM {name}" not in line or "None" in line] == []
        assert len(ran.lines) == len(raw) - 79


NVME_REQUEST = message(REQ, {0: "00000007", 8: "0000000001061144"})


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([NVME_REQUEST, message(REJ, {4: "00000007", 10: "0008"})], "REJ no listener on port 4420"),
        ([NVME_REQUEST, message(REJ, {4: "00000008", 10: "0008"})], "REJ no listener for that service"),
        (
            [NVME_REQUEST, message(REJ, {4: "00000007", 10: "001c", 84: "0000 0600"})],
            "REJ refused by the application on port 4420 (NVMe-oF: no resources)",
        ),
        ([message(REJ, {10: "0063"})], "REJ reason 99"),
        ([message(SIDR_REP, {4: "01", 12: "0000000001111c06"})], "SIDR REP no listener on port 7174"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_its_cause_even_when_the_request_is_filtered_out(dump, frames, words):
    assert words in dump(p.pcap(frames), "-Y", "not cm.req").out
