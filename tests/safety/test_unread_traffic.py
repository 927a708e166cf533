"""Traffic is read through its wrappings, and what cannot be read is never called healthy."""

import struct

import pytest

import packets as p
from analysed import codes, faults, finding, report_of
from support import LAB, tshark_fields

OUTER = {"src": "198.51.100.1", "dst": "198.51.100.2"}
OUTER6 = {"src": "2001:db8::1", "dst": "2001:db8::2"}
LABELS = struct.pack(">II", 16 << 12 | 64, 17 << 12 | 0x100 | 64)


def in_udp(port, header, body):
    return p.ethernet(0x0800, p.ip(17, p.udp(header + body, 50000, port), **OUTER))


def tagged(tag):
    return lambda frame: frame[:12] + bytes.fromhex(tag) + frame[12:]


def in_ipv6(protocol, body):
    return p.ethernet(0x86DD, p.ip(protocol, body, **OUTER6))


WRAPPINGS = {
    "Geneve": lambda frame: in_udp(6081, bytes.fromhex("0200655800000700 0102800100000007"), frame),
    "Geneve with IP": lambda frame: in_udp(6081, bytes.fromhex("0000080000000700"), frame[14:]),
    "VXLAN on 8472": lambda frame: in_udp(8472, bytes.fromhex("0800000000000100"), frame),
    "VXLAN-GPE": lambda frame: in_udp(4790, bytes.fromhex("0c00000300000100"), frame),
    "VXLAN-GPE with IP": lambda frame: in_udp(4790, bytes.fromhex("0c00000100000100"), frame[14:]),
    "TZSP": lambda frame: in_udp(37008, bytes.fromhex("01000001 00 280400000009 01"), frame),
    "MPLS": lambda frame: p.ethernet(0x8847, LABELS + frame[14:]),
    "MPLS pseudowire": lambda frame: p.ethernet(0x8847, LABELS + bytes(4) + frame),
    "MPLS in UDP": lambda frame: in_udp(6635, LABELS, frame[14:]),
    "IP in IP": lambda frame: p.ethernet(0x0800, p.ip(4, frame[14:], **OUTER)),
    "IP in IPv6": lambda frame: in_ipv6(4, frame[14:]),
    "SRv6": lambda frame: in_ipv6(43, bytes([4, 2, 4]) + bytes(21) + frame[14:]),
    "SRv6 with Ethernet": lambda frame: in_ipv6(43, bytes([143, 2, 4]) + bytes(21) + frame),
    "Arista, 64 bits": tagged("d28b 0001 0010 0000000100000002"),
    "Arista, 48 bits": tagged("d28b 0001 0120 000100000002"),
    "VN-Tag": tagged("8926 00000001"),
    "CMD": tagged("8909 010100010002"),
    "E-tag and VLAN": tagged("893f 000000010000 8100 6033"),
}
UNKNOWN_TO_TSHARK = ("VXLAN on 8472", "MPLS pseudowire")  # 4.0, unless it is told what to decode them as


def sends(opcode, count, headers=b"", first=0, **options):
    return [p.roce(p.bth(opcode, 9, first + psn, headers, b"data"), ident=psn, **options) for psn in range(count)]


def answer(opcode, psn, syndrome=p.ACK, before=b"", qp=8, **options):
    return p.roce(p.bth(opcode, qp, psn, before + p.aeth(syndrome)), **({"src": p.B, "dst": p.A} | options))


LOSSY = [*sends(p.SEND_ONLY, 3), answer(p.ACKNOWLEDGE, 1, p.NAK), *sends(p.SEND_ONLY, 2, first=1)]


@pytest.mark.parametrize("name", WRAPPINGS)
def test_loss_is_found_inside(name, cells, tmp_path):
    (path := tmp_path / "wrapped.pcap").write_bytes(raw := p.pcap(map(WRAPPINGS[name], LOSSY)))
    report = report_of(raw)
    assert (faults(report), report.capture["icrc"]["good"]) == ({"packet-loss": 1}, 6)
    assert name in UNKNOWN_TO_TSHARK or cells(raw, "bth.psn") == tshark_fields(path, ["infiniband.bth.psn"])


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_wrapping_may_be_cut_anywhere(wrap):
    frame = wrap(LOSSY[0])
    assert report_of(p.pcap([frame[:size] for size in range(1, len(frame))])).capture["packets"] == len(frame) - 1


V6 = {"src": "2001:db8::1", "dst": "2001:db8::2"}
UNJUDGED = {
    "vendor": (p.pcap(sends(0xEA, 4)), "0xea"),
    "mrc": (p.pcap(sends(0xC6, 4)), "MRC"),
    "rd": (p.pcap([*sends(0x44, 3, bytes(12)), answer(0x51, 0, 0x62, bytes(4))]), "RD"),
    "cut": (p.pcap(sends(p.SEND_ONLY, 4, **V6), snaplen=68), "cut"),
    "cut in the AETH": (p.pcap([answer(p.ACKNOWLEDGE, psn, 0x62) for psn in range(4)], snaplen=54), "cut"),
    "ultra ethernet": (p.pcap([in_udp(4793, b"", bytes(40))] * 4), "Ultra Ethernet"),
}


@pytest.mark.parametrize(("capture", "words"), UNJUDGED.values(), ids=UNJUDGED)
def test_a_capture_of_unjudged_packets_is_a_warning(capture, words):
    report = report_of(capture)
    assert (faults(report), report.capture["unjudged_packets"]) == ({"capture-unjudged": 4}, 4)
    assert words in finding(report, "capture-unjudged").summary


def test_a_few_unjudged_packets_limit_the_verdict():
    report = report_of(p.pcap([*sends(p.SEND_ONLY, 3), answer(p.ACKNOWLEDGE, 2), *sends(0xEA, 1)]))
    assert (faults(report), report.verdict) == ({}, "No fault found in 4 RDMA packets; 1 more was not judged.")


def test_a_short_hex_dump_gets_no_all_clear(cli, tmp_path):
    (text := tmp_path / "mail.txt").write_text("".join(f"0000  {raw[:40].hex(' ')}\n" for raw in LOSSY))
    assert cli("analyze", text).lines[0] == "Cannot tell: 6 of 6 RDMA packets could not be judged."


def dc(source_qp):
    return struct.pack(">I16x", 0x11 << 24 | source_qp)


def dc_writes(*psns):
    return [p.roce(p.bth(0x4A, 9, psn, dc(8) + p.reth(4), b"data"), ident=at) for at, psn in enumerate(psns)]


def test_dc_has_its_own_header(cells, cli, tmp_path):
    frames = [*dc_writes(5), answer(0x51, 5, before=dc(9))]
    assert cells(p.pcap(frames), "rdma.transport dceth.srcqp rdeth.eecnxt reth.dmalen aeth.syndrome payload") == [
        ["6", "8", "", "4", "", b"data".hex()],
        ["6", "9", "", "", str(p.ACK), ""],
    ]
    (path := tmp_path / "dc.pcap").write_bytes(p.pcap(frames))
    assert "DC WRITE only qp=9 psn=5 srcqp=8 va=0x7f0000001000 rkey=0x1234 len=4 payload=4" in cli("dump", path).out


def test_dc_is_followed_but_not_for_gaps():
    healthy = report_of(p.pcap([*dc_writes(5, 6, 40, 41), answer(0x51, 41, before=dc(9))]))
    assert (healthy.findings, [(row.transport, row.payload_bytes) for row in healthy.connections]) == ([], [("DC", 16)])
    assert faults(report_of(p.pcap([*dc_writes(5), answer(0x51, 5, 0x62, dc(9))]))) == {"nak-remote-access": 1}
    lossy = dc_writes(5, 6, 7, 6, 7)
    assert faults(report_of(p.pcap([*lossy[:3], answer(0x51, 6, p.NAK, dc(9)), *lossy[3:]]))) == {"packet-loss": 1}


def test_multicast_is_no_connection():
    report = report_of(p.pcap([p.roce(p.bth(0x64, 0xFFFFFF, psn, p.deth(7), b"data")) for psn in range(3)]))
    assert (report.connections, report.totals["messages"]) == ([], 3)


def by_ibdump(frames):
    """Its ERF time is microseconds times 4295. These run over the end of a second."""
    records = b""
    for at, raw in enumerate(frames):
        seconds, micros = divmod(1_700_000_000_999_995 + 2 * at, 10**6)
        erf = struct.pack("<Q", (seconds << 32) + micros * 4295) + p.erf(raw)[8:]
        records += struct.pack("<IIII", seconds, micros, len(erf), len(erf)) + erf
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 197) + records


def test_ibdumps_times_are_mended_and_its_resends_prove_less(cells):
    sent = [p.infiniband(p.bth(p.SEND_ONLY, 9, psn, payload=b"data")) for psn in (0, 1, 3, 4)]
    capture = by_ibdump([*sent, p.infiniband(p.bth(p.ACKNOWLEDGE, 8, 4, p.aeth()), 2, 1)])
    assert [cell for (cell,) in cells(capture, "frame.time_relative")] == [f"0.00000{2 * at}000" for at in range(5)]
    report = report_of(capture)
    assert (codes(report), finding(report, "capture-loss").confidence) == ({"capture-loss"}, "likely")


def test_a_pairs_line_that_matches_nothing_is_named(cli, tmp_path):
    (capture := tmp_path / "in.pcap").write_bytes(p.pcap(LOSSY))
    (pairs := tmp_path / "pairs").write_text(f"::ffff:{p.A} 8 0:0:0:0:0:ffff:{p.B} 9\n{p.A} 80 {p.B} 90\n")
    done = cli("connections", capture, "--pairs", pairs, "--json")
    assert done.json["connections"][0]["paired_by"] == "map"
    for err in (done.err, cli("analyze", "--each", capture, "--pairs", pairs).err):
        assert f"1 line of --pairs; the first is `{p.A} 80 {p.B} 90`" in err


def test_perftests_handshake_with_data_validation():
    def text(qpn, host, sequence, acknowledged, ports, src, dst):
        gid = "00:" * 10 + "ff:ff:" + "".join(f"{int(part):02x}:" for part in host.split("."))
        body = f"0000:0010:{qpn:06x}:000000:00001234:{1:016x}:{2:016x}:{gid}00000000:\0".encode()
        header = struct.pack(">HHIIHHHH", *ports, sequence, acknowledged or 1 + len(body), 0x5018, 9, 0, 0)
        return p.ethernet(0x0800, p.ip(6, header + body, src, dst))

    client = text(8, p.A, 1, 1, (40000, 18515), "10.0.0.1", "10.0.0.2")
    server = text(9, p.B, 1, 0, (18515, 40000), "10.0.0.2", "10.0.0.1")
    assert report_of(p.pcap([client, server, *LOSSY])).connections[0].paired_by == "tcp"


@pytest.mark.parametrize("name", ["rping_v4", "rping_v6"])
def test_the_ipv4_twins_of_the_requests_gids_are_wiresharks(cli, name):
    fields = ["infiniband.cm.req.prim_localgid_ipv4", "infiniband.cm.req.prim_remotegid_ipv4"]
    ours = cli("dump", LAB / f"{name}.pcap", *(f"-e{field}" for field in fields)).lines
    assert [line.split("\t") for line in ours] == tshark_fields(LAB / f"{name}.pcap", fields)
