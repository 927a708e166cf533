"""Kernel: sum records over time, and pick the packets that a chart of PSNs needs.

A lane is the requests, or the responses, of one half. It numbers its packets once for each `Reason` to keep them, and
keeps every second, fourth, eighth... of a reason as that outgrows the quota. So the common never crowds out the rare.
"""

from enum import IntEnum
from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type
from rdmascope.transports.bth.marks import Fate, Flag
from rdmascope.wire.opcodes import Role
from rdmascope.wire.transport import AckKind

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, address, i64, prefetch, prefetch_onward, unwrap_psn
    from rdmascope.transports.bth.records import RecordRow, RecordTable

    PointTable: TypeAlias = Table
    PointRow: TypeAlias = Any
    Counts: TypeAlias = Any

    def counts_at(table: IntTable, row: int) -> Counts:
        return table[row]


POINT = struct_type(__file__, "Point")
MAX_HALVES = 65_536
RECENT_POINTS = 32


class Kind(IntEnum):
    REQUEST = 0
    RESPONSE = 1  # to a READ or an atomic
    ACK = 2
    RESENT = 3
    RESENT_RESPONSE = 4
    NAK = 5  # for a PSN out of sequence
    RNR_NAK = 6
    FATAL_NAK = 7


class Reason(IntEnum):
    ROUTINE = 0
    CLOSE_UP = 1  # near the lane's first resend or NAK
    REWIND = 2  # on either side of the start or the end of a run of resends
    SILENCE = 3  # on either side of a long gap
    NAK = 4
    RNR_NAK = 5
    FATAL_NAK = 6


class Sum(IntEnum):
    NEW_BYTES = 0
    RESENT_BYTES = 1
    RESENT = 2
    NAKS = 3
    RNR_NAKS = 4
    CNPS = 5
    MARKS = 6  # CE or FECN


HALVES: i64 = cython.declare(i64, MAX_HALVES)
RECENT: i64 = cython.declare(i64, RECENT_POINTS)
AFTER_TROUBLE: i64 = cython.declare(i64, 128)
SHORTEST_SILENCE_NS: i64 = cython.declare(i64, 1_000_000)

COPY: i64 = cython.declare(i64, Fate.COPY)
FATE_RESENT: i64 = cython.declare(i64, Fate.RESENT)
CE: i64 = cython.declare(i64, Flag.CE)
MAD: i64 = cython.declare(i64, Flag.MAD)
PARTIAL: i64 = cython.declare(i64, Flag.PARTIAL)
ROLE_ATOMIC: i64 = cython.declare(i64, Role.ATOMIC)
ROLE_ACK: i64 = cython.declare(i64, Role.ACK)
ROLE_CNP: i64 = cython.declare(i64, Role.CNP)
SYNDROME_NAK: i64 = cython.declare(i64, AckKind.NAK)
SYNDROME_RNR: i64 = cython.declare(i64, AckKind.RNR_NAK)

REQUEST: i64 = cython.declare(i64, Kind.REQUEST)
RESPONSE: i64 = cython.declare(i64, Kind.RESPONSE)
ACK: i64 = cython.declare(i64, Kind.ACK)
RESENT: i64 = cython.declare(i64, Kind.RESENT)
RESENT_RESPONSE: i64 = cython.declare(i64, Kind.RESENT_RESPONSE)
NAK: i64 = cython.declare(i64, Kind.NAK)
RNR_NAK: i64 = cython.declare(i64, Kind.RNR_NAK)
FATAL_NAK: i64 = cython.declare(i64, Kind.FATAL_NAK)

ROUTINE: i64 = cython.declare(i64, Reason.ROUTINE)
CLOSE_UP: i64 = cython.declare(i64, Reason.CLOSE_UP)
REWIND: i64 = cython.declare(i64, Reason.REWIND)
SILENCE: i64 = cython.declare(i64, Reason.SILENCE)
FOR_NAK: i64 = cython.declare(i64, Reason.NAK)
FIRST_NS: i64 = cython.declare(i64, len(Reason))  # a lane's row holds a count for each reason, and then this

NEW_BYTES: i64 = cython.declare(i64, Sum.NEW_BYTES)
RESENT_BYTES: i64 = cython.declare(i64, Sum.RESENT_BYTES)
RESENDS: i64 = cython.declare(i64, Sum.RESENT)
NAKS: i64 = cython.declare(i64, Sum.NAKS)
RNR_NAKS: i64 = cython.declare(i64, Sum.RNR_NAKS)
CNPS: i64 = cython.declare(i64, Sum.CNPS)
MARKS: i64 = cython.declare(i64, Sum.MARKS)


@cython.cfunc
@cython.nogil
@cython.inline
def _kind_of(packet: RecordRow, role: i64) -> i64:
    if role <= ROLE_ATOMIC:
        return RESENT if packet.fate == FATE_RESENT else REQUEST
    if role != ROLE_ACK:
        return RESENT_RESPONSE if packet.fate == FATE_RESENT else RESPONSE
    syndrome: i64 = packet.length >> 24
    if syndrome >> 5 & 3 == SYNDROME_NAK:
        return FATAL_NAK if syndrome & 31 else NAK
    return RNR_NAK if syndrome >> 5 & 3 == SYNDROME_RNR else ACK


@cython.cfunc
@cython.nogil
@cython.inline
def _next(counts: Counts, reason: i64) -> i64:
    ordinal: i64 = counts[reason]
    counts[reason] += 1
    return ordinal


class Sampler:
    """The caller leaves room in `pool`. `recent` has a ring of each lane's latest points; `lanes` has its counts."""

    def __init__(self, capacity: int, quota: int) -> None:
        # Only the pages that get used take memory.
        self.pool: Table = np.zeros(capacity, POINT)
        self.recent: Table = np.zeros(2 * MAX_HALVES * RECENT_POINTS, POINT)
        self.lanes: Table = np.zeros((2 * MAX_HALVES, FIRST_NS + 1), np.int64)
        self._pool, self._recent, self._lanes = self.pool, self.recent, self.lanes
        self.filled, self.quota = 0, quota

    def take(self, records: RecordTable, sums: IntTable, start_ns: i64, step_ns: i64) -> None:
        """`sums` has a row for each step of time, and a column for each `Sum`."""
        step: i64 = 0
        row: i64
        with cython.nogil:
            for row in range(records.shape[0]):
                packet: RecordRow = address(records[row])
                prefetch_onward(packet)
                if packet.fate >= COPY:
                    continue
                role: i64 = packet.shape & 15
                if not 0 <= packet.time_ns - start_ns - step * step_ns < step_ns:  # a division takes long
                    step = (packet.time_ns - start_ns) // step_ns
                totals: Counts = counts_at(sums, step)
                if packet.flags & CE or role == ROLE_CNP:
                    totals[MARKS] += packet.flags & CE != 0
                    totals[CNPS] += role == ROLE_CNP
                if packet.flags & MAD or not 0 < role <= ROLE_ACK or (role == ROLE_ACK and packet.flags & PARTIAL):
                    continue
                kind: i64 = _kind_of(packet, role)
                totals[RESENT_BYTES if packet.fate == FATE_RESENT else NEW_BYTES] += packet.payload
                if kind == RESENT:
                    totals[RESENDS] += 1
                elif kind >= NAK:
                    totals[RNR_NAKS if kind == RNR_NAK else NAKS] += 1
                if packet.half < HALVES:
                    self._sample(packet, 2 * packet.half + (role > ROLE_ATOMIC), kind)

    def _sample(self, packet: RecordRow, lane: i64, kind: i64) -> i64:
        counts: Counts = counts_at(self._lanes, lane)
        number: i64 = _next(counts, ROUTINE)
        point: PointRow = address(self._recent[lane * RECENT + (number & RECENT - 1)])
        before: PointRow = address(self._recent[lane * RECENT + (number - 1 & RECENT - 1)])
        prefetch(address(self._recent[lane * RECENT + (number + 4 & RECENT - 1)]))
        point.frame = packet.frame
        point.time_ns = packet.time_ns
        point.psn = unwrap_psn(packet.psn, before.psn) if number else packet.psn & 0xFFFFFF
        point.lane = lane
        point.kind = kind
        if not number:
            counts[FIRST_NS] = point.time_ns
        elif max(kind, before.kind) >= RESENT or point.time_ns - before.time_ns > SHORTEST_SILENCE_NS:
            self._keep_turn(before, point, counts)
        self._offer(point, ROUTINE, number)
        if kind >= RESENT or 0 < counts[CLOSE_UP] < RECENT + AFTER_TROUBLE:
            self._keep_trouble(point, counts)
        return 0

    def _keep_trouble(self, point: PointRow, counts: Counts) -> i64:
        if point.kind >= NAK:
            self._offer(point, FOR_NAK + point.kind - NAK, _next(counts, FOR_NAK + point.kind - NAK))
        if 0 < counts[CLOSE_UP] < RECENT + AFTER_TROUBLE:
            self._offer(point, CLOSE_UP, _next(counts, CLOSE_UP))
        elif not counts[CLOSE_UP]:
            earlier: i64
            for earlier in range(max(0, counts[ROUTINE] - RECENT), counts[ROUTINE]):
                held: PointRow = address(self._recent[point.lane * RECENT + (earlier & RECENT - 1)])
                self._offer(held, CLOSE_UP, _next(counts, CLOSE_UP))
        return 0

    def _keep_turn(self, before: PointRow, point: PointRow, counts: Counts) -> i64:
        """The corners of one run of resends share an ordinal, so they stay or go together."""
        was_resent: cython.bint = RESENT <= before.kind <= RESENT_RESPONSE
        is_resent: cython.bint = RESENT <= point.kind <= RESENT_RESPONSE
        if is_resent and (not was_resent or point.psn <= before.psn):
            ordinal: i64 = _next(counts, REWIND)
            self._offer(before, REWIND, ordinal)
            self._offer(point, REWIND, ordinal)
        elif was_resent and not is_resent:
            ordinal = max(counts[REWIND] - 1, 0)
            self._offer(before, REWIND, ordinal)
            self._offer(point, REWIND, ordinal)
        age_ns: i64 = before.time_ns - counts[FIRST_NS]
        if point.time_ns - before.time_ns > max(SHORTEST_SILENCE_NS, age_ns >> 6):
            ordinal = _next(counts, SILENCE)
            self._offer(before, SILENCE, ordinal)
            self._offer(point, SILENCE, ordinal)
        return 0

    def _offer(self, point: PointRow, reason: i64, ordinal: i64) -> i64:
        if not ordinal or ordinal < (ordinal & -ordinal) * self.quota:
            kept: PointRow = address(self._pool[self.filled])
            kept.frame, kept.time_ns, kept.psn = point.frame, point.time_ns, point.psn
            kept.lane, kept.kind, kept.reason, kept.ordinal = point.lane, point.kind, reason, ordinal
            self.filled += 1
        return 0
