"""What names a flow: the packets that one host sends to one queue of another."""

from collections.abc import Sequence
from typing import NamedTuple

from rdmascope.identify.address import Address, Family

# A queue word is the destination queue; and, if a packet names its source queue too, that from bit 24 and this bit.
NAMES_SOURCE = 1 << 48
QUEUE_MASK = 0xFFFFFF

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
