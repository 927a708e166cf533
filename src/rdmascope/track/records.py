"""Kernel: boil each packet down to a `Record`, find its key, and notice whether it repeats a recent packet."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.rows import Table, struct_type
from rdmascope.track.marks import Family, Flag, Shape
from rdmascope.wire.fabric import Check, Fabric, Status
from rdmascope.wire.mad.common import CM_CLASS
from rdmascope.wire.opcodes import OPCODES, Role
from rdmascope.wire.transport import header_offsets

if not cython.compiled:
    from rdmascope.native import (
        ByteArray,
        Bytes,
        IntArray,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        prefetch_bytes,
        size_of,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.rows import FrameRow, FrameTable, LayersRow, LayersTable

    RecordTable: TypeAlias = Table
    KeyTable: TypeAlias = Table
    SightingTable: TypeAlias = Table
    RecordRow: TypeAlias = Any
    KeyRow: TypeAlias = Any
    SightingRow: TypeAlias = Any

RECORD = struct_type(__file__, "Record")
KEY = struct_type(__file__, "Key")
SIGHTING = struct_type(__file__, "Sighting")

MAX_KEYS: i64 = cython.declare(i64, 1 << 19)
# After this many packets of a key with hardly a copy, the search for copies is not worth its time.
SAMPLE: i64 = cython.declare(i64, 256)
SIGHTINGS: i64 = cython.declare(i64, 4096)
# A copy this close, with no NAK between, is evidence that the capture doubles packets...
COPY_NS: i64 = cython.declare(i64, 50_000)
# ...and where it does, a busy host may store the copy this late.
LATE_COPY_NS: i64 = cython.declare(i64, 5_000_000)
MIXER: i64 = cython.declare(i64, 0x2545F4914F6CDD1D)

ACK_REQUEST: i64 = cython.declare(i64, Flag.ACK_REQUEST)
BAD_ICRC: i64 = cython.declare(i64, Flag.BAD_ICRC)
SHORT: i64 = cython.declare(i64, Flag.SHORT)
CE: i64 = cython.declare(i64, Flag.CE)
BECN: i64 = cython.declare(i64, Flag.BECN)
NOT_ECT: i64 = cython.declare(i64, Flag.NOT_ECT)
REPEAT: i64 = cython.declare(i64, Flag.REPEAT)
MAD: i64 = cython.declare(i64, Flag.MAD)
HANDSHAKE: i64 = cython.declare(i64, Flag.HANDSHAKE)
PARTIAL: i64 = cython.declare(i64, Flag.PARTIAL)

BAD_CHECK: i64 = cython.declare(i64, Check.BAD)
SHORT_STATUS: i64 = cython.declare(i64, Status.SHORT)
ROCE_V2: i64 = cython.declare(i64, Fabric.ROCE_V2)
GID: i64 = cython.declare(i64, Family.GID)
IPV4: i64 = cython.declare(i64, Family.IPV4)
IPV6: i64 = cython.declare(i64, Family.IPV6)
CNP: i64 = cython.declare(i64, Role.CNP)
CM: i64 = cython.declare(i64, CM_CLASS)


def _opcode_row(code: int) -> tuple[int, ...]:
    """Its shape, then where its RETH, AtomicETH, AETH, IETH and DETH stand (0 if absent), and two spare bytes."""
    if code not in OPCODES:
        return (0,) * 8
    opcode, at = OPCODES[code], header_offsets(code)
    shape = opcode.role | Shape.FIRST * opcode.first | Shape.LAST * opcode.last
    return (shape, *(at.get(name, 0) for name in ("reth", "atomiceth", "aeth", "ieth", "deth")), 0, 0)


_OPCODE_ROWS = np.array([_opcode_row(code) for code in range(256)], np.uint8).ravel()
OPCODE_ROWS: Bytes = cython.declare(Bytes, whole(_OPCODE_ROWS))


@cython.cfunc
@cython.nogil
@cython.inline
def _mix(state: i64, word: i64) -> i64:
    state = wrapped((state ^ word) * MIXER)
    return state ^ state >> 32


@cython.cfunc
@cython.nogil
@cython.inline
def _be64(packet: Bytes, at: i64) -> i64:
    return wrapped(be32(packet, at) << 32 | be32(packet, at + 4))


@cython.cfunc
@cython.nogil
@cython.inline
def _read_addresses(packet: Bytes, found: LayersRow, key: KeyRow) -> i64:
    """Returns their `Family`."""
    key.source_high = key.destination_high = 0
    if found.lrh >= 0:
        key.source_low = be16(packet, found.lrh + 6)
        key.destination_low = be16(packet, found.lrh + 2)
        return 0
    if found.l16b >= 0:
        high: i64 = u8(packet, found.l16b + 9)
        key.source_low = le32(packet, found.l16b) & 0xFFFFF | (high & 15) << 20
        key.destination_low = le32(packet, found.l16b + 4) & 0xFFFFF | (high >> 4) << 20
        return 0
    if found.ip >= 0:
        key.source_low = be32(packet, found.ip + 12)
        key.destination_low = be32(packet, found.ip + 16)
        return IPV4
    header: Bytes = part(packet, max(found.grh, found.ipv6), 40)
    key.destination_low = _be64(header, 32)  # the last first, so that one check of bounds serves all
    key.destination_high = _be64(header, 24)
    key.source_low = _be64(header, 16)
    key.source_high = _be64(header, 8)
    return GID if found.grh >= 0 else IPV6


@cython.cfunc
@cython.nogil
@cython.inline
def _read_marks(packet: Bytes, found: LayersRow, record: RecordRow) -> i64:
    """Sets the priority, and returns the flags of congestion."""
    priority: i64 = 0
    flags: i64 = 0
    if found.lrh >= 0:
        priority = (1 + (u8(packet, found.lrh + 1) >> 4)) << 12
    elif found.l16b >= 0:
        flags = CE * (u8(packet, found.l16b + 7) >> 4 & 1) | BECN * (u8(packet, found.l16b + 3) >> 7)
    else:
        tag: i64 = found.vlan if found.vlan >= 0 else found.service_vlan
        network: i64 = max(found.grh, found.ipv6)
        service: i64 = u8(packet, found.ip + 1) if found.ip >= 0 else be16(packet, network) >> 4 & 255
        priority = 2 + (u8(packet, tag) >> 5) if tag >= 0 else 1 if found.eth >= 0 else 0
        priority |= (1 + (service >> 2)) << 4
        if found.fabric == ROCE_V2:
            flags = CE * (service & 3 == 3) | NOT_ECT * (service & 3 == 0)
    if found.l16b < 0:
        notified: i64 = u8(packet, found.bth + 4)
        flags |= CE * (notified >> 7) | BECN * (notified >> 6 & 1)
    record.priority = priority
    return flags


@cython.cfunc
@cython.nogil
@cython.inline
def _read_transport(packet: Bytes, found: LayersRow, record: RecordRow) -> i64:
    """Returns the QPN, with a datagram's source QPN as `Key.queue` has it."""
    header: Bytes = part(packet, found.bth, size_of(packet) - found.bth)
    sequence: i64 = be32(header, 8)
    queue: i64 = be32(header, 4) & 0xFFFFFF
    opcode: i64 = u8(header, 0)
    layout: Bytes = part(OPCODE_ROWS, 8 * opcode, 8)
    deth: i64 = u8(layout, 5)
    ieth: i64 = u8(layout, 4)
    aeth: i64 = u8(layout, 3)
    reth: i64 = u8(layout, 1)
    at: i64 = reth | u8(layout, 2)
    whole_headers: cython.bint = 0 <= found.payload <= size_of(packet)
    record.psn = sequence & (0x7FFFFFFF if found.fabric > ROCE_V2 else 0xFFFFFF)
    record.payload = max(found.payload_len, 0)
    record.flags |= ACK_REQUEST * (sequence >> 31) | PARTIAL * (not whole_headers)
    record.shape = u8(layout, 0)
    record.opcode = opcode
    if not (at | aeth | ieth | deth) or not (whole_headers or 0 < reth <= size_of(header) - 16):
        return queue
    if at:
        record.rkey = be32(header, at + 8)
        record.address = _be64(header, at)
        record.length = be32(header, at + 12) if reth else 8
    elif aeth:
        record.length = be32(header, aeth)
    elif ieth:
        record.rkey = be32(header, ieth)
    elif opcode >> 5 == 3:
        queue |= (be32(header, deth + 4) & 0xFFFFFF | 1 << 28) << 24
    return queue


@cython.cfunc
@cython.nogil
def _digest(packet: Bytes, found: LayersRow, record: RecordRow, identity: i64) -> i64:
    """Of what stays the same in a copy. Some senders of datagrams keep one PSN, so those add their first bytes."""
    digest: i64 = _mix(_mix(_mix(_mix(_mix(0, identity), record.key), record.address), record.length), record.payload)
    if record.opcode >> 5 == 3 and 0 <= found.payload <= found.limit - 16:
        digest = _mix(_mix(digest, _be64(packet, found.payload)), _be64(packet, found.payload + 8))
    return digest


@cython.cfunc
@cython.nogil
def _may_name_a_qp(packet: Bytes, tcp: i64) -> cython.bint:
    """The text of perftest and pingpong opens with a LID of four digits and a colon."""
    if tcp + 20 > size_of(packet):
        return False
    text: i64 = tcp + 4 * (u8(packet, tcp + 12) >> 4)
    return text + 18 <= size_of(packet) and u8(packet, text + 4) == 58 and 48 <= u8(packet, text) <= 102


class Recorder:
    """Row 0 of `keys` is scratch, and a record with that key belongs to no half."""

    def __init__(self) -> None:
        self._sightings: SightingTable = np.zeros(SIGHTINGS, SIGHTING)
        self._last_nak = self.added = 0
        self._rebuild(np.zeros(256, KEY))

    @property
    def keys(self) -> Any:
        return self._rows

    def forget(self, rows: list[int]) -> None:
        keys = self.keys
        keys[rows] = 0
        self._rebuild(keys)

    def _rebuild(self, keys: Any) -> None:
        used = keys["originals"] > 0
        used[0] = True
        self._keys: KeyTable = keys
        self._rows = keys
        self._slots: IntArray = np.zeros(4 * len(keys), np.int64)
        self._spare: IntArray = np.flatnonzero(~used)[::-1].copy()
        self._spare_count: i64 = self._spare.shape[0]
        row: i64
        for row in np.flatnonzero(used)[1:].tolist():
            self._slots[self._slot_of(address(self._keys[row]))] = row

    def record(
        self,
        buffer: ByteArray,
        frames: FrameTable,
        layers: LayersTable,
        icrcs: ByteArray,
        row: i64,
        records: RecordTable,
        handshakes: list[int],
    ) -> tuple[int, int]:
        """From packet `row` on, until `records` is full. Returns the next packet's row, and how many were written."""
        data: Bytes = whole(buffer)
        checks: Bytes = whole(icrcs)
        written: i64 = 0
        with cython.nogil:
            while row < frames.shape[0] and written < records.shape[0]:
                if not self._spare_count and self._keys.shape[0] < MAX_KEYS:
                    with cython.gil:
                        self._rebuild(np.concatenate([self.keys, np.zeros_like(self.keys)]))
                frame: FrameRow = address(frames[row])
                ahead: FrameRow = address(frames[min(row + 6, frames.shape[0] - 1)])
                prefetch_bytes(data, ahead.offset)
                record: RecordRow = address(records[written])
                packet: Bytes = part(data, frame.offset, frame.captured)
                if self._fill(packet, frame, address(layers[row]), u8(checks, row), record):
                    written += 1
                    if record.flags & HANDSHAKE:
                        with cython.gil:
                            handshakes.append(row)
                row += 1
        return row, written

    def _fill(self, packet: Bytes, frame: FrameRow, found: LayersRow, icrc: i64, record: RecordRow) -> i64:
        record.frame = frame.number
        record.time_ns = frame.time_ns
        record.address = record.rkey = record.length = record.key = record.half = record.fate = 0
        record.fabric = found.fabric
        if found.bth < 0 or found.bth + 12 > size_of(packet):
            record.flags = HANDSHAKE
            record.shape = 0
            return 1 if found.tcp >= 0 and _may_name_a_qp(packet, found.tcp) else 0
        record.wire = frame.wire
        record.port = be16(packet, found.udp) if found.fabric == ROCE_V2 else 0
        record.flags = (
            _read_marks(packet, found, record) | BAD_ICRC * (icrc == BAD_CHECK) | SHORT * (found.status == SHORT_STATUS)
        )
        wanted: KeyRow = address(self._keys[0])
        wanted.queue = _read_transport(packet, found, record) | _read_addresses(packet, found, wanted) << 48
        if found.mad >= 0:
            record.flags |= MAD
            if found.mad + 24 <= size_of(packet) and u8(packet, found.mad + 1) == CM:
                record.flags |= HANDSHAKE
        record.key = self._row_of(wanted)
        if not record.key:
            return 1
        key: KeyRow = address(self._keys[record.key])
        # The IP identification tells a copy from a resend, where the sender counts it up.
        identity: i64 = be16(packet, found.ip + 4) if found.ip >= 0 else 0
        identity = (identity << 8 | record.opcode) << 32 | record.psn
        refusal: cython.bint = (record.shape & 15 > 4) & (record.length >> 29 & 3 != 0)
        if key.originals > SAMPLE and 8 * key.repeated < key.originals:
            record.flags |= REPEAT * (identity == key.last_identity)
        else:
            self._look_for_copy(record, key, _digest(packet, found, record, identity), refusal)
        key.last_identity = identity
        if refusal:
            self._last_nak = record.frame
        return 1

    def _slot_of(self, wanted: KeyRow) -> i64:
        mask: i64 = self._slots.shape[0] - 1
        high: i64 = wrapped(3 * wanted.source_high + 5 * wanted.destination_high + wanted.destination_low)
        slot: i64 = _mix(_mix(wanted.source_low, wrapped(wanted.queue << 7)), high) & mask
        while self._slots[slot]:
            key: KeyRow = address(self._keys[self._slots[slot]])
            if not (
                key.queue ^ wanted.queue
                | key.source_low ^ wanted.source_low
                | key.destination_low ^ wanted.destination_low
                | key.source_high ^ wanted.source_high
                | key.destination_high ^ wanted.destination_high
            ):
                break
            slot = slot + 1 & mask
        return slot

    def _row_of(self, wanted: KeyRow) -> i64:
        slot: i64 = self._slot_of(wanted)
        if not self._slots[slot] and self._spare_count:
            self._spare_count -= 1
            self.added += 1
            row: i64 = self._spare[self._spare_count]
            self._keys[row] = self._keys[0]
            self._slots[slot] = row
        found: i64 = self._slots[slot]
        return found

    def _look_for_copy(self, record: RecordRow, key: KeyRow, digest: i64, refusal: cython.bint) -> i64:
        # Each digest has four places, and takes that of the oldest packet.
        first: i64 = digest & SIGHTINGS - 4
        seen: SightingRow = address(self._sightings[first])
        place: i64
        for place in range(first, first + 4):
            other: SightingRow = address(self._sightings[place])
            if other.digest == digest:
                seen = other
                break
            if other.frame < seen.frame:
                seen = other
        age: i64 = max(record.time_ns - seen.time_ns, seen.time_ns - record.time_ns)
        # NAKs and CNPs repeat unchanged by design, and so does a packet that a NAK asked for.
        unprompted: cython.bint = self._last_nak < seen.frame and not refusal and record.shape & 15 != CNP
        if seen.digest == digest and age <= LATE_COPY_NS and (not seen.copies or (unprompted and age <= 20 * COPY_NS)):
            record.flags |= REPEAT
            if unprompted and age <= COPY_NS and not seen.copies:
                key.repeated += 1
            seen.copies += 1
        else:
            key.originals += 1
            seen.copies = 0
        seen.digest = digest
        seen.time_ns = record.time_ns
        seen.frame = record.frame
        return 0
