"""`analyze -Y`, `--since` and `--until` never take what they cut away for a fault."""

import json
import random

import pytest

import packets
from rdmascope.analysis.confirming import FROM_ABSENCE
from rdmascope.analysis.judging import RULES
from rdmascope.files.period import parse_moment
from support import CAPTURES, CONSTRUCTED, LAB, run, shared

LOSS = LAB / "write_4qp_loss.a.pcap"
HEALTHY = ["write_bw_4qp", "read_bw_cm", "ucmatose_4conn", "rping_v6", "udaddy", "nvme_of", "nfs_rdma", "ib_perfquery"]
# Each leaves holes in a connection, hides one direction, or hides its set-up.
FILTERS = ["bth.psn & 3 == 0 and bth", "not aeth", "frame.number & 4", "bth.destqp > 1", "mad", "aeth or cm.rep"]


def faults(report):
    return sorted((f["code"], f["count"], f["frames"]) for f in report["findings"] if f["severity"] != "note")


def connections(report):
    return {row["first_frame"]: (row["ends"], row["messages"], row["last_frame"]) for row in report["connections"]}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_filter_keeps_connections_whole_and_healthy(cli, name):
    whole = cli("analyze", path := LAB / f"{name}.pcap", "--json").json
    for text in FILTERS:
        ran = cli("analyze", path, "-Y", text, "--json")
        if cli("dump", path, "-Y", text, "--count").out == "0\n":
            assert ran.status == 2 and "no packet matches" in ran.err
        else:
            assert faults(ran.json) == faults(whole) == [], text
            assert all(connections(whole)[frame] == row for frame, row in connections(ran.json).items())


def test_a_filter_chooses_the_connection_and_keeps_its_findings(cli):
    whole = cli("analyze", LOSS, "--json").json
    for text in ("bth.destqp == 341", "aeth.syndrome == 0x60", "frame.number == 60"):
        ran = cli("analyze", LOSS, "-Y", text, "--json")
        assert "only 1 of 4 connections" in ran.err
        assert {end["qpn"] for row in ran.json["connections"] for end in row["ends"]} == {104, 341}
        assert faults(ran.json) == faults(whole) != []
    others = cli("analyze", LOSS, "-Y", "bth.destqp not in {104, 341}", "--json").json
    assert (len(others["connections"]), faults(others)) == (3, [])


@pytest.mark.parametrize(
    "path",
    [LAB / f"{name}.pcap" for name in ("cm_reject", "cm_req_timeout", "ib_opensm_link_down", "retry_exceeded.a")]
    + [CONSTRUCTED / f"{name}.pcap" for name in ("pause_storm", "roce_v1_unanswered", "omni_path_9b_and_16b")],
    ids=lambda path: path.name,
)
def test_a_filter_that_matches_everything_changes_nothing(cli, path):
    assert cli("analyze", path, "-Y", "frame", "--json").json == cli("analyze", path, "--json").json


def test_one_cm_message_chooses_its_connection(cli):
    path = LAB / "ucmatose_4conn.pcap"
    first = cli("dump", path, "-Y", "cm.rep", "-c1", "-e", "frame.number").out.strip()
    whole, one = (cli("analyze", path, *words, "--json").json for words in ((), ("-Y", f"frame.number == {first}")))
    assert [row["paired_by"] for row in one["connections"]] == ["cm"]
    assert [4 * one["totals"][name] for name in ("mads", "messages")] == [
        whole["totals"][n] for n in ("mads", "messages")
    ]


@pytest.mark.parametrize("name", HEALTHY)
def test_no_time_range_makes_a_healthy_capture_faulty(cli, name):
    path, chance = LAB / f"{name}.pcap", random.Random(name)
    times = cli("dump", path, "-e", "frame.time_epoch").lines
    of_rdma = cli("dump", path, "-Y", "rdma", "-e", "frame.time_epoch").lines
    for _ in range(8):
        since, until = sorted(chance.sample(of_rdma, 2))
        report = cli("analyze", path, "--since", since, "--until", until, "--json").json
        assert report["capture"]["packets"] == sum(since <= time <= until for time in times)
        assert faults(report) == [], (since, until)


@pytest.mark.parametrize(
    "name", ["cm_req_retry.a", "cm_rtu_lost.a", "write_ack_delayed.a", "write_tail_loss.a", "rnr_nak"]
)
def test_a_range_that_ends_in_a_recovery_shows_no_failure_and_hides_no_retransmission(cli, name):
    path = LAB / f"{name}.pcap"
    codes = {code for code, *_ in faults(cli("analyze", path, "--json").json)}
    times = cli("dump", path, "-Y", "rdma", "-e", "frame.time_epoch").lines
    for until in times[:: 1 + len(times) // 20]:
        report = cli("analyze", path, "--until", until, "--json").json
        assert {code for code, *_ in faults(report)} & FROM_ABSENCE <= codes
        assert faults(report) or not report["totals"]["retransmitted_packets"], until


def test_what_was_delivered_before_the_range_is_not_missing_from_the_capture(cli, tmp_path):
    """Selective repeat: 1 is retransmitted after 2 and 3 have arrived, and the range starts there."""
    sent = [packets.roce(packets.bth(packets.SEND_ONLY, 17, psn)) for psn in range(6)]
    nak, ack = (
        packets.roce(packets.bth(0x11, 18, psn) + bytes([syndrome, 0, 0, msn]), packets.B, packets.A)
        for psn, syndrome, msn in ((1, 0x60, 1), (5, 0x1F, 6))
    )
    (path := tmp_path / "whole.pcap").write_bytes(packets.pcap([*sent[:4], nak, sent[1], *sent[4:], ack]))
    (cut := tmp_path / "cut.pcap").write_bytes(packets.pcap([sent[1], *sent[4:], ack]))
    assert [code for code, *_ in faults(cli("analyze", cut, "--json").json)] == ["capture-loss"]
    assert faults(cli("analyze", path, "--since", "500us", "--json").json) == []


def test_a_real_failure_in_the_range_stays(cli):
    assert "peer-silent" in cli("analyze", LAB / "retry_exceeded.a.pcap", "--since", "1ns").out
    assert FROM_ABSENCE.issubset(RULES)


def test_a_connection_that_shares_its_port_does_not_seem_idle(cli):
    path = shared("captures/fabric/ring_slow_link.rank2.pcap.gz")
    whole = cli("analyze", path, "--json").json["connections"][0]
    (alone,) = cli("analyze", path, "-Y", whole["filter"], "--json").json["connections"]
    assert [way["time_ns"] for way in alone["directions"]] == [way["time_ns"] for way in whole["directions"]]


def test_iwarp_connections_to_one_port_are_told_apart(cli):
    whole = cli("analyze", path := shared("captures/iwarp/nvme_of.pcap"), "--json").json
    chosen = whole["connections"][-1]
    alone = cli("analyze", path, "-Y", f"frame.number == {chosen['last_frame']}", "--json").json
    assert len(whole["connections"]) > 1 and connections(alone) == connections({"connections": [chosen]})


@pytest.mark.parametrize("capture", [LAB / "write_4qp_loss.a.pcap", CAPTURES / "iwarp/nvme_of.pcap"])
def test_a_pipe_gives_what_its_file_gives(cli, capture):
    wanted = cli("analyze", capture, "--json").json["connections"][-1]["filter"]
    piped = run("analyze", "-", "-Y", wanted, "--json", stdin=capture.read_bytes())
    assert json.loads(piped.stdout) == cli("analyze", capture, "-Y", wanted, "--json").json


def test_damage_in_a_filtered_pipe_is_reported(cli):
    ran = run("analyze", "-", "-Y", "bth", "--json", stdin=LOSS.read_bytes() + b"\xff" * 64)
    assert ran.returncode == 2 and not json.loads(ran.stdout)["capture"]["complete"]


def test_a_time_range_keeps_frame_numbers_and_reads_a_pipe(cli):
    (since,) = cli("dump", LOSS, "-Y", "frame.number == 120", "-e", "frame.time_relative").lines
    ran = run("analyze", "-", "--since", since, "--all", stdin=LOSS.read_bytes())
    assert b"142" in ran.stdout and b"111 packets" in ran.stdout


def test_a_stray_time_stamp_leaves_no_hole(cli, tmp_path):
    records = packets.read_pcap((LAB / "write_bw.pcap").read_bytes())[1]
    middle = len(records) // 2
    records[middle] = (records[0][0], *records[middle][1:])
    (path := tmp_path / "stray.pcap").write_bytes(
        packets.pcap([(at - packets.START_NS, raw) for at, raw, _ in records])
    )
    assert cli("analyze", path, "--since", "1ns", "--json").json["capture"]["packets"] == len(records) - 1


def test_an_empty_range_is_no_all_clear(cli):
    for words in (("--since", "1h"), ("--since", "1s", "--until", "0.5s")):
        ran = cli("analyze", LOSS, *words)
        assert (ran.status, ran.out) == (2, "") and "no packet is in that time range" in ran.err


ORIGIN = 1_772_409_540  # 2026-03-01 23:59:00 UTC


@pytest.mark.parametrize(
    ("text", "after_ns"),
    [
        ("0", 0),
        ("2.5", 2_500_000_000),
        ("250ms", 250_000_000),
        ("23:59:07.000000001Z", 7_000_000_001),
        ("23:58 UTC", -60 * 10**9),
        ("0:01:00Z", 120 * 10**9),
        ("2026-03-02T01:59:01,5+02:00", 1_500_000_000),
        (f"{ORIGIN}.000000007", 7),
    ],
)
def test_forms_of_time(text, after_ns):
    assert parse_moment(text).in_capture(ORIGIN * 10**9) == ORIGIN * 10**9 + after_ns


@pytest.mark.parametrize("text", ["noon", "25:00", "2026-02-30 10:00", "12:30.5", ""])
def test_a_bad_time_is_refused(cli, text):
    ran = cli("analyze", LOSS, "--since", text)
    assert ran.status == 2 and "as a time" in ran.err
