"""Kernel: one direction of a connection, and its frozen form."""

from typing import Any

import cython

from rdmascope.facts.flows import Trouble
from rdmascope.tally import seen
from rdmascope.transports.iwarp.sent import CE

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import SegmentRow
    from rdmascope.facts.rows import FlowPointer, PairedBy, Priorities
    from rdmascope.kernel.native import i64, wrapped
    from rdmascope.kernel.rows import FrameRow
    from rdmascope.tally.events import Occurrences, add_to
    from rdmascope.tally.packing import Packer
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.iwarp.messages import Messages
    from rdmascope.transports.iwarp.pace import Pace
    from rdmascope.transports.iwarp.port import Port
    from rdmascope.transports.iwarp.sent import Sent
    from rdmascope.transports.iwarp.tcp import Sender
    from rdmascope.wire.fabric import Fabric
    from rdmascope.wire.iwarp import TcpFlag

MOST_PRIORITIES = 8
CONGESTED: i64 = cython.declare(i64, CE)
REPLY_NS: i64 = cython.declare(i64, 5_000_000_000)  # an MPA request that has waited this long is unanswered


class TcpFlow:
    def __init__(self, serial: i64, route: i64, queue: i64, port: Port) -> None:
        self.serial, self.route, self.queue = serial, route, queue
        self.peer: TcpFlow = None  # type: ignore[assignment]
        self.sender, self.messages, self.pace = Sender(), Messages(), Pace(port)
        self.packets = self.wire_bytes = self.first_frame = self.first_ns = self.last_frame = self.last_ns = 0
        self.scope = self.responses = self._identity = self._copies = self._copy_bytes = 0
        self._by_priority: tuple[Any, ...] = ()  # of its segments with payload
        self._marks: Occurrences = None  # type: ignore[assignment]
        self._priority: i64 = Priorities.NO_PRIORITY
        self.opens = self.is_closed = self.is_judged = False

    def add(self, segment: SegmentRow, frame: FrameRow) -> i64:
        """Returns how its payload was `Sent`; one without any is a probe."""
        if not self.packets:
            self.first_frame, self.first_ns = frame.number, frame.time_ns
        self.packets += 1
        self.wire_bytes += frame.wire
        self.last_frame, self.last_ns, self.is_judged = frame.number, frame.time_ns, False
        other: Sender = self.peer.sender
        if segment.flags & TcpFlag.RST:
            if segment.flags & TcpFlag.ACK:  # it may stand for a delayed ACK
                other.acknowledge(segment, frame.number, frame.time_ns)
            if not (self.is_closed or self.peer.is_closed) and other.in_flight():
                self.messages.events.add(Seen.RESET, frame.number, frame.time_ns, segment.seq, other.in_flight(), 0)
            self.is_closed = True
            return Sent.PROBE
        self.is_closed |= segment.flags & TcpFlag.FIN != 0
        sent: i64 = self.sender.send(segment, frame.number, frame.time_ns) if segment.length else Sent.PROBE
        identity: i64 = segment.ack
        identity = identity << 16 | segment.ip_id
        if sent == Sent.COPY or (not segment.length and segment.ip_id and identity == self._identity):
            self._copies += 1
            self._copy_bytes += frame.wire
        self._identity = identity
        if sent not in (Sent.COPY, Sent.PROBE):
            self.pace.send(self.sender, segment, sent, frame.wire, frame.time_ns)
            if segment.priority != self._priority:
                self._change_priority(segment.priority)
            add_to(self._marks, frame.number, frame.time_ns, 0, 0)
        if segment.ecn == CONGESTED and sent != Sent.COPY:
            self.messages.events.add(Seen.CE, frame.number, frame.time_ns, segment.seq, 0, segment.priority)
        if segment.flags & TcpFlag.ACK and sent != Sent.COPY:
            gained: i64 = other.acknowledge(segment, frame.number, frame.time_ns)
            self.peer.pace.answer(other, segment, gained, frame.time_ns)
            self.responses += gained > 0
        return sent

    def _change_priority(self, priority: i64) -> i64:
        self._priority = priority
        for marks in self._by_priority:
            if marks.example == priority + 1:
                self._marks = marks
                return 0
        self._marks = Occurrences()
        self._marks.example = priority + 1  # as `flow_facts` reads it
        if len(self._by_priority) < MOST_PRIORITIES:
            self._by_priority += (self._marks,)
        return 0

    def quiet_ns(self) -> i64:
        return max(self.last_ns, self.peer.last_ns)

    def finish(self, end_ns: i64) -> i64:
        if self.is_judged:
            return 0
        self.is_judged = True
        self.sender.finish(max(self.last_frame, self.peer.last_frame), self.quiet_ns())
        asked: Messages = self.messages
        arrived: cython.bint = self.sender.acked > 0 and not self.sender.in_flight()
        if asked.request_frame and arrived and not (asked.fpdus or self.peer.sender.high):
            is_over: cython.bint = self.is_closed or self.peer.is_closed
            waited_ns: i64 = wrapped((self.quiet_ns() if is_over else end_ns) - asked.request_ns)
            if is_over or waited_ns > REPLY_NS:
                asked.events.add(Seen.MPA_UNANSWERED, asked.request_frame, asked.request_ns, 0, waited_ns, is_over)
                asked.request_frame = 0
        return 0

    def is_doubled(self) -> cython.bint:
        """Whether the copies are the capture's doing, and not the network's."""
        return self._copies >= 2 and 3 * self._copies > self.packets

    def fill(self, row: FlowPointer) -> i64:
        sender: Sender = self.sender
        messages: Messages = self.messages
        row.serial, row.route, row.queue, row.peer = self.serial, self.route, self.queue, self.peer.serial
        row.opener, row.paired_by = self.serial if self.opens else self.peer.serial, PairedBy.TCP
        row.fabric, row.doubled, row.scope = Fabric.IWARP, self.is_doubled(), self.scope
        row.priority = Priorities.MIXED if len(self._by_priority) > 1 else self._priority
        row.packets = self.packets - (self._copies if self.is_doubled() else 0)
        row.wire_bytes = self.wire_bytes - (self._copy_bytes if self.is_doubled() else 0)
        row.first_frame, row.first_ns, row.quiet_ns = self.first_frame, self.first_ns, self.quiet_ns()
        row.last_frame, row.last_ns = self.last_frame, self.last_ns
        row.sent, row.resent = sender.segments - sender.copies.count, sender.resent
        row.psns = row.sent - row.resent + sender.missed
        row.answers, row.responses, row.largest_acked = sender.answers, self.responses, sender.largest_acked
        row.messages, row.payload_bytes = messages.count, messages.payload_bytes
        row.response_bytes = messages.response_bytes
        row.acked_bytes = max(0, messages.payload_bytes - sender.in_flight()) if sender.acked else 0
        return 0  # `ack_samples` stays zero: TCP delays its ACKs on purpose, so a slow one is no finding

    def details(self, packer: Packer) -> bytes:
        packer.histogram(self.messages.sizes)
        packer.histogram(self.sender.ack_latency)
        packer.histogram(self.messages.read_first_latency)
        packer.histogram(self.messages.read_latency)
        packer.number(len(self._by_priority))
        for marks in self._by_priority:
            packer.occurrences(marks)
        return packer.take()

    def trouble(self) -> Any:
        sender: Sender = self.sender
        if self.messages.events.is_empty() and sender.events.is_empty() and not (sender.resent or sender.copies.count):
            return None
        events, of_sender = self.messages.events.frozen(), sender.events.frozen()
        if sender.copies.count and self.is_doubled():
            events[seen.Seen.COPY] = sender.copies.frozen()
        elif sender.copies.count:
            of_sender[seen.Seen.DUPLICATE] = sender.copies.frozen()
        return Trouble(events, of_sender, sender.recovery(), None)
