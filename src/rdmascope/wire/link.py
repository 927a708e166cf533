"""Ethernet, VLAN tags and Linux's cooked headers."""

from enum import IntEnum

from rdmascope.batch import LinkType
from rdmascope.layout import Field, Header, Is, Kind, Place, Repeat, Reserved, Scaled, names_of


class EtherType(IntEnum):
    IPV4 = 0x0800
    ARP = 0x0806
    VLAN = 0x8100
    IPV6 = 0x86DD
    MAC_CONTROL = 0x8808
    MPLS = 0x8847
    MPLS_MULTICAST = 0x8848
    SERVICE_VLAN = 0x88A8
    LLDP = 0x88CC
    CISCO_METADATA = 0x8909
    ROCE = 0x8915
    VN_TAG = 0x8926
    E_TAG = 0x893F
    OLD_SERVICE_VLAN = 0x9100
    ARISTA = 0xD28B


def ethertype(name: str, at: int) -> Field:
    return Field(name, at, 16, "EtherType of what follows", Kind.HEX, names=names_of(EtherType))


ETHERNET = Header("eth", "Ethernet", 14, "IEEE 802.3", (
    Field("dst", 0, 48, "Destination address", Kind.MAC, aliases=("eth.addr",)),
    Field("src", 48, 48, "Source address", Kind.MAC, aliases=("eth.addr",)),
    ethertype("type", 96),
))  # fmt: skip

_TAG = (
    Field("priority", 0, 3, "Priority code point (PCP)"),
    Field("dei", 3, 1, "Drop eligible"),
    Field("id", 4, 12, "VLAN number"),
    ethertype("etype", 16),
)
VLAN = Header("vlan", "802.1Q VLAN tag", 4, "IEEE 802.1Q", _TAG)
SERVICE_VLAN = Header("ieee8021ad", "802.1ad service tag", 4, "IEEE 802.1Q", _TAG)

_PACKET_TYPES = {0: "to us", 1: "broadcast", 2: "multicast", 3: "to another host", 4: "sent by us"}
SLL = Header("sll", "Linux cooked capture", 16, "LINKTYPE_LINUX_SLL", (
    Field("pkttype", 0, 16, "Direction", names=_PACKET_TYPES),
    Field("hatype", 16, 16, "Hardware type"),
    Field("halen", 32, 16, "Length of the link address"),
    Field("src.eth", 48, 48, "Source address", Kind.MAC, when=Is("sll.halen", [6])),
    Reserved(96, 16),
    ethertype("etype", 112),
))  # fmt: skip
SLL2 = Header("sll", "Linux cooked capture v2", 20, "LINKTYPE_LINUX_SLL2", (
    ethertype("etype", 0),
    Reserved(16, 16),
    Field("ifindex", 32, 32, "Interface index"),
    Field("hatype", 64, 16, "Hardware type"),
    Field("pkttype", 80, 8, "Direction", names=_PACKET_TYPES),
    Field("halen", 88, 8, "Length of the link address"),
    Field("src.eth", 96, 48, "Source address", Kind.MAC, when=Is("sll.halen", [6])),
    Reserved(144, 16),
))  # fmt: skip

PLACES = (
    Place(SLL, "frame", when=(Is("frame.link_type", [LinkType.SLL]),)),
    Place(SLL2, "frame", when=(Is("frame.link_type", [LinkType.SLL2]),)),
    Place(ETHERNET, "eth"),
    Place(SERVICE_VLAN, "service_vlan"),
    Place(VLAN, "vlan", repeat=Repeat(4, Scaled("frame.vlan_tags"))),
)
