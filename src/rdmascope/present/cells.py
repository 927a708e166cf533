"""Kernel: columns as cells of text, and cells as lines."""

from typing import NamedTuple

import cython

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        IntTable,
        OutArray,
        i64,
        part,
        put8,
        put_bytes,
        size_of,
        u8,
        whole,
    )
    from rdmascope.layout import Kind
    from rdmascope.present.glyphs import put_decimal, put_hex, put_ipv4, put_ipv6, put_mac, put_seconds


class Marks(NamedTuple):
    """How a cell is spelt."""

    quote: bytes = b""  # around each element
    brackets: bytes = b""  # two bytes, around a cell...
    bracket_from: int = 1  # ...that has at least so many elements
    null: bytes = b""
    between: bytes = b","
    hex_digits: int = 0  # the fewest, for a number in hexadecimal


@cython.cfunc
@cython.nogil
def _put_span(out: Bytes, at: i64, kind: i64, raw: Bytes) -> i64:
    if kind == Kind.IPV6:
        return put_ipv6(out, at, raw)
    byte: i64
    for byte in range(size_of(raw)):
        if kind == Kind.PATH:
            at = put_decimal(out, put8(out, at, ord(",")) if byte else at, u8(raw, byte))
        else:
            at = put_hex(out, at, u8(raw, byte), 2)
    return at


def write_cells(
    buffer: ByteArray,
    kind: i64,
    values: IntArray,
    lengths: IntArray,
    bounds: IntArray,
    marks: Marks,
    text: OutArray,
    at: i64,
    ends: IntArray,
) -> int:
    """Packet i has the elements from `bounds[i]` to `bounds[i + 1]`, and its cell will end at `ends[i + 1]`."""
    data: Bytes = whole(buffer)
    out: Bytes = whole(text)
    quote: Bytes = whole(marks.quote)
    brackets: Bytes = whole(marks.brackets)
    null: Bytes = whole(marks.null)
    between: Bytes = whole(marks.between)
    bracket_from: i64 = marks.bracket_from if marks.brackets else 1 << 30
    hex_digits: i64 = marks.hex_digits
    row: i64
    element: i64
    ends[0] = at
    with cython.nogil:
        for row in range(bounds.shape[0] - 1):
            count: i64 = bounds[row + 1] - bounds[row]
            if not count:
                at = put_bytes(out, at, null, 0, size_of(null))
            if count >= bracket_from:
                at = put8(out, at, u8(brackets, 0))
            for element in range(bounds[row], bounds[row + 1]):
                if element > bounds[row]:
                    at = put_bytes(out, at, between, 0, size_of(between))
                at = put_bytes(out, at, quote, 0, size_of(quote))
                if hex_digits:
                    at = put_hex(out, put8(out, put8(out, at, ord("0")), ord("x")), values[element], hex_digits)
                elif kind < Kind.IPV4:
                    at = put_decimal(out, at, values[element])
                elif kind == Kind.IPV4:
                    at = put_ipv4(out, at, values[element])
                elif kind == Kind.MAC:
                    at = put_mac(out, at, values[element])
                elif kind == Kind.TIME:
                    at = put_seconds(out, at, values[element])
                else:
                    at = _put_span(out, at, kind, part(data, values[element], lengths[element]))
                at = put_bytes(out, at, quote, 0, size_of(quote))
            if count >= bracket_from:
                at = put8(out, at, u8(brackets, 1))
            ends[row + 1] = at
    return at


def join_cells(text: ByteArray, ends: IntTable, glue: ByteArray, glue_ends: IntArray, lines: OutArray) -> int:
    """One line a packet. A piece of `glue` goes before each cell, and the last piece after them all."""
    cells: Bytes = whole(text)
    between: Bytes = whole(glue)
    out: Bytes = whole(lines)
    columns: i64 = ends.shape[0]
    at: i64 = 0
    row: i64
    column: i64
    with cython.nogil:
        for row in range(ends.shape[1] - 1):
            for column in range(columns + 1):
                at = put_bytes(out, at, between, glue_ends[column], glue_ends[column + 1] - glue_ends[column])
                if column < columns:
                    at = put_bytes(out, at, cells, ends[column, row], ends[column, row + 1] - ends[column, row])
    return at


def replace_times(lines: ByteArray, times: ByteArray, width: i64, changed: OutArray) -> int:
    """The second word of line i becomes the i-th `width` bytes of `times`."""
    old: Bytes = whole(lines)
    new: Bytes = whole(times)
    out: Bytes = whole(changed)
    read: i64 = 0
    at: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(size_of(new) // width):
            start: i64 = read
            while u8(old, read) == ord(" "):
                read += 1
            while u8(old, read) != ord(" "):
                read += 1
            at = put_bytes(out, put_bytes(out, at, old, start, read + 1 - start), new, row * width, width)
            while u8(old, read) == ord(" "):
                read += 1
            while u8(old, read) != ord(" "):
                read += 1
            start = read
            while u8(old, read) != ord("\n"):
                read += 1
            read += 1
            at = put_bytes(out, at, old, start, read - start)
    return at
