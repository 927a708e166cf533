"""analyze, connections, explain and demo, as a user runs them."""

import pytest

import packets as p
from rdmascope.analysis.judging import RULES
from support import LAB, run

LOSSY, HEALTHY = LAB / "write_4qp_loss.a.pcap", LAB / "write_bw.pcap"


def test_the_demo_finds_the_two_packets_that_the_lab_dropped(cli):
    assert cli("demo").lines[0] == "Warning: packet loss on 1 of 4 connections."
    assert [found["count"] for found in cli("demo", "--json").json["findings"] if found["code"] == "packet-loss"] == [2]


def test_a_healthy_capture_says_so(cli):
    assert cli("analyze", HEALTHY).lines[0] == "No fault found in 100 RDMA packets."


def test_the_printed_filter_shows_the_first_copy_the_nak_and_the_resend(cli):
    (line,) = (line for line in cli("analyze", LAB / "psn_wrap_loss.a.pcap").lines if "Filter:" in line)
    shown = cli("dump", LAB / "psn_wrap_loss.a.pcap", "-Y", line.partition("Filter: ")[2]).lines
    assert ["NAK" in packet for packet in shown[:3]] == [False, True, False]


def test_ten_thousand_troubled_connections_fit_a_screen(cli, tmp_path):
    packets = []
    for index in range(10_000):
        qp, psn = 100 + index, 1000 * index
        sends = [p.roce(p.bth(p.SEND_ONLY, qp, psn + step)) for step in (0, 1)]
        refusal = (p.NAK, p.NAK | 1, p.NAK | 2, p.NAK | 3, p.RNR_NAK)[index % 5]
        packets += [*sends, p.roce(p.bth(p.ACKNOWLEDGE, qp, psn, p.aeth(refusal)), p.B, p.A)]
    (path := tmp_path / "many.pcap").write_bytes(p.pcap(packets))
    lines = cli("analyze", path).lines
    assert "on 2,000 of 10,000 connections" in lines[0]
    assert len(lines) <= 50


@pytest.mark.parametrize(
    ("path", "severity", "status"),
    [(LOSSY, "warning", 1), (LOSSY, "ERROR", 0), (LOSSY, "note", 1), (HEALTHY, "warning", 0)],
)
def test_fail_on(cli, path, severity, status):
    assert cli("analyze", path, "--fail-on", severity).status == status


def test_damage_outranks_fail_on_and_the_packets_before_it_are_reported(cli, tmp_path):
    (path := tmp_path / "damaged.pcap").write_bytes(LOSSY.read_bytes() + b"\xff" * 32)
    ran = cli("analyze", path, "--fail-on", "warning")
    assert ran.status == 2
    assert ran.lines[0].startswith("Warning in the part that could be read: packet loss")
    assert f"byte {LOSSY.stat().st_size:,}" in ran.err


def test_a_pipe_gives_the_same_report():
    assert run("analyze", "-", "--json", stdin=LOSSY.read_bytes()).stdout == run("analyze", LOSSY, "--json").stdout


def test_connections_sorts_and_limits(cli):
    (row,) = cli("connections", LOSSY, "--sort", "resends", "-c", "1", "--json").json["connections"]
    assert (row["retransmitted_packets"], row["naks"], row["messages"]) == (13, 2, 10)
    assert len(cli("dump", LOSSY, "-Y", row["filter"]).lines) == row["packets"]
    assert "3,000 bytes" in cli("connections", LOSSY, "--id", row["id"], "-V").out
    assert "there is no connection 5" in cli("connections", LOSSY, "--id", 5).err


@pytest.mark.parametrize("code", RULES)
def test_every_code_is_explained(cli, code):
    assert {"Meaning", "Traps", "Check next"} <= set(cli("explain", code).lines)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["explain", "pakcet-loss"], "try packet-loss"),
        (["analyze", HEALTHY, "--set", "ack-slow.mni=1ms"], "try ack-slow.min"),
        (["analyze", HEALTHY, "--set", "ack-slow.min=soon"], "cannot read 'soon'"),
        (["analyze", HEALTHY, "--set", "ack-slow.factor=nan"], "cannot be 'nan'"),
        (["analyze", HEALTHY, "--pairs", "absent.txt"], "No such file"),
    ],
)
def test_bad_usage_names_its_cause(cli, args, cause):
    ran = cli(*args)
    assert (ran.status, cause in ran.err) == (2, True)


@pytest.mark.parametrize(
    "saved",
    [
        b"192.0.2.1 104 192.0.2.2 341\n",
        b"\xef\xbb\xbfhost,qpn,peer,peer qpn\r\n\r\n192.0.2.1,0x68,192.0.2.2,0X155  # rank 3\r\n",
        '"::ffff:192.0.2.2";"341";"192.0.2.1";"104"'.encode("utf-16"),
    ],
)
def test_a_map_of_qpns_is_read_as_people_save_it(cli, tmp_path, saved):
    (tmp_path / "map").write_bytes(saved)
    cli("dump", LOSSY, "-Y", "bth", "-w", tmp_path / "rdma.pcap")
    rows = cli("connections", tmp_path / "rdma.pcap", "--pairs", tmp_path / "map", "--json").json["connections"]
    assert [[end["qpn"] for end in row["ends"]] for row in rows if row["paired_by"] == "map"] == [[104, 341]]


def test_a_bad_map_names_its_line(cli, tmp_path):
    (tmp_path / "map").write_text("1 2 3 4\n1 2 3 5\n")
    assert "line 2: an earlier line" in cli("analyze", HEALTHY, "--pairs", tmp_path / "map").err
