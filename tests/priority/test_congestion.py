"""Pause frames, congestion marks and source ports: each rule with a near miss, and the series over time."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from marked import ack, back, cnp, forth, handshake, lossy, mark, pause, pfc, send, sends
from rdmascope.analysis.one_pass import Analysis
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from support import tshark_fields

US, MS = 10**3, 10**6
FAST = ("--link-speed", "100G")
CE = mark(ecn=3)


def report_of(timed_frames, batch_packets, **settings):
    analysis = Analysis(Settings(**settings))
    for at in range(0, len(timed_frames), batch_packets):
        times, frames = zip(*timed_frames[at : at + batch_packets], strict=True)
        analysis.feed(Decoded(Batch.of(frames, time_ns=times, number=range(at + 1, at + 1 + len(frames)))))
    return analysis.finish().to_dict()


def test_pause_fields_agree_with_tshark(cli, capture):
    path = capture([pfc({0: 1, 3: 0xFFFF, 7: 0}), pfc({5: 513}, disabled=[5]), pause(300), pause(0)])
    names = ["macc.opcode", "macc.pause_time", "macc.cbfc.enbv"]
    names += [f"macc.cbfc.{name}.c{priority}" for name in ("enbv", "pause_time") for priority in range(8)]
    truth = {"True": "1", "False": "0", "": ""}
    theirs = [
        [truth[cell] if cell in truth else str(int(cell, 0)) for cell in row] for row in tshark_fields(path, names)
    ]
    assert [line.split("\t") for line in cli("dump", path, *(f"-e{name}" for name in names)).lines] == theirs


def test_summary_lines(cli, capture):
    lines = cli("dump", capture([pfc({3: 65535, 4: 0}), pause(9), pause(0), pfc({3: 1})[:20], pfc({})])).lines
    assert [line.rpartition("  ")[2] for line in lines] == [
        "PFC priority 3 pause 65535 quanta, priority 4 resume",
        "802.3x pause 9 quanta",
        "802.3x resume",
        "PFC priority 3 [cut off]",
        "PFC for no priority",
    ]


def test_a_pause_is_timed_by_the_link_speed_or_else_given_in_quanta(findings):
    frames = [*sends(), pfc({3: 0xFFFF})]
    assert findings(frames, *FAST)["pfc-pause"]["details"] == {"quanta": 65535, "paused_ns": 335_539}
    assert findings(frames)["pfc-pause"]["details"] == {"quanta": 65535, "paused_ns": None}


def test_resumes_and_disabled_priorities_are_no_pause(findings):
    assert not findings([*sends(), pfc({3: 0}), pfc({3: 500}, disabled=[3]), pause(0)], *FAST)


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 80), st.sampled_from([1, 2])), min_size=1, max_size=30),
    st.integers(1, 7),
)
def test_paused_time_and_storms_agree_with_a_timer_that_ticks(events, batch_packets):
    """At 512 Mb/s a quantum is a microsecond."""
    now, frames, stopped = 0, [], {1: set(), 2: set()}
    for gap, quanta, source in events:
        now += gap
        frames.append((now * US, pfc({3: quanta}, source)))
        stopped[source] = {tick for tick in stopped[source] if tick < now} | set(range(now, now + quanta))
    settings = {"link_speed": 512 * 10**6, "thresholds": {"pfc-storm.window": 100 * US}}
    report = report_of(frames, batch_packets, **settings)
    assert report == report_of(frames, len(frames), **settings)

    data = report["congestion"]
    assert sum(row["paused_ns"] for row in data["pauses"]) == US * sum(map(len, stopped.values()))
    for series in (series for series in data["series"] if series["kind"] == "paused_ns"):
        expected = [0] * len(series["values"])
        for tick in stopped[int(series["source"][-2:])]:
            expected[(tick * US - data["start_ns"]) // data["step_ns"]] += US
        assert series["values"] == expected
    storms = sum(any(len(ticks & set(range(at, at + 100))) > 90 for at in ticks) for ticks in stopped.values())
    assert sum(found["count"] for found in report["findings"] if found["code"] == "pfc-storm") == storms


def pausing(total_ms, every_us=300, resume_us=None):
    frames = [(at, pfc({3: 0xFFFF})) for at in range(MS, (total_ms + 1) * MS, every_us * US)]
    resumes = [(at + resume_us * US, pfc({3: 0})) for at, _ in frames] if resume_us else []
    return [*sends(), *sorted(frames + resumes)]


def test_a_storm_leads_and_its_pauses_follow(findings):
    found = findings(pausing(95), *FAST)
    assert (found["pfc-storm"]["severity"], found["pfc-pause"]["caused_by"]) == ("error", "pfc-storm")


@pytest.mark.parametrize(
    ("frames", "args"),
    [(pausing(85), FAST), (pausing(150, 400), FAST), (pausing(150, resume_us=200), FAST), (pausing(150), ())],
    ids=["short", "gaps", "resumed", "no speed"],
)
def test_many_pauses_are_not_yet_a_storm(findings, frames, args):
    assert set(findings(frames, *args)) == {"pfc-pause"}


def test_global_pause_matters_only_beside_rdma(findings):
    assert set(findings([*sends(), pause(100)])) == {"link-pause"}
    assert "link-pause" not in findings([pause(100)])


@pytest.mark.parametrize(
    ("marks", "controls", "fires"),
    [
        (mark(0, 0), [pfc({3: 9})], True),
        (mark(26, 0), [pfc({3: 9})], False),
        (mark(0, 3), [pfc({3: 9})], False),
        (mark(0, 0), [pfc({3: 9}), pfc({0: 0})], False),
        (mark(0, 0), [], False),
    ],
)
def test_loss_on_a_priority_that_pfc_never_names(findings, marks, controls, fires):
    found = findings(lossy(marks) + controls)
    assert "packet-loss" in found
    assert ("priority-not-paused" in found) == fires
    unharmed = findings(sends(data=marks, acks=marks) + controls).get("priority-not-paused")
    assert (unharmed and unharmed["severity"]) == ("note" if fires else None)


def test_marks_and_cnps_belong_to_one_connection(findings):
    found = findings([*sends([1], CE), cnp(), *sends([2], CE), cnp(), *sends([3])])
    assert set(found) == {"ecn-congestion"}
    assert found["ecn-congestion"]["connection"] == 1
    rate = 3333.3  # two, 300 us apart
    expected = {"marks": 2, "cnps": 2, "becns": 0, "marks_per_second": rate, "cnps_per_second": rate}
    assert found["ecn-congestion"]["details"] == expected | {"time_lost_ns": 0}
    assert found["ecn-congestion"]["severity"] == "note"


def test_cnps_alone_show_congestion_and_ect_does_not(findings):
    assert "No mark is in the capture" in findings([*sends(), cnp()])["ecn-congestion"]["summary"]
    assert not findings(sends(data=mark(ecn=1), acks=mark(ecn=2)))


def test_fecn_and_becn_on_infiniband(cli, capture):
    frames = [p.infiniband(send(1, fecn=True), 1, 2), p.infiniband(ack(1, becn=True), 2, 1)]
    report = cli("analyze", capture(frames, 247), "--json").json
    (finding,) = report["findings"]
    assert "FECN" in finding["summary"]
    assert {series["kind"]: sum(series["values"]) for series in report["congestion"]["series"]} == {
        "fecn": 1,
        "becn": 1,
    }


def test_marks_that_draw_no_cnp(findings):
    assert findings(sends(data=CE))["ecn-no-cnp"]["count"] == 3


@pytest.mark.parametrize(
    "frames",
    [
        [*sends(data=CE), cnp(qp=99)],
        sends(data=CE)[::2],
        [*sends(), forth(send(4), CE)],
        [*sends(), (600 * US, forth(send(4), CE)), (605 * US, back(ack(4)))],
        sends(acks=CE),
    ],
    ids=["paced by address", "one way", "last packet", "end of capture", "marked ACKs"],
)
def test_no_cnp_is_due(findings, frames):
    found = findings(frames)
    assert "ecn-congestion" in found
    assert "ecn-no-cnp" not in found


def test_data_without_ecn_is_noted_only_beside_loss_or_pauses(findings):
    plain = mark(ecn=0)
    assert findings(lossy(plain))["ecn-not-capable"]["severity"] == "note"
    assert "ecn-not-capable" in findings([*sends(data=plain), pfc({3: 9})])
    assert "ecn-not-capable" not in findings(sends(data=plain))
    assert "ecn-not-capable" not in findings(lossy())


def from_ports(ports):
    return [forth(send(1, qp=100 + index), sport=port) for index, port in enumerate(ports)]


def test_connections_on_one_source_port(findings):
    assert findings(from_ports([50000] * 4))["ecmp-low-entropy"]["details"] == {"port": 50000, "connections": 4}
    assert "ecmp-low-entropy" in findings(from_ports([50000] * 3), "--set", "ecmp-low-entropy.connections=3")


def test_qp_1_and_chance_are_no_lack_of_entropy(findings):
    assert "ecmp-low-entropy" not in findings([*from_ports([50000] * 3), forth(handshake()[2], sport=50000)])
    drawn = random.Random(1).choices(range(0xC000, 0x10000), k=3000)
    assert "ecmp-low-entropy" not in findings(from_ports([*drawn, *[50000] * 4]))


def test_series_stay_bounded_and_exact_however_long_the_capture():
    frames = [(psn**3 * US, frame) for psn in range(1, 400) for frame in (*sends([psn], CE), cnp(), pause(5))]
    data = report_of(frames, 50)["congestion"]
    assert data == report_of(frames, 999)["congestion"]
    assert [(series["kind"], series["connection"]) for series in data["series"]] == [
        ("ce", None), ("cnp", None), ("pause_frames", None), ("cnp", 1),
    ]  # fmt: skip
    expected = [0] * len(data["series"][0]["values"])
    for psn in range(1, 400):
        expected[(psn**3 * US - data["start_ns"]) // data["step_ns"]] += 1
    assert 128 <= len(expected) <= 256
    assert all(series["values"] == expected for series in data["series"])


def test_sources_past_the_limit_are_not_dropped_silently(findings, monkeypatch):
    monkeypatch.setattr("rdmascope.topics.congestion.pauses.MAX_SOURCES", 2)
    found = findings([*sends(), *(pfc({3: 9}, source) for source in range(3))])
    assert found["pfc-pause"]["count"] == 2
    assert "Pause frames" in found["capture-limit"]["summary"]
