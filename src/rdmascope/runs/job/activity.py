"""One host's bursts, as one capture saw them, and the arithmetic of intervals."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.carries import Carries

SHORTEST_GAP_NS = 2000  # below this, the adapter already had the next message
FEW_PEERS = 3


class Stretches(NamedTuple):
    """Bursts that overlap or touch, joined. `first` is the row of each one's first burst."""

    starts: Ints
    ends: Ints
    first: Ints

    @classmethod
    def of(cls, starts: Ints, ends: Ints, apart_ns: int = SHORTEST_GAP_NS) -> "Stretches":
        """`starts` must be sorted."""
        if not len(starts):
            return cls(starts, ends, starts)
        reached = np.maximum.accumulate(ends)
        first = np.flatnonzero(np.append(True, starts[1:] - reached[:-1] >= apart_ns))
        return cls(starts[first], reached[np.append(first[1:] - 1, -1)], first)

    def sums(self, values: Table) -> Ints:
        sums: Ints = np.add.reduceat(values.astype(np.int64), self.first) if len(self.first) else self.first
        return sums


class Activity:
    """`sent` and `received` are in the order of their starts."""

    def __init__(self, sent: Table, received: Table) -> None:
        self.sent, self.received = sent, received

    @cached_property
    def requests(self) -> Table:
        requests: Table = self.sent.compress(self.sent["carries"] == Carries.REQUESTS.value)
        return requests

    @cached_property
    def inputs(self) -> Table:
        """In the order in which they were complete."""
        return self.received.take(np.argsort(self.received["end_ns"], kind="stable"))

    @cached_property
    def busy(self) -> Stretches:
        """When data passed either way."""
        starts, ends = (np.append(self.sent[name], self.received[name]) for name in ("start_ns", "end_ns"))
        order = np.argsort(starts, kind="stable")
        return Stretches.of(starts[order], ends[order])

    @cached_property
    def has_holes(self) -> bool:
        return any((bursts["progress"] > bursts["packets"]).any() for bursts in (self.sent, self.received))

    def in_doubt(self, starts: Ints, ends: Ints) -> Mask:
        """In which of these intervals the capture may lack a message that matters."""
        bursts, least = [self.sent, self.received], 1
        # With many peers no single message does, but a whole round of its own would.
        if (peers := len(np.unique(self.sent["route"]))) > FEW_PEERS:
            bursts, least = [self.sent], peers // 2
        after = np.concatenate([some.compress(some["hole_ns"] > 0) for some in bursts])
        opened = np.searchsorted(np.sort(after["hole_ns"]), ends, "right")
        doubtful: Mask = opened - np.searchsorted(np.sort(after["start_ns"]), starts) >= least
        return doubtful


def stretches(bursts: Table, apart_ns: int = SHORTEST_GAP_NS) -> Stretches:
    return Stretches.of(bursts["start_ns"], bursts["end_ns"], apart_ns)


def middle(values: Table) -> int:
    """The median, or 0 of nothing."""
    return int(np.sort(values)[len(values) // 2]) if len(values) else 0
