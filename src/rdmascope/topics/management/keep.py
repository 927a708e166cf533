"""Kernel: number keys as they appear, and keep bytes and counter readings under those numbers."""

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        IntTable,
        OutArray,
        i64,
        put_bytes,
        spread,
        u8,
        whole,
        wrapped,
    )

SIGN: i64 = cython.declare(i64, np.iinfo(np.int64).min)
FIGURES = ("readings", "first", "last", "highest", "rise")


def number(keys: IntArray, table: IntTable, count: i64, limit: i64, numbers: IntArray, firsts: IntArray) -> int:
    """`table` holds keys with their numbers plus 1, and has room. `firsts` gets where each new key first stands.

    Gives how many keys are numbered now. One that is new when `limit` are gets -1.
    """
    last_slot: i64 = table.shape[0] - 1
    known: i64 = count
    row: i64
    with cython.nogil:
        for row in range(keys.shape[0]):
            slot: i64 = spread(keys[row] ^ keys[row] >> 32) >> 32 & last_slot
            while table[slot, 1] and table[slot, 0] != keys[row]:
                slot = slot + 1 & last_slot
            if not table[slot, 1] and count < limit:
                firsts[count - known] = row
                count += 1
                table[slot, 0], table[slot, 1] = keys[row], count
            numbers[row] = table[slot, 1] - 1
    return count


def copy_spans(
    buffer: ByteArray, starts: IntArray, lengths: IntArray, slots: IntArray, width: i64, kept: OutArray
) -> None:
    """In order, so that the last span for a slot stays."""
    data: Bytes = whole(buffer)
    out: Bytes = whole(kept)
    row: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            put_bytes(out, slots[row] * width, data, starts[row], min(lengths[row], width))


def add_readings(
    buffer: ByteArray, starts: IntArray, lengths: IntArray, ports: IntArray, layout: IntTable, figures: IntTable
) -> None:
    """`layout` has each counter's first byte, bytes, shift and mask. A row of `figures` has `FIGURES` for each."""
    data: Bytes = whole(buffer)
    row: i64
    counter: i64
    byte: i64
    with cython.nogil:
        for row in range(starts.shape[0]):
            port: i64 = ports[row]
            for counter in range(layout.shape[0]):
                if layout[counter, 0] + layout[counter, 1] > lengths[row]:
                    continue
                value: i64 = 0
                for byte in range(layout[counter, 1]):
                    value = wrapped(value << 8 | u8(data, starts[row] + layout[counter, 0] + byte))
                value = value >> layout[counter, 2] & layout[counter, 3]
                at: i64 = 5 * counter
                if not figures[port, at]:
                    figures[port, at + 1] = figures[port, at + 2] = value
                last: i64 = figures[port, at + 2]
                # A counter never wraps, so one that fell was cleared, and has risen from zero since.
                rise: i64 = wrapped(value - last) if value ^ SIGN >= last ^ SIGN else value
                figures[port, at] += 1
                figures[port, at + 2] = value
                figures[port, at + 3] = max(value ^ SIGN, figures[port, at + 3] ^ SIGN) ^ SIGN
                figures[port, at + 4] = wrapped(figures[port, at + 4] + rise)


def turn(ring: IntTable, first: i64, columns: IntTable) -> None:
    """Copies rows of a ring, from number `first` on, so that each member has a row of its own."""
    last_slot: i64 = ring.shape[0] - 1
    block: i64
    member: i64
    row: i64
    with cython.nogil:
        for block in range(0, columns.shape[1], 64):  # so that what is read stays in the cache
            for member in range(columns.shape[0]):
                for row in range(block, min(block + 64, columns.shape[1])):
                    columns[member, row] = ring[first + row & last_slot, member]
