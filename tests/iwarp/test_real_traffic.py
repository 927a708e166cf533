"""Linux siw, against the lab's kernel probes and against tshark."""

import json
from itertools import zip_longest

import pytest

import packets
from support import CAPTURES, LAB, shared, tshark_fields

IWARP = CAPTURES / "iwarp"
FIELDS = {
    "iwarp_mpa": "marker_flag crc_flag rej_flag rev pdlength ulpdulength marker_res marker_fpduptr",
    "iwarp_ddp": "tagged_flag last_flag dv stag tagged_offset qn msn mo",
    "iwarp_rdma": "version opcode inval_stag sinkstag sinkto rdmardsz srcstag srcto term_layer term_etype_ddp "
    "term_errcode_rdma term_errcode_llp",
}
NAMES = [f"{header}.{name}" for header, names in FIELDS.items() for name in names.split()]


def truth(name):
    return json.loads((IWARP / f"{name.partition('.')[0]}.truth.json").read_text())


def analysed(cli, name):
    report = cli("analyze", IWARP / f"{name}.pcap", "--json").json
    return report, {finding["code"]: finding for finding in report["findings"] if finding["severity"] != "note"}


def same_as_tshark(cli, path):
    tuned = ("-o", "tcp.try_heuristic_first:TRUE")
    theirs = [
        [[int(one, 0) for one in cell.split(",") if one] for cell in row] for row in tshark_fields(path, NAMES, *tuned)
    ]
    lines = cli("dump", path, "--format", "tsv", *(f"-e{name}" for name in NAMES)).lines[-len(theirs) :]
    assert [[[int(one, 0) for one in cell.split(",") if one] for cell in line.split("\t")] for line in lines] == theirs
    assert any(map(any, theirs))


@pytest.mark.parametrize("name", ["crc_rping", "nvme_of", "read_bad_stag", "reject"])
def test_fields_are_those_of_tshark(cli, name):
    same_as_tshark(cli, IWARP / f"{name}.pcap")


def test_fields_with_markers_are_those_of_tshark(cli):
    same_as_tshark(cli, shared("captures/iwarp-public/iwarp-send-recv-snd-recv-crc-mrkr.pcap"))


@pytest.mark.parametrize(
    "name", ["crc_rping", "crc_ucmatose", "rping_v6", "nvme_of", "nfs_rdma", "gso_write_loss.b", "read_loss.a",
             "write_duplicate.b", "write_reorder.b", "write_snap128"]
)  # fmt: skip
def test_fpdus_are_those_that_the_kernels_received(cli, name):
    received = sum(count for side in "ab" for count in truth(name)[side]["fpdus_received"].values())
    assert analysed(cli, name)[0]["totals"]["fpdus"] == received
    assert len(cli("dump", IWARP / f"{name}.pcap", "-Y", "iwarp_ddp").lines) <= received


@pytest.mark.parametrize("name", ["crc_rping", "rping_v6", "nvme_of", "nfs_rdma", "write_reorder.b", "write_snap128"])
def test_healthy_runs_have_no_fault(cli, name):
    assert analysed(cli, name)[1] == {}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("gso_write_loss.b", "packet-loss"),
        ("read_loss.a", "packet-loss"),
        ("send_tail_loss.a", "retransmit-timeout"),
        ("write_duplicate.b", "packet-duplicate"),
        ("markers_refused.a", "cm-rejected"),
    ],
)
def test_each_injected_fault_is_counted(cli, name, code):
    faults = analysed(cli, name)[1]
    assert {found: finding["count"] for found, finding in faults.items()} == {
        code: len(truth(name)["wire"]["injected"])
    }
    assert not {"PSN", "NAK", "QP"} & set((faults[code]["summary"] + " " + faults[code]["advice"]).split())


@pytest.mark.parametrize("name", ["read_bad_stag", "send_no_buffer", "write_bounds", "crc_write_corrupt.b"])
def test_a_terminate_is_read_as_siw_meant_it(cli, name):
    details, meant = analysed(cli, name)[1]["iwarp-terminate"]["details"], truth(name)["b"]["terminates_raised"][0]
    assert (details["layer"], details["type"], details["code"]) == (meant["layer"], meant["etype"], meant["code"])


def test_a_flipped_bit_is_one_bad_crc(cli):
    finding = analysed(cli, "crc_write_corrupt.b")[1]["icrc-bad"]
    (line,) = cli("dump", IWARP / "crc_write_corrupt.b.pcap", "-Y", "iwarp_mpa.crc.status == BAD").lines
    assert "[bad CRC]" in line and finding["frames"] == [int(line.split()[0])]


def test_a_black_hole_is_a_silent_peer(cli):
    faults = analysed(cli, "write_black_hole.a")[1]
    assert [code for code, finding in faults.items() if not finding["caused_by"]] == ["peer-silent"]


@pytest.mark.parametrize(
    ("name", "protocol", "sizes"), [("nvme_of", "nvme", [16384] * 4), ("nfs_rdma", "rpc", [32768] * 2)]
)
def test_calls_are_those_of_the_workload(cli, name, protocol, sizes):
    calls = cli("calls", IWARP / f"{name}.pcap", "--json").json["calls"]
    writes = [call for call in calls if call["operation"] == "write"]
    assert [call["bytes"] for call in writes] == [call["rdma_bytes"] for call in writes] == sizes
    assert {row["protocol"] for row in analysed(cli, name)[0]["connections"]} == {protocol}
    assert len(cli("dump", IWARP / f"{name}.pcap", "-Y", "nvme.cmd.cid or rpc.msgtyp == 0").lines) == len(calls)


def test_calls_are_found_without_the_mpa_exchange_and_beside_roce(cli, tmp_path):
    def writes(path):
        calls = cli("calls", path, "--json").json["calls"]
        return [call["rdma_bytes"] for call in calls if call["operation"] == "write" and call["latency_ns"]]

    roce, iwarp = (packets.read_pcap((folder / "nvme_of.pcap").read_bytes())[1] for folder in (LAB, IWARP))
    frames = [raw for _, raw, _ in iwarp if b"MPA ID" not in raw][5:]
    mixed = [raw for pair in zip_longest(frames, (raw for _, raw, _ in roce)) for raw in pair if raw]
    (tmp_path / "mixed.pcap").write_bytes(packets.pcap(mixed))
    assert sorted(writes(tmp_path / "mixed.pcap")) == sorted(writes(LAB / "nvme_of.pcap") + [16384] * 4)


def test_a_connect_that_tcp_acknowledged_is_an_unanswered_call(cli):
    report, faults = analysed(cli, "nvme_of_stall")
    assert list(faults) == ["call-unanswered"]
    assert faults["call-unanswered"]["connection"] == len(report["connections"])
    assert faults["call-unanswered"]["details"]["waited_ns"] == 60_460_395_000 - 174_812_000  # tshark: frames 77 and 71


def test_a_connection_filter_shows_its_packets(cli):
    for row in analysed(cli, "crc_ucmatose")[0]["connections"]:
        assert row["transport"] == "iWARP"
        assert len(cli("dump", IWARP / "crc_ucmatose.pcap", "-Y", f"rdma and {row['filter']}").lines) == row["packets"]
