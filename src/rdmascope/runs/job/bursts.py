"""Kernel: when each host sent data to each other host."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.decode.decoded import Decoded
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table, struct_type
from rdmascope.wire.opcodes import OPCODES

if not cython.compiled:
    from rdmascope.identify.table import KeyRow, KeyTable
    from rdmascope.kernel.native import ByteArray, Bytes, IntTable, address, be32, i64, part, u8, unwrap_psn, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.runs.job.carries import Carries
    from rdmascope.wire.opcodes import Role, Transport

    BurstTable: TypeAlias = Table
    BurstRow: TypeAlias = Any

BURST = struct_type(__file__, "Burst")
MAX_BURSTS = 1 << 19
LULL_NS: i64 = cython.declare(i64, 20_000)  # ends a burst even inside a message
# Short messages that follow each other this closely are one burst, up to so many packets.
CLOSE_NS: i64 = cython.declare(i64, 1000)
FEW_PACKETS: i64 = cython.declare(i64, 16)
EDGE_PACKETS: i64 = cython.declare(i64, 3)  # so few missing from a message hardly move its start or end
FURTHEST_PSN: i64 = cython.declare(i64, 1 << 20)  # a longer jump is a new connection on the same QP

# Columns of `_flows`, and of `_ways`, whose first three are the latest burst for each `Carries`.
ROUTE: i64 = cython.declare(i64, 0)
NEXT_PSN: i64 = cython.declare(i64, 1)
LAST_NS: i64 = cython.declare(i64, 2)
MESSAGE_ENDED: i64 = cython.declare(i64, 3)  # in both
ANSWERED_NS: i64 = cython.declare(i64, 4)

_ROLES = bytes([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
ROLES: Bytes = cython.declare(Bytes, whole(_ROLES))
_STARTS = bytes([code in OPCODES and OPCODES[code].first for code in range(256)])
STARTS: Bytes = cython.declare(Bytes, whole(_STARTS))
_ENDS = bytes([code in OPCODES and OPCODES[code].last for code in range(256)])
ENDS: Bytes = cython.declare(Bytes, whole(_ENDS))


class BurstTracker:
    """It keeps the latest bursts, and counts the earlier ones in `forgotten`."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self.forgotten = 0
        self._numbers: dict[Any, int] = {}
        self._rows = np.zeros(4096, BURST)
        self._bursts: BurstTable = self._rows
        self._count: i64 = 1  # row 0 stands for no burst
        self._keys = KeyTable()
        self._flows: IntTable = np.zeros((256, 4), np.int64)
        self._ways: IntTable = np.zeros((256, 5), np.int64)

    def bursts(self) -> Table:
        return self._rows[1 : self._count]

    def observe(self, decoded: Decoded) -> None:
        self._observe(decoded.batch.data, decoded.batch.frames, decoded.layers)

    def _observe(self, buffer: ByteArray, frames: FrameTable, layers: LayersTable) -> None:
        data: Bytes = whole(buffer)
        row: i64
        with cython.nogil:
            for row in range(frames.shape[0]):
                found: LayersRow = address(layers[row])
                frame: FrameRow = address(frames[row])
                if found.bth < 0 or found.mad >= 0 or found.bth + 12 > frame.captured:
                    continue
                packet: Bytes = part(data, frame.offset, frame.captured)
                opcode: i64 = u8(packet, found.bth)
                role: i64 = u8(ROLES, opcode)
                if not role or role > Role.ACK:
                    continue
                queue: i64 = be32(packet, found.bth + 4) & 0xFFFFFF
                flow: i64 = self._flow(packet, found, queue)
                if not flow or queue == 0xFFFFFF:  # multicast
                    continue
                if role >= Role.READ_RESPONSE:
                    self._ways[self._flows[flow, ROUTE] ^ 1, ANSWERED_NS] = frame.time_ns
                if role <= Role.READ_RESPONSE:
                    self._take(frame, found, flow, opcode, queue << 24 | be32(packet, found.bth + 8) & 0xFFFFFF)

    def _flow(self, packet: Bytes, found: LayersRow, queue: i64) -> i64:
        flow: i64 = self._keys.number(packet, found, queue)
        entry: KeyRow = address(self._keys.entries[flow])
        if flow and not entry.originals:
            entry.originals = 1
            self._add_flow(flow)
        return flow

    def _add_flow(self, flow: i64) -> i64:
        hosts = self._keys.rows.item(flow)[:5]
        if hosts not in self._numbers:
            route = Route.of_entry(hosts)
            self._numbers[hosts[2], hosts[3], hosts[0], hosts[1], hosts[4]] = len(self.routes) + 1
            self._numbers[hosts] = len(self.routes)
            self.routes += [route, route.way_back]
        while flow >= self._flows.shape[0]:
            self._flows = _doubled(np.asarray(self._flows))
        if len(self.routes) > self._ways.shape[0]:
            self._ways = _doubled(np.asarray(self._ways))
        self._flows[flow, ROUTE] = self._numbers[hosts]
        self._flows[flow, NEXT_PSN] = -1
        return 0

    def _take(self, frame: FrameRow, found: LayersRow, flow: i64, opcode: i64, mark: i64) -> i64:
        route: i64 = self._flows[flow, ROUTE]
        role: i64 = u8(ROLES, opcode)
        carries: i64 = Carries.RESPONSES if role == Role.READ_RESPONSE else Carries.REQUESTS
        skipped: i64 = 0
        hole_ns: i64 = 0
        # UD and DC share a destination QP among senders' QPs, so their PSNs form no one sequence.
        if carries == Carries.REQUESTS and opcode >> 5 != Transport.UD and opcode >> 5 != Transport.RD:
            expected: i64 = self._flows[flow, NEXT_PSN]
            if expected >= 0:
                skipped = unwrap_psn(mark & 0xFFFFFF, expected) - expected
            if not -FURTHEST_PSN < skipped < FURTHEST_PSN:
                skipped = 0
            if skipped < 0:
                carries, skipped = Carries.RESENDS, 0
            else:
                if skipped > EDGE_PACKETS or (skipped and self._flows[flow, MESSAGE_ENDED] and u8(STARTS, opcode)):
                    hole_ns = self._flows[flow, LAST_NS]
                self._flows[flow, MESSAGE_ENDED] = u8(ENDS, opcode)
                # A READ takes as many PSNs as its response has packets.
                self._flows[flow, NEXT_PSN] = -1 if role == Role.READ else mark + 1 & 0xFFFFFF
                self._flows[flow, LAST_NS] = frame.time_ns
        burst: BurstRow = address(self._bursts[self._ways[route, carries]])
        since_ns: i64 = frame.time_ns - burst.end_ns
        ended: i64 = carries != Carries.RESENDS and (skipped or self._ways[route, MESSAGE_ENDED])
        if (
            not burst.packets
            or hole_ns
            or since_ns > LULL_NS
            or (ended and (since_ns > CLOSE_NS or burst.packets >= FEW_PACKETS))
        ):
            if self._count == self._bursts.shape[0]:
                self._make_room()
            self._ways[route, carries] = self._count
            burst = address(self._bursts[self._count])
            self._count += 1
            burst.start_ns = burst.end_ns = frame.time_ns
            burst.first_frame = frame.number
            burst.answered_ns = self._ways[route, ANSWERED_NS]
            burst.hole_ns = hole_ns
            burst.route = route
            burst.carries = carries
        else:
            burst.wire_bytes += frame.wire
            if since_ns > 0:
                burst.end_ns = frame.time_ns
        burst.last_frame = frame.number
        burst.mark = mark
        burst.packets += 1
        if carries != Carries.RESENDS:
            burst.progress += 1 + skipped
            burst.payload_bytes += found.payload_len if found.payload_len > 0 else 0
            self._ways[route, MESSAGE_ENDED] = u8(ENDS, opcode)
        return 0

    def _make_room(self) -> i64:
        if len(self._rows) < MAX_BURSTS:
            self._rows = _doubled(self._rows)
            self._bursts = self._rows
            return 0
        half = len(self._rows) // 2
        self._rows[1:half] = self._rows[half + 1 :]
        self._rows[half:] = 0
        latest = np.asarray(self._ways)[:, :MESSAGE_ENDED]
        latest[:] = np.maximum(latest - half, 0)
        self._count -= half
        self.forgotten += half
        return 0


def _doubled(table: Table) -> Table:
    return np.concatenate([table, np.zeros_like(table)])
