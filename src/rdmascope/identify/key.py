"""What names a flow: the packets that one host sends to one queue of another."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rdmascope.identify.address import Address, Family

# A queue word is the destination queue; and, if a packet names its source queue too, that from bit 24 and this bit.
NAMES_SOURCE = 1 << 48
QUEUE_MASK = 0xFFFFFF
TENANT_SHIFT = (
    49  # while a flow is followed, the bits from here on tell it from one with the same queues in another scope
)

# A scope is a VLAN's id, with a service VLAN's from bit 12; or a VNI with one of these bits. Zero is none.
IN_VXLAN, IN_GENEVE = 1 << 24, 1 << 25


class Trait(IntEnum):
    """What its packets have shown of a key."""

    DOUBLED = 1  # the capture repeats many
    SELF_ADDRESSED = 2  # the first had its sender's MAC as the destination
    ALIAS = 4  # they are those of the key in the first scope, on another hop
    IN_A_ROW = 16  # the bits from here on count its latest repeats, up to 15


_ADDRESS_FIELDS = {
    Family.LID: ("infiniband.lrh.slid", "infiniband.lrh.dlid"),
    Family.GID: ("infiniband.grh.sgid", "infiniband.grh.dgid"),
    Family.IPV4: ("ip.src", "ip.dst"),
    Family.IPV6: ("ipv6.src", "ipv6.dst"),
}


class Route(NamedTuple):
    """From one host to another."""

    family: Family
    source: Address
    destination: Address

    @classmethod
    def of_entry(cls, entry: Sequence[int]) -> "Route":
        """From a row of a `KeyTable`, or the members of it that come before `queue`."""
        source_high, source_low, destination_high, destination_low, family = entry[:5]
        source = Address.of(family, source_high, source_low)
        return cls(Family(family), source, Address.of(family, destination_high, destination_low))

    @property
    def way_back(self) -> "Route":
        return self._replace(source=self.destination, destination=self.source)

    @property
    def in_other_version(self) -> "Route":
        """A GID of RoCE v1 is an IP address of RoCE v2, and the reverse."""
        if self.family == Family.GID:
            source, destination = self.source.unmapped, self.destination.unmapped
            return Route(Family.IPV6 if ":" in source else Family.IPV4, source, destination)
        prefix = "::ffff:" * (self.family == Family.IPV4)
        return Route(Family.GID, Address(prefix + self.source), Address(prefix + self.destination))

    @property
    def hosts(self) -> frozenset[Address]:
        """The same both ways."""
        return frozenset((self.source, self.destination))

    @property
    def filter(self) -> str:
        source, destination = _ADDRESS_FIELDS[self.family]
        return f"{source} == {self.source} and {destination} == {self.destination}"


class Key(NamedTuple):
    route: Route
    queue: int  # the destination QPN, or port
    source_queue: int | None = None  # where each packet names it

    @classmethod
    def of(cls, route: Route, queue_word: int) -> "Key":
        return cls(route, queue_word & QUEUE_MASK, queue_word >> 24 & QUEUE_MASK if queue_word & NAMES_SOURCE else None)

    @property
    def source(self) -> Address:
        return self.route.source

    @property
    def destination(self) -> Address:
        return self.route.destination


class End(NamedTuple):
    address: Address
    qpn: int | None

    @property
    def noun(self) -> str:
        return "QP"


class Socket(End):
    """An end of iWARP, whose `qpn` is its TCP port."""

    __slots__ = ()

    @property
    def noun(self) -> str:
        return "port"


def scope_words(scope: int) -> str:
    if scope >= IN_VXLAN:
        return f"vni {scope & 0xFFFFFF}"
    return "vlan " + ".".join(str(tag) for tag in divmod(scope, 4096) if tag) if scope else "untagged"


def scope_filter(scope: int) -> str:
    """Empty where the inner VLAN or the VNI does not tell it."""
    if scope >= IN_VXLAN:
        return f"{'vxlan' if scope & IN_VXLAN else 'geneve'}.vni == {scope & 0xFFFFFF}"
    return f"vlan.id == {scope & 4095}" if scope & 4095 else ""
