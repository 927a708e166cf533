"""An adapter's WRITEs through a network and a mirror, all drawn at random. It shares no code with the product.

sender --- near segment --- tap --- far segment --- receiver

`python tests/adapters.py RUNS [FIRST_SEED]` prints how often the verdicts on such runs are wrong.
"""

import heapq
import itertools
import random
import sys
from collections import Counter
from typing import NamedTuple

import packets as p
from analysed import report_of

MTU = 256
FAULTS = ("none", "loss", "reordering")
TAPS = (
    "whole",
    "drops",
    "samples",
    "hole",
    "doubles",
    "doubles from halfway",
    "two switches",
    "one way",
    "rewrites ports",
)
LOSSY_TAPS = ("drops", "samples", "hole")
LOSS_CODES = {"packet-loss", "retransmit-timeout"}


class Packet(NamedTuple):
    forward: bool
    psn: int
    ident: int
    syndrome: int = p.ACK


class Run:
    def __init__(self, seed, fault=None, tap=None):
        self.random = rng = random.Random(seed)
        self.fault, self.tap = fault or rng.choice(FAULTS), tap or rng.choice(TAPS)
        self.selective = rng.random() < 0.4
        self.places_out_of_order = self.fault == "reordering" and rng.random() < 0.4
        self.ipv6, self.counts_ids, self.backs_off = rng.random() < 0.3, rng.random() < 0.8, rng.random() < 0.5
        self.delays = {segment: round(200 * 100 ** rng.random()) for segment in ("near", "far")}
        self.spacing_ns = rng.choice([100, 340, 1300])
        self.round_trip_ns = 2 * sum(self.delays.values())
        self.message, self.ack_every = rng.choice([1, 4, 32]), rng.choice([1, 4, 16])
        self.window, self.end = rng.choice([32, 128, 512]), 32 * rng.randint(12, 24)
        slowest_ack_ns = self.round_trip_ns + 2 * self.ack_every * self.spacing_ns
        self.timer_ns = 4096 << (3 * slowest_ack_ns // 4096).bit_length() + rng.choice([0, 1, 4, 10])
        self.first_psn, self.segment = rng.choice([0, rng.getrandbits(24)]), rng.choice(["near", "far"])
        self.struck = set(rng.sample(range(40, self.end), rng.randint(1, 4))) if self.fault != "none" else set()
        if self.fault == "loss" and rng.random() < 0.3:
            self.struck |= {min(self.end - 1, min(self.struck) + step) for step in range(4)}
        self.lost = self.timeouts = self.now = self.next_psn = self.unacked = self.expected = self.retries = 0
        self.timer, self.pumping, self.naked = 0, False, None
        self.asked, self.held, self.tapped = [], set(), []
        self.idents = {way: itertools.count(rng.getrandbits(16)) for way in (True, False)}
        self._events, self._order = [], itertools.count()
        self.wake()
        while self._events:
            self.now, _, action, args = heapq.heappop(self._events)
            action(*args)

    @property
    def is_harmless(self):
        """Packets may have been late, but the hosts never noticed."""
        return self.fault != "loss" and not self.timeouts and self.naked is None

    def after(self, delay, action, *args):
        heapq.heappush(self._events, (self.now + delay, next(self._order), action, args))

    # The sender

    def wake(self):
        if not self.pumping:
            self.pumping = True
            self.after(self.spacing_ns, self.pump)

    def pump(self):
        self.pumping = False
        if self.asked:
            psn = self.asked.pop(0)
        elif self.next_psn < min(self.end, self.unacked + self.window):
            psn, self.next_psn = self.next_psn, self.next_psn + 1
        else:
            return
        self.send(True, psn)
        if psn == self.unacked:
            self.restart_timer()
        self.wake()

    def restart_timer(self):
        self.timer += 1
        self.after(self.timer_ns << self.retries * self.backs_off, self.time_out, self.timer)

    def time_out(self, timer):
        if timer == self.timer and self.unacked < self.next_psn:
            self.timeouts, self.retries, self.next_psn = self.timeouts + 1, self.retries + 1, self.unacked
            self.wake()

    def on_response(self, packet):
        reached = packet.psn + (packet.syndrome == p.ACK)
        if reached > self.unacked:
            self.unacked, self.next_psn, self.retries = reached, max(self.next_psn, reached), 0
            self.restart_timer()
        if packet.syndrome == p.NAK and packet.psn == self.unacked:
            if self.selective:
                self.asked.append(packet.psn)
            else:
                self.next_psn = packet.psn
        self.wake()

    # The receiver

    def asks_for_ack(self, psn):
        return (psn + 1) % self.ack_every == 0

    def on_request(self, packet):
        before = self.expected
        if packet.psn == before or (packet.psn > before and (self.selective or self.places_out_of_order)):
            self.held.add(packet.psn)
        while self.expected in self.held:
            self.held.remove(self.expected)
            self.expected += 1
        if packet.psn > before or self.held:
            if self.naked != self.expected and not self.places_out_of_order:
                self.naked = self.expected
                self.send(False, self.expected, p.NAK)
        elif any(map(self.asks_for_ack, (packet.psn, *range(before, self.expected)))):
            self.send(False, self.expected - 1)

    # The network

    def send(self, forward, psn, syndrome=p.ACK):
        ident = next(self.idents[forward]) % 65536 * self.counts_ids
        self.cross(Packet(forward, psn, ident, syndrome), "near" if forward else "far", self.pass_tap)

    def cross(self, packet, segment, arrive):
        extra = 0
        if packet.forward and segment == self.segment and packet.psn in self.struck:
            self.struck.remove(packet.psn)
            if self.fault == "loss":
                self.lost += 1
                return
            extra = self.random.randint(self.spacing_ns + 1, max(self.spacing_ns + 1, self.round_trip_ns // 3))
        self.after(self.delays[segment] + extra, arrive, packet)

    def pass_tap(self, packet):
        self.tapped.append((self.now, packet))
        self.cross(packet, "far" if packet.forward else "near", self.on_request if packet.forward else self.on_response)

    # The mirror

    def mirrored(self):
        rng, seen = self.random, self.tapped
        if self.tap in ("drops", "samples"):
            share = rng.choice([0.99, 0.9, 0.5, 0.3, 0.1]) if self.tap == "drops" else 0.05
            return [one for one in seen if rng.random() < share]
        if self.tap == "hole":
            start = rng.randrange(len(seen))
            return seen[:start] + seen[start + rng.randint(20, 200) :]
        if self.tap == "one way":
            return [one for one in seen if one[1].forward]
        if self.tap in ("doubles", "doubles from halfway", "two switches"):
            lag_ns = rng.randint(1000, 200_000) if self.tap == "two switches" else rng.randint(1, 80)
            again = seen[len(seen) // 2 :] if self.tap == "doubles from halfway" else seen
            return sorted(seen + [(time + lag_ns, packet) for time, packet in again], key=lambda one: one[0])
        return seen

    def frame(self, packet):
        psn, place = self.first_psn + packet.psn, packet.psn % self.message
        if packet.forward:
            first, last = place == 0, place == self.message - 1
            opcode = 6 + ((4 if last else 0) if first else (2 if last else 1))
            headers = p.reth(self.message * MTU, packet.psn * MTU) if first else b""
            transport = p.bth(opcode, 900, psn, headers, bytes(MTU), ack_request=self.asks_for_ack(packet.psn))
        else:
            completed = (packet.psn + (packet.syndrome == p.ACK)) // self.message
            transport = p.bth(p.ACKNOWLEDGE, 100, psn, p.aeth(packet.syndrome, completed))
        hosts = ("2001:db8::1", "2001:db8::2") if self.ipv6 else (p.A, p.B)
        raw = p.roce(transport, *(hosts if packet.forward else hosts[::-1]), sport=50_000, ident=packet.ident)
        port = 54 if self.ipv6 else 34
        return raw[:port] + (4791).to_bytes(2) + raw[port + 2 :] if self.tap == "rewrites ports" else raw

    def capture(self):
        self.stored = self.mirrored()
        return p.pcap([(time, self.frame(packet)) for time, packet in self.stored])


def is_true(run, finding):
    details, placed = finding.details, "before_tap" if run.segment == "near" else "after_tap"
    if finding.code == "packet-loss":
        elsewhere = details["before_tap"] + details["after_tap"] - details[placed]
        return 0 < details["lost_packets"] <= run.lost and not elsewhere
    if finding.code == "capture-loss":
        passed, stored = (sum(packet.forward for _, packet in some) for some in (run.tapped, run.stored))
        return 0 < details["missing_psns"] <= passed - stored
    return {
        "reordering": run.fault == "reordering",
        "retransmit-timeout": finding.count <= run.timeouts,
        "capture-duplicate": finding.count <= len(run.stored) - len(run.tapped),
        "icrc-bad": run.tap == "rewrites ports" and finding.severity == "note",
        "ack-slow": True,
    }.get(finding.code, False)


def mistakes(run):
    """Which of "false alarm", "miss" and "false proof" the verdict on this run is."""
    findings = report_of(run.capture()).findings
    warned = {finding.code for finding in findings if finding.severity != "note" and finding.code != "capture-loss"}
    wrong = {
        "false alarm": run.is_harmless and warned,
        "miss": run.lost and not warned & LOSS_CODES,
        "false proof": any(found.confidence == "proved" and not is_true(run, found) for found in findings),
    }
    return [name for name, happened in wrong.items() if happened]


def leaves_a_trace(run):
    """Whether the capture holds a NAK, or a request that is not the newest."""
    psns = [packet.psn for _, packet in run.stored if packet.forward]
    return any(packet.syndrome == p.NAK for _, packet in run.stored) or psns != sorted(set(psns))


def main(runs, first_seed=0):
    counts = Counter()
    for seed in range(first_seed, first_seed + runs):
        run = Run(seed)
        wrong = mistakes(run)
        counts.update((run.tap, name) for name in (run.fault, "runs", *wrong))
        counts[run.tap, "harmless"] += run.is_harmless
        counts[run.tap, "traceless"] += "miss" in wrong and not leaves_a_trace(run)
        if set(wrong) - {"miss"}:
            print(f"seed {seed}: {', '.join(wrong)}", file=sys.stderr)
    print("| Tap | False alarms | False proofs | Missed losses | Misses with no trace |\n|---|---|---|---|---|")
    for tap in TAPS:
        pairs = (("false alarm", "harmless"), ("false proof", "runs"), ("miss", "loss"))
        shares = " | ".join(f"{counts[tap, bad]:,} of {counts[tap, of]:,}" for bad, of in pairs)
        print(f"| {tap} | {shares} | {counts[tap, 'traceless']} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
