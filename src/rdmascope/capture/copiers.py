"""Kernel: find packets in Linux's ring, and copy packets out of memory that is not theirs to keep."""

import sys

import cython
from cython import address

if not cython.compiled:
    from rdmascope.kernel.native import (
        Bytes,
        OutArray,
        address,
        be16,
        i64,
        part,
        prefetch_bytes,
        put8,
        put_be16,
        put_bytes,
        u8,
        whole,
        word16,
        word32,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable

HEADROOM = 24  # a cooked header and a VLAN tag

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
def _put_cooked_header(out: Bytes, sll: Bytes, protocol: i64) -> i64:
    """Link type 276, from a sockaddr_ll."""
    index: i64 = word32(sll, 4, BIG)
    at: i64 = put_be16(out, put_be16(out, 0, protocol), 0)
    at = put_be16(out, put_be16(out, at, index >> 16), index)
    at = put_be16(out, at, word16(sll, 8, BIG))
    at = put8(out, put8(out, at, u8(sll, 10)), u8(sll, 11))
    octet: i64
    for octet in range(8):  # past the address lies whatever the ring held before
        at = put8(out, at, u8(sll, 12 + octet) if octet < u8(sll, 11) else 0)
    return at


@cython.cfunc
@cython.nogil
def _restore(front: Bytes, header: Bytes, tpid: i64, bare: cython.bint) -> i64:
    """`front` is the room before a packet, and its two Ethernet addresses unless it is `bare`. No tag: `tpid` is 0."""
    tci: i64 = word32(header, VLAN_TCI, BIG)
    if bare:
        protocol: i64 = be16(header, SLL + 2)
        at: i64 = _put_cooked_header(front, part(header, SLL, 20), tpid or protocol)
        return put_be16(front, put_be16(front, at, tci), protocol) if tpid else at
    for at in range(0, 12, 4):  # in steps that do not overlap
        put_bytes(front, at, front, at + 4, 4)
    return put_be16(front, put_be16(front, 12, tpid), tci)


def index_block(ring: OutArray, at: i64, frames: FrameTable, snaplen: i64, cooked: bool) -> None:
    """Points `frames` at the packets of a TPACKET_V3 block, the first of whose headers is at `at`.

    Each VLAN tag, and a cooked header, is written into the HEADROOM before its packet.
    """
    data: Bytes = whole(ring)
    bare: cython.bint = cooked
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            header: Bytes = part(data, at, SLL + 20)
            status: i64 = word32(header, STATUS, BIG)
            # Another core wrote the block. Packets tend to repeat in size, so guess where a later one starts.
            prefetch_bytes(data, at + 6 * word32(header, NEXT_OFFSET, BIG))
            tagged: cython.bint = status & VLAN_VALID != 0
            added: i64 = (4 if tagged else 0) + (20 if bare else 0)
            start: i64 = at + word16(header, MAC, BIG) - added
            if added:
                tpid: i64 = word16(header, VLAN_TPID, BIG) if status & TPID_VALID else 0x8100
                _restore(part(data, start, added + (0 if bare else 12)), header, tpid if tagged else 0, bare)
            frame: FrameRow = address(frames[row])
            frame.time_ns = word32(header, SEC, BIG) * SECOND + word32(header, NSEC, BIG)
            frame.offset = start
            frame.captured = min(word32(header, SNAPLEN, BIG) + added, snaplen)
            frame.wire = word32(header, LEN, BIG) + added
            at += word32(header, NEXT_OFFSET, BIG)
