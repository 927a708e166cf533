"""A watcher that keeps what charts need, in one pass and in bounded memory."""

from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.traces import Reason, Sum
from rdmascope.kernel.rows import Table
from rdmascope.tally.timeline import SHORTEST_STEP_NS
from rdmascope.transports.bth.flow import FlowState
from rdmascope.transports.bth.sampling import MAX_FLOWS, POINT, RECENT_POINTS, Sampler

MAX_STEPS = 4096
QUOTA = 1024  # points for each reason in each lane, while the pool has room
POOL_POINTS = 1 << 21
_RECORDS_AT_ONCE = 4096
_ROOM = _RECORDS_AT_ONCE * (RECENT_POINTS + len(Reason))  # the most that so many records can add


class Lane(NamedTuple):
    points: Table  # in the order of their frames
    packets: int  # that they were picked from


class Traces:
    """Row i of `sums` covers `step_ns` from `start_ns + i * step_ns`, and has a column for each `Sum`."""

    def __init__(self) -> None:
        self.start_ns, self.step_ns = 0, SHORTEST_STEP_NS
        self.sums: Ints = np.zeros((MAX_STEPS, len(Sum)), np.int64)
        self._span: tuple[int, int] | None = None
        self._pool_lanes: Table | None = None  # side by side, which makes each search quick
        self._sampler = Sampler(POOL_POINTS + _ROOM, QUOTA)

    def watch(self, records: Table) -> None:
        times = records["time_ns"].copy()
        self.cover(int(times.min()), int(times.max()))
        self._pool_lanes = None
        for first in range(0, len(records), _RECORDS_AT_ONCE):
            self._sampler.take(records[first : first + _RECORDS_AT_ONCE], self.sums, self.start_ns, self.step_ns)
            if self._sampler.filled > POOL_POINTS:
                self._make_room()

    def cover(self, first_ns: int, last_ns: int) -> None:
        """Doubles the steps until they reach over these times too."""
        earliest, latest = self._span or (first_ns, last_ns)
        earliest, latest = self._span = min(earliest, first_ns), max(latest, last_ns)
        step_ns = self.step_ns
        while latest // step_ns - earliest // step_ns >= MAX_STEPS:
            step_ns *= 2
        start_ns = earliest // step_ns * step_ns
        if (start_ns, step_ns) != (self.start_ns, self.step_ns):
            used, sums = np.flatnonzero(self.sums.any(axis=1)), np.zeros_like(self.sums)
            steps = (self.start_ns // self.step_ns + used) // (step_ns // self.step_ns) - start_ns // step_ns
            np.add.at(sums, steps, self.sums[used])
            self.start_ns, self.step_ns, self.sums = start_ns, step_ns, sums

    def lane(self, flow: FlowState | None, *, responses: bool) -> Lane:
        """Empty for a flow past MAX_HALVES."""
        if flow is None or flow.serial >= MAX_FLOWS:
            return Lane(np.empty(0, POINT), 0)
        sampler, lane = self._sampler, 2 * flow.serial + responses
        packets, pool = int(sampler.lanes[lane, Reason.ROUTINE]), sampler.pool[: sampler.filled]
        latest = sampler.recent[lane * RECENT_POINTS :][: min(packets, RECENT_POINTS)]
        if self._pool_lanes is None:
            self._pool_lanes = pool["lane"].copy()
        points = np.concatenate([self._within_quota(pool.take(np.flatnonzero(self._pool_lanes == lane))), latest])
        return Lane(points[np.unique(points["frame"], return_index=True)[1]], packets)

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
