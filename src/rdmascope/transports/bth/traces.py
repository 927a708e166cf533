"""Keeps what charts need, in one pass and in bounded memory."""

import numpy as np

from rdmascope.facts.traces import Reason, TimeSums, Traces
from rdmascope.kernel.rows import Table
from rdmascope.transports.bth.sampling import RECENT_POINTS, Sampler

QUOTA = 1024  # points for each reason in each lane, while the pool has room
POOL_POINTS = 1 << 21
_RECORDS_AT_ONCE = 4096
_ROOM = _RECORDS_AT_ONCE * (RECENT_POINTS + len(Reason))  # the most that so many records can add


class Tracer:
    def __init__(self) -> None:
        self._sums = TimeSums()
        self._sampler = Sampler(POOL_POINTS + _ROOM, QUOTA)

    def watch(self, records: Table) -> None:
        times = records["time_ns"].copy()
        sums = self._sums = self._sums.covering(int(times.min()), int(times.max()))
        for first in range(0, len(records), _RECORDS_AT_ONCE):
            self._sampler.take(records[first : first + _RECORDS_AT_ONCE], sums.rows, sums.start_ns, sums.step_ns)
            if self._sampler.filled > POOL_POINTS:
                self._make_room()

    def freeze(self) -> Traces:
        sampler = self._sampler
        packets = sampler.lanes[:, Reason.ROUTINE]
        lanes = int(np.flatnonzero(packets).max(initial=0)) + 1
        recent = sampler.recent[: lanes * RECENT_POINTS].reshape(lanes, RECENT_POINTS)
        kept = self._within_quota(sampler.pool[: sampler.filled])
        return Traces(self._sums, kept, kept["lane"].copy(), recent, packets[:lanes].copy())

    def _within_quota(self, points: Table) -> Table:
        ordinals, counts = points["ordinal"], self._sampler.lanes[points["lane"], points["reason"]]
        return points.compress((ordinals == 0) | (counts <= (ordinals & -ordinals) * self._sampler.quota))

    def _make_room(self) -> None:
        sampler = self._sampler
        kept = self._within_quota(sampler.pool[: sampler.filled])
        while len(kept) > POOL_POINTS * 3 // 4 and sampler.quota:
            sampler.quota //= 2
            kept = self._within_quota(kept)
        sampler.pool[: len(kept)], sampler.filled = kept, len(kept)
