"""The rows and codes that the kernels share with Python."""

from enum import IntEnum, IntFlag
from typing import Any, TypeAlias

from rdmascope.rows import Table, struct_type

MadTable: TypeAlias = Table
TransactionTable: TypeAlias = Table
MadRow: TypeAlias = Any
TransactionRow: TypeAlias = Any

MAD_ROW = struct_type(__file__, "Mad")
TRANSACTION_ROW = struct_type(__file__, "Transaction")


class Role(IntEnum):
    REQUEST = 0
    RESPONSE = 1
    FURTHER = 2  # a request's RMPP segment after the first
    STOP = 3  # an RMPP STOP or ABORT, from either end
    ACK = 4


class Effect(IntFlag):
    OPENED = 1  # it is the first request of its transaction, or a response without one
    ANSWERED = 2  # it is the first packet of the response
    ADDED = 4  # its data had not been seen
