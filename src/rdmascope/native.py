"""What native.pxd gives compiled kernels, for a kernel that runs as plain Python.

Reads give signed 64-bit integers. Writes give the position after what they wrote. Both raise IndexError out of bounds.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

i64: TypeAlias = int
Bytes: TypeAlias = memoryview
ByteArray: TypeAlias = NDArray[np.uint8] | bytes
OutArray: TypeAlias = NDArray[np.uint8]
IntArray: TypeAlias = NDArray[np.int64]
IntTable: TypeAlias = NDArray[np.int64]
OffsetArray: TypeAlias = NDArray[np.int32]


def address(obj: object) -> Any:
    """A NumPy record is already a view of its table, as a C pointer is."""
    return obj


def whole(array: ByteArray) -> Bytes:
    return memoryview(array)  # type: ignore[arg-type]


def part(b: Bytes, at: int, count: int) -> Bytes:
    return b[at : at + count] if at >= 0 and 0 <= count <= len(b) - at else b[:0]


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


def put8(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 1)[0] = int(value) & 0xFF
    return at + 1


def put_be16(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 2)[:] = (int(value) & 0xFFFF).to_bytes(2, "big")
    return at + 2


def put_le32(b: Bytes, at: int, value: int) -> int:
    _span(b, at, 4)[:] = (int(value) & 0xFFFFFFFF).to_bytes(4, "little")
    return at + 4


def put_bytes(b: Bytes, at: int, source: Bytes, start: int, count: int) -> int:
    _span(b, at, count)[:] = _span(source, start, count)
    return at + count
