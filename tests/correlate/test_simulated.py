"""Losses, clocks and gaps in the captures of a simulated link."""

import random
from collections import Counter

import pytest

import packets as p
from rdmascope.correlate import taps
from simulator import pcap
from three_taps import ThreeTaps, lost, padded

SEEDS = range(8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("block_rows", [37, taps.BLOCK_ROWS])
def test_each_loss_is_placed_between_its_two_taps_whatever_the_clocks(correlate, monkeypatch, seed, block_rows):
    monkeypatch.setattr(taps, "BLOCK_ROWS", block_rows)
    network, rng = ThreeTaps(seed, loss=0.01).run(), random.Random(seed)
    files = {}
    for name in rng.sample("abc", 3):
        offset, snaplen = rng.randint(-(10**13), 10**13), rng.choice([54, 128, 9000])
        files[name] = p.pcap([(time + offset, raw) for time, raw in padded(network.seen[name])], snaplen=snaplen)
    assert network.dropped
    assert lost(correlate(**files)) == sorted(network.dropped)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_a_capture_drops_or_starts_too_late_for_is_no_loss(correlate, seed):
    network, rng = ThreeTaps(seed).run(), random.Random(seed)
    a, c = (sorted(network.seen[name], key=lambda row: row[0]) for name in "ac")
    a, c = ([row for row in rows if rng.random() > 0.03] for rows in (a[:-100], c[100:]))
    found = correlate(a=pcap(a), c=pcap(c))
    assert found["lost"] == []
    assert all(tap["missed"] for tap in found["taps"])
    assert sum(segment["outside"] for segment in found["segments"]) > 150


@pytest.mark.parametrize("seed", SEEDS)
def test_a_later_tap_clears_a_packet_that_the_middle_one_missed(correlate, seed):
    network = ThreeTaps(seed).run()
    ack = [row for row in network.seen["b"] if row[1].opcode == p.ACKNOWLEDGE][10]
    network.seen["b"].remove(ack)
    found = correlate(**{name: pcap(seen) for name, seen in network.seen.items()})
    assert (found["totals"]["lost"], found["totals"]["undecided"]) == (0, 0)
    assert [tap["missed"] for tap in found["taps"]] == [0, 1, 0]


def test_real_loss_is_still_found_through_a_capture_that_drops(correlate):
    network = ThreeTaps(3, loss=0.005, kinds=("write",)).run()
    rng = random.Random(1)
    c = [row for row in network.seen["c"] if rng.random() > 0.02]
    found = Counter(row[2:] for row in lost(correlate(a=p.pcap(padded(network.seen["a"])), c=p.pcap(padded(c)))))
    assert found
    assert not found - Counter(row[2:] for row in network.dropped)


def test_tags_tunnels_and_a_captures_own_copies_change_nothing(correlate):
    network = ThreeTaps(1, loss=0.01).run()
    a, b, c = (padded(network.seen[name]) for name in "abc")
    vxlan = bytes.fromhex("0800000000000100")
    tunnelled = [(t, p.ethernet(0x0800, p.ip(17, p.udp(vxlan + raw, 5, 4789), "10.0.0.1", "10.0.0.2"))) for t, raw in b]
    tagged_twice = [(t + late, raw[:12] + b"\x81\0\x60\5" + raw[12:]) for t, raw in c for late in (0, 1)]
    found = correlate(a=p.pcap(a), b=p.pcap(tunnelled), c=p.pcap(tagged_twice))
    assert lost(found) == sorted(network.dropped)
    assert (found["totals"]["duplicated"], found["totals"]["remarked"]) == (0, 0)


def ping_pong(count, gap, delay, pcp=3):
    """What each end sees of a SEND and its ACK, again and again."""
    near, far = [], []
    for psn in range(count):
        send, time = p.bth(p.SEND_ONLY, 9, psn), psn * gap
        ack = p.roce(p.bth(p.ACKNOWLEDGE, 8, psn, p.aeth()), p.B, p.A)
        near += [(time, p.roce(send, vlan=5, pcp=3)), (time + 2 * delay + 500, ack)]
        far += [(time + delay, p.roce(send, vlan=5, pcp=pcp)), (time + delay + 500, ack)]
    return near, far


@pytest.mark.parametrize("ppm", [0, 40, -150])
def test_offset_drift_and_delay_are_measured(correlate, ppm):
    near, far = ping_pong(1000, 10**7, 7000)
    found = correlate(a=p.pcap(near), b=p.pcap([(t - 3 * 10**9 + t * ppm // 10**6, raw) for t, raw in far]))
    (clock,) = found["clocks"]
    assert clock["offset_ns"] == pytest.approx(-3 * 10**9, abs=50)
    assert (clock["drift_ppm"] or 0) == pytest.approx(ppm, abs=0.01)
    assert {one["source"]: one["upstream"] for one in found["segments"]} == {p.A: "a", p.B: "b"}
    assert [one["delay_ns"]["median"] for one in found["segments"]] == pytest.approx([7000, 7000], abs=50)


@pytest.mark.parametrize("step", [30 * 10**9, -30 * 10**9])
@pytest.mark.parametrize("tap", [0, 1])
def test_a_clock_that_is_set_during_the_capture_makes_no_loss(correlate, step, tap):
    ends = list(ping_pong(1000, 10**7, 7000))
    ends[tap] = [(t + step * (at > 777), raw) for at, (t, raw) in enumerate(ends[tap])]
    found = correlate(a=p.pcap(ends[0]), b=p.pcap(ends[1]))
    assert (found["totals"]["matched"], found["lost"]) == (2000, [])


@pytest.mark.parametrize("skipped", [7, 9])
def test_different_stretches_of_a_stream_of_cnps_disturb_nothing(correlate, skipped):
    near, far = ping_pong(200, 10**5, 7000)
    cnps = [(number * 50_000, p.roce(p.bth(p.CNP, 8, 0, bytes(16)), p.B, p.A)) for number in range(-20, 420)]
    near += [(time + 7000, raw) for time, raw in cnps[:-9]]
    found = correlate(a=p.pcap(sorted(near)), b=p.pcap(sorted(far + cnps[skipped:])))
    assert found["verdict"] == "No packet was lost between the capture points."
    assert [one["delay_ns"]["median"] for one in found["segments"]] == [7000, 7000]


def test_a_changed_pcp_is_named(correlate):
    near, far = ping_pong(20, 10**5, 7000, pcp=0)
    found = correlate(b=p.pcap(near), a=p.pcap(far))
    assert found["segments"][0]["remarked"] == [{"field": "pcp", "before": 3, "after": 0, "packets": 20}]


def test_a_qp_that_takes_another_path_is_not_lost(correlate):
    network = ThreeTaps(2).run()
    elsewhere = network.queue_pairs[0]
    found = correlate(a=pcap(network.seen["a"]), b=pcap(r for r in network.seen["b"] if r[1].qp is not elsewhere))
    assert found["lost"] == []
    assert {one["qpn"] for one in found["unshared"]} == set(elsewhere.qpns)


def write(psn, **hosts):
    return p.roce(p.bth(p.WRITE_ONLY, 9, psn, p.reth(0), ack_request=True), **hosts)


def answer(psn, syndrome=p.ACK, src=p.B, dst=p.A):
    return p.roce(p.bth(p.ACKNOWLEDGE, 8, psn, p.aeth(syndrome)), src, dst)


def both_ends(events, delay=5000):
    """Each event is a time, a packet, who sends it, and which ends hold it."""
    ends = {name: [] for name in "ab"}
    for time, raw, sender, holders in events:
        for name in holders:
            ends[name].append((time + delay * (name != sender) + 10**9 * (name == "b"), raw))
    return {name: p.pcap(sorted(rows)) for name, rows in ends.items()}


def exchanges(psns, start):
    for n, psn in enumerate(psns):
        yield from [(start + n * 10**5, write(psn), "a", "ab"), (start + n * 10**5 + 6000, answer(psn), "b", "ab")]


@pytest.mark.parametrize("missed", [5, 6])
def test_a_request_that_the_capture_missed_is_cleared_by_its_lost_ack(correlate, missed):
    first = [(10**6 + psn, write(psn), "a", "a" if psn == missed else "ab") for psn in (5, 6)]
    events = [*exchanges(range(5), 0), *first, (10**6 + 6000, answer(6), "b", "b"), *exchanges(range(5, 12), 10**8)]
    found = correlate(**both_ends(events))
    assert lost(found) == [("b", "a", 8, 6)]
    assert [tap["missed"] for tap in found["taps"]] == [0, 1]


@pytest.mark.parametrize("burst", [1, 4])
@pytest.mark.parametrize("by_nak", [False, True])
def test_the_very_first_packets_can_be_lost(correlate, burst, by_nak):
    events = [(psn * 50_000, write(psn), "a", "a") for psn in range(burst)]
    if by_nak:
        events += [(10**6, write(burst), "a", "ab"), (10**6 + 6000, answer(0, p.NAK), "b", "ab")]
    found = correlate(**both_ends([*events, *exchanges(range(10), 2 * 10**6 if by_nak else 10**9)]))
    assert lost(found) == [("a", "b", 9, psn) for psn in range(burst)]
    assert {one["confidence"] for one in found["lost"]} == {"likely"}
    assert [one["outside"] for one in found["segments"]] == [0, 0]


def test_a_loss_that_was_naked_before_the_other_capture_began_is_not_judged(correlate):
    events = [(psn * 1000, write(psn), "a", "a") for psn in range(4)] + [(7000, answer(0, p.NAK), "b", "a")]
    found = correlate(**both_ends([*events, *exchanges(range(10), 10**6)]))
    assert found["lost"] == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("block_rows", [101, taps.BLOCK_ROWS])
def test_identical_copies_in_a_deep_queue_are_told_apart(correlate, monkeypatch, seed, block_rows):
    """IPv6 has no ID. The sender goes back several times, and the queue holds more than one pass takes."""
    monkeypatch.setattr(taps, "BLOCK_ROWS", block_rows)
    rng, hosts = random.Random(seed), {"src": "2001:db8::1", "dst": "2001:db8::2"}
    psns = [*range(60), *(psn for start in (20, 25, 30) for psn in range(start, 60)), *range(60, 90)]
    near, far, dropped = [], [], []
    for at, psn in enumerate(psns):
        near.append((at * 1000, write(psn, **hosts)))
        if 20 <= at < 130 and psn >= 20 and rng.random() < 0.25:
            dropped.append(at + 1)
        else:
            far.append((at * 1000 + 4000 + 700 * min(at, len(psns) - at), near[-1][1]))
    found = correlate(a=p.pcap(near), b=p.pcap(far))
    assert found["totals"]["reordered"] == 0
    assert [one["frame"] for one in found["lost"]] == dropped
