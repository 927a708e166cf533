"""The wrappings that switch mirrors and overlay networks use."""

from enum import IntEnum

from rdmascope.layout import Field, Header, Is, Kind, Lookup, Place, Reserved, names_of


class GreType(IntEnum):
    IPV4 = 0x0800
    ERSPAN_III = 0x22EB
    BRIDGED = 0x6558
    IPV6 = 0x86DD
    ERSPAN = 0x88BE
    NVIDIA_MIRROR = 0x8949


class TunnelPort(IntEnum):
    """UDP destination ports."""

    VXLAN = 4789
    VXLAN_GPE = 4790
    GENEVE = 6081
    MPLS = 6635
    LINUX_VXLAN = 8472
    TZSP = 37008


class TunnelProtocol(IntEnum):
    """IP protocols. SRv6 is any of them after a routing header."""

    IPV4 = 4
    IPV6 = 41
    GRE = 47
    MPLS = 137
    ETHERNET = 143


GRE = Header("gre", "Generic Routing Encapsulation", 4, "RFC 2784, RFC 2890", (
    Field("flags.options", 0, 4, "Which optional words follow: checksum 8, key 2, sequence number 1"),
    Reserved(4, 9),
    Field("flags.version", 13, 3, "Version"),
    Field("proto", 16, 16, "What is carried", Kind.HEX, names=names_of(GreType)),
))  # fmt: skip
GRE_SEQUENCE = Header("gre", "GRE sequence number", 4, "RFC 2890", (
    Field("sequence_number", 0, 32, "Count of the packets that the mirror has sent"),
))  # fmt: skip

ERSPAN = Header("erspan", "ERSPAN", 4, "Linux include/net/erspan.h", (
    Field("version", 0, 4, "1 for type II, 2 for type III"),
    Field("vlan", 4, 12, "VLAN of the mirrored frame"),
    Field("cos", 16, 3, "Priority of the mirrored frame"),
    Reserved(19, 2),
    Field("truncated", 21, 1, "The mirror cut the frame"),
    Field("spanid", 22, 10, "Mirror session"),
))  # fmt: skip

VXLAN = Header("vxlan", "VXLAN", 8, "RFC 7348", (
    Field("flags", 0, 16, "Flags", Kind.HEX),
    Reserved(16, 16),
    Field("vni", 32, 24, "Network identifier"),
    Reserved(56, 8),
))  # fmt: skip

GENEVE = Header("geneve", "Geneve", 8, "RFC 8926", (
    Field("version", 0, 2, "Version"),
    Field("option_words", 2, 6, "Length of the options, in 4-byte words"),
    Field("flags", 8, 8, "Flags", Kind.HEX),
    Field("proto_type", 16, 16, "What is carried", Kind.HEX, names=names_of(GreType)),
    Field("vni", 32, 24, "Network identifier"),
    Reserved(56, 8),
))  # fmt: skip

_GRE_SIZES = {options: 4 + 4 * (options & 0b1011).bit_count() for options in range(16)}
_SEQUENCED_SIZES = {options: size for options, size in _GRE_SIZES.items() if options & 1}

PLACES = (
    Place(GRE, "gre"),
    Place(GRE_SEQUENCE, "gre", Lookup("gre.flags.options", {key: size - 4 for key, size in _SEQUENCED_SIZES.items()})),
    Place(ERSPAN, "gre", Lookup("gre.flags.options", _SEQUENCED_SIZES), (Is("gre.proto", [GreType.ERSPAN]),)),
    Place(ERSPAN, "gre", Lookup("gre.flags.options", _GRE_SIZES), (Is("gre.proto", [GreType.ERSPAN_III]),)),
    Place(VXLAN, "vxlan"),
    Place(GENEVE, "geneve"),
)
