"""Kernel: find the records of pcap, pcapng and ERF.

Each indexer stops at the first record that is incomplete, implausible or not its business, and returns how many frames
it filled and where it stopped. The framer that called it works out why.
"""

import cython
from cython import address

from rdmascope.batch import ERF_BASE
from rdmascope.wire.numbers import INFINIBAND_MIRROR, MAX_PACKET_BYTES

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
        prefetch_onward,
        size_of,
        u8,
        whole,
        word16,
        word32,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable

MAX_BLOCK_BYTES = 16 << 20  # as in Wireshark and libpcap
# Some writers leave a cooked header or a VLAN tag out of the wire length, or write zero. More than this is damage.
MAX_EXCESS_BYTES = 64

LARGEST_BLOCK: i64 = cython.declare(i64, MAX_BLOCK_BYTES)
EXCESS: i64 = cython.declare(i64, MAX_EXCESS_BYTES)
LARGEST: i64 = cython.declare(i64, MAX_PACKET_BYTES)
MIRRORED: i64 = cython.declare(i64, INFINIBAND_MIRROR)
SECOND: i64 = cython.declare(i64, 1_000_000_000)
INT32_MAX: i64 = cython.declare(i64, 0x7FFFFFFF)
LINK_ERF_BASE: i64 = cython.declare(i64, ERF_BASE)


def number(frames: FrameTable, first: i64) -> None:
    row: i64
    for row in range(frames.shape[0]):
        frame: FrameRow = address(frames[row])
        frame.number = first + row


def index_pcap(
    buffer: ByteArray, at: i64, frames: FrameTable, big: bool, tick_ns: i64, link: i64
) -> tuple[int, int, int]:
    """Also counts the records that hold more than their wire length."""
    data: Bytes = whole(buffer)
    swapped: cython.bint = big
    count: i64 = 0
    overlong: i64 = 0
    with cython.nogil:
        while count < frames.shape[0] and at + 16 <= size_of(data):
            prefetch_bytes(data, at + 1536)  # each record's place depends on the last, which hides the pattern
            header: Bytes = part(data, at, 16)
            captured: i64 = word32(header, 8, swapped)
            wire: i64 = word32(header, 12, swapped)
            if captured > LARGEST or wire >> 31 or at + 16 + captured > size_of(data):
                break
            if captured > wire or not wire:
                if not captured or 0 < wire < captured - EXCESS:
                    break
                wire = captured
                overlong += 1
            frame: FrameRow = address(frames[count])
            prefetch_onward(frame)
            frame.time_ns = word32(header, 0, swapped) * SECOND + word32(header, 4, swapped) * tick_ns
            frame.offset = at + 16
            frame.captured = captured
            frame.wire = wire
            frame.link = link
            frame.interface = 0
            count += 1
            at += 16 + captured
    return count, at, overlong


@cython.cfunc
@cython.nogil
def _drops_in_options(options: Bytes, big: cython.bint) -> i64:
    """An enhanced packet block's count of the packets lost before it."""
    at: i64 = 0
    while at + 12 <= size_of(options) and word16(options, at, big):
        if word16(options, at, big) == 4 and word16(options, at + 2, big) == 8:
            return word32(options, at + (8 if big else 4), big)
        at += 4 + (word16(options, at + 2, big) + 3 & ~3)
    return 0


def index_pcapng(
    buffer: ByteArray, at: i64, frames: FrameTable, big: bool, interfaces: i64, simple_snap: i64
) -> tuple[int, int, int, int]:
    """Packet blocks of all three kinds, with times still in their interface's ticks.

    Also sums their drop counts, and counts the simple blocks, which have no time.
    It steps over blocks that tell nothing of packets, and stops at a section, an interface or statistics.
    """
    data: Bytes = whole(buffer)
    swapped: cython.bint = big
    count: i64 = 0
    drops: i64 = 0
    timeless: i64 = 0
    with cython.nogil:
        while count < frames.shape[0] and at + 12 <= size_of(data):
            prefetch_bytes(data, at + 1536)
            kind: i64 = word32(data, at, swapped)
            length: i64 = word32(data, at + 4, swapped)
            if kind in (0x0A0D0D0A, 1, 5) or length & 3 or not 12 <= length <= min(LARGEST_BLOCK, size_of(data) - at):
                break
            block: Bytes = part(data, at, length)
            if word32(block, length - 4, swapped) != length:
                break
            if kind not in (2, 3, 6):
                at += length
                continue
            start: i64 = 12 if kind == 3 else 28
            if length < start + 4:
                break
            wire: i64 = word32(block, start - 4, swapped)
            captured: i64 = min(wire, simple_snap or wire, length - 16)
            interface: i64 = 0
            ticks: i64 = 0
            if kind != 3:
                interface = word32(block, 8, swapped) if kind == 6 else word16(block, 8, swapped)
                ticks = wrapped(word32(block, 12, swapped) << 32 | word32(block, 16, swapped))
                captured = word32(block, 20, swapped)
            options: i64 = start + (captured + 3 & ~3)
            if interface >= interfaces or captured > LARGEST or wire > INT32_MAX or length < options + 4:
                break
            if kind == 6 and length > options + 4:
                drops += _drops_in_options(part(block, options, length - options - 4), swapped)
            elif kind == 2 and word16(block, 10, swapped) != 0xFFFF:
                drops += word16(block, 10, swapped)
            frame: FrameRow = address(frames[count])
            frame.time_ns = ticks
            frame.offset = at + start
            frame.captured = captured
            frame.wire = max(wire, captured)
            frame.interface = interface
            timeless += kind == 3
            count += 1
            at += length
    return count, at, drops, timeless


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
def _erf_time(seconds: i64, fraction: i64) -> i64:
    return seconds * SECOND + (fraction * SECOND + INT32_MAX + 1 >> 32)


@cython.cfunc
@cython.nogil
def _looks_like_ethernet(packet: Bytes) -> cython.bint:
    if size_of(packet) < 16:
        return False
    kind: i64 = be16(packet, 12)
    version: i64 = u8(packet, 14) >> 4
    return kind in (0x8100, 0x88A8, 0x0806, 0x8808, 0x88CC) or (
        (kind == 0x0800 and version == 4) or (kind in (0x86DD, 0x8915) and version == 6)
    )


def unwrap_erf(
    buffer: ByteArray, frames: FrameTable, big: bool, microsecond_file: bool
) -> tuple[int, int, int, int, int]:
    """Point each ERF frame at its packet, with the ERF header's time, port and wire length.

    The record's own length is never trusted: writers disagree on what it counts.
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
            if frame.link != LinkType.ERF or frame.captured < 16:
                continue
            record: Bytes = part(data, frame.offset, frame.captured)
            prefetch_bytes(record, 1536)
            wire: i64 = be16(record, 14)  # the last first, so one check of bounds serves all
            kind: i64 = u8(record, 8) & 0x7F
            if not kind:  # a legacy record, whose header has another layout
                continue
            at: i64 = 16
            more: i64 = u8(record, 8) & 0x80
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
            if kind not in (10, 11, 15, 16, 17, 19, 20, 27):  # those keep a colour in the loss counter's place
                lost += be16(record, 12)

            seconds: i64 = le32(record, 4)
            fraction: i64 = le32(record, 0)
            time_ns: i64 = _erf_time(seconds, fraction)
            if link in (LinkType.OPA_SNC, LinkType.OPA_9B):
                # Old versions put plain nanoseconds here, the same number as in one of pcap's two time fields.
                copied: cython.bint = old_magic and (
                    frame.time_ns == fraction * SECOND + seconds * 1000
                    or frame.time_ns == seconds * SECOND + fraction * 1000
                )
                if copied and 0 < fraction < SECOND:
                    time_ns = seconds * SECOND + fraction
                old += (copied and fraction > 0) or (be16(record, 10) == wire and size_of(record) == 16 + wire)
            else:
                if big_endian_host and -1 <= be32(record, 0) - frame.time_ns // SECOND <= 1:
                    seconds, fraction = be32(record, 0), be32(record, 4)
                    time_ns = _erf_time(seconds, fraction)
                # ibdump's fraction is microseconds times 4295, which overshoots each second. Its pcap time is right.
                if old_magic and time_ns != frame.time_ns:
                    ticks: i64 = (seconds - frame.time_ns // SECOND & 1) << 32 | fraction
                    if ticks == frame.time_ns % SECOND // 1000 * 4295 and 0 < time_ns - frame.time_ns < 8000:
                        time_ns = frame.time_ns
                        by_ibdump += 1

            packet: Bytes = part(record, at, 0 if more else min(size_of(record) - at, wire))
            if kind == 21 and size_of(packet) >= 8:
                # An Ethernet address may pass for the right length, but no transport header passes for an EtherType.
                if _looks_like_ethernet(packet) and (u8(packet, 1) & 3 or be16(packet, 10) != MIRRORED):
                    link = LinkType.ERF_ETHERNET
                    mislabelled += 1
                elif not 0 <= wire - 4 * (be16(packet, 4) & 0x7FF) <= 2:
                    stale += 1
            if time_ns:
                frame.time_ns = time_ns
            frame.offset += at
            frame.captured = size_of(packet)
            frame.wire = wire
            frame.link = link
            frame.interface += u8(record, 9) & 3 | u8(record, 9) >> 4 & 4
    return lost, old, mislabelled, stale, by_ibdump
