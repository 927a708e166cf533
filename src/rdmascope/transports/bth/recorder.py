"""Kernel: boil each packet down to a `Record`, find its key, and notice whether it repeats a recent packet."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.decode.crc import SCRATCH_BYTES
from rdmascope.kernel.rows import Table, struct_type
from rdmascope.transports.bth.marks import COPY_SAMPLE, FEW_KEYS, shape_of
from rdmascope.wire.mad.common import CM_CLASS
from rdmascope.wire.opcodes import OPCODES
from rdmascope.wire.transport import DC_SHIFTS, header_offsets

if not cython.compiled:
    from rdmascope.decode.crc import original_port
    from rdmascope.identify.key import Trait
    from rdmascope.identify.table import KeyRow, KeyTable, queue_word, scope_of, tenant_word
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be16,
        be32,
        be64,
        i64,
        part,
        prefetch_bytes,
        prefetch_onward,
        put_bytes,
        rest,
        size_of,
        spread,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.transports.bth.marks import Flag, Shape
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.transports.bth.shortcut import Shortcut, identity_before, note_identity
    from rdmascope.wire.fabric import Check, Fabric, Status
    from rdmascope.wire.opcodes import Role

    RecentPacketTable: TypeAlias = Table
    RecentPacketRow: TypeAlias = Any

RECENT_PACKET = struct_type(__file__, "RecentPacket")

HANDSHAKE_BYTES: i64 = cython.declare(i64, 256)  # a whole MAD
SAMPLE: i64 = cython.declare(i64, COPY_SAMPLE)
# So many copies, if they are over three tenths of the packets, are the capture's doing.
MANY_COPIES: i64 = cython.declare(i64, 16)
NEAR_NS: i64 = cython.declare(i64, 1000)  # no resend comes this soon
OPENING_FRAMES: i64 = cython.declare(i64, 1 << 17)  # all are searched, as a second mirror may lag far behind
CACHED_KEYS: i64 = cython.declare(i64, FEW_KEYS)
SHORT_RUN: i64 = cython.declare(i64, 6)
NEAR_PSNS: i64 = cython.declare(i64, 8)
SHORTEST_TIMER_NS: i64 = cython.declare(i64, 8192)
RECENT_PACKETS: i64 = cython.declare(i64, 16_384)
# A copy this close, with no NAK between, is evidence that the capture doubles packets...
COPY_NS: i64 = cython.declare(i64, 50_000)
# ...and where it does, a busy host may store the copy this late.
LATE_COPY_NS: i64 = cython.declare(i64, 5_000_000)


CM: i64 = cython.declare(i64, CM_CLASS)


def _opcode_word(code: int) -> int:
    """A byte each, from the lowest: its shape; where its address, key, length or AETH, and DETH stand, or 0; and the
    length of an atomic."""
    if code not in OPCODES:
        return 0
    shape, at = shape_of(OPCODES[code]), header_offsets(code)
    target = at.get("reth") or at.get("atomiceth", 0)
    key = target + 8 if target else at.get("ieth", 0)
    length = target + 12 if "reth" in at else at.get("aeth", 0)
    return int.from_bytes([shape, target, key, length, at.get("deth", 0), 8 * ("atomiceth" in at)], "little")


_OPCODE_WORDS = [_opcode_word(code) for code in range(256)]
OPCODE_WORDS = cython.declare(cython.longlong[256], _OPCODE_WORDS)  # type: ignore[misc, valid-type]
DC_SHIFT = cython.declare(cython.int[256], DC_SHIFTS)  # type: ignore[misc, valid-type]
ECN_FLAGS = cython.declare(cython.uchar[4], [Flag.NOT_ECT, 0, 0, Flag.CE])  # type: ignore[misc, valid-type]


@cython.cfunc
@cython.nogil
@cython.inline
def _mix(state: i64, word: i64) -> i64:
    state = spread(state ^ word)
    return state ^ state >> 32


@cython.cfunc
@cython.nogil
@cython.inline
def _read_class(packet: Bytes, found: LayersRow, record: RecordRow) -> i64:
    """The priority, the port and the IPv4 identification. Returns the flags for marks of congestion."""
    if found.lrh & found.l16b >= 0:
        record.port = record.ip_id = 0
        if found.lrh >= 0:
            record.priority = (1 + (u8(packet, found.lrh + 1) >> 4)) << 12
            return 0
        record.priority = 0
        return Flag.CE * (u8(packet, found.l16b + 7) >> 4 & 1) | Flag.BECN * (u8(packet, found.l16b + 3) >> 7)
    is_ipv4: cython.bint = found.ip >= 0
    opening: i64 = be64(packet, found.ip if is_ipv4 else max(found.grh, found.ipv6))
    service: i64 = opening >> 52 - 4 * is_ipv4 & 255
    record.ip_id = (opening >> 16 & 0xFFFF) * is_ipv4
    tag: i64 = max(found.vlan, found.service_vlan)
    pcp: i64 = u8(packet, max(tag, 0)) >> 5
    record.priority = (1 + (service >> 2)) << 4 | (found.eth & tag >= 0) + (tag >= 0) * (1 + pcp)
    if found.fabric != Fabric.ROCE_V2:
        record.port = 0
        return 0
    record.port = be16(packet, found.udp)
    return ECN_FLAGS[service & 3]  # type: ignore[no-any-return]


@cython.cfunc
@cython.nogil
@cython.inline
def _read_transport(packet: Bytes, header: Bytes, found: LayersRow, record: RecordRow, flags: i64) -> i64:
    """Returns its queue word."""
    sequence: i64 = be32(header, 8)
    queue: i64 = be32(header, 4)
    opcode: i64 = u8(header, 0)
    layout: i64 = OPCODE_WORDS[opcode]
    record.psn = sequence & (0x7FFFFFFF if found.fabric > Fabric.ROCE_V2 else 0xFFFFFF)
    record.payload = min(max(found.payload_len, 0), 0xFFFF)
    record.shape = layout & 255
    record.opcode = opcode
    flags |= Flag.ACK_REQUEST * (sequence >> 31)
    if queue >> 30 and found.l16b < 0:
        flags |= Flag.CE * (queue >> 31) | Flag.BECN * (queue >> 30 & 1)
    queue &= 0xFFFFFF
    if not 0 <= found.payload <= size_of(packet):
        # DC is not followed, as it may lack its source QP. A RETH may be whole though what follows it is not.
        flags |= Flag.PARTIAL * (found.dc < 0)
        has_reth: cython.bint = layout >> 8 & 255 != 0 and layout >> 24 & 255 != 0
        if found.dc >= 0 or not has_reth or layout >> 8 & 255 > size_of(header) - 16:
            layout = 0
    elif found.dc >= 0:
        flags |= Flag.DC
        queue = queue_word(queue, be32(header, 12) & 0xFFFFFF)
        header = rest(header, DC_SHIFT[opcode])
    record.flags = flags
    # Opcodes follow each other in no order that a processor could foresee, so an absent field is read and dropped.
    record.address = be64(header, layout >> 8 & 255) * (layout & 0xFF00 != 0)
    record.rkey = be32(header, layout >> 16 & 255) * (layout & 0xFF0000 != 0)
    record.length = be32(header, layout >> 24 & 255) * (layout >> 24 & 255 != 0) | layout >> 40
    if opcode >> 5 == 3 and layout >> 32 & 255:
        queue = queue_word(queue, be32(header, (layout >> 32 & 255) + 4) & 0xFFFFFF)
    return queue


@cython.cfunc
@cython.nogil
def _digest(packet: Bytes, found: LayersRow, record: RecordRow, identity: i64) -> i64:
    """Of what stays the same in a copy. Some senders of datagrams keep one PSN, so those add their first bytes."""
    digest: i64 = _mix(_mix(_mix(_mix(_mix(0, identity), record.key), record.address), record.length), record.payload)
    if record.opcode >> 5 == 3 and 0 <= found.payload <= found.limit - 16:
        digest = _mix(_mix(digest, be64(packet, found.payload)), be64(packet, found.payload + 8))
        if found.payload <= found.limit - 24:  # a REQ and its RTU differ first in their attribute
            digest = _mix(digest, be64(packet, found.payload + 16))
    return digest


@cython.cfunc
@cython.nogil
def _may_name_a_qp(packet: Bytes, tcp: i64) -> cython.bint:
    """The text of perftest and pingpong opens with a LID of four digits and a colon."""
    if tcp + 20 > size_of(packet):
        return False
    text: i64 = tcp + 4 * (u8(packet, tcp + 12) >> 4)
    return text + 18 <= size_of(packet) and u8(packet, text + 4) == 58 and 48 <= u8(packet, text) <= 102


@cython.cfunc
@cython.nogil
def _is_self_addressed(packet: Bytes, found: LayersRow) -> cython.bint:
    """A loopback interface has zeros for both addresses."""
    if found.eth < 0:
        return False
    destination: i64 = be64(packet, found.eth) >> 16
    return destination != 0 and destination == be64(packet, found.eth + 6) >> 16


@cython.cfunc
@cython.nogil
@cython.inline
def _is_refusal(record: RecordRow) -> cython.bint:
    refusal: cython.bint = (record.length >> 29 & 3 != 0) & (record.shape & Shape.ROLE > Role.ATOMIC)
    return refusal


@cython.cfunc
@cython.nogil
@cython.inline
def _is_searched(key: KeyRow) -> cython.bint:
    """Whether each of its packets is compared with recent ones."""
    searched: cython.bint = key.originals <= SAMPLE or key.repeated >= key.originals + 7 >> 3
    return searched


class RecordMaker:
    """A record with key 0 belongs to no flow."""

    def __init__(self) -> None:
        self.keys, self._shortcut = KeyTable(), Shortcut()
        self._recent: RecentPacketTable = np.zeros(RECENT_PACKETS, RECENT_PACKET)
        self._last_nak = self._held_end = self.doublings = self._lag_ns = self._lags = 0
        self._scratch_bytes = bytearray(SCRATCH_BYTES)
        self._scratch = whole(self._scratch_bytes)
        self._hold_in(bytearray(HANDSHAKE_BYTES))

    def record(
        self,
        buffer: ByteArray,
        frames: FrameTable,
        layers: LayersTable,
        icrcs: ByteArray,
        row: i64,
        records: RecordTable,
    ) -> tuple[int, int]:
        """From packet `row` on, until `records` is full. Returns the next packet's row, and how many were written."""
        data: Bytes = whole(buffer)
        checks: Bytes = whole(icrcs)
        written: i64 = 0
        is_searching: cython.bint = True  # as for the last packet, so probably for the next
        with cython.nogil:
            while row < frames.shape[0] and written < records.shape[0]:
                frame: FrameRow = address(frames[row])
                if not is_searching and layers[row].mad < 0:
                    taken: i64 = self._shortcut.record(
                        data, frames, layers, checks, row, records, written, self.keys.entries
                    )
                    row, written = row + taken, written + taken
                    if row == frames.shape[0] or written == records.shape[0]:
                        break
                    frame = address(frames[row])
                prefetch_bytes(data, frame.offset + 8 * (frame.captured + 16))
                if self.keys.entries.shape[0] > CACHED_KEYS and row + 8 < frames.shape[0]:
                    self._expect(data, address(frames[row + 8]), address(layers[row + 8]))
                record: RecordRow = address(records[written])
                prefetch_onward(record)
                found: LayersRow = address(layers[row])
                packet: Bytes = part(data, frame.offset, frame.captured)
                if self._fill(packet, frame, found, u8(checks, row), record):
                    written += 1
                    if record.flags & Flag.HANDSHAKE:
                        self._hold(packet, found, record)
                    is_searching = frame.number < OPENING_FRAMES or _is_searched(address(self.keys.entries[record.key]))
                    if is_searching:
                        self._shortcut.unlearn(record.key)
                    elif record.key:
                        self._shortcut.learn(data, frame, found, record)
                row += 1
        return row, written

    def _expect(self, data: Bytes, frame: FrameRow, found: LayersRow) -> i64:
        packet: Bytes = part(data, frame.offset, frame.captured)
        if 0 <= found.bth <= size_of(packet) - 12:
            self.keys.expect(packet, found, be32(packet, found.bth + 4) & 0xFFFFFF)
        return 0

    def forget(self, kept_keys: Table) -> None:
        self.keys.forget(kept_keys)
        self._shortcut.forget()

    def take_handshakes(self) -> bytes:
        """Those since the last call. Each one's record has its place as `address`, and its size as `length`."""
        held, self._held_end = bytes(memoryview(self._storage)[: self._held_end]), 0
        return held

    def _hold(self, packet: Bytes, found: LayersRow, record: RecordRow) -> i64:
        """From the MAD on; or from the IP header, and then `rkey` is where TCP starts."""
        start: i64 = found.mad if found.mad >= 0 else max(found.ip, found.ipv6)
        size: i64 = max(0, min(HANDSHAKE_BYTES, found.limit - start, size_of(packet) - start))
        if self._held_end + size > size_of(self._held):
            with cython.gil:
                self._hold_in(self._storage * 2)
        record.address = self._held_end
        record.length = size
        record.rkey = max(0, found.tcp - start)
        self._held_end = put_bytes(self._held, self._held_end, packet, start, size)
        return 0

    def _hold_in(self, storage: bytearray) -> None:
        self._storage, self._held = storage, whole(storage)

    def _fill(self, packet: Bytes, frame: FrameRow, found: LayersRow, icrc: i64, record: RecordRow) -> i64:
        record.frame = frame.number
        record.time_ns = frame.time_ns
        record.flow = record.disposition = 0
        record.fabric = found.fabric
        bth: Bytes = rest(packet, found.bth)
        if size_of(bth) < 12:
            record.address = record.rkey = record.length = record.key = record.shape = 0
            record.flags = Flag.HANDSHAKE
            return 1 if found.tcp >= 0 and _may_name_a_qp(packet, found.tcp) else 0
        record.wire = frame.wire
        queue: i64 = _read_transport(packet, bth, found, record, _read_class(packet, found, record))
        if (icrc == Check.BAD) | (found.status == Status.SHORT) | (found.mad >= 0):
            self._flag_unusual(packet, found, icrc, record)
        record.key = self.keys.number(packet, found, queue)
        if not record.key:
            return 1
        key: KeyRow = address(self.keys.entries[record.key])
        # The IP identification tells a copy from a resend, where the sender counts it up.
        identity: i64 = record.ip_id
        identity = (identity << 8 | record.opcode) << 32 | record.psn
        identity |= cython.cast(i64, record.shape & Shape.ROLE > Role.ATOMIC) << 31
        scope: i64 = (be16(packet, max(found.vlan, 0)) & 4095) * (found.vlan >= 0)
        if found.service_vlan & found.vxlan & found.geneve >= 0:
            scope = scope_of(packet, found)
        if scope != key.scope or not key.originals:
            record.key = self._key_in_scope(packet, found, record, scope, identity)
            if not record.key:
                return 1
            key = address(self.keys.entries[record.key])
        before: i64 = identity_before(key, identity)
        if _is_searched(key) or record.frame < OPENING_FRAMES:
            self._look_for_copy(record, key, _digest(packet, found, record, identity), identity)
        elif identity == before or (self._is_calm(record) and identity - before & 0x800000):
            record.flags |= Flag.REPEAT * (identity == before)
            key.originals = 2 * MANY_COPIES  # a mirror may have begun to double, so the search starts again
            key.repeated = 0
        note_identity(key, identity)
        if _is_refusal(record):
            self._last_nak = record.frame
        return 1

    def _flag_unusual(self, packet: Bytes, found: LayersRow, icrc: i64, record: RecordRow) -> i64:
        record.flags |= Flag.SHORT * (found.status == Status.SHORT)
        if icrc == Check.BAD:
            port: i64 = original_port(packet, found, self._scratch) if found.fabric == Fabric.ROCE_V2 else 0
            record.flags |= Flag.OTHER_PORT if port else Flag.BAD_ICRC
            record.port = port or record.port
        if found.mad >= 0:
            record.flags |= Flag.MAD
            if found.mad + 24 <= size_of(packet) and u8(packet, found.mad + 1) == CM:
                record.flags |= Flag.HANDSHAKE
        return 0

    def _key_in_scope(self, packet: Bytes, found: LayersRow, record: RecordRow, scope: i64, identity: i64) -> i64:
        """For a key's first packet, and for one in another scope than that. Zero if the table is full."""
        row: i64 = record.key
        key: KeyRow = address(self.keys.entries[row])
        if scope != key.scope and (record.shape & Shape.ROLE == Role.CNP or record.opcode >> 5 == 3):
            scope = key.scope if key.originals else -1  # these may take a VLAN of their own, and follow no PSNs
        elif key.scope < 0:
            key.scope = scope
        if key.originals and scope != key.scope:
            row = self._in_other_scope(packet, found, record, scope, identity)
            key = address(self.keys.entries[row])
        if row and not key.originals:
            key.scope = scope
            key.traits = Trait.SELF_ADDRESSED * _is_self_addressed(packet, found)
        return row

    def _is_calm(self, record: RecordRow) -> cython.bint:
        return not self._last_nak or record.frame - self._last_nak > RECENT_PACKETS

    def _in_other_scope(self, packet: Bytes, found: LayersRow, record: RecordRow, scope: i64, identity: i64) -> i64:
        """Returns its key: that of the first scope if this is the same flow on another hop, and else a tenant's own."""
        first: KeyRow = address(self.keys.entries[record.key])
        last: i64 = first.last_identity  # read now, as a new key may move the table
        # Where recent packets are kept, all their fields must agree.
        is_last: cython.bint = identity == last and not _is_searched(first) and record.frame >= OPENING_FRAMES
        row: i64 = self.keys.number(packet, found, tenant_word(first.queue, scope))
        own: KeyRow = address(self.keys.entries[row])
        if row and not own.originals:
            digest: i64 = _digest(packet, found, record, identity)
            goes_on: cython.bint = is_last or 0 < identity - last & 0xFFFFFF <= NEAR_PSNS
            if goes_on or self._place_of(digest).digest == digest:
                own.originals = 1
                own.traits = Trait.ALIAS
        return record.key if own.traits & Trait.ALIAS else row

    def _place_of(self, digest: i64) -> RecentPacketRow:
        """Each digest has four places, and takes that of the oldest packet."""
        first: i64 = digest & RECENT_PACKETS - 4
        oldest: RecentPacketRow = address(self._recent[first])
        place: i64
        for place in range(first, first + 4):
            other: RecentPacketRow = address(self._recent[place])
            if other.digest == digest:
                return other
            if other.frame < oldest.frame:
                oldest = other
        return oldest

    def _look_for_copy(self, record: RecordRow, key: KeyRow, digest: i64, identity: i64) -> i64:
        seen: RecentPacketRow = self._place_of(digest)
        age: i64 = max(record.time_ns - seen.time_ns, seen.time_ns - record.time_ns)
        # NAKs and CNPs repeat unchanged by design, and so does a packet that a NAK asked for.
        by_design: cython.bint = _is_refusal(record) or record.shape & Shape.ROLE == Role.CNP
        unprompted: cython.bint = self._last_nak < seen.frame and not by_design
        usual_lag: cython.bint = self._lag_ns - (self._lag_ns >> 3) <= age <= self._lag_ns + (self._lag_ns >> 3)
        is_copy: cython.bint = seen.digest == digest and age <= LATE_COPY_NS
        if is_copy and not seen.counted and not by_design and self._last_nak > seen.frame:
            is_copy = age <= 2 * self._lag_ns + NEAR_NS
        if is_copy and (not seen.copies or (unprompted and age <= 20 * COPY_NS)):
            record.flags |= Flag.REPEAT
            # A sender that goes back sends a run of old packets. Mirrors alternate them with new ones, and repeat ACKs.
            at_once: cython.bint = identity == key.last_identity
            old_ack: cython.bint = record.shape & Shape.ROLE == Role.ACK and not at_once
            # Copies that lag unevenly make short runs, but they do so from the start.
            longest_run: i64 = SHORT_RUN if key.originals <= MANY_COPIES + 2 * key.repeated else 1
            alternates: cython.bint = old_ack or key.traits < longest_run * Trait.IN_A_ROW
            is_evidence: cython.bint = unprompted and (age <= COPY_NS if at_once else alternates)
            if not seen.copies and (seen.counted or is_evidence or (usual_lag and self._lags > 2 and not by_design)):
                self._lags = self._lags + (old_ack | seen.counted) if usual_lag else 0
                self._lag_ns = age
                if key.originals > SAMPLE and key.repeated < key.originals >> 4:  # what went before no longer counts
                    key.originals = 2 * MANY_COPIES
                    key.repeated = 0
                key.repeated += 1
                if (
                    key.repeated >= MANY_COPIES
                    and key.repeated > 0.3 * key.originals
                    and not key.traits & Trait.DOUBLED
                ):
                    key.traits |= Trait.DOUBLED
                    self.doublings += 1
            elif seen.copies == 2 and age >= SHORTEST_TIMER_NS and key.repeated and not seen.counted:
                key.repeated -= 1  # a fourth send, well apart: a timer
            seen.copies += 1
            key.traits += Trait.IN_A_ROW * (key.traits < 15 * Trait.IN_A_ROW)
        else:
            may_count: cython.bint = key.originals > 0 and record.ip_id != 0 and not by_design
            seen.counted = may_count and 0 < record.ip_id - (key.last_identity >> 40) & 0xFFFF < 0x1000
            key.originals += 1
            key.traits &= Trait.IN_A_ROW - 1
            seen.copies = 0
        seen.digest = digest
        seen.time_ns = record.time_ns
        seen.frame = record.frame
        return 0
