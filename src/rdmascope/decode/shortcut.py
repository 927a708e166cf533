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

_CONNECTED_SIZES = [size * (opcode >> 5 < Transport.RD) for opcode, size in enumerate(PAYLOAD_OFFSETS)]
HEADER_SIZES = cython.declare(cython.uchar[256], _CONNECTED_SIZES)  # type: ignore[misc, valid-type]


def walk_plain(
    data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes, notes: Bytes, row: i64, roce_port: i64
) -> i64:
    """From `row` on. Returns the row of the first packet that is not plain."""
    end: i64 = min(frames.shape[0], layers.shape[0], size_of(opcodes), size_of(notes))
    while 0 <= row < end:
        with cython.boundscheck(False):  # type: ignore[no-untyped-call]  # `end` is within both
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
        onward: Bytes = rest(data, frame.offset)  # past the packet's end, so that one check of bounds serves all reads
        if frame.link != LinkType.ETHERNET or size_of(onward) < 80 or size_of(onward) < frame.captured:
            break
        prefetch_bytes(onward, 8 * (frame.captured + 16))
        prefetch_onward(found)
        # Each kind of header gets code of its own, in which all offsets are constants.
        if be16(onward, 12) == 0x8100:
            note: i64 = _ip(frame, found, part(onward, 0, 80), 1, roce_port)
        else:
            note = _ip(frame, found, part(onward, 0, 80), 0, roce_port)
        if not note:
            break
        put8(opcodes, row, note >> 8)
        put8(notes, row, Fabric.ROCE_V2 | note)
        row += 1
    return row


@cython.cfunc
@cython.nogil
@cython.inline
def _ip(frame: FrameRow, found: LayersRow, packet: Bytes, tags: i64, roce_port: i64) -> i64:
    ip: i64 = 14 + 4 * tags
    if be16(packet, ip - 2) == 0x0800 and u8(packet, ip) == 0x45 and be32(packet, ip + 6) & 0x1FFF00FF == 17:
        return _udp(frame, found, packet, tags, False, be16(packet, ip + 2) - 20, roce_port)
    if be16(packet, ip - 2) == 0x86DD and u8(packet, ip) >> 4 == 6 and u8(packet, ip + 6) == 17:
        return _udp(frame, found, packet, tags, True, be16(packet, ip + 4), roce_port)
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _udp(frame: FrameRow, found: LayersRow, packet: Bytes, tags: i64, is_ipv6: i64, room: i64, roce_port: i64) -> i64:
    ip: i64 = 14 + 4 * tags
    udp: i64 = ip + (40 if is_ipv6 else 20)
    length: i64 = be16(packet, udp + 4)
    if be16(packet, udp + 2) != roce_port or length > room or udp + length > frame.wire:
        return 0
    found.eth, found.service_vlan, found.vlan, found.vlan_tags, found.network = 0, -1, 15 * tags - 1, tags, ip
    if is_ipv6:
        found.ethertype, found.ip, found.ipv6 = 0x86DD, -1, ip
    else:
        found.ethertype, found.ip, found.ipv6 = 0x0800, ip, -1
    found.udp, found.fabric = udp, Fabric.ROCE_V2
    found.tcp = found.gre = found.vxlan = found.geneve = found.lrh = found.l16b = found.grh = found.vcrc = -1
    return _transport(frame, found, rest(packet, udp + 8), udp + 8, udp + length - 4)


def walk_local(data: Bytes, frames: FrameTable, layers: LayersTable, opcodes: Bytes, notes: Bytes, row: i64) -> i64:
    """The same, for InfiniBand."""
    end: i64 = min(frames.shape[0], layers.shape[0], size_of(opcodes), size_of(notes))
    while 0 <= row < end:
        with cython.boundscheck(False):  # type: ignore[no-untyped-call]
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
        onward: Bytes = rest(data, frame.offset)
        if frame.link != LinkType.INFINIBAND or size_of(onward) < 10 or size_of(onward) < frame.captured:
            break
        if u8(onward, 1) & 3 != 2:
            break
        prefetch_bytes(onward, 8 * (frame.captured + 32))
        prefetch_onward(found)
        found.eth = found.service_vlan = found.vlan = found.ethertype = found.network = found.ip = found.ipv6 = -1
        found.udp = found.tcp = found.gre = found.vxlan = found.geneve = found.l16b = found.grh = -1
        found.vlan_tags, found.lrh, found.fabric = 0, 0, Fabric.INFINIBAND
        found.vcrc = 4 * (be16(onward, 4) & 0x7FF)
        note: i64 = _transport(frame, found, rest(onward, 8), 8, found.vcrc - 4)
        if not note:
            break
        put8(opcodes, row, note >> 8)
        put8(notes, row, Fabric.INFINIBAND | note)
        row += 1
    return row


@cython.cfunc
@cython.nogil
@cython.inline
def _transport(frame: FrameRow, found: LayersRow, header: Bytes, bth: i64, icrc: i64) -> i64:
    """Returns its `Note` without the fabric, and its opcode in the byte above; or 0 if it is not plain."""
    opcode: i64 = u8(header, 0)
    size: i64 = HEADER_SIZES[opcode]
    length: i64 = icrc - bth - size - (u8(header, 1) >> 4 & 3)
    captured: i64 = frame.captured
    if not size or length < 0 or bth + size > captured:
        return 0
    snapped: i64 = icrc + 4 > captured
    found.bth, found.dc, found.mad, found.payload, found.payload_len = bth, -1, -1, bth + size, length
    found.icrc, found.limit, found.status = icrc, min(icrc, captured), Status.SNAPPED * snapped
    note: i64 = Note.HAS_ICRC + (Note.SNAPPED - Note.HAS_ICRC) * snapped
    return opcode << 8 | note
