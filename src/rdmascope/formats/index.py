"""Kernel: find the records of pcap and pcapng.

Each indexer stops at the first record that is incomplete, implausible or not its business, and returns how many frames
it filled and where it stopped. The framer that called it works out why.
"""

import cython
from cython import address

from rdmascope.wire.numbers import MAX_PACKET_BYTES

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        i64,
        part,
        prefetch_bytes,
        prefetch_onward,
        rest,
        size_of,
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
SECOND: i64 = cython.declare(i64, 1_000_000_000)
INT32_MAX: i64 = cython.declare(i64, 0x7FFFFFFF)


def number(frames: FrameTable, first: i64) -> None:
    row: i64
    for row in range(frames.shape[0]):
        frame: FrameRow = address(frames[row])
        frame.number = first + row


def index_pcap(
    buffer: ByteArray, at: i64, frames: FrameTable, big: bool, tick_ns: i64, link: i64
) -> tuple[int, int, int]:
    """Also counts the records that hold more than their wire length."""
    data: Bytes = rest(whole(buffer), at)
    swapped: cython.bint = big
    count: i64 = 0
    overlong: i64 = 0
    with cython.nogil:
        while count < frames.shape[0] and size_of(data) >= 16:
            time_ns: i64 = word32(data, 0, swapped) * SECOND + word32(data, 4, swapped) * tick_ns
            captured: i64 = word32(data, 8, swapped)
            wire: i64 = word32(data, 12, swapped)
            if captured > LARGEST or wire >> 31 or 16 + captured > size_of(data):
                break
            if captured > wire or not wire:
                if not captured or 0 < wire < captured - EXCESS:
                    break
                wire = captured
                overlong += 1
            # Each record's place depends on the last, which hides the pattern from the processor.
            prefetch_bytes(data, 16 * (16 + captured))
            frame: FrameRow = address(frames[count])
            prefetch_onward(frame)
            frame.time_ns, frame.offset = time_ns, at + 16
            frame.captured, frame.wire, frame.link, frame.interface = captured, wire, link, 0
            count += 1
            at += 16 + captured
            data = rest(data, 16 + captured)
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
