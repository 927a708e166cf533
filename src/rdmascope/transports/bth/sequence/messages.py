"""Kernel: count one requester's messages, and check their form. The first of the three layers of a `Sequence`."""

import cython

from rdmascope.tally.histogram import EMPTY
from rdmascope.transports.bth.marks import DOUBTFUL_FLAGS

if not cython.compiled:
    from rdmascope.kernel.native import i64
    from rdmascope.tally.events import EventCounts
    from rdmascope.tally.histogram import Histogram
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import Shape
    from rdmascope.transports.bth.records import RecordRow
    from rdmascope.wire.opcodes import Role

MTUS = (256, 512, 1024, 2048, 4096, 8192, 10240)

DOUBTFUL: i64 = cython.declare(i64, DOUBTFUL_FLAGS)


class Messages:
    """messages.pxd describes the attributes."""

    def __init__(self) -> None:
        self.messages = self.payload_bytes = self.mtu = self._least_mtu = self._message_bytes = self._stated_bytes = 0
        self.sizes, self.events = EMPTY, EventCounts()
        self._role = -1

    def count_new(self, packet: RecordRow) -> i64:
        """A packet whose place in its message cannot be checked."""
        self.payload_bytes += packet.payload if packet.shape & Shape.ROLE <= Role.WRITE else 0
        if packet.shape & Shape.FIRST:
            self.messages += 1
            if self.messages == 1:
                self._open_sizes()
            if packet.shape & Shape.ROLE != Role.SEND:
                self.sizes.add(packet.length, packet.frame)
            elif packet.shape & Shape.LAST:
                self.sizes.add(packet.payload, packet.frame)
        return 0

    def _open_sizes(self) -> i64:
        self.sizes = Histogram()
        return 0

    def _count_next(self, packet: RecordRow) -> i64:
        """A packet that directly follows the one before, unless `_role` says otherwise."""
        role: i64 = packet.shape & Shape.ROLE
        if packet.flags & DOUBTFUL:
            self._role = -1
            return self.count_new(packet)
        if self._role >= 0 and self._role != (0 if packet.shape & Shape.FIRST else role):
            self._out_of_order(packet)
        if packet.shape & Shape.FIRST:
            self._role = role
            self._message_bytes = 0
            self._stated_bytes = packet.length
        if packet.payload != self.mtu or not self.mtu:
            self.check_size(packet)
        self._message_bytes += packet.payload
        if packet.shape & Shape.LAST:
            if self._role == Role.WRITE and self._message_bytes != self._stated_bytes:
                self._wrong_total(packet)
            elif self._role == Role.SEND and not packet.shape & Shape.FIRST:
                self.sizes.add(self._message_bytes, packet.frame)
            self._role = 0
        return self.count_new(packet)

    def check_size(self, packet: RecordRow) -> i64:
        """For a packet that does not hold one MTU: only the last of a message may hold less, and none more."""
        if packet.flags & DOUBTFUL:
            return 0
        if not packet.shape & Shape.LAST or 0 < self.mtu < packet.payload:
            return self._odd_size(packet)
        self._least_mtu = max(self._least_mtu, packet.payload)
        return 0

    def _odd_size(self, packet: RecordRow) -> i64:
        if not self.mtu and packet.payload in MTUS:
            return self.learn_mtu(packet.payload)
        sizes = "packet", packet.payload, self.mtu
        self.events.note(Seen.WRONG_LENGTH, packet.frame, packet.time_ns, packet.psn, 0, sizes)
        return 0

    def _wrong_total(self, packet: RecordRow) -> i64:
        sizes = "total", self._message_bytes, self._stated_bytes
        self.events.note(Seen.WRONG_LENGTH, packet.frame, packet.time_ns, packet.psn, 0, sizes)
        return 0

    def _out_of_order(self, packet: RecordRow) -> i64:
        clash = packet.opcode, self._role
        self.events.note(Seen.OPCODE_OUT_OF_ORDER, packet.frame, packet.time_ns, packet.psn, 0, clash)
        self._role = -1
        return 0

    def learn_mtu(self, mtu: i64) -> i64:
        self.mtu = mtu
        return 0
