"""Kernel: write frames as pcap records or pcapng blocks, wrapped in ERF where pcap has no link type for them."""

import cython
from cython import address

from rdmascope.batch import ERF_BASE

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        OutArray,
        address,
        i64,
        put8,
        put_be16,
        put_bytes,
        put_le32,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable

MOST_BYTES_ADDED = 32 + 18 + 3  # a block's frame, an ERF header and padding

LINK_ERF_BASE: i64 = cython.declare(i64, ERF_BASE)


@cython.cfunc
@cython.nogil
def _seconds(time_ns: i64) -> i64:
    """The divisor is a literal, which C turns into a multiplication. A real division costs more than the copy."""
    return time_ns // 1_000_000_000


@cython.cfunc
@cython.nogil
def _nanoseconds(time_ns: i64) -> i64:
    return time_ns % 1_000_000_000


@cython.cfunc
@cython.nogil
def _erf_type(link: i64, always: cython.bint) -> i64:
    """Zero for a packet that is written bare."""
    if link == LinkType.INFINIBAND:
        return 21
    if link > LINK_ERF_BASE:
        return link - LINK_ERF_BASE
    return 2 if always and link == LinkType.ETHERNET else 0


@cython.cfunc
@cython.nogil
def _put_erf_header(out: Bytes, at: i64, frame: FrameRow, kind: i64, size: i64, lost: i64) -> i64:
    time_ns: i64 = frame.time_ns
    at = put_le32(out, at, _seconds((_nanoseconds(time_ns) << 32) + 500_000_000))
    at = put_le32(out, at, _seconds(time_ns))
    at = put8(out, at, kind)
    at = put8(out, at, 4 | frame.interface & 3)
    at = put_be16(out, at, min(size, 0xFFFF))
    at = put_be16(out, at, min(lost, 0xFFFF))
    at = put_be16(out, at, min(frame.wire, 0xFFFF))
    return put_be16(out, at, 0) if kind == 2 else at


def pack_records(
    buffer: ByteArray, frames: FrameTable, records: OutArray, pcapng: bool, microseconds: bool, all_erf: bool, lost: i64
) -> int:
    """Returns the bytes written. `lost` goes into the first ERF loss counters, 65,535 at a time."""
    data: Bytes = whole(buffer)
    out: Bytes = whole(records)
    blocks: cython.bint = pcapng
    coarse: cython.bint = microseconds
    always: cython.bint = all_erf
    at: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            time_ns: i64 = frame.time_ns
            kind: i64 = _erf_type(frame.link, always)
            wrapper: i64 = 0 if not kind else 18 if kind == 2 else 16
            size: i64 = wrapper + frame.captured
            if blocks:
                at = put_le32(out, at, 6)
                at = put_le32(out, at, 32 + (size + 3 & ~3))
                at = put_le32(out, at, frame.interface >> 2)
                at = put_le32(out, at, time_ns >> 32)
                at = put_le32(out, at, time_ns)
            else:
                at = put_le32(out, at, _seconds(time_ns))
                at = put_le32(out, at, _nanoseconds(time_ns) // 1000 if coarse else _nanoseconds(time_ns))
            at = put_le32(out, at, size)
            at = put_le32(out, at, wrapper + frame.wire)
            if kind:
                at = _put_erf_header(out, at, frame, kind, size, lost)
                lost -= min(lost, 0xFFFF)
            at = put_bytes(out, at, data, frame.offset, frame.captured)
            if blocks:
                while at & 3:
                    at = put8(out, at, 0)
                at = put_le32(out, at, 32 + (size + 3 & ~3))
    return at
