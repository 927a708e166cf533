"""Kernel: read one field from many packets, and compare spans of bytes."""

from typing import Any

import cython
import numpy as np
from cython import address

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        OffsetTable,
        OutArray,
        address,
        be16,
        be32,
        i64,
        prefetch,
        prefetch_bytes,
        put8,
        size_of,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable


@cython.cfunc
@cython.nogil
@cython.inline
def _read_word(data: Bytes, at: i64, size: i64, backwards: cython.bint) -> i64:
    if size == 1:
        return u8(data, at)
    if size == 3 and not backwards:
        return u8(data, at) << 16 | be16(data, at + 1)
    if size == 4 and not backwards:
        return be32(data, at)
    value: i64 = 0
    byte: i64
    for byte in range(size):
        value = wrapped(value << 8 | u8(data, at + size - 1 - byte if backwards else at + byte))
    return value


def read_placed(
    buffer: ByteArray,
    frames: FrameTable,
    layers: OffsetTable,
    opcodes: ByteArray,
    rows: IntArray,
    columns: tuple[int, int, int],
    fabrics: i64,
    offsets: IntArray,
    size: i64,
    shift: i64,
    bits: i64,
    values: IntArray,
    valid: OutArray,
) -> None:
    """The arguments from `columns` to `shift` are a `Route` (direct.py). `values` and `valid` come as zeros."""
    data: Bytes = whole(buffer)
    flags: Bytes = whole(valid)
    layer: i64 = columns[0]
    limit: i64 = columns[1]
    fabric: i64 = columns[2]
    ones: i64 = -1
    mask: i64 = ~(ones << bits) if bits < 64 else ones
    row: i64
    at: i64
    with cython.nogil:
        for at in range(rows.shape[0]):
            if at + 8 < rows.shape[0]:  # a packet's place is in its frame, so frames are fetched further ahead
                prefetch(address(frames[rows[at + 8]]))
                prefetch(address(layers[rows[at + 8], limit]))
                ahead: FrameRow = address(frames[rows[at + 4]])
                prefetch_bytes(data, ahead.offset + 16)
            row = rows[at]
            start: i64 = layers[row, layer]
            first: i64 = start + offsets[opcodes[row]]
            if start >= 0 and first + size <= layers[row, limit] and fabrics >> layers[row, fabric] & 1:
                frame: FrameRow = address(frames[row])
                values[row] = _read_word(data, frame.offset + first, size, False) >> shift & mask
                put8(flags, row, True)


def read_bits(
    buffer: ByteArray,
    starts: IntArray,
    ends: IntArray,
    window: tuple[int, int, int],
    bits: i64,
    little: bool,
    values: IntArray,
    valid: OutArray,
) -> None:
    """A header starts at `starts[i]` in the buffer (negative if absent), and its packet's bytes stop at `ends[i]`."""
    data: Bytes = whole(buffer)
    flags: Bytes = whole(valid)
    first: i64 = window[0]
    size: i64 = window[1]
    shift: i64 = window[2]
    ones: i64 = -1
    mask: i64 = ~(ones << bits) if bits < 64 else ones
    backwards: cython.bint = little
    row: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            at: i64 = starts[row] + first
            held: cython.bint = at >= first and at + size <= ends[row]
            value: i64 = _read_word(data, at, size, backwards) if held else 0
            values[row] = value >> shift & mask
            put8(flags, row, held)


@cython.cfunc
@cython.nogil
def _order(data: Bytes, at: i64, length: i64, literal: Bytes, wanted: i64, last_mask: i64) -> i64:
    byte: i64
    for byte in range(min(length, wanted)):
        mask: i64 = last_mask if byte == wanted - 1 else 0xFF
        difference: i64 = (u8(data, at + byte) & mask) - (u8(literal, byte) & mask)
        if difference:
            return 2 if difference > 0 else 0
    return 1 + (length > wanted) - (length < wanted)


def compare_spans(
    buffer: ByteArray, starts: IntArray, lengths: IntArray, literal: ByteArray, prefix_bits: i64, order: OutArray
) -> None:
    """0, 1 or 2 as each span sorts before, with or after `literal`. With `prefix_bits` from 0 up, only those count."""
    data: Bytes = whole(buffer)
    other: Bytes = whole(literal)
    out: Bytes = whole(order)
    wanted: i64 = len(literal) if prefix_bits < 0 else (prefix_bits + 7) // 8
    last_mask: i64 = 0xFF if prefix_bits < 0 else 0xFF << -prefix_bits % 8 & 0xFF
    row: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            length: i64 = lengths[row] if prefix_bits < 0 else min(lengths[row], wanted)
            put8(out, row, _order(data, starts[row], length, other, wanted, last_mask))


def spans_contain(buffer: ByteArray, starts: IntArray, lengths: IntArray, literal: ByteArray, found: OutArray) -> None:
    data: Bytes = whole(buffer)
    other: Bytes = whole(literal)
    out: Bytes = whole(found)
    wanted: i64 = len(literal)
    row: i64
    at: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            put8(out, row, 0)
            for at in range(starts[row], starts[row] + lengths[row] - wanted + 1):
                if _order(data, at, wanted, other, wanted, 0xFF) == 1:
                    put8(out, row, 1)
                    break


def trim_at_nul(buffer: ByteArray, starts: IntArray, lengths: IntArray) -> None:
    data: Bytes = whole(buffer)
    row: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            length: i64 = 0
            while length < lengths[row] and u8(data, starts[row] + length):
                length += 1
            lengths[row] = length


def rows_where(items: ByteArray, wanted: ByteArray) -> Any:
    """The rows whose item is one that `wanted`, a table of 256 flags, marks."""
    values: Bytes = whole(items)
    flags: Bytes = whole(wanted)
    found = np.empty(size_of(values), np.int64)
    rows: IntArray = found
    count: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(size_of(values)):  # without a branch, which could not be foreseen
            rows[count] = row
            count += u8(flags, u8(values, row)) != 0
    return found[:count]
