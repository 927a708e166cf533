"""What `analyze` says of calls. The faults are put in by construction."""

import pytest

import packets as p
from support import LAB
from upper.traffic import (
    READ,
    WRITE,
    Link,
    Wire,
    nvme_command,
    nvme_completion,
    nvme_link,
    rpc_call,
    rpc_reply,
    rpc_transport,
    tcp_port,
    words,
)

MS = 10**6


@pytest.fixture
def findings(cli, tmp_path):
    def of(wire, **options):
        path = wire.save(tmp_path, **options)
        found = {f["code"]: f for f in cli("analyze", path, "--json").json["findings"] if f["code"].startswith("call-")}
        for finding in found.values():
            shown = cli("dump", path, "-Y", finding["filter"], "-e", "frame.number").lines
            assert list(map(int, shown)) == finding["frames"]
        return found

    return of


def warmed_up():
    link = nvme_link(Wire())
    for cid in range(9):
        link.client.send(nvme_command(READ, cid))
        link.server.send(nvme_completion(cid))
    return link, link.wire


@pytest.mark.parametrize(
    ("name", "protocols"), [("nvme_of", ["nvme", "nvme"]), ("nfs_rdma", ["rpc"]), ("send_bw_cm", [None] * 2)]
)
def test_healthy_captures_name_their_protocols_and_have_only_notes(cli, name, protocols):
    report = cli("analyze", LAB / f"{name}.pcap", "--json").json
    assert [connection["protocol"] for connection in report["connections"]] == protocols
    assert {finding["severity"] for finding in report["findings"]} <= {"note"}


@pytest.mark.parametrize(
    ("queue", "status", "severity", "words"),
    [(1, 0x281, "error", "1 read: unrecovered read error"), (1, 0x303, "warning", "ANA transition"),
     (0, 0x109, "note", "get_log_page: invalid log page")],
)  # fmt: skip
def test_a_failed_command_is_as_grave_as_its_status(findings, queue, status, severity, words):
    link = nvme_link(wire := Wire(), queue)
    frames = [link.client.send(nvme_command(0x02, 1)), link.server.send(nvme_completion(1, status))]
    finding = findings(wire)["call-failed"]
    assert (finding["severity"], finding["connection"], finding["frames"]) == (severity, 1, frames)
    assert words in finding["summary"]


def test_routine_nfs_errors_do_not_swell_the_count_of_faults(findings):
    link = Link(wire := Wire()).connect(tcp_port(20049))
    for xid, (procedure, status) in enumerate([(3, 2), (3, 2), (7, 28)]):
        link.client.send(rpc_transport(xid) + rpc_call(xid, procedure))
        link.server.send(rpc_transport(xid) + rpc_reply(xid, words(status)))
    finding = findings(wire)["call-failed"]
    assert (finding["severity"], finding["count"]) == ("error", 1)
    assert "write: NFS3ERR_NOSPC" in finding["summary"]


@pytest.mark.parametrize(
    ("wait", "closed", "severity"), [(5 * MS, True, None), (2000 * MS, False, "warning"), (2000 * MS, True, "error")]
)
def test_an_open_command_is_unanswered_only_after_a_long_wait(findings, wait, closed, severity):
    link, wire = warmed_up()
    frame = link.client.send(nvme_command(WRITE, 50, lba=77))
    wire.now += wait
    if closed:
        link.disconnect()
        wire.now += 60_000 * MS
    Link(wire, 2).client.send(b"other traffic")
    finding = findings(wire).get("call-unanswered")
    assert (finding and finding["severity"]) == severity
    assert not finding or f"write at LBA 77 in frame {frame} had waited 2 s" in finding["summary"]


def test_a_reply_that_only_the_capture_lost_is_no_alarm(findings):
    link, wire = warmed_up()
    link.client.send(nvme_command(READ, 50))
    reply = link.server.send(nvme_completion(50))
    wire.now += 2000 * MS
    Link(wire, 2).client.send(b"other traffic")
    finding = findings(wire, without={reply})["call-unanswered"]
    assert (finding["severity"], finding["confidence"]) == ("note", "cannot-tell")


@pytest.mark.parametrize(
    ("cause", "overlap", "severity", "words"),
    [("target", None, "note", "points to the server"), ("loss", "timeout", "warning", "points to the fabric"),
     ("rnr", "rnr", "warning", "receive queue was empty")],
)  # fmt: skip
def test_a_slow_command_is_laid_to_the_fabric_or_to_the_target(findings, cause, overlap, severity, words):
    link, wire = warmed_up()
    frame = link.client.send(nvme_command(READ, 50), acked=cause == "target")
    if cause == "rnr":
        link.client.answer(p.RNR_NAK | 25)
    wire.now += 68 * MS
    if cause != "target":
        wire.again(frame)
        link.client.answer()
    link.server.send(nvme_completion(50))
    (finding,) = findings(wire).values()
    assert (finding["code"], finding["count"], finding["severity"]) == ("call-slow", 1, severity)
    assert (finding["details"]["overlap"], finding["details"]["median_ns"]) == (overlap, 20_000)
    assert words in finding["summary"]


def test_a_resend_at_another_time_does_not_excuse_the_target(findings):
    link, wire = warmed_up()
    frame = link.client.send(nvme_command(READ, 50), acked=False)
    wire.now += 68 * MS
    wire.again(frame)
    link.client.answer()
    link.server.send(nvme_completion(50))
    link.client.send(nvme_command(READ, 51))
    wire.now += 1500 * MS
    link.server.send(nvme_completion(51))
    finding = findings(wire)["call-slow"]
    assert (finding["count"], finding["details"]["overlap"], finding["details"]["held_up"]) == (2, None, 1)
