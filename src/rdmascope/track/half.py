"""Kernel: hand each record to its half: one source, destination and destination QP."""

from typing import Any, NamedTuple

import cython
from cython import address

from rdmascope.track.ledger import Ledger, Seen
from rdmascope.track.marks import RARE_FLAGS, Family, Fate, Flag, Shape
from rdmascope.wire.opcodes import Role, Transport
from rdmascope.wire.transport import AckKind

if not cython.compiled:
    from rdmascope.native import address, i64
    from rdmascope.track.records import RecordRow, RecordTable
    from rdmascope.track.sequence import Sequence
    from rdmascope.track.tally import Evidence
    from rdmascope.track.window import Allowance

MAX_HOLES: i64 = cython.declare(i64, 256)
MAX_PRIORITIES: i64 = cython.declare(i64, 32)
IDLE_NS: i64 = cython.declare(i64, 1_000_000)

FIRST: i64 = cython.declare(i64, Shape.FIRST)
LAST: i64 = cython.declare(i64, Shape.LAST)
ATOMIC: i64 = cython.declare(i64, Role.ATOMIC)
READ_RESPONSE: i64 = cython.declare(i64, Role.READ_RESPONSE)
ACK: i64 = cython.declare(i64, Role.ACK)
CNP: i64 = cython.declare(i64, Role.CNP)
RD: i64 = cython.declare(i64, Transport.RD)
UD: i64 = cython.declare(i64, Transport.UD)
NAK: i64 = cython.declare(i64, AckKind.NAK)
RNR_NAK: i64 = cython.declare(i64, AckKind.RNR_NAK)
RESENT: i64 = cython.declare(i64, Fate.RESENT)
COPY: i64 = cython.declare(i64, Fate.COPY)
UNTRACKED: i64 = cython.declare(i64, Fate.UNTRACKED)
NEW_USE: i64 = cython.declare(i64, Fate.NEW_USE)
RARE: i64 = cython.declare(i64, RARE_FLAGS)
REPEAT: i64 = cython.declare(i64, Flag.REPEAT)
NOT_ECT: i64 = cython.declare(i64, Flag.NOT_ECT)
MAD: i64 = cython.declare(i64, Flag.MAD)
HANDSHAKE: i64 = cython.declare(i64, Flag.HANDSHAKE)
PARTIAL: i64 = cython.declare(i64, Flag.PARTIAL)
SHORT: i64 = cython.declare(i64, Flag.SHORT)
TRIMMED: i64 = cython.declare(i64, Flag.TRIMMED)
WRITE: i64 = cython.declare(i64, Role.WRITE)

_RARE_MARKS = (
    (Flag.BAD_ICRC.value, Seen.BAD_ICRC),
    (Flag.SHORT.value, Seen.SHORT),
    (Flag.TRIMMED.value, Seen.TRIMMED),
    (Flag.CE.value, Seen.CE),
    (Flag.BECN.value, Seen.BECN),
)


class HalfName(NamedTuple):
    """Addresses are as reports write them."""

    family: Family
    source: str
    destination: str
    qpn: int
    source_qpn: int | None = None  # only a datagram names it


class Half:
    """half.pxd describes the attributes."""

    def __init__(self, name: HalfName, serial: i64, allowance: Allowance) -> None:
        self.name, self.serial = name, serial
        self.connection: Any = None
        self.peer: Half | None = None
        self.sequence: Sequence = Sequence(allowance)
        self.answers: Sequence = self.sequence  # until its first response, or its pairing, brings the real one
        self.doubled = self._mid_response = False
        self.next_pairing = self.packets = self.wire_bytes = self.first_frame = self.first_ns = 0
        self.last_frame = self.last_ns = self.port = self.fabric = self.not_ect = 0
        self.responses = self.naks = self.rnr_naks = self.response_bytes = 0
        self.transport = self._request_priority = self._response_priority = self._next_response = -1
        self.ledger = Ledger()
        self.priorities: dict[tuple[bool, int], Evidence] = {}
        self._holes: list[tuple[int, int]] = []

    def _count(self, packet: RecordRow) -> i64:
        """A packet of a connection: a request or a response."""
        if not self.packets:
            self.first_frame, self.first_ns = packet.frame, packet.time_ns
            self.port, self.fabric, self.transport = packet.port, packet.fabric, packet.opcode >> 5
        self.packets += 1
        self.wire_bytes += packet.wire
        self.last_frame = packet.frame
        self.last_ns = packet.time_ns
        if packet.flags & NOT_ECT and packet.payload:
            self.not_ect += 1
        if packet.flags & TRIMMED:
            return 0
        if packet.shape & 15 > ATOMIC:
            if packet.priority != self._response_priority:
                self._response_priority, self._response_marks = packet.priority, self._marks(True, packet.priority)
            return self._response_marks.add(packet.frame, packet.time_ns, packet.psn, packet.payload)
        if packet.priority != self._request_priority:
            self._request_priority, self._request_marks = packet.priority, self._marks(False, packet.priority)
        return self._request_marks.add(packet.frame, packet.time_ns, packet.psn, packet.payload)

    def _marks(self, response: cython.bint, priority: i64) -> Evidence:
        marks = self.priorities.get((response, priority))
        if marks is None:
            marks = Evidence()
            if len(self.priorities) < MAX_PRIORITIES:
                self.priorities[response, priority] = marks
        return marks

    def _check_trimming(self, packet: RecordRow, usual_priority: i64, mtu: i64) -> i64:
        """A switch that trims a packet also gives it another DSCP, and may or may not mend its length fields."""
        if usual_priority < 0 or not (packet.priority ^ usual_priority) >> 4 & 127:
            return 0
        whole_write: cython.bint = packet.shape == WRITE | FIRST | LAST
        if packet.flags & SHORT or packet.payload < (
            packet.length if whole_write else 0 if packet.shape & LAST else mtu
        ):
            packet.flags = packet.flags & ~SHORT | TRIMMED
        return 0

    def _note_rare(self, packet: RecordRow) -> i64:
        flag: i64
        for flag, what in _RARE_MARKS:
            if packet.flags & flag:
                self.ledger.note(what, packet.frame, packet.time_ns, packet.psn, 0, packet.priority)
        return 0

    def _respond(self, packet: RecordRow) -> i64:
        answers: Sequence = self.answers
        self.responses += 1
        kind: i64 = packet.length >> 29 & 3
        self.naks += kind == NAK
        self.rnr_naks += kind == RNR_NAK
        if packet.flags & PARTIAL and packet.shape & 15 == ACK:  # it may be a NAK
            return 0
        if packet.shape & 15 == ACK:
            return answers.answer(packet, False)
        if packet.priority != self._response_priority:
            self._check_trimming(packet, self._response_priority, answers.mtu)
        if packet.payload != answers.mtu or not answers.mtu:
            answers.check_size(packet)
        psn: i64 = packet.psn + (1 << 24)
        if self._next_response >= 0:
            psn = self._next_response + (packet.psn - self._next_response + 0x800000 & 0xFFFFFF) - 0x800000
        below: i64 = self._next_response
        fresh: cython.bint = not packet.flags & TRIMMED and self._is_fresh(packet, psn)
        answers.answer(packet, fresh)
        skipped: cython.bint = answers.skipped_a_response() or self._mid_response or not packet.shape & FIRST
        if fresh and psn > below and skipped:
            self._holes.append((max(below, 0), psn))
            if len(self._holes) > MAX_HOLES:
                del self._holes[0]
        self._mid_response = not packet.shape & LAST
        if not fresh:
            packet.fate = RESENT
        elif packet.shape & 15 == READ_RESPONSE:
            self.response_bytes += packet.payload
        return 0

    def _is_fresh(self, packet: RecordRow, psn: i64) -> cython.bint:
        if psn >= self._next_response:
            self._next_response = psn + 1
            return True
        index: i64
        first: i64
        end: i64
        for index in range(len(self._holes) - 1, -1, -1):
            first, end = self._holes[index]
            if first <= psn < end:
                self._holes[index : index + 1] = [hole for hole in ((first, psn), (psn + 1, end)) if hole[0] < hole[1]]
                return True
            if psn >= end:
                break
        return False


def follow(records: RecordTable, halves: list[Half | None], tracker: Any) -> None:
    """`halves` is indexed by key. `tracker` is the `ConnectionTracker`, which handles all that is rare."""
    row: i64
    half: Half | None
    for row in range(records.shape[0]):
        packet: RecordRow = address(records[row])
        if not packet.key:
            packet.fate = UNTRACKED
            tracker.keyless(row)
            continue
        half = halves[packet.key]
        if half is None:
            half = tracker.new_key(row)
        if half.doubled and packet.flags & REPEAT:
            packet.fate = COPY
            packet.half = half.serial
            half.ledger.note(Seen.COPY, packet.frame, packet.time_ns, packet.psn)
            continue
        role: i64 = packet.shape & 15
        if packet.flags & MAD:
            tracker.mads += 1
            if packet.flags & HANDSHAKE:
                tracker.cm_message(row, half)
        elif role == CNP:
            half.ledger.note(Seen.CNP, packet.frame, packet.time_ns, packet.psn, 0, packet.priority)
        elif 0 < role <= ACK:
            if not half.packets:
                tracker.first_packet(row, half)
            if packet.opcode >> 5 == UD or packet.opcode >> 5 == RD:
                if role <= ATOMIC:
                    half.sequence.count_unordered(packet)
                elif role == READ_RESPONSE:
                    half.response_bytes += packet.payload
            elif role <= ATOMIC:
                if packet.priority != half._request_priority:
                    half._check_trimming(packet, half._request_priority, half.sequence.mtu)
                fate: i64 = half.sequence.request(packet)
                if fate == NEW_USE:
                    half = tracker.reuse(row, half)
                    fate = half.sequence.request(packet)
                packet.fate = fate
            else:
                if half.responses and packet.time_ns - half.last_ns > IDLE_NS and not half.answers.awaits(packet.psn):
                    half = tracker.unexpected_response(row, half)
                if half.peer is None and half.responses >= half.next_pairing:
                    tracker.unpaired_response(row, half)
                half._respond(packet)
            half._count(packet)
        if packet.flags & RARE:
            half._note_rare(packet)
        packet.half = half.serial
