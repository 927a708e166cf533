import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
import rdmascope
from rdmascope import build_packet
from rdmascope.wire.opcodes import OPCODES
from support import LAB, tshark_fields

CARRIERS = {
    "ipv4": ({"ip.dsfield.ecn": "ECT(0)"}, p.roce),
    "tagged": ({"ip.dsfield": 2, "vlan.id": 51, "vlan.priority": 3}, lambda raw: p.roce(raw, vlan=51, pcp=3)),
    "ipv6": ({"ipv6.tclass": 2}, lambda raw: p.roce(raw, "2001:db8::1", "2001:db8::2")),
    "v1": ({"grh.tclass": 40}, lambda raw: p.roce_v1(raw, tos=40)),
    "infiniband": ({"lrh.vl": 3, "lrh.sl": 5}, lambda raw: p.infiniband(raw, sl=5, vl=3)),
}


def test_the_published_infiniband_ack():
    fields = {"lrh.dlid": 4, "lrh.slid": 1, "bth.opcode": "RC_ACKNOWLEDGE", "bth.m": 1, "bth.destqp": 0x870408}
    packet = build_packet(fields | {"bth.psn": 0xD40A55, "aeth.syndrome.credit_count": 31, "aeth.msn": 1})
    assert bytes(packet) == bytes.fromhex("0002000400070001 1140ffff0087040800d40a55 1f000001 a8035550 3081")


def test_the_published_connectx_cnp():
    fields = {"ip.dsfield": 0xC2, "ip.id": 0x718C, "ip.src": "10.0.17.1", "ip.dst": "10.0.18.1", "udp.srcport": 0}
    packet = build_packet(fields | {"bth.opcode": "CNP", "bth.becn": True, "bth.destqp": 0x118}, bytes(16))
    headers = "45c2003c718c4000401191610a0011010a001201 000012b700280000 8100ffff4000011800000000"
    assert bytes(packet)[14:] == bytes.fromhex(headers + "00" * 16 + "82fd002a")


@pytest.mark.parametrize("carrier", CARRIERS)
@given(st.integers(0, 2**24 - 1), st.integers(0, 2**64 - 1), st.binary(max_size=40), st.booleans())
def test_bytes_equal_those_built_from_the_specification(carrier, psn, va, payload, fecn):
    outer, wrap = CARRIERS[carrier]
    fields = {"bth.opcode": p.WRITE_ONLY, "bth.destqp": 17, "bth.psn": psn, "bth.fecn": fecn}
    built = build_packet(outer | fields | {"reth.va": va, "reth.r_key": 0x1234, "reth.dmalen": 9}, payload)
    skipped = 0 if carrier == "infiniband" else 12  # the default MAC addresses differ
    assert bytes(built)[skipped:] == wrap(p.bth(p.WRITE_ONLY, 17, psn, p.reth(9, va), payload, fecn=fecn))[skipped:]


@pytest.mark.parametrize("name", ["rping_v4", "rping_v6", "atomic_bw", "ucmatose_vlan51_pcp"])
def test_linux_made_the_same_icrcs(name):
    rebuilt = 0
    for real in rdmascope.open(LAB / f"{name}.pcap").packets("bth and not mad"):
        derived = ("frame.", "rdma.", "invariant.", "payload", "ip.checksum", "ip.len", "udp.length", "bth.padcnt")
        fields = {name: value for name, value in real.to_dict().items() if not name.startswith(derived)}
        assert bytes(build_packet(fields, real["payload"] or b"")) == bytes(real)
        rebuilt += 1
    assert rebuilt


@pytest.mark.parametrize("outer", [{}, {"lrh.slid": 7, "grh.sgid": "fe80::7"}])
def test_every_opcode_is_whole_with_good_crcs(outer):
    for opcode in OPCODES:
        packet = build_packet(outer | {"bth.opcode": opcode}, bytes(16))
        assert [packet[name] for name in ("rdma.status", "invariant.crc.status", "rdma.payload_len")] == [0, 1, 16]
        assert packet["variant.crc.status"] == (1 if outer else None)


def test_tshark_reads_what_was_asked_for(tmp_path):
    request = {"cm.req.localqpn": 77, "cm.req.serviceid.dport": 4420, "cm.req.ip_cm.sip4": "192.0.2.9"}
    nak = {"bth.opcode": "RC_ACKNOWLEDGE", "aeth.syndrome.error_code": "remote access error"}
    built = [build_packet(request, time_ns=p.START_NS + 5), build_packet(nak | {"lrh.slid": 9})]
    rdmascope.write(tmp_path / "out.pcapng", built)
    names = ["cm.req.localqpn", "cm.req.serviceid.dport", "cm.req.ip_cm.sip4", "aeth.syndrome", "lrh.slid"]
    fields = ["frame.time_epoch", "ip.checksum.status", "_ws.malformed", *(f"infiniband.{name}" for name in names)]
    assert tshark_fields(tmp_path / "out.pcapng", fields, "-o", "ip.check_checksum:TRUE") == [
        ["1700000000.000000005", "1", "", "0x00004d", "0x1144", "192.0.2.9", "", ""],
        ["0.000000000", "", "", "", "", "", "98", "9"],
    ]


def test_a_mad_equals_one_built_from_the_specification():
    packet = build_packet({"lrh.slid": 1, "mad.mgmtclass": 1, "mad.attributeid": 0x11, "mad.transactionid": 1}, b"abc")
    assert bytes(packet) == p.infiniband(p.mad(1, 1, 0x11, b"abc"), vl=15)


def test_a_given_crc_or_length_is_kept_though_wrong():
    assert build_packet({"invariant.crc": 1})["invariant.crc.status"] == 2
    assert build_packet({"udp.length": 9})["udp.length"] == 9


@pytest.mark.parametrize(
    ("fields", "payload", "cause"),
    [
        ({"bth.psn": 2**24}, b"", "24 bits"),
        ({"bth.psn": -1}, b"", "needs a number"),
        ({"bth.psn": 1.5}, b"", "needs a number"),
        ({"bth.opcode": "SEND_ONLY"}, b"", "a name such as"),
        ({"reth.dmalen": 1}, b"", "opcode RC_SEND_ONLY"),
        ({"ip.src": "10.0.0.1", "lrh.slid": 1}, b"", r"cannot build ip\.src"),
        ({"ip.src": "10.0.0.0/8"}, b"", "stands for several"),
        ({"ip.addr": "10.0.0.1"}, b"", "cannot be set"),
        ({"frame.len": 60}, b"", "cannot be set"),
        ({"vlan.id": [1, 2]}, b"", "values, not 2"),
        ({"cm.req.localqpn": 1, "cm.rep.localqpn": 2}, b"", "cannot build cm"),
        ({"cm.req.localqpn": 1, "mad.attributeid": 0x13}, b"", "cannot build cm"),
        ({"aeth.syndrome.timer": 1, "aeth.syndrome.opcode": "NAK", "bth.opcode": 17}, b"", "cannot build aeth"),
        ({"lrh.slid": 1}, bytes(9000), "does not fit"),
        ({"mad.mgmtclass": 4}, bytes(233), "holds 256 bytes"),
    ],
)
def test_what_cannot_be_built_is_refused(fields, payload, cause):
    with pytest.raises(rdmascope.RdmascopeError, match=cause):
        build_packet(fields, payload)


def test_write_copies_captured_packets_and_never_overwrites(tmp_path):
    source, out = LAB / "rping_v4.pcap", tmp_path / "out.pcap"
    rdmascope.write(out, (packet for packet in rdmascope.open(source).packets() if packet.number % 2))
    with pytest.raises(rdmascope.RdmascopeError, match="exists"):
        rdmascope.write(out, rdmascope.open(out).packets())
    assert p.read_pcap(out.read_bytes())[1] == p.read_pcap(source.read_bytes())[1][::2]
