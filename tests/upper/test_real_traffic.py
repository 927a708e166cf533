"""The lab's ground truth and tshark say what real captures hold."""

import json

import pytest

from packets import pcap, read_pcap
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding, decode
from support import CAPTURES, LAB, shared, tshark_fields

NVME, NFS = LAB / "nvme_of.pcap", LAB / "nfs_rdma.pcap"


def calls_of(cli, path, *options):
    return cli("calls", path, "--json", *options).json["calls"]


def from_frame(path, first, folder, snaplen=65535):
    _, records = read_pcap(path.read_bytes())
    kept = [(time - records[0][0], raw) for time, raw, _ in records[first - 1 :]]
    (folder / "part.pcap").write_bytes(pcap(kept, snaplen=snaplen))
    return folder / "part.pcap"


def cells(text):
    return [int(cell, 0) if cell[:1].isdigit() and not set(cell) & set(".:") else cell for cell in text.split(",")]


def agree(cli, path, fields, shown):
    theirs = tshark_fields(path, ["frame.number", *fields], "-Y", shown)
    ours = cli(
        "dump", path, "-Y", shown, *(word for field in ["frame.number", *fields] for word in ("-e", field))
    ).lines
    assert theirs
    assert [list(map(cells, line.split("\t"))) for line in ours] == [list(map(cells, row)) for row in theirs]


def test_nvme_shows_the_workload_of_its_truth_file(cli):
    workload = json.loads((LAB / "nvme_of.truth.json").read_text())["workload"]
    calls = calls_of(cli, NVME)
    writes = [call for call in calls if call["operation"] == "write"]
    assert [(call["bytes"], call["rdma_bytes"], call["rdma_reads"]) for call in writes] == [
        (workload["size"], workload["size"], 1)
    ] * workload["writes"]
    assert [call["lba"] for call in writes] == [0, 32, 64, 96]
    # The block layer's own counters: 7 reads of 152 sectors, with the partition scan.
    reads = [call for call in calls if call["operation"] == "read"]
    assert (len(reads), sum(call["blocks"] for call in reads)) == (7, 152)
    assert [call["operation"] for call in calls if call["status"] != "success"] == ["async_event_request"]


def test_nvme_pairs_and_latencies_are_tsharks(cli):
    theirs = tshark_fields(NVME, ["nvme.cmd_pkt", "frame.number", "nvme.cmd_latency"], "-2", "-Y", "nvme.cmd_latency")
    ours = {call["request_frame"]: (call["response_frame"], call["latency_ns"]) for call in calls_of(cli, NVME)}
    assert len(theirs) > 20
    for request, reply, milliseconds in theirs:
        assert ours[int(request)] == (int(reply), round(float(milliseconds) * 10**6))


def test_nfs_has_one_answered_call_for_each_xid(cli):
    xids = {int(xid, 0) for (xid,) in tshark_fields(NFS, ["rpc.xid"], "-2", "-Y", "rpc")}
    calls = calls_of(cli, NFS)
    assert sorted(call["id"] for call in calls) == sorted(xids)
    assert {call["status"] for call in calls} == {"success"}


def test_nfs_operations_are_those_that_the_client_counted(cli):
    figures = {row["operation"]: row for row in cli("calls", NFS, "--json", "--summary").json["operations"]}
    mountstats = {"null": 1, "read": 2, "write": 2, "open": 2, "close": 2, "access": 1, "exchange_id": 2}
    assert {name: figures[name]["calls"] for name in mountstats} == mountstats
    assert figures["read"]["bytes"] == figures["write"]["bytes"] == 2 * 32768
    assert [call["rdma_bytes"] for call in calls_of(cli, NFS) if call["bytes"]] == [32768] * 4


@pytest.mark.parametrize(("path", "first"), [(NFS, 4), (NFS, 74), (NFS, 198), (NVME, 83), (NVME, 201)])
def test_a_capture_that_starts_mid_connection_gives_the_same_calls(cli, tmp_path, path, first):
    def essence(calls, skipped):
        keys = ("id", "operation", "bytes", "status", "latency_ns", "rdma_bytes")
        return [(call["request_frame"] + skipped, *(call[key] for key in keys)) for call in calls]

    expected = [call for call in essence(calls_of(cli, path), 0) if call[0] >= first]
    assert essence(calls_of(cli, from_frame(path, first, tmp_path)), first - 1) == expected


@pytest.mark.parametrize("path", [NVME, NFS])
def test_a_snaplen_of_128_keeps_every_pair(cli, tmp_path, path):
    def pairs(calls):
        return [(call["request_frame"], call["response_frame"], call["latency_ns"]) for call in calls]

    assert pairs(calls_of(cli, from_frame(path, 1, tmp_path, 128))) == pairs(calls_of(cli, path))


def test_nvme_fields_are_tsharks(cli):
    command = ["nvme.cmd.opc", "nvme.cmd.cid", "nvme.cmd.nsid", "nvme.cmd.slba", "nvme.cmd.sgl1.addr"]
    agree(cli, NVME, [*command, "nvme.cmd.sgl1.len", "nvme.cmd.sgl1.key"], "nvme.cmd.slba")
    agree(cli, NVME, ["nvme-rdma.cm.rsp.crqsize"], "nvme-rdma.cm.rsp.crqsize")


def test_nvme_connect_data_has_the_queue_sizes_that_the_kernel_traced(cli):
    """Its truth file has recv_wr=33 and 129, which count one entry more."""
    fields = ["-e", "nvme-rdma.cm.req.qid", "-e", "nvme-rdma.cm.req.hrqsize"]
    assert cli("dump", NVME, "-Y", "cm.req", *fields).lines == ["0\t32", "1\t128"]


def test_lines_name_commands_and_operations(cli):
    lines = cli("dump", NVME, "-Y", "nvme and frame.number in {180..199}").lines
    assert [line.rpartition("  ")[2] for line in lines] == [
        "NVMe write cid=0x0024 nsid=1 lba=0 bytes=16384",
        "NVMe completion cid=0x0024 success",
    ]
    assert "RPC call nfs v4 proc=1 write xid=0x59356a31" in cli("dump", NFS, "-Y", "nfs.main_opcode == write").out


def test_a_connection_that_is_made_again_with_the_same_ids_counts_again(cli, tmp_path):
    (twice := tmp_path / "twice.pcap").write_bytes(NFS.read_bytes() * 2)
    assert len(cli("calls", twice, "--json").json["calls"]) == 2 * len(calls_of(cli, NFS))


def test_rpc_transport_fields_are_tsharks(cli):
    names = "xid flow_control msg_type reads_count writes_count reply_count position segment_count rdma_handle"
    fields = [f"rpcordma.{name}" for name in [*names.split(), "rdma_length", "rdma_offset"]]
    agree(cli, NFS, fields, "rpcordma.xid")


@pytest.mark.parametrize("name", ["ib-wireshark-sample.pcap", "ipoib-tcpdump.pcap"])
def test_ipoib_addresses_and_ports_are_tsharks(cli, name):
    path = shared(f"captures/public/{name}")
    fields = ["ip.src", "ip.dst", "ipv6.src", "ipv6.dst", "udp.srcport", "udp.dstport", "tcp.srcport", "tcp.dstport"]
    agree(cli, path, [*fields, "arp.opcode", "arp.src.proto_ipv4", "arp.dst.proto_ipv4"], "ip or ipv6 or arp")
    links = cli("dump", path, "-Y", "arp", "-e", "arp.src.hw", "-e", "arp.dst.hw").lines
    assert [line.split("\t") for line in links] == tshark_fields(path, ["arp.src.hw", "arp.dst.hw"], "-Y", "arp")


@pytest.mark.parametrize("folder", ["ours", "public"])
def test_no_other_capture_is_taken_for_an_upper_protocol(folder):
    paths = (CAPTURES if folder == "ours" else shared("captures/public")).rglob("*.pcap")
    labelled = {path.name for path in paths for d in decode(FileSource([path]).batches(), Decoding()) if d.upper}
    ours = {NVME.name, NFS.name, "nvme_of_stall.pcap", "tos_never_set.pcap"}  # the last connects to NFS's port
    assert labelled == (ours if folder == "ours" else {"ib-wireshark-sample.pcap"})
