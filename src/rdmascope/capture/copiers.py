"""Kernel: find packets in Linux's ring, and copy packets out of memory that is not theirs to keep."""

import sys

import cython
from cython import address

from rdmascope.wire.numbers import MAX_PACKET_BYTES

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
        put_le32,
        size_of,
        u8,
        whole,
        word16,
        word32,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable

HEADROOM = 24  # a cooked header and a VLAN tag
RECORD_HEADER_BYTES = 16
PIECE_BYTES = 256 << 10  # stays in the processor's cache until Linux has copied it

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


@cython.cfunc
@cython.nogil
@cython.inline
def _complete(data: Bytes, at: i64, header: Bytes, bare: cython.bint) -> i64:
    """Writes a packet's VLAN tag, and a cooked header, into the HEADROOM before it. Gives their size."""
    status: i64 = word32(header, STATUS, BIG)
    # Another core wrote the block. Packets tend to repeat in size, so guess where a later one starts.
    prefetch_bytes(data, at + 6 * word32(header, NEXT_OFFSET, BIG))
    tagged: cython.bint = status & VLAN_VALID != 0
    added: i64 = (4 if tagged else 0) + (20 if bare else 0)
    start: i64 = at + word16(header, MAC, BIG) - added
    if added:
        tpid: i64 = word16(header, VLAN_TPID, BIG) if status & TPID_VALID else 0x8100
        _restore(part(data, start, added + (0 if bare else 12)), header, tpid if tagged else 0, bare)
    return added


def index_block(ring: OutArray, at: i64, frames: FrameTable, snaplen: i64, cooked: bool) -> None:
    """Points `frames` at the packets of a TPACKET_V3 block, the first of whose headers is at `at`."""
    data: Bytes = whole(ring)
    bare: cython.bint = cooked
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            header: Bytes = part(data, at, SLL + 20)
            added: i64 = _complete(data, at, header, bare)
            frame: FrameRow = address(frames[row])
            frame.time_ns = word32(header, SEC, BIG) * SECOND + word32(header, NSEC, BIG)
            frame.offset = at + word16(header, MAC, BIG) - added
            frame.captured = min(word32(header, SNAPLEN, BIG) + added, snaplen)
            frame.wire = word32(header, LEN, BIG) + added
            at += word32(header, NEXT_OFFSET, BIG)


@cython.cfunc
@cython.nogil
def _is_roce(packet: Bytes, bare: cython.bint, port: i64) -> i64:
    """Only the usual forms: no more than one tag, and no options or tunnel."""
    if size_of(packet) < 58:
        return 0
    kind: i64 = be16(packet, 0 if bare else 12)
    at: i64 = 20 if bare else 14
    if kind == 0x8100:
        kind, at = be16(packet, at + 2), at + 4
    if kind == 0x0800 and u8(packet, at) == 0x45 and u8(packet, at + 9) == 17 and not be16(packet, at + 6) & 0x3FFF:
        return be16(packet, at + 22) == port
    if kind == 0x86DD and size_of(packet) >= at + 60 and u8(packet, at + 6) == 17:
        return be16(packet, at + 42) == port
    return kind == 0x8915


class RecordPacker:
    """From the ring straight to pcap records, with times in nanoseconds."""

    def __init__(self, roce_port: int) -> None:
        self.wire_bytes, self.saw_roce = 0, False
        self._roce_port = roce_port
        self._room = memoryview(bytearray(PIECE_BYTES + RECORD_HEADER_BYTES + MAX_PACKET_BYTES))

    def pack(self, ring: OutArray, at: i64, left: i64, snaplen: i64, cooked: bool) -> tuple[int, int, memoryview]:
        """Takes the first of `left` packets of a block. Gives `at` and `left` for the rest, and the records."""
        data: Bytes = whole(ring)
        room: OutArray = self._room  # type: ignore[assignment]
        out: Bytes = whole(room)
        bare: cython.bint = cooked
        saw_roce: i64 = self.saw_roce
        port: i64 = self._roce_port
        enough: i64 = PIECE_BYTES
        size: i64 = 0
        wire_bytes: i64 = 0
        with cython.nogil:
            while left and size < enough:
                header: Bytes = part(data, at, SLL + 20)
                added: i64 = _complete(data, at, header, bare)
                start: i64 = at + word16(header, MAC, BIG) - added
                captured: i64 = min(word32(header, SNAPLEN, BIG) + added, snaplen)
                wire: i64 = word32(header, LEN, BIG) + added
                size = put_le32(out, put_le32(out, size, word32(header, SEC, BIG)), word32(header, NSEC, BIG))
                size = put_le32(out, put_le32(out, size, captured), wire)
                size = put_bytes(out, size, data, start, captured)
                saw_roce = saw_roce or _is_roce(part(data, start, captured), bare, port)
                at, left, wire_bytes = at + word32(header, NEXT_OFFSET, BIG), left - 1, wire_bytes + wire
        self.wire_bytes, self.saw_roce = self.wire_bytes + wire_bytes, bool(saw_roce)
        return at, left, self._room[:size]
