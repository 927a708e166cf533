"""Addresses."""

from enum import IntEnum


class Family(IntEnum):
    """The kind of a key's addresses."""

    LID = 0
    GID = 1
    IPV4 = 2
    IPV6 = 3
