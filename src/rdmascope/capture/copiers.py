"""Kernel: copy packets out of memory that belongs to Linux, to an adapter or to a larger batch."""

import sys

import cython
from cython import address

if not cython.compiled:
    from rdmascope.native import (
        ByteArray,
        Bytes,
        OutArray,
        address,
        be16,
        i64,
        part,
        put8,
        put_be16,
        put_bytes,
        u8,
        whole,
        word16,
        word32,
    )
    from rdmascope.rows import FrameRow, FrameTable

BIG: cython.bint = cython.declare(cython.bint, sys.byteorder == "big")
SECOND: i64 = cython.declare(i64, 1_000_000_000)

# linux/if_packet.h: offsets in a tpacket3_hdr and the sockaddr_ll after it, and bits of its status.
NEXT_OFFSET: i64 = cython.declare(i64, 0)
SEC: i64 = cython.declare(i64, 4)
NSEC: i64 = cython.declare(i64, 8)
SNAPLEN: i64 = cython.declare(i64, 12)
LEN: i64 = cython.declare(i64, 16)
STATUS: i64 = cython.declare(i64, 20)
MAC: i64 = cython.declare(i64, 24)
VLAN_TCI: i64 = cython.declare(i64, 32)
VLAN_TPID: i64 = cython.declare(i64, 36)
SLL: i64 = cython.declare(i64, 48)
VLAN_VALID: i64 = cython.declare(i64, 0x10)
TPID_VALID: i64 = cython.declare(i64, 0x40)


@cython.cfunc
@cython.nogil
def _put_cooked_header(out: Bytes, at: i64, sll: Bytes, protocol: i64) -> i64:
    """Link type 276, from a sockaddr_ll."""
    index: i64 = word32(sll, 4, BIG)
    at = put_be16(out, put_be16(out, at, protocol), 0)
    at = put_be16(out, put_be16(out, at, index >> 16), index)
    at = put_be16(out, at, word16(sll, 8, BIG))
    at = put8(out, put8(out, at, u8(sll, 10)), u8(sll, 11))
    octet: i64
    for octet in range(8):  # past the address lies whatever the ring held before
        at = put8(out, at, u8(sll, 12 + octet) if octet < u8(sll, 11) else 0)
    return at


def copy_block(
    ring_block: ByteArray, first: i64, frames: FrameTable, buffer: OutArray, at: i64, snaplen: i64, cooked: bool
) -> int:
    """One TPACKET_V3 block, with each VLAN tag put back. Returns the end of the bytes written from `at`.

    A packet never grows by as much as its header in the block takes.
    """
    block: Bytes = whole(ring_block)
    out: Bytes = whole(buffer)
    bare: cython.bint = cooked
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            header: Bytes = part(block, first, SLL + 20)
            size: i64 = word32(header, SNAPLEN, BIG)
            packet: Bytes = part(block, first + word16(header, MAC, BIG), size)
            status: i64 = word32(header, STATUS, BIG)
            tpid: i64 = word16(header, VLAN_TPID, BIG) if status & TPID_VALID else 0x8100
            tagged: cython.bint = status & VLAN_VALID != 0
            start: i64 = at
            addresses: i64 = 0 if bare else min(size, 12)
            if bare:
                protocol: i64 = be16(header, SLL + 2)
                at = _put_cooked_header(out, at, part(header, SLL, 20), tpid if tagged else protocol)
                if tagged:
                    at = put_be16(out, put_be16(out, at, word32(header, VLAN_TCI, BIG)), protocol)
            else:
                at = put_bytes(out, at, packet, 0, addresses)
                if tagged:
                    at = put_be16(out, put_be16(out, at, tpid), word32(header, VLAN_TCI, BIG))
            at = put_bytes(out, at, packet, addresses, size - addresses)

            frame: FrameRow = address(frames[row])
            frame.time_ns = word32(header, SEC, BIG) * SECOND + word32(header, NSEC, BIG)
            frame.offset = start
            frame.captured = min(at - start, snaplen)
            frame.wire = word32(header, LEN, BIG) + at - start - size
            first += word32(header, NEXT_OFFSET, BIG)
    return at


def gather(scattered: ByteArray, frames: FrameTable, buffer: OutArray) -> None:
    """Copies the packets end to end, and points `frames` at the copies."""
    data: Bytes = whole(scattered)
    out: Bytes = whole(buffer)
    at: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            at = put_bytes(out, at, data, frame.offset, frame.captured)
            frame.offset = at - frame.captured
