"""The data of transactions: RMPP segments put together, and tables cut into records."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rdmascope.wire.mad.management import data_offset
from rdmascope.wire.mad.names import RESPONSE_BIT, Class, Method, class_of

MAX_BYTES = 256 << 20  # of all transactions together
_MAD_BYTES = 256
_TABLE_RESPONSES = (Method.GET_TABLE | RESPONSE_BIT, Method.GET_MULTI | RESPONSE_BIT)


@dataclass(slots=True, eq=False)
class Transfer:
    """The data that one end sent. A MAD without RMPP is segment 0."""

    attribute: int  # as `mad.attribute`
    method: int
    frame: int
    stride: int
    segments: dict[int, bytes] = field(default_factory=dict)

    def runs(self) -> Iterator[tuple[int, bytes]]:
        """Each stretch of data without a gap, and its offset in the whole."""
        room = max(_MAD_BYTES - data_offset(self.attribute), *map(len, self.segments.values()), 0)
        start, pieces, end = 0, list[bytes](), 0
        for number, data in sorted(self.segments.items()):
            offset = max(number - 1, 0) * room
            if offset != end:
                if pieces:
                    yield start, b"".join(pieces)
                start, pieces = offset, []
            pieces.append(data)
            end = offset + len(data)
        if pieces:
            yield start, b"".join(pieces)

    def records(self) -> Iterator[bytes]:
        """Each record whose start was captured; one that a gap cuts is short. Other data is one record."""
        is_table = class_of(self.attribute) == Class.ADMINISTRATION and self.method in _TABLE_RESPONSES
        for offset, data in self.runs():
            if not is_table:
                yield from [data] * (offset == 0 and bool(data))
            elif self.stride:
                # Without RMPP's length, nothing after the first record can be told from stale memory.
                end = 1 if 0 in self.segments else len(data)
                yield from (data[at : at + self.stride] for at in range(-offset % self.stride, end, self.stride))


class Transfers:
    """By transaction: the request's data, until a response replaces it."""

    def __init__(self) -> None:
        self.open: dict[int, Transfer] = {}
        self.overflowed = False
        self._bytes = 0

    def begin(self, transaction: int, transfer: Transfer) -> None:
        self.take(transaction)
        self.open[transaction] = transfer

    def add(self, transaction: int, segment: int, data: bytes) -> None:
        if self._bytes + len(data) > MAX_BYTES:
            self.overflowed = True
        elif transaction in self.open:
            self.open[transaction].segments[segment] = data
            self._bytes += len(data)

    def take(self, transaction: int) -> Transfer | None:
        if transfer := self.open.pop(transaction, None):
            self._bytes -= sum(map(len, transfer.segments.values()))
        return transfer
