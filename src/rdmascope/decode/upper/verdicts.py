"""Kernel: weigh the evidence of what a flow carries, and of which flow runs the other way.

Without a handshake, a connection's messages must pass one protocol's test several times running, and flows are paired
by the PSNs and IDs that one echoes of the other. Such a verdict reaches back to the first of those messages, by at most
REACH_FRAMES and REACH_NS.
"""

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.decode.labels import Origin
    from rdmascope.decode.upper.flows import UpperFlowRow, UpperFlows, address_key, mix
    from rdmascope.decode.upper.shapes import UNCLEAR
    from rdmascope.kernel.native import Bytes, i64
    from rdmascope.kernel.rows import FrameRow, LayersRow

REACH_FRAMES, REACH_NS = 16_384, 30 * 10**9

FRAMES = REACH_FRAMES
NANOSECONDS: i64 = cython.declare(i64, REACH_NS)
ENOUGH_MESSAGES = 3
ENOUGH_VOTES: i64 = cython.declare(i64, 4)  # a PSN or an XID gives two; a command ID, which every queue uses, gives one
HINTS: i64 = cython.declare(i64, 1 << 15)


class Verdicts:
    def __init__(self) -> None:
        self.flows = UpperFlows()
        self.frame = self.clock_ns = self._end_frame = self._end_ns = self._source = self._destination = 0
        self._last_hint = self._last_since = -FRAMES
        self._hints = np.zeros((HINTS, 3), np.int64)
        self._handshakes = np.zeros((HINTS, 2), np.int64)

    def open_from(self) -> int | None:
        """The earliest frame that a verdict still to come could reach."""
        floor: i64 = max(1, self._end_frame - FRAMES)
        now_ns: i64 = max(self.clock_ns, self._end_ns)
        earliest: i64 = 0
        index: i64
        for index in range(1, self.flows.count + 1 if self._last_since >= floor else 0):
            flow: UpperFlowRow = self.flows.at(index)
            undecided: cython.bint = not flow.service or (not flow.peer and flow.source != 0)
            if undecided and flow.since >= floor and flow.since_ns >= now_ns - NANOSECONDS:
                earliest = min(earliest or flow.since, flow.since)
        return earliest or None

    def _take(self, packet: Bytes, frame: FrameRow, found: LayersRow) -> i64:
        """The packet that the other methods speak of."""
        # Only these packets move the clock, and only once there is a flow, so that all others can be skipped unread.
        self.frame, self.clock_ns = frame.number, max(self.clock_ns if self.flows.count else 0, frame.time_ns)
        self._packet, self._found = packet, found
        self._source, self._destination = address_key(packet, found, 0), address_key(packet, found, 1)
        return 0

    def _add(self, to: i64, datagram: cython.bint, qpn: i64, born: i64) -> i64:
        return self.flows.add(self._packet, self._found, to, datagram, qpn, born)

    def _count(self, index: i64, shape: i64, weight: i64) -> i64:
        if not index or shape == UNCLEAR:
            return 0
        flow: UpperFlowRow = self.flows.at(index)
        if shape != flow.guess:
            flow.guess, flow.passes, flow.since = shape, 0, 0
        if shape:
            flow.passes += weight
            self._renew(flow)
            self._conclude(index)
        return 0

    def _renew(self, flow: UpperFlowRow) -> i64:
        """Returns the earliest frame that a verdict on this flow may now cover."""
        if not flow.since or self.frame - flow.since > FRAMES or self.clock_ns - flow.since_ns > NANOSECONDS:
            flow.since, flow.since_ns = self.frame, self.clock_ns
            self._last_since = self.frame
        return cython.cast(i64, flow.since)

    def _conclude(self, index: i64) -> i64:
        flow: UpperFlowRow = self.flows.at(index)
        other: UpperFlowRow = self.flows.at(flow.peer)
        service: i64 = flow.service or other.service
        if not service and flow.passes + (other.passes if other.guess == flow.guess else 0) >= ENOUGH_MESSAGES:
            service = flow.guess
        if not service:
            return 0
        start: i64 = self.frame
        if not flow.origin:
            start = self._renew(flow)
        if flow.peer and not other.origin:
            start = min(start, self._renew(other))
            other.service, other.origin, other.known_from = service, Origin.CONTENT, start
        if not flow.origin:
            flow.service, flow.origin, flow.known_from = service, Origin.CONTENT, start
        return 0

    def _hint(self, index: i64, value: i64) -> i64:
        """Remembers that an unpaired flow sent this PSN or ID. Hints overwrite each other, so they stay bounded."""
        flow: UpperFlowRow = self.flows.at(index)
        if flow.peer or not (flow.service or flow.guess):
            return 0
        self._renew(flow)
        self._last_hint = self.frame
        tag: i64 = mix(self._source, self._destination, value)
        slot: i64 = tag & HINTS - 1
        rival: i64 = self._hints[slot, 1]
        contested: cython.bint = self._hints[slot, 0] == tag and self.frame - self._hints[slot, 2] <= FRAMES
        self._hints[slot, 1] = 0 if contested and rival != index and not self.flows.at(rival).peer else index
        self._hints[slot, 0], self._hints[slot, 2] = tag, self.frame
        return 0

    def _vote(self, index: i64, qpn: i64, value: i64, weight: i64) -> i64:
        """This flow echoes a value that one flow the other way may have sent. Returns this flow, which may be new."""
        if self.flows.at(index).peer or self.frame - self._last_hint > FRAMES:
            return index
        tag: i64 = mix(self._destination, self._source, value)
        likely_peer: i64 = self._hints[tag & HINTS - 1, 1] if self._hints[tag & HINTS - 1, 0] == tag else 0
        other: UpperFlowRow = self.flows.at(likely_peer)
        service: i64 = other.service or other.guess
        if not service or other.peer or likely_peer == index:
            return index
        index = index or self._add(1, False, qpn, 0)
        flow: UpperFlowRow = self.flows.at(index)
        if not index or (flow.service if flow.origin else flow.guess or service) != service:
            return index
        flow.votes += weight if flow.likely_peer == likely_peer else -weight
        if flow.votes < 0:
            flow.likely_peer, flow.votes = likely_peer, -flow.votes
        if flow.votes >= ENOUGH_VOTES:
            self._join(index, likely_peer)
        return index

    def _join(self, index: i64, known: i64) -> i64:
        """Pairs a flow with one that has a service, or a guess at it."""
        flow: UpperFlowRow = self.flows.at(index)
        other: UpperFlowRow = self.flows.at(known)
        flow.paired_from = other.paired_from = min(self._renew(flow), self._renew(other))
        if not flow.origin:
            flow.guess = other.service or other.guess
            if other.since < flow.since:
                flow.since, flow.since_ns = other.since, other.since_ns
        flow.peer, other.peer = known, index
        return self._conclude(index)

    def _join_by_handshake(self, index: i64, qpn: i64) -> i64:
        """A handshake for an unknown service makes no rows, as most carry nothing. It still tells the pair."""
        peer_qpn: i64 = self._recall(self._source, self._destination, qpn)
        if peer_qpn:
            peer: i64 = self.flows.find(self._destination, self._source, peer_qpn) or self._add(0, False, peer_qpn, 0)
            if peer and not self.flows.at(peer).peer and not self.flows.at(peer).origin:
                self._join(peer, index)
        return 0

    def _remember(self, source: i64, destination: i64, name: i64, qpn: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        self._handshakes[tag & HINTS - 1, 0], self._handshakes[tag & HINTS - 1, 1] = tag, qpn
        return 0

    def _recall(self, source: i64, destination: i64, name: i64) -> i64:
        tag: i64 = mix(source, destination, name)
        return self._handshakes[tag & HINTS - 1, 1] if self._handshakes[tag & HINTS - 1, 0] == tag else 0
