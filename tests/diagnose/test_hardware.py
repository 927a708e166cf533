"""Adapters with fast timers and other ways to recover, seen through imperfect mirrors."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from adapters import TAPS, Run, mistakes
from analysed import codes, faults, finding, report_of
from conversation import (
    MS,
    OTHER,
    OWN,
    PEER,
    PSN,
    SECOND,
    US,
    capture,
    cm,
    exchanged,
    nak,
    rep,
    req,
    request,
    response,
    rnr,
)

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from(TAPS))
def test_no_mirror_makes_a_healthy_run_look_sick(seed, tap):
    assert mistakes(Run(seed, "none", tap)) == []


@given(seeds, st.sampled_from(["whole", "doubles", "rewrites ports"]))
def test_a_loss_is_found_and_nothing_false_is_proved(seed, tap):
    assert mistakes(Run(seed, "loss", tap)) == []


@given(seeds)
def test_reordering_is_never_a_proved_loss(seed):
    assert mistakes(Run(seed, "reordering", "whole")) == []


@pytest.mark.parametrize("seed", range(12))
def test_the_recovery_style_is_named_and_a_burst_is_counted(seed):
    run = Run(seed, "loss", "whole")
    for loss in (found for found in report_of(run.capture()).findings if found.code == "packet-loss"):
        assert loss.details["recovery"] in (None, "selective repeat" if run.selective else "go-back-N")
        assert loss.details["lost_packets"] == run.lost or run.timeouts or run.segment == "far"


@pytest.mark.parametrize("exponent", [1, 2, 3, 5, 7, 9])
def test_a_dead_peer_shows_whatever_the_timer(exponent):
    sends = [(MS + tries * (4096 << exponent), request(1)) for tries in range(8)]
    report = report_of(p.pcap([(0, request(0)), (4 * US, response(0)), *sends, (SECOND, OTHER)]))
    assert faults(report) == {"peer-silent": 1, "retransmit-timeout": 7}


def test_loss_costs_the_time_until_the_sender_is_back():
    sent = [request(step) for step in (1, 2, 3)]
    report = report_of(capture(*exchanged(0), *sent, nak(1), *sent, request(4), response(4)))
    assert finding(report, "packet-loss").details["time_lost_ns"] == 400 * US


def test_a_packet_that_is_acknowledged_before_its_resend_was_only_late():
    late = request(1), request(2), nak(1), response(1), request(1), request(2), response(2)
    assert faults(report_of(capture(*exchanged(0), *late))) == {"reordering": 1}
    assert faults(report_of(capture(*exchanged(0), request(1), request(2), nak(1), *exchanged(1, 2)))) == {
        "packet-loss": 1
    }


def test_tenants_with_the_same_addresses_are_apart_but_two_hops_are_one():
    def tenant(vlan, first, step):
        return request(step, first=first, vlan=vlan), response(step, first=first, vlan=vlan)

    apart = report_of(capture(*(one for step in range(9) for one in (*tenant(100, 0, step), *tenant(101, 900, step)))))
    assert (faults(apart), [row.scope for row in apart.connections]) == ({}, ["vlan 100", "vlan 101"])
    hops = [
        (step * MS + way * 9 * US + hop * US, tenant(100 + hop, 0, step)[way])
        for step in range(9)
        for way in (0, 1)
        for hop in (0, 1)
    ]
    assert [(row.scope, row.messages) for row in report_of(p.pcap(hops)).connections] == [(None, 9)]


def test_tenants_in_step_on_one_qpn_are_apart_if_their_packets_differ():
    def write(vlan, step):
        return p.roce(p.bth(p.WRITE_ONLY, PEER, step, p.reth(4, va=vlan << 20), b"data"), vlan=vlan)

    report = report_of(capture(*(write(vlan, step) for step in range(9) for vlan in (100, 101))))
    assert [(row.scope, row.messages) for row in report.connections] == [("vlan 100", 9), ("vlan 101", 9)]


def test_requests_in_v1_pair_with_responses_in_v2():
    asked = p.roce_v1(p.bth(p.SEND_ONLY, PEER, PSN, ack_request=True), f"::ffff:{p.A}", f"::ffff:{p.B}")
    (row,) = report_of(capture(asked, response(0))).connections
    assert [end.qpn for end in row.ends] == [OWN, PEER]


def test_a_long_hole_is_no_new_connection_while_the_count_of_messages_goes_on():
    report = report_of(capture(*exchanged(0, 1), 7 * MS, *exchanged(70_002, 70_003)))
    assert (len(report.connections), finding(report, "capture-loss").details["missing_psns"]) == (1, 70_000)
    assert report.capture["coverage"] == pytest.approx(4 / 70_004, abs=1e-6)
    assert report.connections[0].directions[0].estimated_bytes == 64 * 70_004


@given(st.integers(49_152, 65_535), st.integers(0, 1024))
def test_the_icrc_gives_back_a_port_that_the_mirror_rewrote(port, size):
    sent = request(0, size=size, sport=port)
    found = finding(report_of(capture(sent[:34] + (4791).to_bytes(2) + sent[36:])), "icrc-bad")
    assert (found.severity, f"(first {port})" in found.summary) == ("note", True)


def test_an_rnr_nak_on_a_plain_write_is_a_page_fault():
    write = request(0, p.WRITE_ONLY, headers=p.reth(64))
    assert "page fault" in finding(report_of(capture(write, rnr(0), write, response(0))), "rnr-nak").summary
    assert "no receive" in finding(report_of(capture(request(0), rnr(0), *exchanged(0))), "rnr-nak").summary


def test_of_two_connects_that_cross_one_is_rejected_by_design():
    theirs, refusal = cm(0x10, req(comm=9)[86:-4], back=True), cm(0x12, bytes.fromhex("00000000 00000009 0000 001c"))
    crossed = report_of(capture(theirs, req(), refusal, rep(), *exchanged(0)))
    assert (faults(crossed), "cm-rejected" in codes(crossed)) == ({}, True)
    assert faults(report_of(capture(req(), rep(), *exchanged(0), theirs, refusal))) == {"cm-rejected": 1}


def test_hundreds_of_unpaired_requesters_each_find_their_responses():
    queues = range(100, 400)
    asked = [request(0, qp=qp, first=qp * 999, sport=50_000 + qp) for qp in queues]
    answered = [response(0, qp=qp + 1000, first=qp * 999, sport=60_000 + qp) for qp in queues]
    rows = report_of(capture(*asked, *answered)).connections
    assert [(row.ends[0].qpn, row.ends[1].qpn) for row in rows] == [(qp + 1000, qp) for qp in queues]


def test_equal_cnps_are_no_copies_even_after_an_ack_whose_identification_is_about_to_wrap():
    cnp = p.roce(p.bth(0x81, OWN, 0, bytes(16), becn=True), p.B, p.A)
    rounds = [(request(step, ident=step), response(step, ident=0xFF00 + step), cnp) for step in range(200)]
    assert report_of(capture(*(packet for some in rounds for packet in some))).totals["cnps"] == 200
