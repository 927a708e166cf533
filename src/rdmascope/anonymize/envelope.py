"""Kernel: copy Ethernet, IP, UDP, TCP and tunnel headers at every depth, and mend the checksums on the way out.

The decoder keeps only the innermost of these, so this walks them again. What they carry must be in the copy already.
"""

import cython
import numpy as np
from cython import address

from rdmascope.decode import crc

if not cython.compiled:
    from rdmascope.anonymize.checksums import mend_fcs, mend_icrc, mend_sum, mend_vcrc
    from rdmascope.anonymize.pseudonyms import Replaced
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.batch import LinkType
    from rdmascope.decode.tunnels import inside_ip, inside_mpls, inside_udp, shim_bytes
    from rdmascope.kernel.native import Bytes, IntArray, address, be16, i64, put8, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.link import EtherType
    from rdmascope.wire.tunnel import GreType, TunnelPort, TunnelProtocol

DEEPEST: i64 = cython.declare(i64, 16)  # tunnels in tunnels; what lies deeper is wiped


class Envelope:
    """Methods that walk a layer return where it ends by its length field, or zero if it has none."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._storage = np.zeros(crc.SCRATCH_BYTES, np.uint8)
        self._scratch = whole(self._storage)

    def copy(self, frames: FrameTable, layers: LayersTable, ipoib: IntArray, ethernet: IntArray) -> None:
        """The last two give where a payload that carries another network starts, or -1."""
        row: i64
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            self._found, self._depth = found, 0
            self._scribe.open(row, frame.captured)
            if found.lrh >= 0 or found.l16b >= 0:
                self._fabric(row, ipoib[row], ethernet[row])
                self._scribe.open(row, frame.captured)
                mend_icrc(self._scribe, found, self._scratch)
                mend_vcrc(self._scribe, found)
            elif frame.link in (LinkType.ETHERNET, LinkType.ERF_ETHERNET):
                if self._ethernet(0) <= frame.captured - 4:
                    mend_fcs(self._scribe)
            else:
                self._link(frame.link)

    def _link(self, link: i64) -> i64:
        if link in (LinkType.RAW_IP, LinkType.IPV4, LinkType.IPV6):
            return self._inner(1)
        size: i64 = 16 if link == LinkType.SLL else 20 if link == LinkType.SLL2 else 44 if link == LinkType.IPOIB else 0
        if not 0 < size <= size_of(self._scribe.packet):
            return 0
        return self._network(be16(self._scribe.packet, 14 if size == 16 else 0 if size == 20 else 40), size)

    def _fabric(self, row: i64, ipoib: i64, ethernet: i64) -> i64:
        found: LayersRow = self._found
        self._scribe.open(row, found.limit)
        if found.lrh == 16 and found.vcrc >= 0:  # the raw packet that a mirror wraps it in
            self._scribe.keep(0, 12)
        if found.ipv6 >= 0:
            return self._ipv6(found.ipv6)
        if 0 <= ipoib <= found.limit - 4:
            return self._network(be16(self._scribe.packet, ipoib), ipoib + 4)
        return self._ethernet(ethernet) if ethernet >= 0 else 0

    def _inner(self, inner: i64) -> i64:
        """`inner` is as tunnels.py gives it."""
        at: i64 = inner >> 1
        self._depth += 1
        if not inner or at >= size_of(self._scribe.packet) or self._depth > DEEPEST:
            return 0
        if not inner & 1:
            return self._ethernet(at)
        return self._ipv6(at) if u8(self._scribe.packet, at) >> 4 == 6 else self._ipv4(at)

    def _ethernet(self, at: i64) -> i64:
        self._scribe.address(Replaced.MAC, at, 6)
        self._scribe.address(Replaced.MAC, at + 6, 6)
        if at + 14 > size_of(self._scribe.packet):
            return 0
        self._scribe.keep(at + 12, 2)
        return self._network(be16(self._scribe.packet, at + 12), at + 14)

    def _network(self, kind: i64, at: i64) -> i64:
        packet: Bytes = self._scribe.packet
        while kind != EtherType.IPV4 and kind != EtherType.IPV6:
            if kind in (EtherType.MPLS, EtherType.MPLS_MULTICAST):
                self._labels(at)
                return self._inner(inside_mpls(packet, at))
            if kind == EtherType.ROCE and at == self._found.grh:
                return mend_icrc(self._scribe, self._found, self._scratch)
            is_vlan: cython.bint = kind in (EtherType.VLAN, EtherType.SERVICE_VLAN, EtherType.OLD_SERVICE_VLAN)
            size: i64 = 2 if is_vlan else shim_bytes(packet, kind, at)
            self._scribe.keep(at, min(size, 4))
            if not size or at + size + 2 > size_of(packet):
                return 0
            self._scribe.keep(at + size, 2)
            kind = be16(packet, at + size)
            at += size + 2
        return self._ipv4(at) if kind == EtherType.IPV4 else self._ipv6(at)

    def _labels(self, at: i64) -> i64:
        """Only a stack that ends, and after which the decoder found a packet."""
        end: i64 = inside_mpls(self._scribe.packet, at) >> 1
        while at + 4 <= end:
            self._scribe.keep(at, 4)
            at = end if u8(self._scribe.packet, at + 2) & 1 else at + 4
        return 0

    def _ipv4(self, at: i64) -> i64:
        packet: Bytes = self._scribe.packet
        if at >= size_of(packet) or not 0x45 <= u8(packet, at) <= 0x4F:
            return 0
        self._scribe.keep(at, 10)
        self._scribe.address(Replaced.IPV4, at + 12, 4)
        self._scribe.address(Replaced.IPV4, at + 16, 4)
        if at + 20 > size_of(packet):
            return 0
        following: i64 = at + 4 * (u8(packet, at) & 15)
        end: i64 = at + be16(packet, at + 2) if be16(packet, at + 2) else size_of(packet)  # zero under TSO
        if not be16(packet, at + 6) & 0x1FFF:
            self._protocol(u8(packet, at + 9), following, end, at + 12, 8)
        mend_sum(self._scribe, at + 10, at, following, 0, 0, 0)
        return end

    def _ipv6(self, at: i64) -> i64:
        packet: Bytes = self._scribe.packet
        if at >= size_of(packet) or u8(packet, at) >> 4 != 6:
            return 0
        self._scribe.keep(at, 8)
        self._scribe.address(Replaced.GID, at + 8, 16)
        self._scribe.address(Replaced.GID, at + 24, 16)
        if at + 40 > size_of(packet):
            return 0
        protocol: i64 = u8(packet, at + 6)
        following: i64 = at + 40
        while protocol in (0, 43, 60) and following + 2 <= size_of(packet):
            self._scribe.keep(following, 2)
            protocol = u8(packet, following)
            following += 8 + 8 * u8(packet, following + 1)
        end: i64 = at + 40 + be16(packet, at + 4)
        self._protocol(protocol, following, end, at + 8, 32)
        return end

    def _protocol(self, protocol: i64, at: i64, end: i64, hosts: i64, size: i64) -> i64:
        if protocol == 17:
            self._udp(at)
            return mend_sum(self._scribe, at + 6, at, end, hosts, size, protocol)
        if protocol == 6:
            self._tcp(at)
            return mend_sum(self._scribe, at + 16, at, end, hosts, size, protocol)
        if protocol in (1, 58):  # ICMP: only its type and code, as it quotes other packets
            self._scribe.keep(at, 2)
            return mend_sum(self._scribe, at + 2, at, end, hosts, size * (protocol == 58), protocol * (protocol == 58))
        if protocol == TunnelProtocol.GRE:
            return self._gre(at, end)
        if protocol == TunnelProtocol.MPLS:
            self._labels(at)
        return self._inner(inside_ip(self._scribe.packet, protocol, at))

    def _udp(self, at: i64) -> i64:
        packet: Bytes = self._scribe.packet
        self._scribe.keep(at, 6)
        if at == self._found.udp and self._found.fabric:
            return mend_icrc(self._scribe, self._found, self._scratch)
        port: i64 = be16(packet, at + 2) if at + 8 <= size_of(packet) else 0
        at += 8
        inner: i64 = inside_udp(packet, port, at)
        if not inner:
            return 0
        if port == TunnelPort.MPLS:
            self._labels(at)
        elif port == TunnelPort.TZSP:  # its tags become padding
            self._scribe.keep(at, 4)
            self._scribe.keep((inner >> 1) - 1, 1)
        else:
            self._scribe.keep(at, 7)
            if port == TunnelPort.VXLAN_GPE and inner >> 1 > at + 8:
                self._labels(at + 8)
            elif port == TunnelPort.GENEVE and be16(packet, at + 2) == EtherType.MPLS:
                self._labels(at + 8 + 4 * (u8(packet, at) & 63))
        return self._inner(inner)

    def _tcp(self, at: i64) -> i64:
        """Of the options: MSS, window scale, SACK and timestamps. The others become padding."""
        packet: Bytes = self._scribe.packet
        self._scribe.keep(at, 16)
        if at + 20 > size_of(packet):
            return 0
        end: i64 = min(at + 4 * (u8(packet, at + 12) >> 4), size_of(packet))
        at += 20
        while at < end and u8(packet, at):
            kind: i64 = u8(packet, at)
            size: i64 = 1 if kind == 1 or at + 1 == end else max(2, u8(packet, at + 1))
            if (kind == 5 and size % 8 == 2) or kind << 8 | size in (0x204, 0x303, 0x402, 0x80A):
                self._scribe.keep(at, min(size, end - at))
            else:
                index: i64
                for index in range(at, min(at + size, end)):
                    put8(self._scribe.out, index, 1)
            at += size
        return 0

    def _gre(self, gre: i64, end: i64) -> i64:
        packet: Bytes = self._scribe.packet
        self._scribe.keep(gre, 4)
        inner: i64 = inside_ip(packet, TunnelProtocol.GRE, gre)
        if not inner:
            return 0
        flags: i64 = u8(packet, gre)
        kind: i64 = be16(packet, gre + 2)
        at: i64 = gre + 4 + 4 * (flags >> 7)
        size: i64 = 4 * ((flags >> 5 & 1) + (flags >> 4 & 1))  # the key and the sequence number
        if kind == EtherType.MPLS:
            self._labels(at + size)
        size += 12 if kind == GreType.ERSPAN_III else 8 if kind == GreType.ERSPAN and flags & 0x10 else 0
        self._scribe.keep(at, size)
        self._inner(inner)
        return mend_sum(self._scribe, gre + 4, gre, end, 0, 0, 0) if flags >> 7 else 0
