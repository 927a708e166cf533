"""Kernel: hand each record to its flow: one source, destination and destination QP."""

from typing import Any

import cython
from cython import address

from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.transports.bth.marks import FEW_KEYS, RARE_FLAGS

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, address, borrowed, i64, is_none, length_of, unwrap_psn
    from rdmascope.tally.events import EventCounts, Occurrences, add_to
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.holes import Holes
    from rdmascope.transports.bth.marks import Ask, Disposition, Flag, Shape
    from rdmascope.transports.bth.records import RecordRow, RecordTable, RowList
    from rdmascope.transports.bth.sequence.sequence import Sequence
    from rdmascope.transports.bth.sequence.window import WindowBudget
    from rdmascope.transports.bth.train import Train, prefetch_record
    from rdmascope.wire.opcodes import Role, Transport
    from rdmascope.wire.transport import AckKind

    def leave_prefetch_hint(hints: IntTable, key: int, flow: "FlowState", response: bool) -> None:
        """Notes what to prefetch for this key."""

    def follow_prefetch_hint(hints: IntTable, key: int, block: int, entries: int) -> None:
        """Prefetches it, once in each block, with so many entries of the window."""

    def prefetch_hint(hints: IntTable, key: int) -> None:
        """The hint itself."""


HINT_WORDS = 8
MAX_HINTS = 1 << 17  # keys past this get none

MAX_PRIORITIES: i64 = cython.declare(i64, 32)
IDLE_NS: i64 = cython.declare(i64, 1_000_000)

RARE: i64 = cython.declare(i64, RARE_FLAGS)
UNUSUAL: i64 = cython.declare(i64, RARE_FLAGS | Flag.REPEAT | Flag.MAD | Flag.PARTIAL)
CACHED_KEYS: i64 = cython.declare(i64, FEW_KEYS)
KEPT: i64 = cython.declare(i64, FRAMES_KEPT)


class FlowState:
    """flow.pxd describes the attributes."""

    def __init__(self, route: Any, queue: i64, serial: i64, budget: WindowBudget) -> None:
        self.route, self.queue, self.serial, self.opens = route, queue, serial, True
        self.exchange: Any = None
        self.unseen_requester: Sequence | None = None
        self.connected = self.tied = self.indexed = self._finished = False
        self.scope = self.traits = self._resent_before_hole = 0
        self.key = self.paired_by = self.indexed_first = self.indexed_end = self.bucket = 0
        self.peer: FlowState | None = None
        self.sequence: Sequence = Sequence(budget)
        self.answers: Sequence = self.sequence  # until its first response, or its pairing, brings the real one
        self.doubled = self._mid_response = False
        self.next_pairing = self.packets = self.wire_bytes = self.first_frame = self.first_ns = 0
        self.last_frame = self.last_ns = self.port = self.fabric = self.not_ect = 0
        self.responses = self.naks = self.rnr_naks = self.response_bytes = self._holes_end = 0
        self.transport = self._request_priority = self._response_priority = self._next_response = -1
        self.events = EventCounts()
        self.by_priority: tuple[Occurrences, ...] = ()
        self._holes: Any = None

    def with_peer(self) -> tuple[Any, ...]:
        """The opener first."""
        if self.peer is None or self.peer is self:
            return (self,)
        return (self, self.peer) if self.opens else (self.peer, self)

    def is_untroubled(self) -> cython.bint:
        sound: cython.bint = self.sequence.events.is_empty() and self.sequence.resend_causes is None
        return sound and self.events.is_empty() and self.unseen_requester is None

    def finish(self, time_ns: i64) -> i64:
        """Judges what its connection has left open."""
        if self._finished:
            return 0
        flow: FlowState
        for flow in self.with_peer():
            flow._finished = True
            flow.sequence.finish(time_ns)
            if flow.unseen_requester is not None:
                flow.unseen_requester.finish(time_ns)
        return 0

    def release(self) -> i64:
        """Breaks the cycle with its peer, so that both are freed at once."""
        self.sequence.free_window()
        self.peer, self.answers = None, self.sequence
        return 0

    def take_train(self, train: Train, first: RecordRow) -> i64:
        """The shortcut of `take`. Returns how many records it took."""
        if first.flags & UNUSUAL or first.priority != self._request_priority or self.sequence._unsettled:
            return 0
        if self._request_marks.count < KEPT:
            return 0
        first.flow = self.serial
        count: i64 = self.sequence.take_train(train, first, self.sequence._window)
        if count:
            self.packets += count
            self.wire_bytes += train.wire_bytes
            self.not_ect += count - train.without_payload if first.flags & Flag.NOT_ECT else 0
            self.last_frame = self._request_marks.last_frame = self.sequence.last_frame
            self.last_ns = self._request_marks.last_ns = self.sequence.last_ns
            self._request_marks.count += count
            self._request_marks.total += train.payload_bytes
            self._keep_indexed()
        return count

    def take(self, packet: RecordRow, asked: i64) -> i64:
        """Returns an `Ask`. `asked` is what was last done for this packet."""
        role: i64 = packet.shape & Shape.ROLE
        packet.flow = self.serial
        if self.doubled and packet.flags & Flag.REPEAT:
            packet.disposition = Disposition.COPY
            self.sequence.last_copy_ns = packet.time_ns
            return self._note(Seen.COPY, packet)
        if packet.flags & Flag.MAD:
            if packet.flags & Flag.HANDSHAKE and asked < Ask.CM_MESSAGE:
                return Ask.CM_MESSAGE
        elif role == Role.CNP:
            self._note(Seen.CNP, packet)
        elif 0 < role <= Role.ACK:
            if not self.packets and asked < Ask.FIRST_PACKET:
                return Ask.FIRST_PACKET
            if packet.opcode >> 5 == Transport.UD or (
                packet.opcode >> 5 == Transport.RD and not packet.flags & Flag.DC
            ):  # their PSNs are not followed
                if role <= Role.ATOMIC:
                    self.sequence.count_new(packet)
                elif role == Role.READ_RESPONSE:
                    self.response_bytes += packet.payload
            elif role <= Role.ATOMIC:
                if asked == Ask.IN_LANE and self.sequence.would_grow():
                    return Ask.TURN
                if packet.priority != self._request_priority:
                    self._check_trimming(packet, self._request_priority, self.sequence.mtu)
                packet.disposition = self.sequence.request(packet)
                if packet.disposition == Disposition.NEW_USE:
                    return Ask.REUSE
                if packet.disposition == Disposition.COPY:
                    return self._same_again(packet)
            elif self.peer is None and self.responses >= self.next_pairing and asked < Ask.UNPAIRED_RESPONSE:
                return Ask.UNPAIRED_RESPONSE
            elif (
                packet.time_ns - self.last_ns > IDLE_NS
                and self.responses
                and asked < Ask.UNEXPECTED_RESPONSE
                and self.peer is not None
                and not self.answers.awaits(packet.psn)
            ):
                return Ask.UNEXPECTED_RESPONSE
            else:
                self._respond(packet)
            self._count(packet)
        if packet.flags & RARE:
            if packet.flags & (Flag.BAD_ICRC | Flag.OTHER_PORT):
                self._note(Seen.BAD_ICRC, packet)
            if packet.flags & Flag.OTHER_PORT:
                self.events.add(Seen.OTHER_PORT, packet.frame, packet.time_ns, packet.psn, 0, packet.port)
            if packet.flags & (Flag.SHORT | Flag.TRIMMED):
                self._note(Seen.SHORT if packet.flags & Flag.SHORT else Seen.TRIMMED, packet)
            if packet.flags & Flag.CE:
                self._note(Seen.CE, packet)
            if packet.flags & Flag.BECN:
                self._note(Seen.BECN, packet)
        return Ask.TAKEN

    def _same_again(self, packet: RecordRow) -> i64:
        """A request that is no resend, as its IP identification shows."""
        if self.doubled:
            return self._note(Seen.COPY, packet)
        packet.disposition = Disposition.RESENT
        self.sequence.resent += 1
        self.sequence.events.add(Seen.DUPLICATE, packet.frame, packet.time_ns, packet.psn, 0, 0)
        return self._count(packet)

    def _note(self, what: i64, packet: RecordRow) -> i64:
        return self.events.add(what, packet.frame, packet.time_ns, packet.psn, 0, packet.priority)

    def _count(self, packet: RecordRow) -> i64:
        """A packet of a connection: a request or a response."""
        if not self.packets:
            self.first_frame = packet.frame
            self.first_ns = packet.time_ns
            self.fabric = packet.fabric
            self.transport = Transport.DC if packet.flags & Flag.DC else packet.opcode >> 5
        self.packets += 1
        self.wire_bytes += packet.wire
        self.last_frame = packet.frame
        self.last_ns = packet.time_ns
        self.not_ect += (packet.flags & Flag.NOT_ECT != 0) & (packet.payload != 0)
        self._keep_indexed()
        if packet.flags & Flag.TRIMMED:
            return 0
        if packet.shape & Shape.ROLE > Role.ATOMIC:
            if packet.priority != self._response_priority:
                self._change_marks(True, packet.priority)
            return add_to(self._response_marks, packet.frame, packet.time_ns, packet.psn, packet.payload)
        if packet.priority != self._request_priority:
            self._change_marks(False, packet.priority)
        return add_to(self._request_marks, packet.frame, packet.time_ns, packet.psn, packet.payload)

    def _keep_indexed(self) -> i64:
        if self.indexed and (self.sequence.first_psn < self.indexed_first or self.sequence.reach() > self.indexed_end):
            with cython.gil:
                self.route.reindex(self)
        return 0

    def _change_marks(self, response: cython.bint, priority: i64) -> i64:
        name = -1 - priority if response else 1 + priority
        marks: Occurrences
        for marks in self.by_priority:
            if marks.example == name:
                break
        else:
            marks = Occurrences()
            marks.example = name
            if len(self.by_priority) < MAX_PRIORITIES:
                self.by_priority += (marks,)
        if response:
            self._response_priority, self._response_marks = priority, marks
        else:
            self._request_priority, self._request_marks = priority, marks
        return 0

    def _check_trimming(self, packet: RecordRow, usual_priority: i64, mtu: i64) -> i64:
        """A switch that trims a packet also gives it another DSCP, and may or may not mend its length fields."""
        if usual_priority < 0 or not (packet.priority ^ usual_priority) >> 4 & 127:
            return 0
        whole_write: cython.bint = packet.shape == Role.WRITE | Shape.FIRST | Shape.LAST
        if packet.flags & Flag.SHORT or packet.payload < (
            packet.length if whole_write else 0 if packet.shape & Shape.LAST else mtu
        ):
            packet.flags = packet.flags & ~Flag.SHORT | Flag.TRIMMED
        return 0

    def _respond(self, packet: RecordRow) -> i64:
        self.responses += 1
        kind: i64 = packet.length >> 29 & 3
        self.naks += kind == AckKind.NAK
        self.rnr_naks += kind == AckKind.RNR_NAK
        if packet.shape & Shape.ROLE == Role.ACK:
            return 0 if packet.flags & Flag.PARTIAL else self.answers.answer(packet, False)  # a cut ACK may be a NAK
        if packet.priority != self._response_priority:
            self._check_trimming(packet, self._response_priority, self.answers.mtu)
        if packet.payload != self.answers.mtu or not packet.payload:
            self.answers.check_size(packet)
        psn: i64 = packet.psn + (1 << 24)
        if self._next_response >= 0:
            psn = unwrap_psn(packet.psn, self._next_response)
        fresh: cython.bint = not packet.flags & Flag.TRIMMED and (
            psn >= self._next_response or (self._holes_end > max(psn, 0) and self._fill_hole(packet, psn))
        )
        self.answers.answer(packet, fresh)
        if fresh and psn >= self._next_response:
            skipped: cython.bint = (
                self.answers.skipped_a_response() or self._mid_response or not packet.shape & Shape.FIRST
            )
            if skipped and psn > max(self._next_response, 0):
                self._add_hole(psn)
            self._next_response = psn + 1
            self._mid_response = not packet.shape & Shape.LAST
        if not fresh:
            packet.disposition = Disposition.RESENT
        elif packet.shape & Shape.ROLE == Role.READ_RESPONSE:
            self.response_bytes += packet.payload
        return 0

    def _add_hole(self, end: i64) -> i64:
        if not self._holes_end:
            with cython.gil:
                self._holes = Holes()
        self._holes_end = end
        self._resent_before_hole = self.answers.resent
        self._holes.add(max(self._next_response, 0), end)
        return 0

    def _fill_hole(self, packet: RecordRow, psn: i64) -> cython.bint:
        if not self._holes.fill(psn):
            if psn < self._holes.forgotten_end:
                self._note(Seen.BEYOND_MEMORY, packet)
            return False
        if self._resent_before_hole == self.answers.resent and packet.shape & Shape.ROLE == Role.READ_RESPONSE:
            self.events.add(Seen.LATE, packet.frame, packet.time_ns, psn, 1, 0)
        return True


class Progress(Train):
    """How far some records have been taken, and what was in them."""

    def __init__(self, records: RecordTable, rows: RowList) -> None:
        Train.__init__(self, records, rows)
        self.mads = self.marked = 0

    def run(self, end: i64, flows: list[Any], hints: IntTable, asked: i64) -> i64:
        """Goes on from `at`. Stops at `end`, or where a flow asks. `flows` and `hints` are by key."""
        keys: i64 = length_of(flows)
        block: i64 = self.records[0].frame
        last: i64 = self.rows.shape[0] - 1
        self.end = end
        while self.at < end:
            packet: RecordRow = address(self.records[self.rows[self.at]])
            key: i64 = packet.key
            flow: cython.p_void = borrowed(flows, key if 0 <= key < keys else 0)
            if is_none(flow):
                return Ask.NEW_KEY
            if keys > CACHED_KEYS:
                prefetch_hint(hints, self.records[self.rows[min(self.at + 12, last)]].key)
                follow_prefetch_hint(hints, self.records[self.rows[min(self.at + 6, last)]].key, block, 2)
            else:
                follow_prefetch_hint(hints, self.records[self.rows[min(self.at + 12, last)]].key, block, 10)
            is_response: cython.bint = packet.shape & Shape.ROLE > Role.ATOMIC
            taken: i64 = 0 if is_response else cython.cast(FlowState, flow).take_train(self, packet)
            if not taken:
                prefetch_record(self, self.at + 20)
                ask: i64 = cython.cast(FlowState, flow).take(packet, asked)
                if ask:
                    return ask
                self.count(packet)
            self.at += taken or 1
            leave_prefetch_hint(hints, key, cython.cast(FlowState, flow), is_response)
        return Ask.TAKEN

    def count(self, packet: RecordRow) -> i64:
        """A record that has been taken."""
        if packet.flags & (Flag.MAD | Flag.CE | Flag.BECN) or packet.shape & Shape.ROLE == Role.CNP:
            self.mads += packet.flags & Flag.MAD != 0 and packet.disposition != Disposition.COPY
            self.marked |= packet.flags & (Flag.CE | Flag.BECN) | (packet.shape & Shape.ROLE == Role.CNP)
        return 0
