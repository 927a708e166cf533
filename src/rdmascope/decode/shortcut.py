"""Kernel: the walk's shortcut for plain packets: sound and connected, as RoCE v2 with at most one tag, or as
InfiniBand with no GRH."""

import cython
from cython import address

from rdmascope.wire.transport import PAYLOAD_OFFSETS

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.kernel.native import (
        Bytes,
        address,
        be16,
        be32,
        i64,
        part,
        prefetch_bytes,
        prefetch_onward,
        put8,
        rest,
        size_of,
        u8,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.fabric import Fabric, Note, Status
    from rdmascope.wire.opcodes import Transport

FIRST_DATAGRAM: i64 = cython.declare(i64, Transport.RD << 5)  # of the opcodes
HEADER_SIZES = cython.declare(cython.int[256], PAYLOAD_OFFSETS)  # type: ignore[misc, valid-type]


def walk_plain(
    data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes, notes: Bytes, row: i64, roce_port: i64
) -> i64:
    """From `row` on. Returns the row of the first packet that is not plain."""
    while row < frames.shape[0]:
        frame: FrameRow = address(frames[row])
        onward: Bytes = rest(data, frame.offset)  # past the packet's end, so that one check of bounds serves all reads
        if frame.link != LinkType.ETHERNET or size_of(onward) < max(80, frame.captured):
            break
        prefetch_bytes(onward, 8 * (frame.captured + 16))
        found: LayersRow = address(layers[row])
        prefetch_onward(found)
        found.service_vlan = found.ip = found.ipv6 = found.tcp = found.gre = found.vxlan = found.geneve = -1
        found.lrh = found.l16b = found.grh = found.dc = found.mad = found.vcrc = -1
        tags: i64 = be16(onward, 12) == 0x8100
        ip: i64 = 14 + 4 * tags
        found.eth, found.vlan, found.vlan_tags, found.network = 0, 15 * tags - 1, tags, ip
        header: Bytes = part(onward, ip - 2, 60)  # from the EtherType on
        udp: i64
        room: i64
        if be32(header, 0) >> 8 == 0x080045 and be32(header, 8) & 0x1FFF00FF == 17:
            found.ethertype, found.ip, udp, room = 0x0800, ip, ip + 20, be16(header, 4) - 20
            header = rest(header, 22)
        elif be32(header, 0) >> 12 == 0x86DD6 and u8(header, 8) == 17:
            found.ethertype, found.ipv6, udp, room = 0x86DD, ip, ip + 40, be16(header, 6)
            header = rest(header, 42)
        else:
            break
        if be16(header, 2) != roce_port or be16(header, 4) > room:
            break
        found.udp, found.fabric = udp, Fabric.ROCE_V2
        icrc: i64 = udp + be16(header, 4) - 4
        if icrc + 4 > frame.wire or not _transport(frame, found, rest(header, 8), udp + 8, icrc):
            break
        put8(opcodes, row, u8(header, 8))
        put8(notes, row, Fabric.ROCE_V2 | _note(found))
        row += 1
    return row


def walk_local(data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes, notes: Bytes, row: i64) -> i64:
    """The same, for InfiniBand."""
    while row < frames.shape[0]:
        frame: FrameRow = address(frames[row])
        onward: Bytes = rest(data, frame.offset)
        if frame.link != LinkType.INFINIBAND or size_of(onward) < max(10, frame.captured) or u8(onward, 1) & 3 != 2:
            break
        prefetch_bytes(onward, 8 * (frame.captured + 32))
        found: LayersRow = address(layers[row])
        prefetch_onward(found)
        found.eth = found.service_vlan = found.vlan = found.ethertype = found.network = found.ip = found.ipv6 = -1
        found.udp = found.tcp = found.gre = found.vxlan = found.geneve = -1
        found.l16b = found.grh = found.dc = found.mad = -1
        found.vlan_tags, found.lrh, found.fabric = 0, 0, Fabric.INFINIBAND
        found.vcrc = 4 * (be16(onward, 4) & 0x7FF)
        if not _transport(frame, found, rest(onward, 8), 8, found.vcrc - 4):
            break
        put8(opcodes, row, u8(onward, 8))
        put8(notes, row, Fabric.INFINIBAND | _note(found))
        row += 1
    return row


@cython.cfunc
@cython.nogil
@cython.inline
def _transport(frame: FrameRow, found: LayersRow, header: Bytes, bth: i64, icrc: i64) -> i64:
    """Returns whether it is plain."""
    opcode: i64 = u8(header, 0)
    payload: i64 = bth + HEADER_SIZES[opcode]
    length: i64 = icrc - payload - (u8(header, 1) >> 4 & 3)
    if opcode >= FIRST_DATAGRAM or not HEADER_SIZES[opcode] or length < 0 or payload > frame.captured:
        return 0
    found.bth, found.payload, found.payload_len, found.icrc = bth, payload, length, icrc
    found.limit, found.status = min(icrc, frame.captured), Status.SNAPPED * (icrc + 4 > frame.captured)
    return 1


@cython.cfunc
@cython.nogil
@cython.inline
def _note(found: LayersRow) -> i64:
    note: i64 = Note.HAS_ICRC + (Note.SNAPPED - Note.HAS_ICRC) * (found.status == Status.SNAPPED)
    return note
