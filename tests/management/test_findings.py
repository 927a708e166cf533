import struct

import pytest

import mad_packets as m
from mad_packets import MS, SECOND, US
from support import CONSTRUCTED, LAB


@pytest.fixture
def found(cli, tmp_path):
    return lambda mads, *options: m.findings(cli, m.write(tmp_path, mads), *options)


def exchange(at, latency, tid, **options):
    request, response = (m.smp(method, m.NODE_INFO, tid=tid, **options) for method in (m.GET, 0x81))
    return [(at, request), (at + latency, response)]


def grade(finding):
    return finding["severity"], finding["confidence"], finding["count"]


def test_a_dead_route_names_the_last_hop_that_answered(cli):
    finding = m.findings(cli, CONSTRUCTED / "directed_route_times_out.pcap")["mad-unanswered"]
    assert grade(finding) == ("error", "proved", 1)
    assert "path 0,1,10,19, sent 3 times (the last hop that answered is path 0,1,10)" in finding["summary"]
    assert finding["frames"] == [3, 5]
    assert finding["advice"].endswith(": smpquery -D portinfo 0,1,10 19")


def test_a_silent_lid_is_named_by_its_description(found):
    mads = [(0, m.smp(m.GET, 0x10)), (US, m.smp(0x81, 0x10, b"leaf\x1b[2J")), (MS, m.smp(m.GET, 0x11, tid=2))]
    finding = found([*mads, *exchange(9 * SECOND, US, 3, target=8)])["mad-unanswered"]
    assert grade(finding) == ("warning", "likely", 1)
    assert "leaf\\x1b[2J (LID 1) (it last answered in frame 2)" in finding["summary"]


def test_a_tap_on_one_direction_proves_nothing(found):
    polls = [(tid * SECOND, m.smp(m.GET, m.NODE_INFO, tid=tid)) for tid in range(5)]
    assert grade(found(polls)["mad-unanswered"]) == ("note", "cannot-tell", 4)


def test_an_answer_under_a_new_id_is_a_note(found):
    mads = [(0, m.smp(m.GET, m.NODE_INFO, tid=1)), *exchange(2 * SECOND, US, 2)]
    assert grade(found(mads)["mad-unanswered"]) == ("note", "likely", 1)


def test_sends_and_last_moments_are_not_unanswered(found):
    assert (
        found([(0, m.routed(0x09, m.SEND, 1)), *exchange(SECOND, US, 1), (9 * SECOND, m.smp(m.GET, 0x10, tid=2))]) == {}
    )


@pytest.mark.parametrize(
    ("usual", "odd", "slow"),
    [(100 * US, 9 * MS, 0), (100 * US, 11 * MS, 1), (5 * MS, 49 * MS, 0), (5 * MS, 51 * MS, 1), (50 * MS, 101 * MS, 1),
     (150 * MS, 150 * MS, 21)],
)  # fmt: skip
def test_slow_responses(found, usual, odd, slow):
    mads = [mad for tid in range(21) for mad in exchange(tid * SECOND, odd if tid == 7 else usual, tid)]
    assert {code: grade(finding) for code, finding in found(mads).items()} == (
        {"mad-slow": ("note", "proved", slow)} if slow else {}
    )


def test_the_slow_threshold_can_be_set(found):
    assert found(exchange(0, 2 * MS, 1), "--set", "mad-slow.always=1ms")["mad-slow"]["frames"] == [1, 2]


@pytest.mark.parametrize(
    ("method", "status", "severity"),
    [(m.GET, 0x300, "note"), (m.GET, 0x0C, "note"), (m.GET, 0x02, "note"), (m.GET, 0x1C, "warning"),
     (m.SET, 0x01, "warning"), (m.SET, 0x600, "error")],
)  # fmt: skip
def test_errors(found, method, status, severity):
    finding = found([m.sa(method, 0x38), m.sa(0x81, 0x38, status=status)])["mad-error"]
    assert (finding["severity"], finding["frames"]) == (severity, [1, 2])


def test_routine_refusals_do_not_hide_a_failure(found):
    mads = [m.sa(0x81, 0x35, tid=tid, status=0x200 if tid == 30 else 0x300) for tid in range(40)]
    finding = found(mads)["mad-error"]
    assert (finding["count"], finding["frames"], finding["details"]["routine"]) == (1, [31], 39)


def test_the_labs_link_traps(cli):
    finding = m.findings(cli, LAB / "ib_opensm_link_down.pcap")["sm-trap"]
    assert [case["issuer_lid"] for case in finding["details"]["cases"]] == [2, 3]


def test_a_trap_counts_once_however_often_it_is_repeated_or_reported(found):
    notice = m.notice(257, 4, struct.pack(">HHHI", 0, 9, 4, 0x8001))
    mads = [m.smp(m.TRAP, 2, notice)] * 3 + [m.smp(m.REPRESS, 2, notice), m.sa(m.REPORT, 2, notice), m.sa(0x86, 2)]
    finding = found([(at * 2 * MS, mad) for at, mad in enumerate(mads)])["sm-trap"]
    assert finding["summary"] == "1 trap: LID 4 sent trap 257, bad P_Key: key 0x8001 from LID 9 to LID 4."


@pytest.mark.parametrize("notice", [m.notice(64, 1), m.notice(144, 4), m.notice(128, 4, generic=False)])
def test_ordinary_news_is_no_finding(found, notice):
    assert found([m.smp(m.TRAP, 2, notice), m.smp(m.REPRESS, 2, notice)]) == {}
