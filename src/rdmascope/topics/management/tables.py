"""The rows and codes that the kernels share with Python."""

from enum import IntEnum, IntFlag
from typing import Any, NamedTuple, TypeAlias

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table, struct_type

MadTable: TypeAlias = Table
TransactionTable: TypeAlias = Table
MadRow: TypeAlias = Any
TransactionRow: TypeAlias = Any

MAD_ROW = struct_type(__file__, "Mad")
TRANSACTION_ROW = struct_type(__file__, "Transaction")


class MadRole(IntEnum):
    REQUEST = 0
    RESPONSE = 1
    FURTHER = 2  # a request's RMPP segment after the first
    STOP = 3  # an RMPP STOP or ABORT, from either end
    ACK = 4


class Effect(IntFlag):
    OPENED = 1  # it is the first request of its transaction, or a response without one
    ANSWERED = 2  # it is the first packet of the response
    ADDED = 4  # its data had not been seen


class Outcome(IntEnum):
    ANSWERED = 0
    SENT = 1  # its method has no response
    UNANSWERED = 2
    ASKED_AGAIN = 3  # unanswered, but the same request under a new ID was answered
    CAPTURE_ENDED = 4  # too soon after the request to tell
    FORGOTTEN = 5  # it left the window too soon after the request to tell
    RESPONSE_ONLY = 6
    INCOMPLETE = 7  # the capture lacks segments of an RMPP transfer
    ABORTED = 8  # by an RMPP STOP or ABORT

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


class Subject(IntEnum):
    """What a MAD tells, and the bytes of its key from the most significant."""

    SMP = 1  # the target's number; the route's first entry port; the attribute; the port; for port 0, the local port
    RECORD = 2  # the attribute; the record's first three bytes, which hold its LID and port
    TABLE = 3  # a segment of such records
    COUNTERS = 4  # the target's number; the port
    EXTENDED_COUNTERS = 5
    TRAP = 6


class Picks(NamedTuple):
    """The MADs of one `Subject`."""

    indexes: Ints  # in the table of MADs
    keys: Ints
    frames: Ints
    starts: Ints
    held: Ints


class Judged(NamedTuple):
    """What is counted of each of some transactions."""

    outcomes: Ints
    latencies: Ints  # from the first request to the first packet of the response; -1 if either is missing
    kinds: Ints  # `mad.attribute` and the method, as one number
    statuses: Ints
    stops: Ints
    retries: Ints
    requesters: Ints
    targets: Ints
    response_frames: Ints
