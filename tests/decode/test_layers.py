"""Link types, mirrors and fabrics."""

import struct

import pytest

import packets as p
from builders import MIRRORS, gre, stacked
from support import tshark_fields

WRITE = p.bth(p.WRITE_ONLY, 331, 77, p.reth(5), b"hello")
FRAME, FROM_IP, NATIVE = p.roce(WRITE), p.roce_ip(WRITE), p.infiniband(WRITE)
FROM_IPV6 = p.roce_ip(WRITE, "2001:db8::1", "2001:db8::2")
ESSENTIALS = "bth.destqp bth.psn reth.dmalen payload invariant.crc.status rdma.status"
WHOLE = ["331", "77", "5", b"hello".hex(), "1", "0"]

CARRIERS = {
    "Ethernet": (1, FRAME),
    "Ethernet with a trailer": (1, FRAME + b"\x99" * 20),
    "IPv6": (1, p.roce(WRITE, "2001:db8::1", "2001:db8::2") + b"FCS!"),
    "RoCE v1": (1, p.roce_v1(WRITE, vlan=5) + b"FCS!"),
    "three tags": (1, stacked(FRAME, (0x88A8, 1, 2), (0x9100, 3, 4), (0x8100, 5, 6))),
    "SLL": (113, struct.pack(">HHH8sH", 4, 1, 6, b"abcdef", 0x0800) + FROM_IP),
    "SLL with a tag": (113, struct.pack(">HHH8sHHH", 4, 1, 6, b"abcdef", 0x8100, 51, 0x0800) + FROM_IP),
    "SLL2": (276, struct.pack(">HHIHBB8s", 0x86DD, 0, 3, 1, 0, 6, b"abcdef") + FROM_IPV6),
    "raw IP, version 4": (101, FROM_IP),
    "raw IP, version 6": (101, FROM_IPV6),
    "raw IPv4": (228, FROM_IP),
    "raw IPv6": (229, FROM_IPV6),
    "InfiniBand": (247, NATIVE),
    "InfiniBand switch mirror": (247, struct.pack(">BBHHHHH4x", 0, 0, 0x300, 15, 9, 0, 0x1123) + NATIVE + b"VC"),
    "IP in GRE": (1, gre(0x0800, FROM_IP)),
    "ERSPAN III of an IP packet": (1, gre(0x22EB, struct.pack(">IIHH", 2 << 28, 0, 0, 2 << 10) + FROM_IP, 0x1000)),
    **{name: (1, wrap(FRAME)) for name, wrap in MIRRORS.items()},
    **{f"{name}, tagged RoCE v1": (1, wrap(p.roce_v1(WRITE, vlan=5))) for name, wrap in MIRRORS.items()},
}


@pytest.mark.parametrize(("link", "raw"), CARRIERS.values(), ids=CARRIERS)
def test_the_packet_is_found_in_every_carrier(cells, link, raw):
    assert cells(p.pcap([raw], link), ESSENTIALS) == [WHOLE]


@pytest.mark.parametrize(("link", "raw"), CARRIERS.values(), ids=CARRIERS)
def test_a_snapped_packet_keeps_its_whole_fields_and_is_not_malformed(cells, dump, link, raw):
    bth = raw.index(WRITE)
    snapped = p.pcap([], link) + b"".join(p.pcap([raw], link, snaplen=kept)[24:] for kept in range(1, len(raw)))
    ends = {"bth.opcode": (1, "10"), "bth.destqp": (8, "331"), "bth.psn": (12, "77"), "reth.dmalen": (28, "5")}
    assert cells(snapped, " ".join(ends)) == [
        [value if kept >= bth + end else "" for end, value in ends.values()] for kept in range(1, len(raw))
    ]
    assert "[" not in dump(snapped).out


def test_tshark_agrees_that_the_mirrors_are_well_built(cells, tmp_path):
    known = [wrap(FRAME) for name, wrap in MIRRORS.items() if name not in ("NVIDIA", "12 vendor bytes")]
    fields = "gre.sequence_number erspan.version erspan.vlan erspan.cos erspan.spanid vxlan.vni"
    fields += " infiniband.bth.psn"
    assert cells(p.pcap(known), fields) == tshark_fields(tmp_path / "input", fields.split())


def test_in_a_tunnel_a_name_means_the_innermost_layer(cells):
    raw = stacked(MIRRORS["VXLAN in ERSPAN"](FRAME), (0x8100, 7, 99))
    assert cells(p.pcap([raw]), "ip.addr udp.dstport vlan.id vxlan.vni") == [
        ["192.0.2.1,192.0.2.2", "4791", "", "5001"]
    ]


def test_a_packet_that_a_mirror_cut_is_snapped_and_not_short(cells):
    assert cells(p.pcap([MIRRORS["ERSPAN II"](FRAME[:60])]), "bth.psn rdma.status") == [["77", "1"]]


def test_stacked_tags_are_listed_outermost_first(cells):
    raw = p.pcap([CARRIERS["three tags"][1]])
    assert cells(raw, "ieee8021ad.id vlan.id vlan.priority") == [["2", "4,6", "3,5"]]


def test_roce_v2_is_told_by_its_destination_port_alone(cells):
    raw = p.pcap([p.roce(WRITE, sport=69), p.roce(WRITE, sport=4791, dport=5000), p.roce(WRITE, sport=4789)])
    assert cells(raw, "bth.psn") == [["77"], [""], ["77"]]
    assert cells(raw, "bth.psn", "--roce-port", 5000) == [[""], ["77"], [""]]


def test_ip_options_and_extension_headers_are_stepped_over(cells):
    options = b"\x46" + FROM_IP[1:2] + struct.pack(">H", len(FROM_IP) + 4) + FROM_IP[4:20] + bytes(4) + FROM_IP[20:]
    extended = p.ip(0, b"\x11" + bytes(7) + FROM_IPV6[40:], "::1", "::2")
    assert cells(p.pcap([options, extended], 101), "bth.psn rdma.status") == [["77", "0"]] * 2


def test_a_later_fragment_is_not_taken_for_roce(cells):
    assert cells(p.pcap([FROM_IP[:6] + b"\0\x10" + FROM_IP[8:]], 101), "rdma udp.dstport") == [["", ""]]


def test_raw_infiniband_packets_have_no_transport(cells):
    def raw_packet(following, body):
        packet = struct.pack(">BBHHH", 0, following, 2, 2 + len(body) // 4, 1) + body
        return packet + p.vcrc(packet)

    raw = p.pcap([raw_packet(0, b"\0\0\x88\xb5data"), raw_packet(1, p.ip(59, b"", "fe80::1", "fe80::2"))], 247)
    assert cells(raw, "lrh.lnh rwh.etype ipv6.dst bth.opcode invariant.crc variant.crc.status") == [
        ["0", str(0x88B5), "", "", "", "1"],
        ["1", "", "fe80::2", "", "", "1"],
    ]


def test_short_and_malformed_are_told_apart(dump):
    short, malformed = FRAME[:-8], p.roce(p.bth(p.WRITE_ONLY, 1, 1, b"no RETH!"))
    first, second = dump(p.pcap([short, malformed])).lines
    assert first.endswith("[shorter than its length field]")
    assert second.endswith("[malformed]")
