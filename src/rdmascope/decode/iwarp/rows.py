"""The rows of rows.pxd, their small numbers, and the twins of its functions for uncompiled runs."""

from enum import IntEnum
from typing import Any, TypeAlias

from rdmascope.kernel.native import Bytes, whole
from rdmascope.kernel.rows import Table, struct_type

SegmentTable: TypeAlias = Table
PduTable: TypeAlias = Table
SegmentRow: TypeAlias = Any
PduRow: TypeAlias = Any

SEGMENT = struct_type(__file__, "Segment")
PDU = struct_type(__file__, "Pdu")


class PduKind(IntEnum):
    FPDU = 0
    REQUEST = 1
    REPLY = 2
    UNFRAMED = 3


class Arrival(IntEnum):
    """How a segment's payload stands to what came before it."""

    IN_ORDER = 0
    EARLY = 1  # after a hole
    OLD = 2  # it holds no new byte
    UNFRAMED = 3  # in order, but no FPDU boundary is known


class CrcUse(IntEnum):
    UNKNOWN = 0
    OFF = 1
    AGREED = 2
    SEEN_GOOD = 3


def ahead(seq: int, of: int) -> int:
    """By how many bytes one TCP sequence number is ahead of another; negative if it is behind."""
    return (int(seq) - int(of) + 2**31) % 2**32 - 2**31


def copy_of(span: Bytes) -> bytes:
    return bytes(span)


def span_of(raw: bytes) -> Bytes:
    return whole(raw)
