"""The transactions that may still gain a packet, and what became of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.native import SPREAD
from rdmascope.kernel.rows import Table
from rdmascope.topics.management import keep, match
from rdmascope.topics.management.judge import judge
from rdmascope.topics.management.places import Places
from rdmascope.topics.management.tables import TRANSACTION_ROW, Judged
from rdmascope.wire.mad.general import RMPP_STATUSES, RmppType

WINDOW = 100_000  # a transaction is settled when this many later ones have begun
STEP = 15_000  # the most MADs that `OpenTransactions.add` takes at once
_RING = 1 << 17  # holds the window and two steps
_MEMBERS = TRANSACTION_ROW.names or ()


@dataclass(frozen=True, eq=False)
class Settled:
    """Consecutive transactions, from number `first`, in the order in which they began."""

    first: int
    table: Ints  # a row for each, and a column for each member of Transaction (tables.pxd)
    judged: Judged
    places: Places

    def __len__(self) -> int:
        return len(self.table)

    @property
    def outcomes(self) -> Ints:
        return self.judged.outcomes

    @property
    def latencies(self) -> Ints:
        return self.judged.latencies

    @property
    def kinds(self) -> Ints:
        return self.judged.kinds

    @cached_property
    def rows(self) -> dict[str, Ints]:
        """Each member, for those who read most of them."""
        columns = np.empty((len(_MEMBERS), len(self)), np.int64)
        keep.turn(self.table, columns)
        return dict(zip(_MEMBERS, columns, strict=True))

    def copy(self) -> "Settled":
        """The ledger will write later transactions over the table of one that it gave."""
        return Settled(self.first, self.table.copy(), self.judged, self.places)

    def row(self, index: int) -> dict[str, int]:
        return dict(zip(_MEMBERS, self.table[index].tolist(), strict=True))

    def fingerprints(self, indexes: Ints, *members: str) -> Ints:
        """Equal for those of the chosen transactions that agree in their outcome and these members."""
        hashes: Ints = self.outcomes[indexes]
        for member in members:
            hashes = hashes * SPREAD + self.table[indexes, _MEMBERS.index(member)]
        return hashes


def stop_words(stop: int) -> str:
    kind, status = divmod(stop, 256)
    return f"RMPP {RmppType(kind).name}: {RMPP_STATUSES.get(status, f'status {status}')}"


class OpenTransactions:
    def __init__(self, places: Places, timeout_ns: float) -> None:
        self._places, self._timeout_ns = places, timeout_ns
        self._rows: Table = np.zeros(_RING, TRANSACTION_ROW)
        self._heads = np.zeros((_RING, match.INDEXES), np.int64)
        words = np.zeros((_RING + 1) * match.CHAIN_WORDS, np.int64)
        self._chains = words[-words.ctypes.data % 64 // 8 :][: _RING * match.CHAIN_WORDS].reshape(_RING, -1)  # aligned
        self._count = self._settled = 0

    def add(self, mads: Table, ends: Ints) -> None:
        """Fills in each MAD's transaction and effect. Take `left_behind` before adding more."""
        self._count = match.match(mads, ends, self._rows, self._heads, self._chains, self._count, WINDOW)

    def left_behind(self, end_ns: int) -> Iterator[Settled]:
        """Gives up the transactions that have left the window, once they are many."""
        if self._count - WINDOW - self._settled >= STEP:
            first, self._settled = self._settled, self._count - WINDOW
            yield from self._judged(first, self._settled, 2 * STEP, end_ns)

    def rest(self, end_ns: int) -> Iterator[Settled]:
        """Every transaction that was not given up, as it would stand if the capture ended now."""
        return self._judged(self._settled, self._count, STEP, end_ns)

    def _judged(self, first: int, end: int, most: int, end_ns: int) -> Iterator[Settled]:
        table = self._rows.view(np.int64).reshape(_RING, -1)
        while first < end:
            own = table[first % _RING :][: min(end - first, most)]
            judged = judge(self._rows, first, len(own), self._count - WINDOW, WINDOW, end_ns, self._timeout_ns)
            yield Settled(first, own, judged, self._places)
            first += len(own)
