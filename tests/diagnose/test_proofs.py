"""Where two explanations fit, the confidence drops; and what a poor tap leaves of a loss is still found."""

import random

import pytest

import packets as p
from adapters import Run, mistakes
from analysed import faults, finding, report_of
from conversation import MS, PEER, PSN, US, capture, exchanged, nak, request, response


def unasked(step):
    """It draws no ACK of its own."""
    return p.roce(p.bth(p.SEND_ONLY, PEER, PSN + step, payload=bytes(64)))


def loss_in(*items):
    loss = finding(report_of(capture(*items)), "packet-loss")
    return loss.confidence, loss.details["lost_packets"]


@pytest.mark.parametrize("seed", [2354, 1675, 1794, 133, 1198, 9527, 10571])
def test_a_hole_a_second_mirror_or_a_late_packet_proves_nothing_false(seed):
    assert mistakes(Run(seed)) == []


@pytest.mark.parametrize(
    ("seed", "tap"), [(100296, "whole"), (100660, "whole"), (102735, "whole"), (105559, "whole"), (100717, "hole")]
)
def test_what_late_packets_set_off_proves_no_loss_and_no_silent_peer(seed, tap):
    assert mistakes(Run(seed, "reordering", tap)) == []


@pytest.mark.parametrize("seed", [203059, 203613])
def test_a_late_packet_before_a_full_window_is_no_go_back(seed):
    run = Run(seed)
    assert (run.is_harmless, mistakes(run)) == (True, [])


def test_a_go_back_through_a_tap_that_drops_proves_no_duplicates():
    assert "false proof" not in mistakes(Run(304494))


@pytest.mark.parametrize("seed", [217, 733, 750, 928, 1851])
def test_a_loss_is_found_without_its_nak_or_its_resend(seed):
    run = Run(seed)
    assert (run.lost > 0, mistakes(run)) == (True, [])


@pytest.mark.parametrize(("before", "burst", "confidence"), [(200, 3, "proved"), (200, 12, "likely"), (5, 3, "likely")])
def test_a_burst_is_proved_only_if_the_tap_is_unlikely_to_have_made_it(before, burst, confidence):
    resent = range(before, before + burst + 2)
    sent = *exchanged(*range(before)), *map(request, resent[-2:]), nak(before), *exchanged(*resent)
    assert loss_in(*sent) == (confidence, burst)


def test_a_nak_for_an_acknowledged_packet_is_no_further_loss():
    recovery = request(2), nak(1), *exchanged(1, 2)
    assert loss_in(*exchanged(0), *recovery, *exchanged(3)) == ("proved", 1)
    assert loss_in(*exchanged(0), *recovery, *exchanged(3), *recovery) == ("likely", 1)


def test_a_late_packet_is_ruled_out_by_those_that_follow_until_the_resend():
    def episode(first, pause):
        sent = [unasked(step) for step in range(first, first + 6)]
        return *sent[:4], nak(first), *sent[4:], pause, *sent, response(first + 5)

    assert loss_in(*exchanged(0), *episode(1, 0)) == ("proved", 1)
    assert loss_in(*exchanged(0), *episode(1, MS)) == ("likely", 1)
    assert loss_in(*exchanged(0), *episode(1, 0), *episode(7, MS)) == ("likely", 2)


def test_a_silence_is_no_proved_timeout_while_rnr_naks_may_take_another_path():
    sent = *map(request, range(80)), 50 * MS, *map(request, range(78, 90))
    assert finding(report_of(capture(*sent)), "retransmit-timeout").confidence == "likely"


@pytest.mark.parametrize("kept", [1, 0.9, 0.3, 0.05])
@pytest.mark.parametrize("ident", ["none", "as sent", "as they arrive"])
@pytest.mark.parametrize("slow_share", [0.05, 0.5])
def test_spraying_through_a_mirror_that_drops_is_no_loss(kept, ident, slow_share):
    rng = random.Random(1)
    arrivals = sorted((step * US + 9500 * (rng.random() < slow_share), step) for step in range(600))
    packets = [
        (time, request(step, ident={"none": 0, "as sent": step, "as they arrive": place}[ident]))
        for place, (time, step) in enumerate(arrivals)
    ]
    packets += [((step + 12) * US, response(step)) for step in range(7, 600, 8)]
    report = report_of(p.pcap([packet for packet in sorted(packets) if rng.random() < kept]))
    assert set(faults(report)) <= {"capture-loss"}
