"""Kernel: count what each sample shows by itself, by flow and by the port that took it."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type
from rdmascope.wire.opcodes import OPCODES
from rdmascope.wire.transport import header_offsets

if not cython.compiled:
    from rdmascope.decode.sflow.datagrams import SampleRow, SampleTable
    from rdmascope.facts.sampling import Sighted
    from rdmascope.identify.table import family_of, host_word, queue_word
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be16,
        be32,
        i64,
        part,
        size_of,
        spread,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.opcodes import Role, Transport

    TallyRow: TypeAlias = Any

TALLY = struct_type(__file__, "Tally")
MAX_TALLIES = 262_144

ROWS: i64 = cython.declare(i64, MAX_TALLIES)
ROUTINE_ROWS: i64 = cython.declare(i64, MAX_TALLIES * 7 // 8)  # the rest are kept for NAKs and drops
FRAMES: i64 = cython.declare(i64, 4)
RECENT: i64 = cython.declare(i64, 1 << 16)
LONGEST_GAP: i64 = cython.declare(i64, 1 << 20)  # a longer jump in a sequence is a restart of the agent
DISORDER: i64 = cython.declare(i64, 64)

_ROLES = bytes([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
_AETH_OFFSETS = bytes([header_offsets(code).get("aeth", 0) if code in OPCODES else 0 for code in range(256)])
ROLES: Bytes = cython.declare(Bytes, whole(_ROLES))
AETH_OFFSETS: Bytes = cython.declare(Bytes, whole(_AETH_OFFSETS))


@cython.cfunc
def _mixed(state: i64, value: i64) -> i64:
    return spread(wrapped(state ^ state >> 32 ^ value))


@cython.cfunc
def _traffic_class(packet: Bytes, found: LayersRow) -> i64:
    """The DSCP and the ECN bits, plus one; zero without them."""
    if found.ip >= 0:
        return u8(packet, found.ip + 1) + 1
    at: i64 = max(found.ipv6, found.grh)
    return (be16(packet, at) >> 4 & 0xFF) + 1 if at >= 0 else 0


@cython.cfunc
def _priority(packet: Bytes, found: LayersRow, traffic_class: i64) -> i64:
    """As `Priority.unpack` reads it."""
    packed: i64 = 0
    if found.lrh >= 0:
        packed = (u8(packet, found.lrh + 1) >> 4) + 1 << 12
    elif found.eth >= 0:
        packed = (u8(packet, found.vlan) >> 5) + 2 if found.vlan >= 0 else 1
    return packed | (traffic_class - 1 >> 2) + 1 << 4 if traffic_class else packed


class Tallies:
    """Row 0 holds the key that is looked for."""

    def __init__(self) -> None:
        self.table: Table = np.zeros(ROWS + 1, TALLY)  # the system gives pages only as they are used
        self.frames: Table = np.zeros((ROWS + 1, FRAMES), np.int64)
        self._rows, self._frames = self.table, self.frames
        self._slots = np.zeros(2 * ROWS, np.int32)
        self._recent = np.zeros(RECENT, np.int64)
        self.used = self.copies = self.unread = self.untallied = self._serial = 0
        self.rdma_samples = self.rdma_estimated = self.fabrics = 0

    def add(self, buffer: ByteArray, samples: SampleTable, frames: FrameTable, layers: LayersTable) -> None:
        data: Bytes = whole(buffer)
        key: TallyRow = address(self._rows[0])
        row: i64
        for row in range(samples.shape[0]):
            sample: SampleRow = address(samples[row])
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            if self._is_copy(sample, packet):
                self.copies += 1
                continue
            key.agent_family, key.agent_high, key.agent_low = sample.agent_family, sample.agent_high, sample.agent_low
            self._source(sample, frame)
            if found.fabric:
                self._packet(sample, frame, packet, found)

    def keep(self, kept: Table) -> None:
        """Forgets all but these rows, which count from the first in use."""
        count: i64 = len(kept)
        self.table[1 : count + 1], self.frames[1 : count + 1] = self.table[kept + 1], self.frames[kept + 1]
        self.table[count + 1 : self.used + 1] = self.frames[count + 1 : self.used + 1] = 0
        self._slots, self.used = np.zeros(2 * ROWS, np.int32), count
        row: i64
        for row in range(1, count + 1):
            self._slots[self._slot(address(self._rows[row]))] = row

    def _is_copy(self, sample: SampleRow, packet: Bytes) -> cython.bint:
        mark: i64 = _mixed(_mixed(_mixed(sample.agent_high + 1, sample.agent_low), sample.sub_agent), sample.source)
        mark = _mixed(_mixed(mark, sample.sequence), sample.rate)
        at: i64
        for at in range(0, min(size_of(packet), 96) - 3, 4):
            mark = _mixed(mark, be32(packet, at))
        seen: cython.bint = self._recent[mark >> 40 & RECENT - 1] == mark
        self._recent[mark >> 40 & RECENT - 1] = mark
        return seen

    def _source(self, sample: SampleRow, frame: FrameRow) -> i64:
        key: TallyRow = address(self._rows[0])
        key.port = key.family = key.source_high = key.source_low = key.destination_high = key.destination_low = 0
        key.queue = sample.source
        index: i64 = self._count(Sighted.SOURCE, 2 * sample.sub_agent + (sample.rate == 0), sample.rate, frame)
        if not index:
            return 0
        source: TallyRow = address(self._rows[index])
        step: i64 = sample.sequence - source.sequence
        if source.count > 1 and -DISORDER < step <= 0:  # it was late, and had been taken for lost
            source.lost = max(0, source.lost - (step < 0))
            return 0
        if source.count > 1 and 0 < step < LONGEST_GAP:
            source.lost += max(step - 1, sample.missed - source.missed)
        source.sequence, source.missed = sample.sequence, sample.missed
        return 0

    def _packet(self, sample: SampleRow, frame: FrameRow, packet: Bytes, found: LayersRow) -> i64:
        rate: i64 = sample.rate
        if rate:
            self.rdma_samples += 1
            self.rdma_estimated += rate
            self.fabrics |= 1 << found.fabric
        if found.bth < 0 or found.bth > size_of(packet):
            self.unread += rate > 0
            return 0
        bth: Bytes = part(packet, found.bth, size_of(packet) - found.bth)
        opcode: i64 = u8(bth, 0) if size_of(bth) >= 8 else 0xFF
        role: i64 = u8(ROLES, opcode)
        key: TallyRow = address(self._rows[0])
        key.port, key.family = sample.port, family_of(found)
        key.source_high, key.source_low = host_word(packet, found, 0, 0), host_word(packet, found, 0, 1)
        key.destination_high, key.destination_low = host_word(packet, found, 1, 0), host_word(packet, found, 1, 1)
        queue: i64 = be32(bth, 4) & 0xFFFFFF if size_of(bth) >= 8 else 0
        datagram: cython.bint = opcode >> 5 == Transport.UD and size_of(bth) >= 20
        key.queue = queue_word(queue, be32(bth, 16) & 0xFFFFFF) if datagram else queue
        if sample.reason >= 0:
            self._count(Sighted.DISCARD, sample.reason | sample.output << 32, max(rate, 1), frame)
        if not rate:
            return 0

        traffic_class: i64 = _traffic_class(packet, found)
        if traffic_class and traffic_class - 1 & 3 == 3 and found.lrh < 0:
            self._count(Sighted.CE, traffic_class - 1 >> 2, rate, frame)
        aeth: i64 = u8(AETH_OFFSETS, opcode) if found.dc < 0 else 0
        if not role or aeth >= size_of(bth):
            self.unread += 1
        elif role == Role.CNP:
            self._count(Sighted.CNP, 0, rate, frame)
        elif aeth and u8(bth, aeth) >> 5 == 1:
            self._count(Sighted.RNR_NAK, 0, rate, frame)
        elif aeth and u8(bth, aeth) >> 5 == 3:
            self._count(Sighted.NAK, u8(bth, aeth) & 31, rate, frame)

        index: i64 = self._count(Sighted.TRAFFIC, _priority(packet, found, traffic_class), rate, frame)
        if not index:
            return 0
        flow: TallyRow = address(self._rows[index])
        flow.wire_bytes += frame.wire
        flow.fabric, flow.udp_port = found.fabric, be16(packet, found.udp) if found.udp >= 0 else 0
        if role and role != Role.CNP:
            flow.transport = Transport.DC if found.dc >= 0 else opcode >> 5
            flow.connected = found.mad < 0 and queue != 0xFFFFFF
            if found.mad < 0 and found.payload_len > 0:
                flow.payload_bytes += found.payload_len
                flow.estimated_bytes += found.payload_len * rate
        return 0

    def _count(self, what: i64, detail: i64, rate: i64, frame: FrameRow) -> i64:
        """Returns the row, or zero if it would be new and the table is full."""
        key: TallyRow = address(self._rows[0])
        key.what, key.detail = what, detail
        slot: i64 = self._slot(key)
        index: i64 = self._slots[slot]
        if not index:
            if self.used >= (ROWS if what in (Sighted.NAK, Sighted.RNR_NAK, Sighted.DISCARD) else ROUTINE_ROWS):
                self.untallied += what != Sighted.SOURCE
                return 0
            self._serial += 1
            key.serial, key.transport = self._serial, -1
            key.first_frame, key.first_ns, key.last_ns = frame.number, frame.time_ns, frame.time_ns
            index = self.used = self.used + 1
            self._rows[index], self._slots[slot] = self._rows[0], index
        row: TallyRow = address(self._rows[index])
        if row.count < FRAMES:
            self._frames[index, row.count] = frame.number
        row.count += 1
        row.estimated += rate
        row.last_frame = frame.number
        row.first_ns, row.last_ns = min(row.first_ns, frame.time_ns), max(row.last_ns, frame.time_ns)
        return index

    def _slot(self, wanted: TallyRow) -> i64:
        mark: i64 = _mixed(_mixed(_mixed(wanted.what, wanted.detail), wanted.agent_high), wanted.agent_low)
        mark = _mixed(_mixed(_mixed(mark, wanted.port), wanted.source_high), wanted.source_low)
        mark = _mixed(_mixed(_mixed(mark, wanted.destination_high), wanted.destination_low), wanted.queue)
        slot: i64 = mark >> 40 & 2 * ROWS - 1
        while self._slots[slot]:
            row: TallyRow = address(self._rows[self._slots[slot]])
            if not (
                row.what ^ wanted.what
                | row.detail ^ wanted.detail
                | row.agent_family ^ wanted.agent_family
                | row.agent_high ^ wanted.agent_high
                | row.agent_low ^ wanted.agent_low
                | row.port ^ wanted.port
                | row.family ^ wanted.family
                | row.source_high ^ wanted.source_high
                | row.source_low ^ wanted.source_low
                | row.destination_high ^ wanted.destination_high
                | row.destination_low ^ wanted.destination_low
                | row.queue ^ wanted.queue
            ):
                break
            slot = slot + 1 & 2 * ROWS - 1
        return slot
