"""Field values to the bytes of a packet, from the same declarations that decode it."""

import ipaddress
import operator
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rdmascope.batch import LinkType
from rdmascope.decode import catalog
from rdmascope.decode.catalog import Entry
from rdmascope.errors import RdmascopeError
from rdmascope.layout import Field, Header, Is, Place
from rdmascope.wire.ip import IPV4, IPV6, UDP
from rdmascope.wire.link import ETHERNET, VLAN, EtherType
from rdmascope.wire.mad.common import MAD
from rdmascope.wire.numbers import ROCE_PORT
from rdmascope.wire.opcodes import OPCODE_NAMES, OPCODES
from rdmascope.wire.transport import BTH, EXTENSIONS, GRH, ICRC, LRH, VCRC

MAD_BYTES = 256
_RC_SEND_ONLY, _UD_SEND_ONLY = 0x04, 0x64
_SUBNET_CLASSES = (0x01, 0x81)

_USUAL: dict[str, int | bytes] = {
    "eth.src": 0x02_00_00_00_00_01, "eth.dst": 0x02_00_00_00_00_02,
    "ip.version": 4, "ip.ihl": 5, "ip.flags.df": 1, "ip.ttl": 64, "ip.proto": 17,
    "ip.src": int(ipaddress.ip_address("192.0.2.1")), "ip.dst": int(ipaddress.ip_address("192.0.2.2")),
    "ipv6.version": 6, "ipv6.nxt": 17, "ipv6.hlim": 64,
    "ipv6.src": ipaddress.ip_address("2001:db8::1").packed, "ipv6.dst": ipaddress.ip_address("2001:db8::2").packed,
    "udp.srcport": 49152, "udp.dstport": ROCE_PORT,
    "lrh.slid": 1, "lrh.dlid": 2,
    "grh.ipver": 6, "grh.nxthdr": 0x1B, "grh.hoplmt": 64,
    "grh.sgid": ipaddress.ip_address("fe80::1").packed, "grh.dgid": ipaddress.ip_address("fe80::2").packed,
    "bth.opcode": _RC_SEND_ONLY, "bth.p_key": 0xFFFF,
    "mad.baseversion": 1,
}  # fmt: skip

# What a switch may change, and so what the ICRC reads as ones.
_VARIANT = {
    LRH: ("vl",),
    GRH: ("tclass", "flowlabel", "hoplmt"),
    IPV4: ("dsfield", "ttl", "checksum"),
    IPV6: ("tclass", "flow", "hlim"),
    UDP: ("checksum",),
}
_BTH_VARIANT_BYTE = 4


@dataclass
class _Draft:
    """The values that were asked for. Whatever they leave open takes a default, so a given length or CRC wins."""

    given: dict[Entry, Any]
    defaults: dict[str, int | bytes] = field(default_factory=lambda: dict(_USUAL))
    packed: dict[Header, bytes] = field(default_factory=dict)
    needs: dict[Header, list[Is]] = field(default_factory=dict)  # what must hold for a header to stand where it does

    def names(self, header: Header) -> bool:
        """A name that several headers share, such as ip.version, stands for the first."""
        return any(entry.sources[0][0] is header for entry in self.given)

    def value(self, name: str) -> Any:
        return self.given.get(catalog.FIELDS[name], self.defaults.get(name, 0))

    def assume(self, condition: Is | None) -> None:
        if condition and condition.values:
            self.defaults.setdefault(condition.name, min(condition.values))

    def pack(self, header: Header, **computed: int) -> bytes:
        """A given value overwrites a default, and a part overwrites its whole."""
        defaults = self.defaults | {f"{header.name}.{name}": value for name, value in computed.items()}
        raw = bytearray(header.size)
        for name, member in header.named.items():
            if (value := defaults.get(f"{header.name}.{name}")) is not None:
                _put(raw, member, value)
        asked = [(entry, member) for entry in self.given for source, member in entry.sources if source is header]
        for entry, member in sorted(asked, key=lambda pair: pair[1].part):
            _put(raw, member, self.given[entry])
        self.packed[header] = bytes(raw)
        return self.packed[header]

    def holds(self, entry: Entry) -> bool:
        """Whether a reader will find this field in what was packed."""
        return any(
            header in self.packed and all(map(self._meets, [member.when, *self.needs.get(header, ())]))
            for header, member in entry.sources
        )

    def _meets(self, condition: Is | None) -> bool:
        if condition is None:
            return True
        sources = catalog.FIELDS[condition.name].sources
        found = [member.read(self.packed[header]) for header, member in sources if header in self.packed]
        return not found or any(value in condition.values for value in found)


def encode(values: Mapping[Entry, Any], payload: bytes) -> tuple[LinkType, bytes]:
    """`values` holds ints, bytes for spans, and lists for arrays. The headers that they name choose the fabric."""
    draft = _Draft(dict(values))
    for entry in values:
        draft.assume(entry.field.when)
    transport = _transport(draft, payload)
    if draft.names(LRH):
        link, packet = LinkType.INFINIBAND, _infiniband(draft, transport)
    else:
        link, packet = LinkType.ETHERNET, _ethernet(draft, transport)
    if misfits := [entry.name for entry in values if not draft.holds(entry)]:
        opcode = draft.value("bth.opcode")
        raise RdmascopeError(
            f"cannot build {misfits[0]} into this packet: "
            f"it does not go with the other fields, or with opcode {OPCODE_NAMES.get(opcode, opcode)}"
        )
    return link, packet


def _put(raw: bytearray, member: Field, value: Any) -> None:
    if isinstance(value, bytes):
        padded = value.ljust(member.bits // 8, b"\0")
        raw[member.at // 8 : member.at // 8 + len(padded)] = padded
        return
    size, number = len(raw), int.from_bytes(raw, "big")
    for at, element in zip(member.element_bits, value if isinstance(value, list) else [value], strict=False):
        if element >> member.bits + (member.high.bits if member.high else 0):
            raise RdmascopeError(f"{member.name} would be {element:,}, which does not fit its {member.bits} bits")
        number = number & ~member.place(-1, size, at) | member.place(element, size, at)
    raw[:] = number.to_bytes(size, "big")


def _transport(draft: _Draft, payload: bytes) -> bytes:
    """From the BTH to the padding."""
    if inside := _inside_mad(draft):
        payload = _mad(draft, inside, payload)
    pad = -len(payload) % 4
    opcode = OPCODES.get(draft.value("bth.opcode"))
    extensions = [draft.pack(EXTENSIONS[name]) for name in (opcode.headers if opcode else ())]
    return b"".join([draft.pack(BTH, padcnt=pad), *extensions, payload, bytes(pad)])


def _way_from_mad(header: Header | str) -> list[Place] | None:
    """The places that lead from the common MAD header to this one, if all of them are at fixed offsets."""
    if header is MAD:
        return []
    for place in catalog.PLACES_OF[header] if isinstance(header, Header) else ():
        if isinstance(place.offset, int) and (way := _way_from_mad(place.parent)) is not None:
            return [*way, place]
    return None


def _inside_mad(draft: _Draft) -> dict[Header, int]:
    """The MAD's headers with their offsets, parents first. Naming one sets the class and attribute that it needs."""
    offsets: dict[Header, int] = {}
    for entry in sorted(draft.given, key=lambda entry: len(entry.sources)):
        ways = [way for header, _ in entry.sources if (way := _way_from_mad(header)) is not None]
        if not ways or any(header in offsets for header, _ in entry.sources):
            continue
        at = offsets[MAD] = 0
        conditions: list[Is] = []
        for place in ways[0]:
            assert isinstance(place.offset, int)
            at = offsets[place.header] = at + place.offset
            conditions = draft.needs[place.header] = [*conditions, *place.when]
        for condition in conditions:
            draft.assume(condition)
    return offsets


def _mad(draft: _Draft, headers: dict[Header, int], payload: bytes) -> bytes:
    management_class = draft.value("mad.mgmtclass")
    qp = int(management_class not in _SUBNET_CLASSES)
    draft.defaults |= {"bth.opcode": _UD_SEND_ONLY, "bth.destqp": qp, "deth.srcqp": qp, "deth.q_key": 0x80010000 * qp}
    draft.defaults |= {"lrh.vl": 0 if qp else 15, "mad.classversion": 2 if management_class in (0x03, 0x07) else 1}
    draft.defaults.setdefault("mad.method", 0x03 if management_class == 0x07 else 0x01)  # the CM sends; the rest get
    if payload and len(headers) > 1:
        raise RdmascopeError("a payload would overwrite the MAD's own fields; give one or the other")
    mad = bytearray(bytes(MAD.size) + payload).ljust(MAD_BYTES, b"\0")
    for header, at in headers.items():
        raw = draft.pack(header)
        held = mad[at : at + len(raw)].ljust(len(raw), b"\0")
        mad[at : at + len(raw)] = bytes(map(operator.or_, held, raw))  # a directed route shares the common header
    if len(mad) > MAD_BYTES:
        raise RdmascopeError(f"a MAD holds {MAD_BYTES} bytes, and this one would have {len(mad)}")
    return bytes(mad)


def _with_icrc(draft: _Draft, headers: dict[Header, bytes], transport: bytes) -> bytes:
    covered = [] if list(headers) == [LRH] else [b"\xff" * LRH.size]
    for header, raw in headers.items():
        if header is not LRH or not covered:
            ones = sum(header[name].place(-1, header.size) for name in _VARIANT[header])
            covered.append((int.from_bytes(raw, "big") | ones).to_bytes(header.size, "big"))
    covered += [transport[:_BTH_VARIANT_BYTE], b"\xff", transport[_BTH_VARIANT_BYTE + 1 :]]
    crc = int.from_bytes(struct.pack("<I", zlib.crc32(b"".join(covered))), "big")
    return b"".join([*headers.values(), transport, draft.pack(ICRC, crc=crc)])


def _infiniband(draft: _Draft, transport: bytes) -> bytes:
    size = len(transport) + ICRC.size
    routed = {GRH: draft.pack(GRH, paylen=size)} if draft.names(GRH) else {}
    words = (LRH.size + GRH.size * len(routed) + size) // 4
    packet = _with_icrc(draft, {LRH: draft.pack(LRH, lnh=3 if routed else 2, pktlen=words)} | routed, transport)
    crc = 0xFFFF
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xD008 * (crc & 1)
    return packet + draft.pack(VCRC, crc=int.from_bytes(struct.pack("<H", crc ^ 0xFFFF), "big"))


def _ethernet(draft: _Draft, transport: bytes) -> bytes:
    size = len(transport) + ICRC.size
    if draft.names(GRH):
        ethertype, packet = EtherType.ROCE, _with_icrc(draft, {GRH: draft.pack(GRH, paylen=size)}, transport)
    else:
        size += UDP.size
        udp = {UDP: draft.pack(UDP, length=size)}  # RoCE v2 leaves the UDP checksum zero, over IPv6 too
        if draft.names(IPV6):
            ethertype, network = EtherType.IPV6, {IPV6: draft.pack(IPV6, plen=size)}
        else:
            checksum = -sum(struct.unpack(">10H", draft.pack(IPV4, len=IPV4.size + size))) % 0xFFFF
            ethertype, network = EtherType.IPV4, {IPV4: draft.pack(IPV4, len=IPV4.size + size, checksum=checksum)}
        packet = _with_icrc(draft, network | udp, transport)
    if draft.names(VLAN):
        return draft.pack(ETHERNET, type=EtherType.VLAN) + draft.pack(VLAN, etype=ethertype) + packet
    return draft.pack(ETHERNET, type=ethertype) + packet
