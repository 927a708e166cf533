"""Addresses."""

from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING

from rdmascope.layout import address_text

if TYPE_CHECKING:
    import ipaddress


class Family(IntEnum):
    LID = 0
    GID = 1
    IPV4 = 2
    IPV6 = 3


def _ip(text: str) -> "ipaddress.IPv4Address | ipaddress.IPv6Address":
    import ipaddress

    return ipaddress.ip_address(text)


class Address(str):
    """An IP address, a GID, or a LID in decimal. It is its own text, as reports write it."""

    __slots__ = ()

    @staticmethod
    @lru_cache(4096)
    def of(family: int, high: int, low: int) -> "Address":
        """From the two signed words that a kernel holds."""
        if family == Family.LID:
            return Address(low)
        raw = (high % 2**64 << 64 | low % 2**64).to_bytes(16, "big")
        return Address.of_bytes(raw[12:] if family == Family.IPV4 else raw)

    @staticmethod
    def of_bytes(raw: bytes) -> "Address":
        return Address(".".join(map(str, raw)) if len(raw) == 4 else address_text(raw))

    @staticmethod
    def parse(text: str) -> "Address":
        """As a user types it. Raises ValueError."""
        if text[:2].lower() == "0x" or text.isdecimal():
            if not 0 <= (lid := int(text, 10 if text.isdecimal() else 16)) < 1 << 24:
                raise ValueError(f"{text} is too large for a LID")
            return Address(lid)
        return Address.of_bytes(_ip(text).packed)

    @property
    def is_lid(self) -> bool:
        return self.isdigit()

    @property
    def unmapped(self) -> "Address":
        """A GID that holds an IPv4 address is that address."""
        return Address(self.removeprefix("::ffff:")) if "." in self and ":" in self else self

    @property
    def number(self) -> int:
        return int(self if self.is_lid else _ip(self))

    @property
    def is_link_local(self) -> bool:
        return not self.is_lid and _ip(self.unmapped).is_link_local
