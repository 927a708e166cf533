"""The rows of rows.pxd, and their small numbers."""

from enum import IntEnum
from typing import Any, TypeAlias

from rdmascope.kernel.rows import Table, struct_type

FlowTable: TypeAlias = Table
ExchangeTable: TypeAlias = Table
FlowPointer: TypeAlias = Any
ExchangePointer: TypeAlias = Any

FLOW_ROW = struct_type(__file__, "FlowRow")
EXCHANGE_ROW = struct_type(__file__, "ExchangeRow")

# Transport n numbers its flows, routes and exchanges from n times this, so that their tables can simply be joined.
SERIALS_EACH = 1 << 28


class Priorities(IntEnum):
    """In place of a packed `Priority`."""

    NO_PRIORITY = -1
    MIXED = -2


class PairedBy(IntEnum):
    """The evidence that two flows are one connection. Reports give the name in lower case."""

    NOTHING = 0
    CM = 1
    MAP = 2
    TCP = 3
    PORT = 4
    PSN = 5
    SOLE = 6
    DETH = 7


class Ending(IntEnum):
    """Only of an attempt in which no message came twice can the end be told without a look at its times."""

    OPEN = 0
    CLEAN = 1
    REFUSED = 2
