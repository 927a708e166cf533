"""Kernel: find where each layer of each packet starts.

Each step reads only what tells it the next layer, and stops quietly where the captured bytes end.
"""

import cython
from cython import address

from rdmascope.wire.fabric import HOLDS_CUT_BTH, HOLDS_DC, HOLDS_MAD, HOLDS_TCP, NO_OPCODE
from rdmascope.wire.numbers import INFINIBAND_MIRROR
from rdmascope.wire.transport import DC_SHIFTS, PAYLOAD_OFFSETS

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.decode.shortcut import walk_local, walk_plain
    from rdmascope.decode.tunnels import inside_ip, inside_mpls, inside_udp, shim_bytes
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        OutArray,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        prefetch_bytes,
        put8,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.fabric import Fabric, Note, Status
    from rdmascope.wire.link import EtherType
    from rdmascope.wire.tunnel import TunnelPort, TunnelProtocol


TCP: i64 = cython.declare(i64, HOLDS_TCP)
MAD: i64 = cython.declare(i64, HOLDS_MAD)


DC: i64 = cython.declare(i64, HOLDS_DC)
CUT_BTH: i64 = cython.declare(i64, HOLDS_CUT_BTH)
MIRRORED: i64 = cython.declare(i64, INFINIBAND_MIRROR)
DC_SHIFT = cython.declare(cython.int[256], DC_SHIFTS)  # type: ignore[misc, valid-type]
ABSENT: i64 = cython.declare(i64, NO_OPCODE)

HEADER_SIZES = cython.declare(cython.int[256], PAYLOAD_OFFSETS)  # type: ignore[misc, valid-type]


def walk(
    buffer: ByteArray, frames: FrameTable, layers: LayersTable, opcodes: OutArray, notes: OutArray, roce_port: i64
) -> int:
    """Returns what the batch holds, in the bits of wire/fabric.py."""
    data: Bytes = whole(buffer)
    codes: Bytes = whole(opcodes)
    noted: Bytes = whole(notes)
    contents: i64 = 0
    row: i64 = 0
    with cython.nogil:
        while row < frames.shape[0]:
            first: i64 = row
            frame: FrameRow = address(frames[row])
            if frame.link == LinkType.ETHERNET:
                row = walk_plain(data, frames, layers, codes, noted, first, roce_port)
            elif frame.link == LinkType.INFINIBAND:
                row = walk_local(data, frames, layers, codes, noted, first)
            if row > first:
                contents |= 1 << (u8(noted, first) & Note.FABRIC)
                if row == frames.shape[0]:
                    break
                frame = address(frames[row])
            prefetch_bytes(data, frame.offset + 8 * (frame.captured + 16))
            found: LayersRow = address(layers[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            put8(noted, row, _any_packet(packet, found, frame.link, frame.wire, roce_port))
            put8(codes, row, u8(packet, found.bth) if 0 <= found.bth < found.limit else ABSENT)
            contents |= 1 << found.fabric | TCP * (found.tcp >= 0) | MAD * (found.mad >= 0) | DC * (found.dc >= 0)
            contents |= CUT_BTH * (found.bth >= 0 and found.bth + 12 > frame.captured)
            row += 1
    return contents


@cython.cfunc
@cython.nogil
def _any_packet(packet: Bytes, found: LayersRow, link: i64, wire: i64, roce_port: i64) -> i64:
    """Returns its `Note`."""
    _forget_frame(found)
    found.gre = found.vxlan = found.geneve = found.lrh = found.l16b = found.grh = found.bth = found.dc = found.mad = -1
    found.payload = found.payload_len = found.icrc = found.vcrc = -1
    found.limit = size_of(packet)
    found.fabric = 0
    found.status = Status.SNAPPED if size_of(packet) < wire else 0
    if link in (LinkType.ETHERNET, LinkType.ERF_ETHERNET):
        _tunnels(packet, found, _ethernet(packet, found, 0, wire, roce_port), roce_port)
    elif link == LinkType.INFINIBAND:
        _infiniband(packet, found)
    else:
        _tunnels(packet, found, _other_link(packet, found, link, wire, roce_port), roce_port)
    if not found.fabric:
        return 0
    note: i64 = found.fabric | Note.SNAPPED * (found.status == Status.SNAPPED)
    note |= Note.HAS_ICRC * (0 <= found.icrc <= size_of(packet) - 4)
    note |= Note.FLAWED * (found.bth < 0 or not 0 <= found.payload <= found.limit)
    return note  # type: ignore[no-any-return]


@cython.cfunc
@cython.nogil
@cython.inline
def _forget_frame(found: LayersRow) -> i64:
    found.eth = found.service_vlan = found.vlan = found.ethertype = found.network = -1
    found.ip = found.ipv6 = found.udp = found.tcp = -1
    found.vlan_tags = 0
    return 0


@cython.cfunc
@cython.nogil
def _other_link(packet: Bytes, found: LayersRow, link: i64, wire: i64, roce_port: i64) -> i64:
    if link == LinkType.OPA_SNC:
        return _omni_path(packet, found)
    if link == LinkType.OPA_9B:
        return _opa_9b(packet, found, 0)
    if link in (LinkType.RAW_IP, LinkType.IPV4, LinkType.IPV6):
        return _bare_ip(packet, found, 0, wire, roce_port) if size_of(packet) else 0
    size: i64 = 16 if link == LinkType.SLL else 20 if link == LinkType.SLL2 else 44 if link == LinkType.IPOIB else 0
    if not 0 < size <= size_of(packet):
        return 0
    kind: i64 = be16(packet, 14 if link == LinkType.SLL else 0 if link == LinkType.SLL2 else 40)
    return _network(packet, found, kind, size, wire, roce_port)


@cython.cfunc
@cython.nogil
def _tunnels(packet: Bytes, found: LayersRow, inner: i64, roce_port: i64) -> i64:
    """`inner` is as tunnels.py gives it."""
    while 0 < inner >> 1 < size_of(packet):  # each tunnel takes bytes, so the record's size bounds their depth
        _forget_frame(found)
        # Mirrors cut what they wrap, so a short inner packet was snapped, whatever the wire length.
        if inner & 1:
            inner = _bare_ip(packet, found, inner >> 1, 1 << 30, roce_port)
        else:
            inner = _ethernet(packet, found, inner >> 1, 1 << 30, roce_port)
    return 0


@cython.cfunc
@cython.nogil
def _bare_ip(packet: Bytes, found: LayersRow, at: i64, wire: i64, roce_port: i64) -> i64:
    return _network(packet, found, 0x86DD if u8(packet, at) >> 4 == 6 else 0x0800, at, wire, roce_port)


@cython.cfunc
@cython.nogil
@cython.inline
def _ethernet(packet: Bytes, found: LayersRow, at: i64, wire: i64, roce_port: i64) -> i64:
    found.eth = at
    if at + 14 > size_of(packet):
        return 0
    return _network(packet, found, be16(packet, at + 12), at + 14, wire, roce_port)


@cython.cfunc
@cython.nogil
def _network(packet: Bytes, found: LayersRow, kind: i64, at: i64, wire: i64, roce_port: i64) -> i64:
    """What an EtherType announces. Returns a tunnel's inner packet as tunnels.py gives it, or zero."""
    while kind != 0x0800 and kind != 0x86DD:
        size: i64 = 2
        if kind == 0x88A8 and found.service_vlan < 0 and found.vlan < 0:
            found.service_vlan = at
        elif kind in (0x8100, 0x88A8, 0x9100):
            if found.vlan < 0:
                found.vlan = at
            found.vlan_tags += 1
        elif kind in (EtherType.MPLS, EtherType.MPLS_MULTICAST):
            inner: i64 = inside_mpls(packet, at)
            if not inner & 1:
                found.ethertype, found.network = kind, at
                return inner
            at = inner >> 1  # labels, like tags, leave the frame's addresses and priority in force
            kind = 0x86DD if u8(packet, at) >> 4 == 6 else 0x0800
            break
        else:
            size = shim_bytes(packet, kind, at)
            if not size:
                break
        if at + size + 2 > size_of(packet):
            return 0
        kind = be16(packet, at + size)
        at += size + 2
    found.ethertype = kind
    found.network = at

    protocol: i64
    end: i64
    header: Bytes = rest(packet, at)
    if kind == 0x0800:
        found.ip = at
        if size_of(header) < 20 or not 0x45 <= u8(header, 0) <= 0x4F or be16(header, 6) & 0x1FFF:
            return 0
        protocol = u8(header, 9)
        end = at + be16(header, 2)
        at += 4 * (u8(header, 0) & 15)
    elif kind == 0x86DD:
        found.ipv6 = at
        if size_of(header) < 40 or u8(header, 0) >> 4 != 6:
            return 0
        protocol = u8(header, 6)
        end = at + 40 + be16(header, 4)
        at += 40
        while protocol in (0, 43, 60) and at + 2 <= size_of(packet):  # hop-by-hop, routing, destination options
            protocol = u8(packet, at)
            at += 8 + 8 * u8(packet, at + 1)
    else:
        if kind == 0x8915:
            found.fabric = Fabric.ROCE_V1
            found.grh = at
            if size_of(header) >= 6:
                _transport(packet, found, at + 40, at + 40 + be16(header, 4), wire)
        return 0

    header = rest(packet, at)
    if protocol == 17:
        found.udp = at
        if size_of(header) < 4:
            return 0
        if be16(header, 2) == roce_port:
            found.fabric = Fabric.ROCE_V2
            if size_of(header) >= 6:
                # A switch that trims a packet mends the IP length and leaves UDP's.
                _transport(packet, found, at + 8, at + be16(header, 4), min(wire, end) if end > at else wire)
            return 0
        port: i64 = be16(header, 2)
        if port == TunnelPort.GENEVE:
            found.geneve = at + 8
        elif port in (TunnelPort.VXLAN, TunnelPort.VXLAN_GPE, TunnelPort.LINUX_VXLAN):
            found.vxlan = at + 8
        return inside_udp(packet, port, at + 8)
    if protocol == 6:
        found.tcp = at
        return 0
    if protocol == TunnelProtocol.GRE and size_of(header) >= 4:
        found.gre = at
    return inside_ip(packet, protocol, at)


@cython.cfunc
@cython.nogil
@cython.inline
def _transport(packet: Bytes, found: LayersRow, at: i64, end: i64, wire: i64) -> i64:
    """From the BTH on. By the length fields, the ICRC ends at `end`; the wire held bytes up to `wire`."""
    found.bth = at
    header: Bytes = rest(packet, at)
    opcode: i64 = u8(header, 0) if size_of(header) else ABSENT
    headers: i64 = HEADER_SIZES[opcode]
    if DC_SHIFT[opcode] and size_of(header) > 12 and u8(header, 12) and found.fabric <= Fabric.ROCE_V2:
        found.dc = at + 12
        headers += DC_SHIFT[opcode]
    if end < at + max(headers, 12) + 4:
        found.status = Status.MALFORMED
        return 0
    found.status = Status.SHORT if end > wire else Status.SNAPPED if end > size_of(packet) else 0
    found.limit = min(size_of(packet), end - 4)
    if end <= wire:
        found.icrc = end - 4
    if not headers or size_of(header) < 2:
        return 0
    length: i64 = end - 4 - at - headers - (u8(header, 1) >> 4 & (7 if found.fabric == Fabric.OPA_16B else 3))
    if length < 0:
        found.status = Status.MALFORMED
        return 0
    found.payload = at + headers
    found.payload_len = length
    if opcode >> 5 == 3 and size_of(header) >= 8 and _is_management(header):
        found.mad = at + headers
    return 0


@cython.cfunc
@cython.nogil
def _is_management(bth: Bytes) -> cython.bint:
    """To QP 0 or 1, or an answer from QP 1 under its well-known key."""
    if be32(bth, 4) & 0xFFFFFF <= 1:
        return True
    return size_of(bth) >= 20 and be32(bth, 16) == 1 and be32(bth, 12) >> 16 == 0x8001


@cython.cfunc
@cython.nogil
def _infiniband(packet: Bytes, found: LayersRow) -> i64:
    found.fabric = Fabric.INFINIBAND
    at: i64 = 0
    if size_of(packet) > 16 and u8(packet, 1) & 3 == 0 and be16(packet, 10) == MIRRORED:
        at = 16
    found.lrh = at
    if at + 6 > size_of(packet):
        return 0
    end: i64 = at + 4 * (be16(packet, at + 4) & 0x7FF)
    if end >= at + 8:
        found.vcrc = end
    # A record that is shorter than its LRH says is the capture's doing: no link passes such a packet.
    return _after_lrh(packet, found, at, end)


@cython.cfunc
@cython.nogil
def _after_lrh(packet: Bytes, found: LayersRow, at: i64, end: i64) -> i64:
    following: i64 = u8(packet, at + 1) & 3
    if following == 3:
        found.grh = at + 8
        return _transport(packet, found, at + 48, end, end)
    if following == 2:
        return _transport(packet, found, at + 8, end, end)
    if following == 1:
        found.ipv6 = at + 8
    found.payload = at + (8 if following else 12)
    found.payload_len = max(end - found.payload, -1)
    found.status = Status.MALFORMED if end < found.payload else Status.SNAPPED if end > size_of(packet) else 0
    return 0


@cython.cfunc
@cython.nogil
def _omni_path(packet: Bytes, found: LayersRow) -> i64:
    """After the snoop-and-capture header, whose PBC (outbound) or RHF (inbound) marks a bypass packet."""
    found.fabric = Fabric.OPA_9B
    if size_of(packet) < 16:
        return 0
    word: i64 = le32(packet, 8)
    direction: i64 = u8(packet, 1)
    if (direction == 0 and word >> 28 & 1) or (direction == 1 and word >> 12 & 7 == 4):
        return _opa_16b(packet, found, 16)
    return _opa_9b(packet, found, 16)


@cython.cfunc
@cython.nogil
def _opa_9b(packet: Bytes, found: LayersRow, at: i64) -> i64:
    found.fabric = Fabric.OPA_9B
    found.lrh = at
    if at + 6 > size_of(packet) or not u8(packet, at + 1) & 2:
        return 0
    return _after_lrh(packet, found, at, at + 4 * (be16(packet, at + 4) & 0xFFF))


@cython.cfunc
@cython.nogil
def _opa_16b(packet: Bytes, found: LayersRow, at: i64) -> i64:
    found.fabric = Fabric.OPA_16B
    if at + 8 > size_of(packet) or u8(packet, at + 7) >> 5 & 3 != 2:  # 8B and 10B have other layouts
        return 0
    found.l16b = at
    if at + 9 > size_of(packet):
        return 0
    end: i64 = at + 8 * (le32(packet, at) >> 20 & 0x7FF) - 1  # a tail byte follows the ICRC
    following: i64 = u8(packet, at + 8)
    if following == 0x09:
        _transport(packet, found, at + 16, end, end)
    elif following == 0x0A:
        found.grh = at + 16
        _transport(packet, found, at + 56, end, end)
    elif following == 0x08 and end >= at + 28:  # fabric management: two QP numbers, then the MAD
        found.mad = found.payload = at + 24
        found.payload_len = end - 4 - found.mad
        found.icrc = end - 4
        found.limit = min(size_of(packet), end - 4)
    return 0
