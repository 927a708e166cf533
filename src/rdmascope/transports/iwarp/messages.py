"""Kernel: the messages of one direction, from its PDUs in stream order."""

from __future__ import annotations

from collections import deque

import cython

from rdmascope.facts.iwarp import Rejection

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import PduKind, PduRow, copy_of
    from rdmascope.kernel.native import Bytes, be32, be64, i64, rest, size_of, u8, wrapped
    from rdmascope.tally.events import EventCounts
    from rdmascope.tally.histogram import Histogram
    from rdmascope.tally.seen import Seen
    from rdmascope.wire.fabric import Check
    from rdmascope.wire.iwarp import Mpa, Rdmap

MOST_READS = 256  # open at once, that are timed


class Messages:
    def __init__(self) -> None:
        self.events = EventCounts()
        self.sizes, self.read_first_latency, self.read_latency = Histogram(), Histogram(), Histogram()
        self.fpdus = self.count = self.payload_bytes = self.response_bytes = 0
        self.request_frame = self.request_ns = 0  # of its MPA request
        self.has_replied = self.is_peer_to_peer = self.asks_markers = False
        self._reads: deque[tuple[int, int, int]] | None = None  # each one's sink, and its time
        self._size = self._read_ns = 0
        self._whole = self._responding = False  # the first: the message at hand was seen from its start

    def add(self, pdu: PduRow, head: Bytes, peer: Messages) -> i64:
        if pdu.kind == PduKind.UNFRAMED:
            if not pdu.after_gap:
                self.events.add(Seen.UNFRAMED, pdu.frame, pdu.time_ns, pdu.seq, pdu.size, 0)
            return 0
        if pdu.kind != PduKind.FPDU:
            return self._greeting(pdu, head, peer)
        self.fpdus += 1
        if pdu.after_gap:
            self._whole, self._read_ns, self._size = False, 0, 0
        if pdu.check == Check.BAD:
            self.events.add(Seen.BAD_ICRC, pdu.frame, pdu.time_ns, pdu.seq, 0, 0)
        if pdu.opcode == Rdmap.TERMINATE:
            control: i64 = be32(head, 20) if size_of(head) >= 24 else -1
            return self.events.add(Seen.TERMINATE, pdu.frame, pdu.time_ns, pdu.seq, 0, control)
        if pdu.opcode == Rdmap.READ_RESPONSE:
            return self._respond(pdu, head, peer)
        if pdu.opcode == Rdmap.ATOMIC_RESPONSE:
            return 0
        self.payload_bytes += pdu.payload
        self._size += pdu.payload
        is_read: cython.bint = pdu.opcode == Rdmap.READ_REQUEST
        if is_read and size_of(head) >= 36:
            self._size, self._whole = be32(head, 32), True
            if self._reads is None:
                self._reads = deque(maxlen=MOST_READS)
            self._reads.append((be32(head, 20), be64(head, 24), int(pdu.time_ns)))
        if pdu.last:
            is_ready_to_receive: cython.bint = peer.is_peer_to_peer and self.fpdus == 1 and not self._size
            if not is_ready_to_receive:
                self.count += 1
                if self._whole and not (is_read and size_of(head) < 36):
                    self.sizes.add(self._size, pdu.frame)
            self._size, self._whole = 0, True
        return 0

    def _greeting(self, pdu: PduRow, head: Bytes, peer: Messages) -> i64:
        flags: i64 = u8(head, 16)
        private: Bytes = rest(head, Mpa.FRAME_SIZE)
        is_enhanced: cython.bint = flags & Mpa.ENHANCED != 0 and u8(head, 17) == 2 and size_of(private) >= 4
        self._whole, self.asks_markers = True, flags & Mpa.MARKERS != 0
        if pdu.kind == PduKind.REQUEST:
            self.request_frame, self.request_ns = pdu.frame, pdu.time_ns
            return 0
        self.has_replied, self.is_peer_to_peer = True, is_enhanced and u8(private, 0) >= 0x80
        if flags & Mpa.REJECTED:
            rejection = Rejection(
                peer.request_frame, peer.asks_markers, copy_of(rest(private, 4 if is_enhanced else 0))
            )
            self.events.note(Seen.MPA_REJECTED, pdu.frame, pdu.time_ns, pdu.seq, 0, rejection)
        return 0

    def _respond(self, pdu: PduRow, head: Bytes, peer: Messages) -> i64:
        """Responses come in the order of their requests."""
        self.response_bytes += pdu.payload
        if (not self._responding or pdu.after_gap) and peer._reads and size_of(head) >= Mpa.TAGGED_SIZE:
            stag, offset = be32(head, 4), be64(head, 8)
            place: i64 = 0
            for read in peer._reads:
                place += 1
                if read[0] == stag and read[1] == offset:
                    self._read_ns = read[2]
                    peer.read_first_latency.add(wrapped(pdu.first_ns - self._read_ns), pdu.first_frame)
                    break
            for _ in range(place if self._read_ns else 0):
                peer._reads.popleft()
        self._responding = not pdu.last
        if pdu.last and self._read_ns:
            peer.read_latency.add(wrapped(pdu.time_ns - self._read_ns), pdu.frame)
            self._read_ns = 0
        return 0
