"""Kernel: turn records into the rows that taps are compared by."""

from typing import Any, TypeAlias

import cython
from cython import address

from rdmascope.kernel.rows import Table, struct_type

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        address,
        be16,
        be64,
        i64,
        part,
        spread,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.transports.bth.marks import Flag, Shape
    from rdmascope.wire.opcodes import Role

    RecordTable: TypeAlias = Table
    RowTable: TypeAlias = Table
    RecordRow: TypeAlias = Any
    RowPointer: TypeAlias = Any

ROW = struct_type(__file__, "Row")
CONGESTED = 1 << 20

CONGESTED_MARK: i64 = cython.declare(i64, CONGESTED)


def scrambled(word: i64) -> i64:
    word = spread(word)
    return word ^ (word >> 33 & 0x7FFFFFFF)


def fill(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    times: IntArray,
    records: RecordTable,
    flow_of_key: IntArray,
    key_packets: IntArray,
    rows: RowTable,
) -> int:
    """A row for each record, up to the first whose key has no flow yet. Returns how many. `times` are by frame."""
    data: Bytes = whole(buffer)
    done: i64 = 0
    with cython.nogil:
        while done < records.shape[0]:
            record: RecordRow = address(records[done])
            flow: i64 = flow_of_key[record.key]
            if flow < 0:
                break
            key_packets[record.key] += 1
            first: FrameRow = address(frames[0])
            at: i64 = record.frame - first.number
            frame: FrameRow = address(frames[at])
            found: LayersRow = address(layers[at])
            packet: Bytes = part(data, frame.offset, frame.captured)
            row: RowPointer = address(rows[done])
            ip_id: i64 = be16(packet, found.ip + 4) if found.ip >= 0 else 0
            row.identity = scrambled(wrapped(scrambled((flow << 31 | record.psn) << 8 | record.opcode) + ip_id))
            row.time = times[at]
            row.frame = record.frame
            row.flow, row.length, row.ack = flow, -1, 0
            row.psn = record.psn
            row.marks = record.priority | (CONGESTED_MARK if record.flags & Flag.CE else 0)
            row.opcode = record.opcode
            hops_at: i64 = found.ip + 8 if found.ip >= 0 else found.ipv6 + 7 if found.ipv6 >= 0 else -1
            row.hops = u8(packet, hops_at) if hops_at >= 0 else 0
            row.flags = record.flags & 255
            row.syndrome = record.length >> 24 if record.shape & Shape.ROLE == Role.ACK else 0
            if 0 <= found.mad <= found.limit - 16:
                row.syndrome = 1 + (scrambled(be64(packet, found.mad + 8) ^ be16(packet, found.mad + 2)) & 0xFFFF) % 255
            done += 1
    return done
