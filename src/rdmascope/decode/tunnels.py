"""Kernel: step over what switches and clouds wrap a packet in.

Each `inside_` function returns twice the offset of the inner packet, plus one if that starts with IP and not with
Ethernet; or zero if there is none.
"""

import cython

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, be16, i64, size_of, u8
    from rdmascope.wire.link import EtherType
    from rdmascope.wire.tunnel import GreType, TunnelPort, TunnelProtocol


def shim_bytes(packet: Bytes, kind: i64, at: i64) -> i64:
    """The size of a tag that stands between this EtherType and the next one. Zero if it announces no such tag."""
    if kind == EtherType.VN_TAG:
        return 4
    if kind == EtherType.E_TAG:
        return 6
    if at + 4 > size_of(packet):
        return 0
    if kind == EtherType.CISCO_METADATA:
        return 2 + 4 * u8(packet, at + 1)
    if kind == EtherType.ARISTA and be16(packet, at) == 1:  # a time stamp, of 64 bits or of 48
        return 10 if u8(packet, at + 3) >> 4 == 2 else 12
    return 0


def inside_udp(packet: Bytes, port: i64, at: i64) -> i64:
    if at + 8 > size_of(packet):
        return 0
    if port in (TunnelPort.VXLAN, TunnelPort.LINUX_VXLAN):
        return 2 * (at + 8)
    if port == TunnelPort.VXLAN_GPE:
        following: i64 = u8(packet, at + 3) if u8(packet, at) & 4 else 3
        if following == 5:
            return inside_mpls(packet, at + 8)
        return 2 * (at + 8) + (following != 3) if 1 <= following <= 3 else 0
    if port == TunnelPort.GENEVE and not u8(packet, at) >> 6:
        return _by_type(packet, be16(packet, at + 2), at + 8 + 4 * (u8(packet, at) & 63))
    if port == TunnelPort.MPLS:
        return inside_mpls(packet, at)
    return _inside_tzsp(packet, at) if port == TunnelPort.TZSP else 0


def inside_ip(packet: Bytes, protocol: i64, at: i64) -> i64:
    if protocol in (TunnelProtocol.IPV4, TunnelProtocol.IPV6):
        return 2 * at + 1
    if protocol == TunnelProtocol.ETHERNET:
        return 2 * at
    if protocol == TunnelProtocol.MPLS:
        return inside_mpls(packet, at)
    return _inside_gre(packet, at) if protocol == TunnelProtocol.GRE and at + 4 <= size_of(packet) else 0


def inside_mpls(packet: Bytes, at: i64) -> i64:
    """Nothing says what follows the labels: IP, or a pseudowire's frame with or without a control word."""
    while at + 4 < size_of(packet) and not u8(packet, at + 2) & 1:
        at += 4
    at += 4
    if at + 8 > size_of(packet):
        return 0
    first: i64 = u8(packet, at)
    if first >> 4 == 0 and _is_frame(packet, at + 4):
        return 2 * (at + 4)
    # An address may start like IP. But where a frame has its EtherType, IP has an address that is hardly ever one.
    if _is_frame(packet, at) and be16(packet, at + 12) != 0x0806:
        return 2 * at
    return 2 * at + 1 if first >> 4 == 4 or first >> 4 == 6 else 0


@cython.cfunc
@cython.nogil
def _by_type(packet: Bytes, kind: i64, at: i64) -> i64:
    if kind == EtherType.MPLS:
        return inside_mpls(packet, at)
    return 2 * at + 1 if kind in (EtherType.IPV4, EtherType.IPV6) else 2 * at if kind == GreType.BRIDGED else 0


@cython.cfunc
@cython.nogil
def _inside_tzsp(packet: Bytes, at: i64) -> i64:
    """Version 1, a packet that was received or is to be sent, Ethernet; and then tags up to the one that ends them."""
    if u8(packet, at) != 1 or u8(packet, at + 1) > 1 or be16(packet, at + 2) != 1:
        return 0
    at += 4
    while at + 2 <= size_of(packet) and u8(packet, at) != 1:
        at += 2 + u8(packet, at + 1) if u8(packet, at) else 1
    return 2 * (at + 1)


@cython.cfunc
@cython.nogil
def _inside_gre(packet: Bytes, gre: i64) -> i64:
    flags: i64 = u8(packet, gre)
    kind: i64 = be16(packet, gre + 2)
    at: i64 = gre + 4 + 4 * ((flags >> 7) + (flags >> 5 & 1) + (flags >> 4 & 1))
    if kind == GreType.ERSPAN:
        at += 8 if flags & 0x10 else 0  # type I has no sequence number and no header
    elif kind == GreType.ERSPAN_III and at + 12 <= size_of(packet):
        bare_ip: cython.bint = u8(packet, at + 10) >> 2 & 31 == 2
        at += 20 if u8(packet, at + 11) & 1 else 12
        if bare_ip:
            return 2 * at + 1
    elif kind == GreType.NVIDIA_MIRROR:
        at += 22
    elif kind != GreType.BRIDGED:
        return _by_type(packet, kind, at)
    # Several switch chips put 12 bytes of their own first.
    return 2 * (at + 12 if not _is_frame(packet, at) and _is_frame(packet, at + 12) else at)


@cython.cfunc
@cython.nogil
def _is_frame(packet: Bytes, at: i64) -> cython.bint:
    if at + 15 > size_of(packet):
        return False
    kind: i64 = be16(packet, at + 12)
    version: i64 = u8(packet, at + 14) >> 4
    if kind == 0x0800:
        return version == 4
    return version == 6 if kind in (0x86DD, 0x8915) else kind in (0x8100, 0x88A8, 0x9100, 0x0806, 0x8808, 0x88CC)
