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
        be64,
        i64,
        part,
        prefetch_bytes,
        put_bytes,
        size_of,
        spread,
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
    buffer: ByteArray, picks: IntTable, ports: IntArray, layout: IntTable, figures: IntTable, frames: IntTable
) -> None:
    """`picks` has the members of `Picks`, and `layout` each counter's end in the MAD, shift and mask.

    By port, `figures` has `FIGURES` for each counter, and `frames` the first and the last reading.
    """
    data: Bytes = whole(buffer)
    row: i64
    counter: i64
    with cython.nogil:
        for row in range(ports.shape[0]):
            port: i64 = ports[row]
            if port < 0:
                continue
            prefetch_bytes(data, picks[3, min(row + 8, ports.shape[0] - 1)] + 64)
            mad: Bytes = part(data, picks[3, row], picks[4, row])
            frames[port, 0], frames[port, 1] = frames[port, 0] or picks[2, row], max(frames[port, 1], picks[2, row])
            for counter in range(layout.shape[0]):
                if layout[counter, 0] <= size_of(mad):
                    value: i64 = be64(mad, layout[counter, 0] - 8) >> layout[counter, 1] & layout[counter, 2]
                    at: i64 = 5 * counter
                    if value != figures[port, at + 2]:
                        _add_change(figures, port, at, value)
                    figures[port, at] += 1


@cython.cfunc
@cython.nogil
@cython.inline
def _add_change(figures: IntTable, port: i64, at: i64, value: i64) -> i64:
    if not figures[port, at]:
        figures[port, at + 1] = figures[port, at + 2] = value
    last: i64 = figures[port, at + 2]
    # A counter never wraps, so one that fell was cleared, and has risen from zero since.
    rise: i64 = wrapped(value - last) if value ^ SIGN >= last ^ SIGN else value
    figures[port, at + 2] = value
    figures[port, at + 3] = max(value ^ SIGN, figures[port, at + 3] ^ SIGN) ^ SIGN
    figures[port, at + 4] = wrapped(figures[port, at + 4] + rise)
    return 0


def turn(rows: IntTable, columns: IntTable) -> None:
    """Copies a table so that each member has a row of its own."""
    block: i64
    member: i64
    row: i64
    with cython.nogil:
        for block in range(0, columns.shape[1], 64):  # so that what is read stays in the cache
            for member in range(columns.shape[0]):
                for row in range(block, min(block + 64, columns.shape[1])):
                    columns[member, row] = rows[row, member]
