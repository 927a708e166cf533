"""Hex does not say which header it starts with. This tells from the bytes, and rebuilds a missing link header."""

import struct
from typing import NamedTuple

from rdmascope.batch import LinkType
from rdmascope.formats.framer import Damage
from rdmascope.formats.text.heading import Heading
from rdmascope.wire.link import EtherType

SHORTEST_FRAME = 60
FCS_BYTES = 4

_TAGS = (EtherType.VLAN, EtherType.SERVICE_VLAN, EtherType.OLD_SERVICE_VLAN)
_WITHOUT_LENGTH = (
    EtherType.LLDP, EtherType.MPLS, EtherType.CISCO_METADATA, EtherType.VN_TAG, EtherType.E_TAG, EtherType.ARISTA
)  # fmt: skip
_ERF_HEADER = 16


class Packet(NamedTuple):
    link: LinkType
    octets: bytes
    wire: int


class Start(NamedTuple):
    """`link` is None if the bytes start after the link header, with what `ethertype` names."""

    link: LinkType | None
    length: int  # of the whole packet by its own headers; 0 if they do not say
    ethertype: int = 0


def _word(raw: bytes, at: int) -> int:
    return int.from_bytes(raw[at : at + 2]) if at + 2 <= len(raw) else -1


def _end(ethertype: int, raw: bytes, at: int) -> int | None:
    """Where the packet that an EtherType announces ends: 0 if it does not say, None if no such packet is there."""
    while ethertype in _TAGS:
        ethertype, at = _word(raw, at + 2), at + 4
    head = raw[at : at + 8]
    if len(head) < 2:
        return None
    if ethertype == EtherType.IPV4 and 0x45 <= head[0] <= 0x4F:
        return at + _word(head, 2) if _word(head, 2) >= 20 else 0
    if ethertype in (EtherType.IPV6, EtherType.ROCE) and head[0] >> 4 == 6:
        return at + 40 + _word(head, 4) if len(head) >= 6 else 0
    if ethertype == EtherType.ARP and head[2:4] == b"\x08\x00":
        return at + 28
    if ethertype == EtherType.MAC_CONTROL and head[:2] in (b"\0\1", b"\1\1"):
        return at + 46
    return 0 if ethertype in _WITHOUT_LENGTH else None


def _framed(raw: bytes) -> Start | None:
    """The cooked headers have a hardware type and an address length where Ethernet has addresses."""
    if _word(raw, 2) == 0 and 0 < _word(raw, 8) < 1024 and (end := _end(_word(raw, 0), raw, 20)) is not None:
        return Start(LinkType.SLL2, end)
    if 0 <= _word(raw, 0) <= 4 and _word(raw, 4) <= 32 and (end := _end(_word(raw, 14), raw, 16)) is not None:
        return Start(LinkType.SLL, end)
    end = _end(_word(raw, 12), raw, 14)
    return None if end is None else Start(LinkType.ETHERNET, end)


def _bare(raw: bytes) -> Start | None:
    if len(raw) < 10:
        return None
    if 0x45 <= raw[0] <= 0x4F and raw[6] < 0x80 and _word(raw, 2) >= max(20, min(len(raw) - 32, 1500)):
        return Start(None, _word(raw, 2), EtherType.IPV4)
    if raw[0] >> 4 == 6 and raw[6] in (0, 6, 17, 0x1B, 43, 44, 47, 58, 60) and _word(raw, 4) + 72 >= len(raw):
        return Start(None, 40 + _word(raw, 4), EtherType.ROCE if raw[6] == 0x1B else EtherType.IPV6)
    return Start(None, 28, EtherType.ARP) if raw.startswith(b"\0\1\x08\0\6\4") else None


def _tagged(raw: bytes) -> Start | None:
    """Old versions of tcpdump start the hex inside the VLAN tag."""
    end = _end(EtherType.VLAN, raw, 0)
    return Start(None, end, EtherType.VLAN) if end else None


def _infiniband(raw: bytes) -> Start | None:
    if len(raw) < 12 or raw[0] & 15 or raw[1] & 14 != 2 or raw[4] >> 3:
        return None
    length, routed = 4 * _word(raw, 4) + 2, raw[1] & 1
    follows = raw[8] >> 4 == 6 and raw[14:15] in (b"", b"\x1b") if routed else not raw[9] & 15
    return Start(LinkType.INFINIBAND, length) if follows and max(26, len(raw) - 8) <= length else None


def _has_ip_checksum(raw: bytes) -> bool:
    size = 4 * (raw[0] & 15)
    return raw[0] >> 4 == 4 and len(raw) >= size and not int.from_bytes(raw[:size]) % 0xFFFF


def recognise(raw: bytes) -> Start | None:
    framed, bare = _framed(raw), _bare(raw)
    if not (framed and bare):
        return framed or _tagged(raw) or bare or _infiniband(raw)
    if _has_ip_checksum(raw):
        return bare
    fitting = [start for start in (framed, bare) if start.length in (len(raw), len(raw) - FCS_BYTES)]
    if len(fitting) == 1:
        return fitting[0]
    if _has_ip_checksum(raw[14:]) or (len(raw) >= 20 and bare.ethertype == EtherType.IPV4):
        return framed
    raise Damage("these bytes may start with an Ethernet header or with an IP header; dump with tcpdump -e")


def _cooked(ethertype: int, raw: bytes, length: int, source: bytes = b"") -> Packet:
    """Linux's cooked header claims no addresses, and no absence of a VLAN tag."""
    header = struct.pack(">HHH8sH", 3, 1, len(source), source, ethertype)
    return Packet(LinkType.SLL, header + raw, len(header) + length)


def undecoded(raw: bytes) -> Packet:
    return _cooked(0, raw, len(raw))


def _under_ethernet_heading(raw: bytes, heading: Heading) -> Packet | None:
    addresses, tags, named = heading.addresses, heading.tags, heading.ethertypes
    if raw[:12] == addresses or (not addresses and _framed(raw)):
        return Packet(LinkType.ETHERNET, raw, heading.wire or _end(_word(raw, 12), raw, 14) or 0)
    addresses = addresses or bytes(12)
    outermost = (named[0] if named and named[0] in _TAGS else EtherType.VLAN).to_bytes(2)
    if tags and (start := _tagged(raw)) and (_word(raw, 0) ^ _word(tags[0], 0)) & 0xFFF == 0:
        if raw[:2] != tags[0]:
            raise Damage(f"the hex has VLAN priority {raw[0] >> 5}, and the line above it {tags[0][0] >> 5}")
        return Packet(LinkType.ETHERNET, addresses + outermost + raw, heading.wire or 14 + start.length)
    start = _bare(raw)
    ethertype = named[-1] if named and named[-1] not in _TAGS else start and start.ethertype
    if not ethertype or (ethertype in (EtherType.IPV4, EtherType.IPV6, EtherType.ROCE) and not start):
        return None
    length = _end(ethertype, raw, 0) or len(raw)
    # Without -e, tcpdump still prints the addresses of a RoCE v1 frame, but not its tag.
    if ethertype == EtherType.ROCE and not tags and (heading.wire or 0) > 14 + length:
        return _cooked(ethertype, raw, length, addresses[6:])
    header = addresses + (outermost + EtherType.VLAN.to_bytes(2).join(tags) if tags else b"") + ethertype.to_bytes(2)
    return Packet(LinkType.ETHERNET, header + raw, heading.wire or len(header) + length)


def packet_of(raw: bytes, heading: Heading) -> Packet | None:
    """None if the bytes start with no header that is known."""
    if heading.describes_ethernet and (packet := _under_ethernet_heading(raw, heading)):
        return packet
    if "MPCP" in heading.text and not _framed(raw):
        return _cooked(EtherType.MAC_CONTROL, raw, len(raw))
    if raw[8:9] == b"\x15" and _word(raw, 10) >= len(raw) and (inner := _infiniband(raw[_ERF_HEADER:])):
        return Packet(LinkType.INFINIBAND, raw[_ERF_HEADER:][: inner.length], inner.length)
    if not (start := recognise(raw)):
        return None
    if start.link is None:
        return _cooked(start.ethertype, raw, start.length)
    return Packet(start.link, raw, heading.wire or start.length)
