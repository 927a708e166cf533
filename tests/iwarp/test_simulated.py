"""A sender with SACK on a lossy path, seen from either side of the loss. The simulation's own log is the truth."""

import heapq
import itertools
import random

import pytest

import packets
from iwarp.peers import WRITE, Link, fpdu, tagged
from rdmascope.analysis.one_pass import analyze
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding

ONE = fpdu(tagged(WRITE, bytes(200)))
SEGMENTS, WINDOW, SPACING_NS, ONE_WAY_NS = 300, 24, 300, 4000
IDENTS = {
    "counted": None,
    "zero": lambda _: 0,
    "fixed": lambda _: 7,
    "random": lambda old: (old * 25173 + 13849) % 65536,
}


def simulate(lost, at_sender, idents):
    """`lost` are the segments whose first copy the path drops."""
    link = Link().greet()
    client, server, first = link.client, link.server, link.client.seq
    client.next_ident = server.next_ident = IDENTS[idents] or client.next_ident
    events, order, arrived, resent = [], itertools.count(), set(), set()
    sent, free_ns = 0, 100_000

    def transmit(number, now):
        nonlocal free_ns
        free_ns = max(free_ns, now) + SPACING_NS
        frame = client.frame(ONE, seq=first + number * len(ONE))
        if at_sender:
            link.records.append((free_ns, frame))
        if number in resent or number not in lost:
            heapq.heappush(events, (free_ns + ONE_WAY_NS, next(order), frame, number, None))

    heapq.heappush(events, (free_ns, next(order), None, 0, 0))
    while events:
        now, _, frame, number, sacked = heapq.heappop(events)
        if frame and (sacked is not None) == at_sender:
            link.records.append((now, frame))
        if sacked is None:
            arrived.add(number)
            acked = next(at for at in itertools.count() if at not in arrived)
            start = next(at + 1 for at in range(number, -2, -1) if at not in arrived)
            block = (first + start * len(ONE), first + (number + 1) * len(ONE)) if number > acked else None
            answer = server.frame(ack=first + acked * len(ONE), sack=block)
            if not at_sender:
                link.records.append((now + 1, answer))
            heapq.heappush(events, (now + ONE_WAY_NS, next(order), answer, acked, number))
            continue
        for missing in sorted(at for at in lost - resent if number <= at <= sacked - 3):
            resent.add(missing)
            transmit(missing, now)
        while sent < min(SEGMENTS, number + WINDOW):
            transmit(sent, now)
            sent += 1
    link.records.sort(key=lambda record: record[0])
    return link


def judged(link, path):
    report = analyze(FileSource([link.saved(path)]), Decoding(), Settings())
    return report, {finding.code: finding for finding in report.findings}


@pytest.mark.parametrize("idents", IDENTS)
@pytest.mark.parametrize("at_sender", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_every_loss_is_counted_and_placed(tmp_path, seed, at_sender, idents):
    lost = set(random.Random(seed).sample(range(2, SEGMENTS - 10), 4 * seed + 1))
    report, found = judged(simulate(lost, at_sender, idents), tmp_path / "loss.pcap")
    assert (list(found), report.totals["fpdus"]) == (["packet-loss"], SEGMENTS)
    assert (
        found["packet-loss"].count
        == found["packet-loss"].details["after_tap" if at_sender else "before_tap"]
        == len(lost)
    )
    assert report.totals["retransmitted_packets"] == len(lost)


@pytest.mark.parametrize("idents", IDENTS)
@pytest.mark.parametrize("at_sender", [True, False])
def test_a_capture_that_drops_and_swaps_packets_blames_no_network(tmp_path, at_sender, idents):
    chance, link = random.Random(5), simulate(set(), at_sender, idents)
    frames = [frame for _, frame in link.records]
    for at in chance.sample(range(10, len(frames) - 40), 30):
        frames[at], frames[at + 1] = frames[at + 1], frames[at]
    missed = set(chance.sample(range(10, len(frames) - 40), 30))
    link.records[:] = [(link.records[at][0], frame) for at, frame in enumerate(frames) if at not in missed]
    data = sum(frames[at][26:30] == packets.ip(6, b"")[12:16] for at in missed)
    report, found = judged(link, tmp_path / "mirror.pcap")
    assert {code for code, finding in found.items() if finding.severity != "note"} == {"capture-loss"}
    assert report.totals["fpdus"] == SEGMENTS - data
    assert report.capture["coverage"] == pytest.approx(1 - data / SEGMENTS, abs=0.005)
