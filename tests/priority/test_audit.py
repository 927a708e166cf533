"""Each rule on priorities, with what must set it off and what must not."""

import pytest

import packets as p
from marked import A_QP, B_QP, ack, back, cnp, connected, forth, handshake, mark, send, sends
from rdmascope.analysis.one_pass import Analysis
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from support import CONSTRUCTED, LAB


def codes(found):
    return {code.removeprefix("priority-") for code in found if code.startswith("priority-")}


@pytest.mark.parametrize(
    ("cm", "data", "seen", "wanted"),
    [
        (mark(0), mark(26), {"dscp": 0}, {"dscp": 26}),
        (mark(pcp=5), mark(pcp=0), {"pcp": 5}, {"pcp": 0}),
        (mark(), mark(pcp=0), {"pcp": None}, {"pcp": 0}),
    ],
)
def test_cm_in_another_priority_than_data(findings, cm, data, seen, wanted):
    found = findings(connected(cm, data))
    assert codes(found) == {"cm-mismatch"}
    finding = found["priority-cm-mismatch"]
    assert (finding["count"], finding["connection"], finding["frames"]) == (1, 1, [1, 2, 4, 5])
    assert finding["details"] == {"seen": seen, "wanted": wanted, "sl_shift": False}


def test_ecn_bits_are_no_priority(findings):
    assert not codes(findings([*connected(mark(ecn=0), mark(ecn=2)), *sends([4], mark(ecn=3))]))


def test_cm_is_held_against_its_own_senders_data(findings):
    request, reply, ready = handshake()
    frames = [forth(request), back(reply, mark(10)), forth(ready), *sends(acks=mark(10))]
    assert "cm-mismatch" not in codes(findings(frames))


def test_each_connection_may_have_its_own_priority(cli):
    exchanges = cli("priorities", LAB / "ucmatose_vlan51_pcp.pcap", "--json").json["exchanges"]
    assert [{use["pcp"] for use in exchange["uses"]} for exchange in exchanges] == [{0}, {1}, {3}, {5}, {7}]
    assert not any("priority-cm-mismatch" in exchange["findings"] for exchange in exchanges)


@pytest.mark.parametrize(
    ("cm_sl", "data_sl", "expected"), [(2, 2, set()), (0, 2, {"cm-mismatch"}), (9, 9, {"path-mismatch"})]
)
def test_service_levels_on_infiniband(findings, cm_sl, data_sl, expected):
    request, reply, ready = handshake(sl=2)
    frames = [p.infiniband(raw, *lids, sl=cm_sl) for raw, lids in ((request, (1, 2)), (reply, (2, 1)), (ready, (1, 2)))]
    frames += [p.infiniband(send(1), 1, 2, sl=data_sl), p.infiniband(ack(1), 2, 1, sl=data_sl)]
    assert codes(findings(frames, link=247)) == expected


@pytest.mark.parametrize(
    ("path", "shifted"),
    [
        (CONSTRUCTED / "iboe_rc_before.pcap", True),
        (CONSTRUCTED / "iboe_ud_before.pcap", True),
        (LAB / "ucmatose_vlan51_pcp_cm_wrong.pcap", False),  # all its CM packets have PCP 0
    ],
)
def test_a_shifted_sl_is_named(cli, path, shifted):
    finding = cli("priorities", path, "--json").json["findings"][0]
    assert finding["code"] == "priority-cm-mismatch"
    assert finding["details"]["sl_shift"] == ("PPP0" in finding["summary"]) == shifted


def test_the_linux_sidr_reply_is_explained(cli):
    assert "SIDR REP with ToS 0" in cli("priorities", LAB / "udaddy_vlan51_tos.pcap").out


@pytest.mark.parametrize(
    ("marks", "path", "severity", "words"),
    [
        (mark(10), {}, "warning", "DSCP 10"),
        (mark(pcp=3), {"sl": 2}, "warning", "top three ToS bits"),
        (mark(2, pcp=0), {"sl": 2, "traffic_class": 8}, "warning", "without a VLAN egress map"),
        (mark(pcp=3), {"sl": 11}, "warning", "reserved"),
        (mark(26), {"traffic_class": 0}, "note", "DSCP 26"),
    ],
)
def test_data_off_the_announced_path(findings, marks, path, severity, words):
    found = findings(connected(marks, marks, **path))
    assert codes(found) == {"path-mismatch"}
    assert found["priority-path-mismatch"]["severity"] == severity
    assert words in found["priority-path-mismatch"]["summary"]


@pytest.mark.parametrize("marks", [mark(), mark(pcp=3)])
def test_an_sl_shows_only_in_a_tag(findings, marks):
    assert not codes(findings(connected(marks, marks, sl=3, traffic_class=106)))


def test_directions_that_differ(findings):
    found = findings(sends(data=mark(0), acks=mark(26)))
    assert codes(found) == {"asymmetric"}
    assert (found["priority-asymmetric"]["severity"], found["priority-asymmetric"]["confidence"]) == (
        "warning",
        "proved",
    )


def test_a_tag_in_one_direction_only_may_be_the_taps_doing(findings):
    assert findings(sends(data=mark(pcp=0)))["priority-asymmetric"]["confidence"] == "likely"


def test_cnps_have_their_own_class(findings):
    assert not codes(findings([*sends(), cnp()], "--expect-dscp", 26))


@pytest.mark.parametrize(("size", "severity"), [(64, "note"), (100, "warning"), (1024, "warning")])
def test_nccl_control_traffic_is_only_a_note(findings, size, severity):
    frames = [
        back(send(500, size, A_QP), mark(48)),
        forth(ack(500, qp=B_QP)),
        forth(send(1, 1024)),
        back(ack(1), mark(48)),
    ]
    assert findings(frames)["priority-asymmetric"]["severity"] == severity


def test_a_priority_that_changes(findings):
    found = findings([*sends(), *sends([4, 5], data=mark(10))])
    assert codes(found) == {"changed"}
    assert found["priority-changed"]["frames"] == [1, 7]


def test_a_trimmed_packet_is_no_change(findings):
    whole, trimmed = (p.bth(p.WRITE_ONLY, B_QP, 4, p.reth(1024), bytes(size)) for size in (1024, 64))
    found = findings([*sends(), forth(trimmed, mark(11)), back(ack(4, p.NAK)), forth(whole), back(ack(4))])
    assert "packet-trimmed" in found
    assert not codes(found)


def test_copies_with_and_without_a_tag_are_no_change(findings):
    pairs = zip(sends(range(1, 20)), sends(range(1, 20), mark(pcp=3), mark(pcp=3)), strict=True)
    assert not codes(findings([frame for pair in pairs for frame in pair], step_ns=1000))


@pytest.mark.parametrize(
    ("marks", "policy", "status"),
    [
        (mark(26, 3), "--expect-dscp 26 --expect-pcp 3", 0),
        (mark(26, 3), "--expect-dscp 24", 1),
        (mark(26, 3), "--expect-pcp 0", 1),
        (mark(26), "--expect-pcp 0", 1),
        (mark(0, 0), "--expect-pcp 0 --expect-dscp 0", 0),
    ],
)
@pytest.mark.parametrize("command", ["analyze", "priorities"])
def test_a_policy_is_an_acceptance_test(cli, capture, command, marks, policy, status):
    ran = cli(command, capture(sends(data=marks, acks=marks)), *policy.split(), "--fail-on", "warning")
    assert (ran.status, "priority-unexpected" in ran.out) == (status, bool(status))


def test_a_dscp_configured_as_tos_is_explained(findings):
    assert (
        "ToS 104" in findings(sends(data=mark(6), acks=mark(6)), "--expect-dscp", 26)["priority-unexpected"]["advice"]
    )


def test_a_policy_that_the_capture_cannot_show_does_not_pass(cli):
    (finding,) = cli("priorities", LAB / "rping_vlan51_sll2.pcap", "--expect-pcp", 3, "--json").json["findings"]
    assert (finding["code"], finding["confidence"]) == ("priority-unexpected", "cannot-tell")


def test_the_table_shows_each_role_and_direction(cli, capture):
    ran = cli("priorities", capture([*connected(mark(0, 0), mark(26, 3), sl=3), cnp()]))
    assert ran.lines[0].split() == [
        "Frame",
        "Id",
        "Type",
        "A",
        "B",
        "REQ",
        "says",
        "CM",
        "A",
        "CM",
        "B",
        "Data",
        "A",
        "Resp",
        "B",
        "CNP",
        "B",
        "Flagged",
    ]
    assert ran.lines[1].split()[5:] == [
        "SL",
        "3",
        "DSCP",
        "26",
        "0/0*",
        "0/0*",
        "3/26",
        "3/26",
        "untagged/48",
        "cm-mismatch",
    ]


def test_only_flagged_exchanges_can_be_listed(cli):
    listed = cli("priorities", CONSTRUCTED / "iboe_rc_before.pcap", "--flagged", "--json").json["exchanges"]
    assert [exchange["connection"] for exchange in listed] == [2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("snaplen", [30, 58, 69])
@pytest.mark.parametrize(("name", "count"), [("rc_before", 7), ("ud_before", 7), ("rc_after", 0), ("ud_after", 0)])
def test_packets_cut_before_the_bth_are_compared_by_burst(capture, name, count, snaplen):
    _, records = p.read_pcap((CONSTRUCTED / f"iboe_{name}.pcap").read_bytes())
    path = capture([(time_ns - records[0][0], raw) for time_ns, raw, _ in records], snaplen=snaplen)
    results = []
    for chunk_bytes in (100, 1 << 20):
        analysis = Analysis(Settings())
        for batch in FileSource([path], chunk_bytes).batches():
            analysis.feed(Decoded(batch))
        results.append([found for found in analysis.finish().findings if found.code == "priority-cm-mismatch"])
    assert results[0] == results[1]
    assert [(f.count, f.confidence, f.connection) for f in results[0]] == [(count, "likely", None)][:count]


def test_a_cut_cnp_is_not_taken_for_data(findings):
    assert not codes(findings([forth(send(1)), cnp(), back(ack(1))], snaplen=42))
    assert codes(findings(sends(acks=mark(48)), snaplen=42)) == {"asymmetric"}


def test_bursts_past_the_limit_fail_an_acceptance_test(cli, capture, monkeypatch):
    monkeypatch.setattr("rdmascope.topics.priority.bursts.MAX_BURSTS", 2)
    ran = cli("priorities", capture(sends(), snaplen=42, step_ns=10**9), "--fail-on", "warning")
    assert (ran.status, "capture-limit" in ran.out) == (1, True)
