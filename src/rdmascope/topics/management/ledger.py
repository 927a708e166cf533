"""The transactions that may still gain a packet, and what became of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.native import SPREAD
from rdmascope.kernel.rows import Table
from rdmascope.topics.management import keep, match
from rdmascope.topics.management.places import Places
from rdmascope.topics.management.tables import TRANSACTION_ROW
from rdmascope.wire.mad.general import RMPP_STATUSES, RmppType
from rdmascope.wire.mad.names import Method

WINDOW = 100_000  # a transaction is settled when this many later ones have begun
STEP = 15_000  # the most MADs that `OpenTransactions.add` takes at once
_RING = 1 << 17  # holds the window and two steps
_MEMBERS = TRANSACTION_ROW.names or ()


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


@dataclass(frozen=True, eq=False)
class Settled:
    """Consecutive transactions, from number `first`, in the order in which they began."""

    first: int
    rows: dict[str, Ints]  # each member of Transaction (tables.pxd)
    outcomes: Ints
    places: Places

    def __len__(self) -> int:
        return len(self.outcomes)

    def row(self, index: int) -> dict[str, int]:
        return {name: values.item(index) for name, values in self.rows.items()}

    def fingerprints(self, indexes: Ints, *members: str) -> Ints:
        """Equal for those of the chosen transactions that agree in their outcome and these members."""
        hashes: Ints = self.outcomes[indexes]
        for member in members:
            hashes = hashes * SPREAD + self.rows[member][indexes]
        return hashes

    @cached_property
    def latencies(self) -> Ints:
        """From the first request to the first packet of the response; -1 if either is missing."""
        rows = self.rows
        both = (rows["request_frame"] > 0) & (rows["response_frame"] > 0)
        return np.where(both, np.maximum(rows["response_ns"] - rows["request_ns"], 0), -1)

    @cached_property
    def kinds(self) -> Ints:
        """`mad.attribute` and the method, as one number."""
        kinds: Ints = self.rows["attribute"] << 8 | self.rows["method"]
        return kinds


def stop_words(stop: int) -> str:
    kind, status = divmod(stop, 256)
    return f"RMPP {RmppType(kind).name}: {RMPP_STATUSES.get(status, f'status {status}')}"


class OpenTransactions:
    def __init__(self, places: Places, timeout_ns: float) -> None:
        self._places, self._timeout_ns = places, timeout_ns
        self._rows: Table = np.zeros(_RING, TRANSACTION_ROW)
        self._heads, self._links, self._keys = np.zeros((3, _RING, match.INDEXES), np.int64)
        self._count = self._settled = 0

    def add(self, mads: Table, ends: Ints, end_ns: int) -> Settled | None:
        """Fills in each MAD's transaction and effect, and gives up the transactions that have left the window."""
        self._count = match.match(mads, ends, self._rows, self._heads, self._links, self._keys, self._count, WINDOW)
        if self._count - WINDOW - self._settled < STEP:
            return None
        settled = self._judge(self._settled, self._count - WINDOW, end_ns)
        self._settled += len(settled)
        return settled

    def rest(self, end_ns: int) -> Iterator[Settled]:
        """Every transaction that `add` has not given up, as it would stand if the capture ended now."""
        for first in range(self._settled, self._count, STEP):
            yield self._judge(first, min(first + STEP, self._count), end_ns)

    def _judge(self, first: int, end: int, end_ns: int) -> Settled:
        numbers = np.arange(first, end)
        columns = np.empty((len(_MEMBERS), len(numbers)), np.int64)
        keep.turn(self._rows.view(np.int64).reshape(_RING, -1), first, columns)
        rows = dict(zip(_MEMBERS, columns, strict=True))
        left_window = numbers + WINDOW < self._count
        watched_until = np.full(len(numbers), end_ns)
        waiting = np.flatnonzero(left_window & (rows["response_frame"] == 0))
        watched_until[waiting] = self._rows["request_ns"][(numbers[waiting] + WINDOW) % _RING]
        is_send = rows["method"] == Method.SEND
        answered = rows["response_frame"] > 0
        cut_short = (rows["segments"] > 0) & (rows["segments"] != rows["last_segment"])
        verdicts = {
            Outcome.ABORTED: rows["stop_frame"] > 0,
            Outcome.RESPONSE_ONLY: rows["request_frame"] == 0,
            Outcome.INCOMPLETE: cut_short & (answered | is_send),
            Outcome.ANSWERED: answered,
            Outcome.SENT: is_send,
            Outcome.ASKED_AGAIN: rows["retry_answer_frame"] > 0,
            Outcome.UNANSWERED: (watched_until - rows["request_ns"] >= self._timeout_ns) | (rows["retries"] > 1),
            Outcome.FORGOTTEN: left_window,
        }
        outcomes = np.select(list(verdicts.values()), list(verdicts), Outcome.CAPTURE_ENDED)
        return Settled(first, rows, outcomes, self._places)
