"""Packets follow opapacketcapture.h, stl_pkt.h and hfi1's hfi.h. tshark checks what it can: the SnC header and 9B."""

import random
import struct

import pytest

import mad_packets as m
import packets
from rdmascope.wire import opa
from support import CONSTRUCTED, tshark_fields

OUT, IN = 0, 1
BIG_A, BIG_B = 0xABCDEF, 0x123456


def snc(packet, direction=IN, *, bypass=False, word=0):
    word |= bypass << 28 if direction == OUT else (4 if bypass else 2) << 12
    return struct.pack("<BB6xQ", 1, direction, word) + packet


def bth(opcode, qp, psn, headers=b"", payload=b"", **options):
    raw = packets.bth(opcode, qp, 0, headers, payload, **options)
    return raw[:8] + struct.pack(">I", raw[8] << 24 | psn % 2**31) + raw[12:]


def nine_b(transport, slid=1, dlid=2):
    return struct.pack(">BBHHH", 0x30, 0x52, dlid, (len(transport) + 12) // 4, slid) + transport + bytes(4)


def sixteen_b(body, l4=0x09, slid=BIG_A, dlid=BIG_B, *, bth_at=0, fecn=False):
    pad = -(len(body) + 5) % 8
    if l4 in (0x09, 0x0A):
        body = body[: bth_at + 1] + bytes([pad << 4]) + body[bth_at + 2 :]
    words = (
        (16 + len(body) + pad + 5) // 8 << 20 | slid & 0xFFFFF,
        1 << 31 | 2 << 29 | fecn << 28 | 21 << 20 | dlid & 0xFFFFF,
        0x8001 << 16 | dlid >> 20 << 12 | slid >> 20 << 8 | l4,
        0,
    )
    return struct.pack("<4I", *words) + body + bytes(pad + 5)


def opa_mad(*args, **options):
    raw = packets.mad(*args, version=0x80, **options)
    return raw[:20] + b"\x80" + raw[21:]


@pytest.fixture
def written(tmp_path):
    def write(records, kind=28, step_ns=10_000):
        path = tmp_path / "opa.pcap"
        stamped = [packets.erf(raw, packets.START_NS + at * step_ns, kind) for at, raw in enumerate(records)]
        path.write_bytes(packets.pcap(stamped, 197, step_ns=step_ns))
        return path

    return write


def cells(cli, path, *fields):
    return [line.split("\t") for line in cli("dump", path, *(word for name in fields for word in ("-e", name))).lines]


def test_snc_9b_and_kdeth_against_tshark(cli, written):
    noise = random.Random(28)
    records = []
    for direction in (OUT, IN) * 20:
        word = noise.getrandbits(64) & ~(7 << 12 if direction == IN else 1 << 28)
        marks = {name: noise.random() < 0.5 for name in ("fecn", "becn", "ack_request")}
        transport = bth(0xC2, noise.getrandbits(24), noise.getrandbits(31), noise.randbytes(48), **marks)
        records.append(snc(nine_b(transport, noise.getrandbits(16), noise.getrandbits(16)), direction, word=word))
    fields = [f"{header.name}.{name}" for header in (opa.SNC, opa.PBC, opa.RHF, opa.KDETH) for name in header.named]
    fields.remove("opa.snc.rhf.errors")
    fields += [f"opa.9b.{name}" for name in ("sc", "linkversion", "sl", "lnh", "dlid", "slid")]
    fields += [f"opa.bth.{name}" for name in ("opcode", "p_key", "fcn", "bcn", "destqp", "a", "psn")]
    path = written(records)
    theirs = [[cell and str(int(cell, 0)) for cell in row] for row in tshark_fields(path, fields)]
    assert [dict(zip(fields, row, strict=True)) for row in cells(cli, path, *fields)] == [
        dict(zip(fields, row, strict=True)) for row in theirs
    ]


def test_9b_without_the_snc_header(cli, written):
    path = written([nine_b(bth(packets.SEND_ONLY, 7, 2**31 - 1, payload=bytes(10240)))], kind=29)
    assert cells(cli, path, "lrh.dlid", "bth.psn", "rdma.payload_len", "opa.snc.direction") == [
        ["2", "2147483647", "10240", ""]
    ]


@pytest.mark.parametrize("direction", [OUT, IN])
def test_16b_and_its_l4_types(cli, written, direction):
    send = bth(packets.SEND_ONLY, 7, 2**30 + 5, payload=bytes(8))
    grh = struct.pack(">IHBB", 6 << 28, len(send) + 4, 0x1B, 1) + bytes(31) + b"\1"
    management = struct.pack(">II", 1, 1) + opa_mad(4, 1, 0x40)[20:]
    bodies = [
        sixteen_b(send, fecn=True),
        sixteen_b(grh + send, 0x0A, bth_at=40),
        sixteen_b(management, 0x08),
        sixteen_b(bytes(60), 0x78),
    ]
    path = written([snc(body, direction, bypass=True) for body in bodies])
    assert cells(cli, path, "lrh.slid", "lrh.dlid", "opa.16b.sc", "bth.p_key", "bth.fecn") == [
        [str(BIG_A), str(BIG_B), "21", "32769", fecn] for fecn in "1000"
    ]
    assert cells(cli, path, "bth.destqp", "bth.psn", "grh.dgid", "mad.attributeid", "invariant.crc.status") == [
        ["7", "1073741829", "", "", "0"],
        ["7", "1073741829", "::1", "", "0"],
        ["1", "", "", "64", "0"],
        ["", "", "", "", "0"],
    ]
    assert [row[0] for row in cells(cli, path, "rdma.payload_len")[:2]] == ["8", "8"]
    assert cli("dump", path, "-Y", f"opa.lrh.dlid == {BIG_B} and bth.psn > 0xffffff", "--count").out == "2\n"


def test_psm_and_tid_rdma_by_name(cli, written):
    path = written([snc(nine_b(bth(opcode, 7, 1, bytes(48)))) for opcode in (0xC1, 0xDA, 0xE0, 0xE7)])
    names = ["PSM tiny", "PSM AM reply", "TID RDMA WRITE request", "TID RDMA ACK"]
    assert all(name in line for name, line in zip(names, cli("dump", path).lines, strict=True))
    assert cli("dump", path, "-Y", "bth.opcode == TID_RDMA_ACK", "--count").out == "1\n"


def test_mads_have_their_own_names_and_never_infinibands_layout(cli, written):
    kinds = [(0x01, 0x17), (0x01, 0x11), (0x01, 0x15), (0x03, 0x11), (0x04, 0x40), (0x04, 0x12), (0x32, 0x01)]
    path = written([snc(nine_b(opa_mad(code, 0x81, attribute, bytes(12) + b"\1" * 220))) for code, attribute in kinds])
    assert [(row["class"], row["attribute"]) for row in cli("mads", path, "--json").json["transactions"]] == [
        ("Subn", "SLtoSCMappingTable"), ("Subn", "NodeInfo"), ("Subn", "PortInfo"), ("SubnAdm", "NodeRecord"),
        ("PerfMgt", "PortStatus"), ("PerfMgt", "Attribute 0x0012"), ("PerfAdm", "ClassPortInfo"),
    ]  # fmt: skip
    layouts = "sltovlmappingtable or nodeinfo or portinfo or noderecord or portcounters or classportinfo"
    assert cli("dump", path, "-Y", layouts, "--count").out == "0\n"
    assert cli("topology", path, "--json").json["nodes"] == []


def test_directed_routes_and_traps(cli, written):
    request = opa_mad(0x81, 1, 0x11, bytes(8) + b"\xff" * 8 + bytes([0, 1, 33]), specific=2)
    trap = opa_mad(0x01, 5, 2, bytes(8) + struct.pack(">IHHI", 0x81000002, 128, 0, BIG_A))
    path = written([snc(nine_b(request, 0xFFFF, 0xFFFF), OUT)] * 3 + [snc(nine_b(trap))], step_ns=m.SECOND)
    assert cells(cli, path, "smpdirected.initialpath")[0] == ["0,1,33"]
    found = m.findings(cli, path)
    assert "path 0,1,33, sent 3 times" in found["mad-unanswered"]["summary"]
    assert f"LID {BIG_A} sent trap 128" in found["sm-trap"]["summary"]


def test_receive_errors(cli, written):
    words = [0, 1 << 63, 1 << 63 | 1 << 60, 1 << 62, 1 << 12 | 3 << 56, 0]  # bit 62 is reserved
    records = [snc(nine_b(bth(0xC1, 7, psn, bytes(48))), word=word) for psn, word in enumerate(words)]
    path = written([*records, snc(nine_b(bth(0xC1, 7, 9, bytes(48))), OUT, word=1 << 63)])
    ((code, finding),) = m.findings(cli, path).items()
    assert (code, finding["count"], finding["frames"]) == ("opa-receive-error", 3, [2, 3, 5])
    assert finding["details"] == {"received": 6, "errors": {"ICRC": 2, "KDETH header CRC": 1, "length": 1}}
    assert cli("dump", path, "-Y", finding["filter"], "-e", "frame.number").lines == ["2", "3", "5"]


@pytest.mark.parametrize("first", [2**24 - 3, 2**31 - 3])
@pytest.mark.parametrize("wide", [False, True])
def test_loss_is_found_across_a_31_bit_psn(cli, written, first, wide):
    def packet(transport, back=False):
        ends = (BIG_A, BIG_B) if wide else (1, 2)
        ends = ends[::-1] if back else ends
        return snc(sixteen_b(transport, 0x09, *ends) if wide else nine_b(transport, *ends), int(back), bypass=wide)

    def send(step):
        return packet(bth(packets.SEND_ONLY, 7, first + step, payload=bytes(8), ack_request=True))

    def reply(step, syndrome=packets.ACK):
        return packet(bth(packets.ACKNOWLEDGE, 8, first + step, packets.aeth(syndrome, step + 1)), back=True)

    healthy = [each for step in range(6) for each in (send(step), reply(step))]
    assert m.findings(cli, written(healthy)) == {}
    report = cli(
        "analyze", written([*healthy, send(7), reply(6, packets.NAK), send(6), send(7), reply(7)]), "--json"
    ).json
    assert [finding["code"] for finding in report["findings"] if finding["severity"] != "note"] == ["packet-loss"]
    assert [report["totals"][key] for key in ("connections", "messages", "payload_bytes")] == [1, 8, 64]


@pytest.mark.parametrize("name", ["omni_path_9b_and_16b", "omni_path_old_file"])
def test_time_comes_from_the_erf_header(cli, name):
    path = CONSTRUCTED / f"{name}.pcap"
    times = [float(row[0]) for row in cells(cli, path, "frame.time_relative")]
    assert times == pytest.approx([at / 1000 for at in range(len(times))], abs=1e-6)
    assert {row["outcome"] for row in cli("mads", path, "--json").json["transactions"]} == {"answered"}


def test_a_trigger_on_a_receive_error(cli, written, tmp_path):
    path = written([snc(nine_b(bth(0xC1, 7, psn, bytes(48))), word=(psn == 5) << 63) for psn in range(20)])
    kept = tmp_path / "kept.pcap"
    assert (
        cli("capture", "-r", path, "-w", kept, "--trigger", "opa.snc.rhf.errors != 0", "--trigger-lag", 2).status == 0
    )
    assert cells(cli, kept, "bth.psn")[-1] == ["7"]
