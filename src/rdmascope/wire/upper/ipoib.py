"""IP over InfiniBand, on the wire and as Linux captures it, and ARP."""

from rdmascope.batch import LinkType
from rdmascope.layout import Field, Header, Is, Kind, Place, Reserved
from rdmascope.wire import ip
from rdmascope.wire.link import EtherType, ethertype
from rdmascope.wire.upper.services import Part

IPOIB = Header("ipoib", "IP over InfiniBand", 4, "RFC 4391", (
    ethertype("type", 0),
    Field("reserved", 16, 16, "Reserved"),
))  # fmt: skip

_SENT, _RECEIVED = Is("ipoib.grh.ipver", [0]), Is("ipoib.grh.ipver", [6])
PSEUDO_HEADER = Header("ipoib", "IPoIB capture header", 40, "LINKTYPE_IPOIB", (
    Field("grh.ipver", 0, 4, "6 where the driver left a GRH here, and 0 where it left a link address"),
    Reserved(4, 60),
    Field("grh.sgid", 64, 128, "Source GID", Kind.IPV6, when=_RECEIVED),
    Field("daddr.qpn", 168, 24, "Destination queue pair", part=True, when=_SENT),
    Field("dgid", 192, 128, "Destination GID", Kind.IPV6, when=Is("ipoib.grh.ipver", [0, 6])),
))  # fmt: skip

ARP = Header("arp", "Address Resolution Protocol", 8, "RFC 826", (
    Field("hw.type", 0, 16, "Kind of link", names={1: "Ethernet", 32: "InfiniBand"}),
    ethertype("proto.type", 16),
    Field("hw.size", 32, 8, "Bytes in a link address"),
    Field("proto.size", 40, 8, "Bytes in a network address"),
    Field("opcode", 48, 16, "Question or answer", names={1: "request", 2: "reply"}),
))  # fmt: skip


def _link_address(end: str, who: str, at: int, size: int) -> tuple[Field, ...]:
    if size == 6:
        return (Field(f"{end}.hw_mac", at, 48, f"{who}'s MAC address", Kind.MAC),)
    return (
        Field(f"{end}.hw", at, 160, f"{who}'s IPoIB address: flags, queue pair and GID", Kind.BYTES),
        Field(f"{end}.qpn", at + 8, 24, f"{who}'s queue pair", part=True),
        Field(f"{end}.gid", at + 32, 128, f"{who}'s GID", Kind.IPV6, part=True),
    )


def _addresses(size: int) -> Place:
    target = 8 * (size + 4)
    header = Header("arp", "ARP addresses", 2 * (size + 4), "RFC 826, RFC 4391", (
        *_link_address("src", "The sender", 0, size),
        Field("src.proto_ipv4", 8 * size, 32, "The sender's IP address", Kind.IPV4),
        *_link_address("dst", "The target", target, size),
        Field("dst.proto_ipv4", target + 8 * size, 32, "The target's IP address", Kind.IPV4),
    ))  # fmt: skip
    return Place(header, ARP, ARP.size, (Is("arp.hw.size", [size]), Is("arp.proto.size", [4])))


_CAPTURED = (Is("frame.link_type", [LinkType.IPOIB]),)

PLACES = (
    Place(PSEUDO_HEADER, "frame", when=_CAPTURED),
    Place(IPOIB, "frame", PSEUDO_HEADER.size, _CAPTURED),
    Place(IPOIB, Part.IPOIB.name),
    Place(ARP, "network", when=(Is("frame.ethertype", [EtherType.ARP]),)),
    Place(ARP, Part.ARP.name),
    _addresses(6),
    _addresses(20),
    Place(ip.IPV4, Part.IPV4.name),
    Place(ip.IPV6, Part.IPV6.name),
    Place(ip.TCP, Part.TCP.name),
    Place(ip.UDP, Part.UDP.name),
)
