"""Kernel: find the records of ERF, as index.py does those of pcap, and the packets in them."""

import cython
from cython import address

from rdmascope.batch import ERF_BASE
from rdmascope.wire.numbers import INFINIBAND_MIRROR

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        prefetch_bytes,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable

MIRRORED: i64 = cython.declare(i64, INFINIBAND_MIRROR)
SECOND: i64 = cython.declare(i64, 1_000_000_000)
LINK_ERF_BASE: i64 = cython.declare(i64, ERF_BASE)
# What `_unwrap` may say of a record, above its 16 bits of loss counter.
OLD: i64 = cython.declare(i64, 1 << 16)
MISLABELLED: i64 = cython.declare(i64, 1 << 17)
STALE: i64 = cython.declare(i64, 1 << 18)
BY_IBDUMP: i64 = cython.declare(i64, 1 << 19)


def index_erf(buffer: ByteArray, at: i64, frames: FrameTable) -> tuple[int, int]:
    """Each frame spans a whole record, for `unwrap_erf` to finish."""
    data: Bytes = whole(buffer)
    count: i64 = 0
    with cython.nogil:
        while count < frames.shape[0] and at + 16 <= size_of(data):
            prefetch_bytes(data, at + 1536)
            kind: i64 = u8(data, at + 8) & 0x7F
            length: i64 = be16(data, at + 10)
            if length < 16 or not 1 <= kind <= 48 or at + length > size_of(data):
                break
            if kind != 48:  # padding
                frame: FrameRow = address(frames[count])
                frame.time_ns = frame.interface = 0
                frame.offset = at
                frame.captured = frame.wire = length
                frame.link = LinkType.ERF
                count += 1
            at += length
    return count, at


@cython.cfunc
@cython.nogil
@cython.inline
def _erf_time(seconds: i64, fraction: i64) -> i64:
    return seconds * SECOND + (fraction * SECOND + (cython.cast(i64, 1) << 31) >> 32)


@cython.cfunc
@cython.nogil
@cython.inline
def _looks_like_ethernet(packet: Bytes) -> cython.bint:
    kind: i64 = be16(packet, 12)
    version: i64 = u8(packet, 14) >> 4
    return kind in (0x8100, 0x88A8, 0x0806, 0x8808, 0x88CC) or (
        (kind == 0x0800 and version == 4) or (kind in (0x86DD, 0x8915) and version == 6)
    )


def unwrap_erf(
    buffer: ByteArray, frames: FrameTable, big: bool, microsecond_file: bool
) -> tuple[int, int, int, int, int]:
    """Point each ERF frame at its packet, with the ERF header's time, port and wire length.

    Returns the summed loss counters, and the counts of old Omni-Path, mislabelled Ethernet, stale records, and
    records with ibdump's time.
    """
    data: Bytes = whole(buffer)
    big_endian_host: cython.bint = big
    old_magic: cython.bint = microsecond_file
    lost: i64 = 0
    old: i64 = 0
    mislabelled: i64 = 0
    stale: i64 = 0
    by_ibdump: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            record: Bytes = part(data, frame.offset, frame.captured)
            if frame.link != LinkType.ERF or size_of(record) < 16:
                continue
            prefetch_bytes(record, 1536)
            if u8(record, 8) == 21 and size_of(record) >= 32 and not big_endian_host:  # gets code of its own
                found: i64 = _unwrap(frame, record, 21, False, old_magic)
            else:
                found = _unwrap(frame, record, u8(record, 8), big_endian_host, old_magic)
            if found:
                lost += found & 0xFFFF
                old += found & OLD != 0
                mislabelled += found & MISLABELLED != 0
                stale += found & STALE != 0
                by_ibdump += found & BY_IBDUMP != 0
    return lost, old, mislabelled, stale, by_ibdump


@cython.cfunc
@cython.nogil
@cython.inline
def _unwrap(
    frame: FrameRow, record: Bytes, type_byte: i64, big_endian_host: cython.bint, old_magic: cython.bint
) -> i64:
    """The record's own length is never trusted: writers disagree on what it counts."""
    kind: i64 = type_byte & 0x7F
    if not kind:  # a legacy record, whose header has another layout
        return 0
    wire: i64 = be16(record, 14)
    at: i64 = 16
    more: i64 = type_byte & 0x80
    while more and at + 8 <= size_of(record):
        more = u8(record, at) & 0x80
        at += 8

    link: i64 = LINK_ERF_BASE + kind
    if kind == 21:
        link = LinkType.INFINIBAND
    elif kind in (2, 11, 16, 20):  # Ethernet, plain and coloured
        link = LinkType.ERF_ETHERNET
        at = min(at + 2, size_of(record))
    elif kind in (22, 23):  # IPv4 and IPv6
        link = LinkType.RAW_IP
    elif kind == 26:  # opapacketcapture's number before 10.0.1
        link = LinkType.OPA_SNC
    found: i64 = 0 if kind in (10, 11, 15, 16, 17, 19, 20, 27) else be16(record, 12)  # those keep a colour there

    seconds: i64 = le32(record, 4)
    fraction: i64 = le32(record, 0)
    time_ns: i64 = _erf_time(seconds, fraction)
    if link in (LinkType.OPA_SNC, LinkType.OPA_9B):
        # Old versions put plain nanoseconds here, the same number as in one of pcap's two time fields.
        copied: cython.bint = old_magic and (
            frame.time_ns == fraction * SECOND + seconds * 1000 or frame.time_ns == seconds * SECOND + fraction * 1000
        )
        if copied and 0 < fraction < SECOND:
            time_ns = seconds * SECOND + fraction
        if (copied and fraction > 0) or (be16(record, 10) == wire and size_of(record) == 16 + wire):
            found |= OLD
    else:
        if big_endian_host and -1 <= be32(record, 0) - frame.time_ns // SECOND <= 1:
            seconds, fraction = be32(record, 0), be32(record, 4)
            time_ns = _erf_time(seconds, fraction)
        # ibdump's fraction is microseconds times 4295, which overshoots each second. Its pcap time is right.
        if old_magic and 0 < time_ns - frame.time_ns < 8000:
            ticks: i64 = (seconds - frame.time_ns // 1_000_000_000 & 1) << 32 | fraction
            if ticks == frame.time_ns % 1_000_000_000 // 1000 * 4295:
                time_ns = frame.time_ns
                found |= BY_IBDUMP

    captured: i64 = 0 if more else min(size_of(record) - at, wire)
    packet: Bytes = rest(record, at)
    if kind == 21 and captured >= 8:
        # An Ethernet address may pass for the right length, but no transport header passes for an EtherType.
        if captured >= 16 and _looks_like_ethernet(packet) and (u8(packet, 1) & 3 or be16(packet, 10) != MIRRORED):
            link = LinkType.ERF_ETHERNET
            found |= MISLABELLED
        elif not 0 <= wire - 4 * (be16(packet, 4) & 0x7FF) <= 2:
            found |= STALE
    frame.time_ns = time_ns or frame.time_ns
    frame.interface += u8(record, 9) & 3 | u8(record, 9) >> 4 & 4
    frame.offset += at
    frame.captured, frame.wire, frame.link = captured, wire, link
    return found
