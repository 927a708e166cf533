"""What native.pxd gives compiled kernels, for a kernel that runs as plain Python.

Reads give signed 64-bit integers. Writes give the position after what they wrote. Both raise IndexError out of bounds.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

i64: TypeAlias = int
Bytes: TypeAlias = memoryview
ByteArray: TypeAlias = NDArray[np.uint8] | bytes | bytearray
OutArray: TypeAlias = NDArray[np.uint8]
IntArray: TypeAlias = NDArray[np.int64]
IntTable: TypeAlias = NDArray[np.int64]
OffsetTable: TypeAlias = NDArray[np.int32]

SPREAD = 0x2545F4914F6CDD1D


class _Pointer:
    """A row of a table. Its members read as plain integers, which widen in arithmetic as C's do."""

    def __init__(self, row: Any) -> None:
        self.__dict__["row"] = row

    def __getattr__(self, name: str) -> int:
        return int(self.__dict__["row"][name])

    def __setattr__(self, name: str, value: int) -> None:
        self.__dict__["row"][name] = value


def address(obj: object) -> Any:
    return _Pointer(obj)


def whole(array: ByteArray) -> Bytes:
    return memoryview(array)  # type: ignore[arg-type]


def part(b: Bytes, at: int, count: int) -> Bytes:
    return b[at : at + count] if at >= 0 and 0 <= count <= len(b) - at else b[:0]


def rest(b: Bytes, at: int) -> Bytes:
    return b[at:] if at >= 0 else b[:0]


def size_of(b: Bytes) -> int:
    return len(b)


def _span(b: Bytes, at: int, count: int) -> Bytes:
    if at < 0 or not 0 <= count <= len(b) - at:
        raise IndexError("a kernel went outside its buffer")
    return b[at : at + count]


def u8(b: Bytes, at: int) -> int:
    return _span(b, at, 1)[0]


def be16(b: Bytes, at: int) -> int:
    return int.from_bytes(_span(b, at, 2), "big")


def be32(b: Bytes, at: int) -> int:
    return int.from_bytes(_span(b, at, 4), "big")


def be64(b: Bytes, at: int) -> int:
    return int.from_bytes(_span(b, at, 8), "big", signed=True)


def le16(b: Bytes, at: int) -> int:
    return int.from_bytes(_span(b, at, 2), "little")


def le32(b: Bytes, at: int) -> int:
    return int.from_bytes(_span(b, at, 4), "little")


def word16(b: Bytes, at: int, big: bool) -> int:
    return be16(b, at) if big else le16(b, at)


def word32(b: Bytes, at: int, big: bool) -> int:
    return be32(b, at) if big else le32(b, at)


def wrapped(value: int) -> int:
    """The result of arithmetic that may overflow 64 bits, as C leaves it."""
    return (int(value) + 2**63) % 2**64 - 2**63


def spread(value: int) -> int:
    """A step of a hash: each bit has a say in all higher ones."""
    return wrapped(int(value) * SPREAD)


def unwrap_psn(wire_psn: int, near: int) -> int:
    """The number closest to `near` that has the same low 24 bits."""
    return near + (wire_psn - near + 0x800000 & 0xFFFFFF) - 0x800000


def put8(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 1)[0] = int(value) & 0xFF
    return at + 1


def put_be16(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 2)[:] = (int(value) & 0xFFFF).to_bytes(2, "big")
    return at + 2


def put_le32(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 4)[:] = (int(value) & 0xFFFFFFFF).to_bytes(4, "little")
    return at + 4


def put_le64(b: Bytes, at: int, value: int) -> int:
    return put_le32(b, put_le32(b, at, value), value >> 32)


def put_bytes(b: Bytes, at: int, source: Bytes, start: int, count: int) -> int:
    _span(b, at, count)[:] = _span(source, start, count)
    return at + count


def prefetch(place: object) -> None:
    """Asks the processor to load what will be needed soon."""


def prefetch_bytes(b: Bytes, at: int) -> None:
    """The same, for the headers of a packet."""


def prefetch_row(row: object) -> None:
    """The same, for a row that may lie in two cache lines."""


def prefetch_onward(row: object) -> None:
    """The same, for the rows of a table some way after this one. The processor foresees reads, but hardly writes."""


def bit_length(positive: int) -> int:
    return int(positive).bit_length()


def vacant(items: list[Any], at: int) -> bool:
    return not 0 <= at < len(items) or items[at] is None


def length_of(items: list[Any]) -> int:
    return len(items)


def borrowed(items: list[Any], at: int) -> Any:
    """An item that the list is known to have, for `cython.cast`."""
    return items[at]


def is_none(item: object) -> bool:
    return item is None
