"""Kernel: sum records over time, and pick the packets that a chart of PSNs needs.

A lane is the requests, or the responses, of one flow. It numbers its packets once for each `Reason` to keep them, and
keeps every second, fourth, eighth... of a reason as that outgrows the quota. So the common never crowds out the rare.
"""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.facts.traces import PEAK_RUN_NS, PEAK_RUN_PACKETS
from rdmascope.kernel.rows import Table, struct_type

if not cython.compiled:
    from rdmascope.facts.traces import PointKind, Reason, Sum
    from rdmascope.kernel.native import IntTable, address, i64, prefetch, prefetch_onward, unwrap_psn
    from rdmascope.transports.bth.marks import Disposition, Flag, Shape
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.wire.opcodes import Role
    from rdmascope.wire.transport import AckKind

    PointTable: TypeAlias = Table
    PointRow: TypeAlias = Any
    Counts: TypeAlias = Any

    def counts_at(table: IntTable, row: int) -> Counts:
        return table[row]


POINT = struct_type(__file__, "Point")
MAX_FLOWS = 65_536
RECENT_POINTS = 32


FLOWS: i64 = cython.declare(i64, MAX_FLOWS)
RECENT: i64 = cython.declare(i64, RECENT_POINTS)
AFTER_TROUBLE: i64 = cython.declare(i64, 128)
RUN_NS: i64 = cython.declare(i64, PEAK_RUN_NS)
RUN_PACKETS: i64 = cython.declare(i64, PEAK_RUN_PACKETS)
RUN_GAP_NS: i64 = cython.declare(i64, 100_000)  # a longer one ends a burst
MOST_RUN_BYTES: i64 = cython.declare(i64, 1 << 30)  # keeps a rate within 63 bits
SHORTEST_SILENCE_NS: i64 = cython.declare(i64, 1_000_000)


FIRST_NS: i64 = cython.declare(i64, Reason.FATAL_NAK + 1)  # a lane's row holds a count for each reason, and then this


@cython.cfunc
@cython.nogil
@cython.inline
def _kind_of(packet: RecordRow, role: i64) -> i64:
    if role <= Role.ATOMIC:
        return PointKind.RESENT if packet.disposition == Disposition.RESENT else PointKind.REQUEST
    if role != Role.ACK:
        return PointKind.RESENT_RESPONSE if packet.disposition == Disposition.RESENT else PointKind.RESPONSE
    syndrome: i64 = packet.length >> 24
    if syndrome >> 5 & 3 == AckKind.NAK:
        return PointKind.FATAL_NAK if syndrome & 31 else PointKind.NAK
    return PointKind.RNR_NAK if syndrome >> 5 & 3 == AckKind.RNR_NAK else PointKind.ACK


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
        self.recent: Table = np.zeros(2 * MAX_FLOWS * RECENT_POINTS, POINT)
        self.lanes: Table = np.zeros((2 * MAX_FLOWS, FIRST_NS + 1), np.int64)
        self._pool, self._recent, self._lanes = self.pool, self.recent, self.lanes
        self.filled, self.quota = 0, quota
        self._run_start_ns = self._run_end_ns = self._run_bytes = self._run_packets = 0

    def take(self, records: RecordTable, sums: IntTable, start_ns: i64, step_ns: i64) -> bool:
        """`sums` has a row for each step of time, and a column for each `Sum`. Returns whether any shows congestion."""
        step: i64 = 0
        congested: cython.bint = False
        row: i64
        with cython.nogil:
            for row in range(records.shape[0]):
                packet: RecordRow = address(records[row])
                prefetch_onward(packet)
                if packet.disposition >= Disposition.COPY:
                    continue
                role: i64 = packet.shape & Shape.ROLE
                if not 0 <= packet.time_ns - start_ns - step * step_ns < step_ns:  # a division takes long
                    step = (packet.time_ns - start_ns) // step_ns
                totals: Counts = counts_at(sums, step)
                if packet.flags & (Flag.CE | Flag.BECN) or role == Role.CNP:
                    congested = True
                if (
                    packet.flags & Flag.MAD
                    or not 0 < role <= Role.ACK
                    or (role == Role.ACK and packet.flags & Flag.PARTIAL)
                ):
                    continue
                kind: i64 = _kind_of(packet, role)
                if packet.payload:
                    self._add_payload(packet, totals)
                if kind == PointKind.RESENT:
                    totals[Sum.RESENT] += 1
                elif kind >= PointKind.NAK:
                    totals[Sum.RNR_NAKS if kind == PointKind.RNR_NAK else Sum.NAKS] += 1
                if packet.flow < FLOWS:
                    self._sample(packet, 2 * packet.flow + (role > Role.ATOMIC), kind)
        return congested

    def _add_payload(self, packet: RecordRow, totals: Counts) -> i64:
        totals[Sum.PACKETS] += 1
        if packet.disposition == Disposition.RESENT:
            totals[Sum.RESENT_BYTES] += packet.payload
            return 0
        totals[Sum.NEW_BYTES] += packet.payload
        if not 0 <= packet.time_ns - self._run_end_ns <= RUN_GAP_NS or self._run_bytes > MOST_RUN_BYTES:
            self._run_start_ns, self._run_bytes, self._run_packets = packet.time_ns, 0, 0
        elif self._run_packets >= RUN_PACKETS and packet.time_ns - self._run_start_ns >= RUN_NS:
            rate: i64 = self._run_bytes * 8 * 1_000_000_000 // (packet.time_ns - self._run_start_ns)
            totals[Sum.PEAK_BPS] = max(totals[Sum.PEAK_BPS], rate)
            self._run_start_ns, self._run_bytes, self._run_packets = packet.time_ns, 0, 0
        self._run_end_ns = packet.time_ns
        self._run_bytes += packet.payload
        self._run_packets += 1
        return 0

    def _sample(self, packet: RecordRow, lane: i64, kind: i64) -> i64:
        counts: Counts = counts_at(self._lanes, lane)
        number: i64 = _next(counts, Reason.ROUTINE)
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
        elif max(kind, before.kind) >= PointKind.RESENT or point.time_ns - before.time_ns > SHORTEST_SILENCE_NS:
            self._keep_turn(before, point, counts)
        self._offer(point, Reason.ROUTINE, number)
        if kind >= PointKind.RESENT or 0 < counts[Reason.CLOSE_UP] < RECENT + AFTER_TROUBLE:
            self._keep_trouble(point, counts)
        return 0

    def _keep_trouble(self, point: PointRow, counts: Counts) -> i64:
        if point.kind >= PointKind.NAK:
            self._offer(
                point, Reason.NAK + point.kind - PointKind.NAK, _next(counts, Reason.NAK + point.kind - PointKind.NAK)
            )
        if 0 < counts[Reason.CLOSE_UP] < RECENT + AFTER_TROUBLE:
            self._offer(point, Reason.CLOSE_UP, _next(counts, Reason.CLOSE_UP))
        elif not counts[Reason.CLOSE_UP]:
            earlier: i64
            for earlier in range(max(0, counts[Reason.ROUTINE] - RECENT), counts[Reason.ROUTINE]):
                held: PointRow = address(self._recent[point.lane * RECENT + (earlier & RECENT - 1)])
                self._offer(held, Reason.CLOSE_UP, _next(counts, Reason.CLOSE_UP))
        return 0

    def _keep_turn(self, before: PointRow, point: PointRow, counts: Counts) -> i64:
        """The corners of one run of resends share an ordinal, so they stay or go together."""
        was_resent: cython.bint = PointKind.RESENT <= before.kind <= PointKind.RESENT_RESPONSE
        is_resent: cython.bint = PointKind.RESENT <= point.kind <= PointKind.RESENT_RESPONSE
        if is_resent and (not was_resent or point.psn <= before.psn):
            ordinal: i64 = _next(counts, Reason.REWIND)
            self._offer(before, Reason.REWIND, ordinal)
            self._offer(point, Reason.REWIND, ordinal)
        elif was_resent and not is_resent:
            ordinal = max(counts[Reason.REWIND] - 1, 0)
            self._offer(before, Reason.REWIND, ordinal)
            self._offer(point, Reason.REWIND, ordinal)
        age_ns: i64 = before.time_ns - counts[FIRST_NS]
        if point.time_ns - before.time_ns > max(SHORTEST_SILENCE_NS, age_ns >> 6):
            ordinal = _next(counts, Reason.SILENCE)
            self._offer(before, Reason.SILENCE, ordinal)
            self._offer(point, Reason.SILENCE, ordinal)
        return 0

    def _offer(self, point: PointRow, reason: i64, ordinal: i64) -> i64:
        if not ordinal or ordinal < (ordinal & -ordinal) * self.quota:
            kept: PointRow = address(self._pool[self.filled])
            kept.frame, kept.time_ns, kept.psn = point.frame, point.time_ns, point.psn
            kept.lane, kept.kind, kept.reason, kept.ordinal = point.lane, point.kind, reason, ordinal
            self.filled += 1
        return 0
