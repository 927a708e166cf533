"""Kernel: weigh the evidence of what a half carries, and of which half runs the other way.

Without a handshake, a connection's messages must pass one protocol's test several times running, and halves are paired
by the PSNs and IDs that one echoes of the other. Such a verdict reaches back to the first of those messages, by at most
REACH_FRAMES and REACH_NS.
"""

import cython
import numpy as np

from rdmascope.decode.upper.flows import Origin

if not cython.compiled:
    from rdmascope.decode.upper.flows import HalfRow, Halves, address_key, mix
    from rdmascope.decode.upper.shapes import UNCLEAR
    from rdmascope.kernel.native import Bytes, i64
    from rdmascope.kernel.rows import LayersRow

REACH_FRAMES, REACH_NS = 16_384, 30 * 10**9

FRAMES = REACH_FRAMES
NANOSECONDS: i64 = cython.declare(i64, REACH_NS)
ENOUGH_MESSAGES = 3
ENOUGH_VOTES: i64 = cython.declare(i64, 4)  # a PSN or an XID gives two; a command ID, which every queue uses, gives one
HINTS: i64 = cython.declare(i64, 1 << 15)
CONTENT: i64 = cython.declare(i64, Origin.CONTENT)


class Verdicts:
    def __init__(self) -> None:
        self.halves = Halves()
        self.frame = self.clock_ns = self._source = self._destination = 0
        self._last_hint = -FRAMES
        self._hints = np.zeros((HINTS, 3), np.int64)
        self._handshakes = np.zeros((HINTS, 2), np.int64)

    def _take(self, packet: Bytes, found: LayersRow) -> i64:
        """The packet that the other methods speak of."""
        self._packet, self._found = packet, found
        self._source, self._destination = address_key(packet, found, 0), address_key(packet, found, 1)
        return 0

    def _add(self, to: i64, datagram: cython.bint, qpn: i64, born: i64) -> i64:
        return self.halves.add(self._packet, self._found, to, datagram, qpn, born)

    def _count(self, index: i64, shape: i64, weight: i64) -> i64:
        if not index or shape == UNCLEAR:
            return 0
        half: HalfRow = self.halves.at(index)
        if shape != half.guess:
            half.guess, half.passes, half.since = shape, 0, 0
        if shape:
            half.passes += weight
            self._renew(half)
            self._conclude(index)
        return 0

    def _renew(self, half: HalfRow) -> i64:
        """Returns the earliest frame that a verdict on this half may now cover."""
        if not half.since or self.frame - half.since > FRAMES or self.clock_ns - half.since_ns > NANOSECONDS:
            half.since, half.since_ns = self.frame, self.clock_ns
        return int(half.since)

    def _conclude(self, index: i64) -> i64:
        half: HalfRow = self.halves.at(index)
        other: HalfRow = self.halves.at(half.peer)
        service: i64 = half.service or other.service
        if not service and half.passes + (other.passes if other.guess == half.guess else 0) >= ENOUGH_MESSAGES:
            service = half.guess
        if not service:
            return 0
        start: i64 = self.frame
        if not half.origin:
            start = self._renew(half)
        if half.peer and not other.origin:
            start = min(start, self._renew(other))
            other.service, other.origin, other.known_from = service, CONTENT, start
        if not half.origin:
            half.service, half.origin, half.known_from = service, CONTENT, start
        return 0

    def _hint(self, index: i64, value: i64) -> i64:
        """Remembers that an unpaired half sent this PSN or ID. Hints overwrite each other, so they stay bounded."""
        half: HalfRow = self.halves.at(index)
        if half.peer or not (half.service or half.guess):
            return 0
        self._renew(half)
        self._last_hint = self.frame
        tag: i64 = mix(self._source, self._destination, value)
        slot: i64 = tag & HINTS - 1
        rival: i64 = self._hints[slot, 1]
        contested: cython.bint = self._hints[slot, 0] == tag and self.frame - self._hints[slot, 2] <= FRAMES
        self._hints[slot, 1] = 0 if contested and rival != index and not self.halves.at(rival).peer else index
        self._hints[slot, 0], self._hints[slot, 2] = tag, self.frame
        return 0

    def _vote(self, index: i64, qpn: i64, value: i64, weight: i64) -> i64:
        """This half echoes a value that one half the other way may have sent. Returns this half, which may be new."""
        if self.halves.at(index).peer or self.frame - self._last_hint > FRAMES:
            return index
        tag: i64 = mix(self._destination, self._source, value)
        suitor: i64 = self._hints[tag & HINTS - 1, 1] if self._hints[tag & HINTS - 1, 0] == tag else 0
        other: HalfRow = self.halves.at(suitor)
        service: i64 = other.service or other.guess
        if not service or other.peer or suitor == index:
            return index
        index = index or self._add(1, False, qpn, 0)
        half: HalfRow = self.halves.at(index)
        if not index or (half.service if half.origin else half.guess or service) != service:
            return index
        half.votes += weight if half.suitor == suitor else -weight
        if half.votes < 0:
            half.suitor, half.votes = suitor, -half.votes
        if half.votes >= ENOUGH_VOTES:
            self._join(index, suitor)
        return index

    def _join(self, index: i64, known: i64) -> i64:
        """Pairs a half with one that has a service, or a guess at it."""
        half: HalfRow = self.halves.at(index)
        other: HalfRow = self.halves.at(known)
        half.paired_from = other.paired_from = min(self._renew(half), self._renew(other))
        if not half.origin:
            half.guess = other.service or other.guess
            if other.since < half.since:
                half.since, half.since_ns = other.since, other.since_ns
        half.peer, other.peer = known, index
        return self._conclude(index)

    def _join_by_handshake(self, index: i64, qpn: i64) -> i64:
        """A handshake for an unknown service makes no rows, as most carry nothing. It still tells the pair."""
        peer_qpn: i64 = self._recall(self._source, self._destination, qpn)
        if peer_qpn:
            peer: i64 = self.halves.find(self._destination, self._source, peer_qpn) or self._add(0, False, peer_qpn, 0)
            if peer and not self.halves.at(peer).peer and not self.halves.at(peer).origin:
                self._join(peer, index)
        return 0

    def _remember(self, source: i64, destination: i64, name: i64, qpn: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        self._handshakes[tag & HINTS - 1, 0], self._handshakes[tag & HINTS - 1, 1] = tag, qpn
        return 0

    def _recall(self, source: i64, destination: i64, name: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        return int(self._handshakes[tag & HINTS - 1, 1]) if self._handshakes[tag & HINTS - 1, 0] == tag else 0
