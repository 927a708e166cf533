"""Which protocol a connection is taken to carry, and the headers of those that are only named."""

import random
import struct
import zlib
from types import SimpleNamespace

import pytest

import packets as p
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.upper.services import Services
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding, decode
from rdmascope.topics.calls.tracker import CallTracker
from support import LAB, tshark_fields
from upper.traffic import (
    READ,
    Link,
    Wire,
    nvme_command,
    nvme_completion,
    nvme_link,
    nvme_private,
    rpc_call,
    rpc_transport,
    tcp_port,
)

INNER_UDP = p.ip(17, p.udp(b"payload.", 5000, 6000), "10.0.0.1", "10.0.0.2")
SMB_NEGOTIATE = struct.pack("<HHHHIII", 0x100, 0x100, 0, 255, 1364, 8192, 1 << 20)
SMB_ACCEPT = struct.pack("<HHHHHHIIIII", 0x100, 0x100, 0x100, 0, 255, 15, 0, 1 << 20, 1364, 8192, 1 << 20)
SMB_DATA = struct.pack("<HHHHIII4x", 255, 9, 0, 0, 0, 24, 64) + bytes(64)
ISER_READ = (
    struct.pack(">B3xIQIQ", 0x14, 0, 0, 0x777, 0x12345000) + b"\x01\xc1".ljust(32, b"\0") + b"\x28".ljust(16, b"\0")
)
SRP_COMMAND = struct.pack(">B4xB2xQ4xQ4x", 2, 1, 77, 1 << 48) + b"\x28".ljust(16, b"\0") + bytes(16)
SRP_RESPONSE = struct.pack(">B3xIQ3xB16x", 0xC1, 1, 77, 2)
SDP_DATA = struct.pack(">BBHIII", 0xFF, 0, 64, 48, 5, 4) + bytes(32)
EOIB = struct.pack(">HH", 0xC000 | 0x0C00 | 0x0100, 7) + p.ethernet(0x0800, INNER_UDP)
FC_FRAME = bytes.fromhex("22010200 00010100 01290000 00000000 1234ffff 00000000")
FCOIB = b"\x40" + bytes(14) + b"\x2e" + FC_FRAME + struct.pack("<I", zlib.crc32(FC_FRAME)) + b"\x42\0\0\0"

CONNECTED = {
    "nvme": nvme_command(READ, 1),
    "rpc": rpc_transport(5) + rpc_call(5, 0),
    "smb-direct": SMB_DATA,
    "iser": ISER_READ,
    "srp": SRP_COMMAND,
    "sdp": SDP_DATA,
    "ipoib": b"\x08\0\0\0" + INNER_UDP,
}
DATAGRAMS = {"ipoib": CONNECTED["ipoib"], "eoib": EOIB, "fcoib": FCOIB}
NO_GUESSING = ["--disable-protocol", "rpcordma"]  # or tshark takes an SDP message for RPC


def protocols(path):
    """Gives a function that names what a flow carries from some frame on."""
    tracker = CallTracker()
    for decoded in decode(FileSource([path]).batches(), Decoding()):
        tracker.observe(decoded)
    facts = tracker.freeze(final=True)

    def protocol(source, destination, qpn, frame):
        key = SimpleNamespace(source=source, destination=destination, queue=qpn)
        return facts.protocol(SimpleNamespace(key=key, fabric=None, first_frame=frame))

    return protocol


def datagrams(payload, count):
    wire = Wire(lids=True)
    for psn in range(count):
        wire.put(p.bth(p.UD_SEND, 201, psn, p.deth(101), payload))
    return wire


def values(cli, path, fields, *options):
    lines = cli("dump", path, "-Y", fields[0], *(word for field in fields for word in ("-e", field)), *options).lines
    return [line.split("\t") for line in lines]


def assert_as_tshark(cli, path, fields, prefix=""):
    theirs = tshark_fields(path, [prefix + field for field in fields], "-Y", prefix + fields[0], *NO_GUESSING)
    assert theirs
    assert values(cli, path, fields) == [[cell and str(int(cell, 0)) for cell in row] for row in theirs]


@pytest.mark.parametrize("protocol", CONNECTED)
@pytest.mark.parametrize(("messages", "taken"), [("MM", False), ("MMxMMx", False), ("MMM", True)])
def test_it_takes_three_messages_running_without_a_handshake(tmp_path, protocol, messages, taken):
    link = Link(wire := Wire(lids=True))
    for letter in messages:
        link.client.send(CONNECTED[protocol] if letter == "M" else b"x" * 64)
    named = protocols(wire.save(tmp_path))
    assert [named("1", "2", 201, 1), named("2", "1", 101, 1)] == [protocol if taken else None] * 2


@pytest.mark.parametrize("protocol", CONNECTED)
def test_one_packet_sent_three_times_is_one_message(tmp_path, protocol):
    frame = Link(wire := Wire(lids=True)).client.send(CONNECTED[protocol])
    wire.again(frame, frame)
    assert protocols(wire.save(tmp_path))("1", "2", 201, 1) is None


@pytest.mark.parametrize("protocol", DATAGRAMS)
def test_it_takes_three_datagrams(tmp_path, protocol):
    found = [protocols(datagrams(DATAGRAMS[protocol], count).save(tmp_path))("1", "2", 201, 1) for count in (2, 3)]
    assert found == [None, protocol]


def test_written_data_and_noise_are_never_a_protocol(cli, tmp_path):
    link, chance = Link(wire := Wire(lids=True)), random.Random(1)
    for message in [*CONNECTED.values(), *DATAGRAMS.values()]:
        for _ in range(4):
            link.client.write(1, 0, message)
    for size in (16, 20, 32, 64, 128):
        for message in [chance.randbytes(size) for _ in range(50)] + [bytes([fill]) * size for fill in range(256)]:
            for _ in range(3):
                link.client.send(message, acked=False)
    assert cli("dump", wire.save(tmp_path), "-Y", "rdma.protocol", "--count").lines == ["0"]


@pytest.mark.parametrize(
    ("service", "private", "protocol"),
    [
        (tcp_port(4420), nvme_private(1), "nvme"),
        (tcp_port(4420), b"", None),
        (tcp_port(20049), b"", "rpc"),
        (tcp_port(2049), bytes.fromhex("f6ab0e18 01 01 03 03"), "rpc"),
        (tcp_port(445), b"", "smb-direct"),
        (tcp_port(3260), b"", "iser"),
        (0x0002C903_00001234, struct.pack(">8xQI4xH", 1, 260, 6), "srp"),
        (0x1_0050, b"", "sdp"),
        (0x10000000_00000404, b"", "ipoib"),
        (tcp_port(18515), b"", None),
    ],
)
def test_a_handshake_names_both_halves(tmp_path, service, private, protocol):
    Link(wire := Wire(lids=True)).connect(service, private, b"\xc0")
    named = protocols(wire.save(tmp_path))
    assert [named("1", "2", 201, 1), named("2", "1", 101, 1)] == [protocol] * 2


def test_a_reused_qp_is_named_by_frame(tmp_path):
    nvme_link(wire := Wire()).disconnect()
    Link(wire).connect(tcp_port(18515))
    named = protocols(wire.save(tmp_path))
    assert [named(p.A, p.B, 201, frame) for frame in (1, 5, 6)] == ["nvme", "nvme", None]


def test_nvme_reject_data(cli, tmp_path):
    link = Link(wire := Wire())
    link.request(tcp_port(4420), nvme_private(9))
    link.reject(struct.pack("<HH", 0, 3))
    assert "nvme-rdma.cm.rej.status: invalid queue ID (3)" in cli("dump", wire.save(tmp_path), "-V").out


def test_sdp_is_as_tshark_reads_it(cli, tmp_path):
    link = Link(wire := Wire(lids=True)).connect(0x1_0050, struct.pack(">BBHIII", 0, 0, 8, 64, 0, 0), b"\1")
    link.client.send(SDP_DATA)
    fields = [f"infiniband_sdp.bsdh.{name}" for name in ("mid", "flags", "bufs", "len", "mseq", "mseqack")]
    assert_as_tshark(cli, wire.save(tmp_path, without={3}), fields)  # tshark reads the RTU's empty data as a header


def test_eoib_is_as_tshark_reads_it(cli, tmp_path):
    path = datagrams(EOIB, 3).save(tmp_path)
    names = ("version", "tcp_chk", "ip_chk", "fcs", "ms", "ip_seg_offset", "ip_seg_id")
    assert_as_tshark(cli, path, [f"eoib.{name}" for name in names], "infiniband.")
    inner = ["eth.src", "ip.dst", "udp.dstport"]
    assert values(cli, path, inner) == tshark_fields(path, inner)


def test_fcoib_is_as_tshark_reads_it(cli, tmp_path):
    assert_as_tshark(cli, datagrams(FCOIB, 3).save(tmp_path), ["fcoib.sig", "fcoib.ver", "fcoib.sof"])


def test_smb_direct_is_as_tshark_reads_it(cli, tmp_path):
    link = Link(wire := Wire()).connect(tcp_port(445))
    for end, message in ((link.client, SMB_NEGOTIATE), (link.server, SMB_ACCEPT), (link.client, SMB_DATA)):
        end.send(message)
    names = """credits.requested credits.granted version.min version.negotiated max_read_write_size preferred_send_size
        max_receive_size max_fragmented_size flags remaining_length data_offset data_length"""
    assert_as_tshark(cli, wire.save(tmp_path), [f"smb_direct.{name}" for name in names.split()])


def test_iser_is_as_tshark_reads_it(cli, tmp_path):
    Link(wire := Wire()).connect(tcp_port(3260)).client.send(ISER_READ)
    names = ("flags.opcode", "flags.rsv", "flags.wsv", "write_stag", "read_stag", "read_base_offset")
    assert_as_tshark(cli, wire.save(tmp_path), [f"iser.{name}" for name in names])


def test_srp_is_as_linux_lays_it_out(cli, tmp_path):
    """tshark has no dissector for it."""
    link = Link(wire := Wire(lids=True))
    for _ in range(2):
        link.client.send(SRP_COMMAND)
        link.server.send(SRP_RESPONSE)
    fields = [f"ib_srp.{name}" for name in ("opcode", "tag", "lun", "req_lim_delta", "status")]
    assert (
        values(cli, wire.save(tmp_path), fields) == [["2", "77", str(1 << 48), "", ""], ["193", "77", "", "1", "2"]] * 2
    )


@pytest.mark.parametrize("protocol", CONNECTED)
def test_every_snaplen_shows_what_it_has(cli, tmp_path, protocol):
    link = Link(wire := Wire(lids=True))
    for _ in range(3):
        link.client.send(CONNECTED[protocol], acked=False)
    time, raw = wire.packets[-1]
    wire.packets += [(time, raw[:kept]) for kept in range(len(raw))]
    ran = cli("dump", wire.save(tmp_path), "-V")
    assert (ran.status, ran.out.count("    Frame ")) == (0, len(wire.packets))


@pytest.mark.parametrize("rule", ["201=nvme", "0xC9 = NVMe", "192.0.2.2/201=nvme", "port:4421=nvme"])
def test_decode_as_needs_no_evidence(cli, tmp_path, rule):
    link = Link(wire := Wire()).connect(tcp_port(4421))
    link.client.send(nvme_command(READ, 1))
    link.server.send(nvme_completion(1))
    path = wire.save(tmp_path)
    assert cli("calls", path, "--json").json["calls"] == []
    assert [call["response_frame"] for call in cli("calls", path, "--json", "--decode-as", rule).json["calls"]] == [6]


def test_decode_as_can_forbid_and_keeps_to_its_address(cli):
    def count(rule):
        return len(cli("calls", LAB / "nfs_rdma.pcap", "--json", "--decode-as", rule).json["calls"])

    assert [count("port:20049=none"), count("361=none"), count("192.0.2.9/361=none")] == [0, 0, 25]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("nvme", "write it like"), ("9=scsi", "no protocol is named 'scsi'"), ("port:70000=rpc", "not a port"),
     ("host/9=rpc", "write it like"), ("-1=rpc", "not a QP number")],
)  # fmt: skip
def test_a_bad_rule_is_explained(cli, rule, cause):
    ran = cli("calls", LAB / "nfs_rdma.pcap", f"--decode-as={rule}")
    assert ran.status == 2
    assert cause in ran.err


def test_batches_can_be_labelled_again_in_any_order():
    services = Services()
    batches = list(decode(FileSource([LAB / "nvme_of.pcap"], 4096).batches(), Decoding(), None, services))
    again = [services.label(Decoded(decoded.batch)) for decoded in reversed(batches)]
    assert len(batches) > 3
    first, second = ([d.column("nvme.cqe.cid").valid.tolist() for d in run] for run in (batches, reversed(again)))
    assert first == second
    assert sum(map(sum, second)) == 36
