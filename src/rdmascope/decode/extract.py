"""Kernel: read one field from many packets, and compare spans of bytes."""

import cython

if not cython.compiled:
    from rdmascope.native import (
        ByteArray,
        Bytes,
        IntArray,
        OutArray,
        be16,
        be32,
        i64,
        put8,
        u8,
        whole,
        wrapped,
    )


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
    byte: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            at: i64 = starts[row] + first
            held: cython.bint = at >= first and at + size <= ends[row]
            value: i64 = 0
            if not held:
                pass
            elif size == 1:
                value = u8(data, at)
            elif backwards:
                for byte in range(size):
                    value = wrapped(value << 8 | u8(data, at + size - 1 - byte))
            elif size == 3:
                value = u8(data, at) << 16 | be16(data, at + 1)
            elif size == 4:
                value = be32(data, at)
            else:
                for byte in range(size):
                    value = wrapped(value << 8 | u8(data, at + byte))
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
