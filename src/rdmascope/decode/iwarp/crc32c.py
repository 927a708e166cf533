"""Kernel: MPA's CRC."""

import ctypes

import cython
import google_crc32c
from google_crc32c import _crc32c

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import copy_of
    from rdmascope.kernel.native import Bytes, i64

    def call_extend(function: int, crc: int, data: Bytes) -> int:
        return int(google_crc32c.extend(crc, bytes(data)))


# The library's own function, by its address, as a call through Python needs a copy of the bytes. Zero if it is hidden.
_EXPORTED = getattr(ctypes.CDLL(_crc32c.__file__), "crc32c_extend", 0)
EXTEND: i64 = cython.declare(i64, ctypes.cast(_EXPORTED, ctypes.c_void_p).value or 0)


def extend_crc(crc: i64, data: Bytes) -> i64:
    """From zero."""
    return call_extend(EXTEND, crc, data) if EXTEND else google_crc32c.extend(crc, copy_of(data))
