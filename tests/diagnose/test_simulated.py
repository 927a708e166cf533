"""Over simulated traffic: health is silent, a fault is found and placed, and the tap is never the network."""

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import packets as p
from analysed import codes, faults, finding, report_of
from simulator import RNR_WAIT_NS, Network, pcap

seeds = st.integers(0, 2**32)
segments = st.sampled_from(["near", "far"])
PLAIN = ("send", "write")


def totals(report):
    return {name: report.totals[name] for name in ("connections", "messages", "payload_bytes")}


def qpns(row):
    return tuple(sorted(end.qpn for end in row.ends))


def strike(network, segment, chosen, outcome=()):
    """The first copy of the packets that `chosen` picks meets this outcome."""
    network.fault = lambda packet, where: outcome if where == segment and not packet.copy and chosen(packet) else (0,)


def a_request_psn(network, kinds=("send", "write", "read", "atomic")):
    """One with several packets before and after it."""
    qp = network.queue_pairs[0]
    messages = [message for message in qp.messages[3:-4] if message.kind in kinds]
    assume(messages)
    message = network.random.choice(messages)
    return qp, message.psn + (network.random.randrange(message.span) if message.kind in PLAIN else 0)


@given(seeds, st.integers(1, 3))
def test_a_healthy_run_has_no_warning_and_exact_totals(seed, queue_pairs):
    network = Network(seed, queue_pairs=queue_pairs).run()
    report = report_of(pcap(network.tapped))
    assert faults(report) == {}
    assert totals(report) == network.truth
    assert report.totals["retransmitted_packets"] == 0
    assert sorted(map(qpns, report.connections)) == sorted(qp.qpns for qp in network.queue_pairs)


@given(seeds, st.integers(2, 6))
def test_connections_in_step_are_paired_rightly_or_not_at_all(seed, queue_pairs):
    network = Network(seed, queue_pairs=queue_pairs, in_step=True).run()
    report = report_of(pcap(network.tapped))
    assert set(faults(report)) <= {"ecmp-low-entropy"}
    paired = {qpns(row) for row in report.connections if row.paired_by}
    assert paired <= {qp.qpns for qp in network.queue_pairs}
    assert report.totals["payload_bytes"] == network.truth["payload_bytes"]


@given(seeds, segments, st.integers(1, 3))
def test_a_lost_request_is_found_and_placed(seed, segment, queue_pairs):
    network = Network(seed, queue_pairs=queue_pairs)
    qp, psn = a_request_psn(network)
    strike(network, segment, lambda packet: packet.qp is qp and packet.forward and packet.psn == psn)
    network.run()
    report = report_of(pcap(network.tapped))
    assert faults(report) == {"packet-loss": 1}
    loss = finding(report, "packet-loss")
    assert (loss.details["before_tap"], loss.details["after_tap"]) == (segment == "near", segment == "far")
    assert qpns(report.connections[loss.connection - 1]) == qp.qpns
    assert totals(report) == network.truth


@given(seeds, segments)
def test_a_lost_read_response_is_found(seed, segment):
    network = Network(seed, messages=60)
    qp, psn = a_request_psn(network, ("read", "atomic"))
    psn += network.random.randrange(qp.message_at(psn).span)
    strike(network, segment, lambda packet: not packet.forward and packet.opcode != p.ACKNOWLEDGE and packet.psn == psn)
    report = report_of(pcap(network.run().tapped))
    assert faults(report) == {"response-loss": 1}
    assert totals(report) == network.truth


@given(seeds, segments)
def test_a_lost_last_ack_is_a_timeout_or_a_lost_ack(seed, segment):
    network = Network(seed, kinds=PLAIN)
    last = network.queue_pairs[0].end - 1
    strike(network, segment, lambda packet: not packet.forward and packet.psn == last)
    report = report_of(pcap(network.run().tapped))
    assert faults(report) == {"ack-lost" if segment == "near" else "retransmit-timeout": 1}


@given(seeds, segments)
def test_a_duplicate_is_no_loss(seed, segment):
    network = Network(seed)
    _, psn = a_request_psn(network, PLAIN)
    strike(network, segment, lambda packet: packet.forward and packet.psn == psn, (0, network.random.randint(50, 3000)))
    report = report_of(pcap(network.run().tapped))
    assert faults(report) == ({"packet-duplicate": 1} if segment == "near" else {})


@given(seeds)
@example(89)  # a second NAK passes the tap while the first retransmission is under way
@example(903)
def test_a_late_packet_is_reordering_and_no_loss(seed):
    network = Network(seed, kinds=PLAIN)
    _, psn = a_request_psn(network)
    strike(network, "near", lambda packet: packet.forward and packet.psn == psn, (network.random.randint(900, 1500),))
    network.run()
    assume(any(packet.is_nak for _, packet in network.tapped))
    assert set(faults(report_of(pcap(network.tapped)))) == {"reordering"}


@given(seeds, st.integers(1, 4))
def test_a_receiver_that_is_not_ready_is_no_loss(seed, refusals):
    network = Network(seed)
    qp, psn = a_request_psn(network, ("send",))
    qp.not_ready[qp.message_at(psn).psn] = refusals
    report = report_of(pcap(network.run().tapped))
    assert faults(report) == {"rnr-nak": refusals}
    assert finding(report, "rnr-nak").details["time_lost_ns"] == pytest.approx(refusals * RNR_WAIT_NS, rel=0.02)


@given(seeds)
def test_a_link_that_dies_is_a_silent_peer(seed):
    network = Network(seed)
    network.fault = lambda packet, where: () if where == "far" and network.now > 15_000 else (0,)
    network.run()
    assume(network.queue_pairs[0].unacked < network.queue_pairs[0].end)
    report = report_of(pcap(network.tapped))
    assert [group[0].code for group in report.causes if group[0].severity != "note"] == ["peer-silent"]


@given(seeds)
def test_a_timer_shorter_than_the_path_loses_nothing(seed):
    network = Network(seed, messages=1, kinds=PLAIN)
    network.timeout_ns, network.delays["far"] = 8_000_000, network.random.randint(5_000_000, 20_000_000)
    assert set(faults(report_of(pcap(network.run().tapped)))) == {"retransmit-spurious"}


@given(seeds, st.floats(0.005, 0.05))
def test_random_loss_gives_only_findings_of_loss(seed, share):
    network = Network(seed, messages=60)
    network.fault = lambda packet, where: () if network.now > 12_000 and network.random.random() < share else (0,)
    network.run()
    assume(network.queue_pairs[0].unacked == network.queue_pairs[0].end)
    report = report_of(pcap(network.tapped))
    losses = {"packet-loss", "response-loss", "retransmit-timeout", "ack-lost", "retransmit-livelock"}
    assert set(faults(report)) <= losses | {"packet-duplicate"}
    assert totals(report) == network.truth


@given(
    seeds, st.integers(1, 3), st.sets(st.sampled_from(["drop", "burst", "double", "late", "early", "one-way", "snap"]))
)
def test_faults_of_the_tap_alone_give_no_network_finding(seed, queue_pairs, flaws):
    network = Network(seed, queue_pairs=queue_pairs, messages=40).run()
    tapped, rng = network.tapped, network.random
    if "late" in flaws:
        tapped = tapped[rng.randrange(len(tapped) // 2) :]
    if "early" in flaws:
        tapped = tapped[: len(tapped) - rng.randrange(len(tapped) // 2)]
    if "one-way" in flaws:
        kept = rng.random() < 0.5
        tapped = [pair for pair in tapped if pair[1].forward == kept]
    if "double" in flaws:
        tapped = sorted(tapped + [(time + rng.randint(1, 9000), packet) for time, packet in tapped], key=lambda t: t[0])
    if "drop" in flaws:
        tapped = [pair for pair in tapped if rng.random() > 0.05]
    if "burst" in flaws:
        start = rng.randrange(len(tapped))
        del tapped[start : start + rng.randint(1, len(tapped) // 4)]
    report = report_of(pcap(tapped, snaplen=96 if "snap" in flaws else 65535))
    assert set(faults(report)) <= ({"capture-loss"} if flaws & {"drop", "burst"} else set())
    assert report.totals["retransmitted_packets"] == 0
    assert ("capture-duplicate" in codes(report)) == ("double" in flaws)


@given(seeds)
def test_a_request_that_only_the_tap_missed_is_capture_loss(seed):
    network = Network(seed).run()
    _, psn = a_request_psn(network)
    report = report_of(pcap(pair for pair in network.tapped if not (pair[1].forward and pair[1].psn == psn)))
    assert faults(report) == {"capture-loss": 1}


@given(seeds, st.integers(64, 5000))
def test_the_report_does_not_depend_on_the_size_of_batches(seed, chunk_bytes):
    network = Network(seed, queue_pairs=3, in_step=seed % 2)
    network.fault = lambda packet, where: () if network.random.random() < 0.02 else (0,)
    capture = pcap(network.run().tapped)
    assert report_of(capture, chunk_bytes).to_dict() == report_of(capture).to_dict()
