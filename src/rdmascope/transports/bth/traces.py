"""Keeps what charts need, in one pass and in bounded memory."""

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.priority import Priority
from rdmascope.facts.traces import MAX_STEPS, Reason, Signal, TimeSums, Traces
from rdmascope.kernel.rows import Table
from rdmascope.transports.bth.marks import Disposition, Flag, Shape
from rdmascope.transports.bth.sampling import RECENT_POINTS, Sampler
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opcodes import Role

QUOTA = 1024  # points for each reason in each lane, while the pool has room
POOL_POINTS = 1 << 21
MAX_SIGNALS = 24  # with a priority of their own
_RECORDS_AT_ONCE = 4096
_ROOM = _RECORDS_AT_ONCE * (RECENT_POINTS + len(Reason))  # the most that so many records can add


class Tracer:
    def __init__(self) -> None:
        self._sums = TimeSums()
        self._sampler = Sampler(POOL_POINTS + _ROOM, QUOTA)

    def watch(self, records: Table) -> None:
        times = records["time_ns"].copy()
        sums = self._sums = self._sums.covering(int(times.min()), int(times.max()))
        congested = False
        for first in range(0, len(records), _RECORDS_AT_ONCE):
            some = records[first : first + _RECORDS_AT_ONCE]
            congested |= self._sampler.take(some, sums.rows, sums.start_ns, sums.step_ns)
            if self._sampler.filled > POOL_POINTS:
                self._make_room()
        if congested:
            self._count_signals(records, times)

    def freeze(self) -> Traces:
        sampler = self._sampler
        packets = sampler.lanes[:, Reason.ROUTINE]
        lanes = int(np.flatnonzero(packets).max(initial=0)) + 1
        recent = sampler.recent[: lanes * RECENT_POINTS].reshape(lanes, RECENT_POINTS)
        kept = self._within_quota(sampler.pool[: sampler.filled])
        return Traces(self._sums, kept, kept["lane"].copy(), recent, packets[:lanes].copy())

    def _count_signals(self, records: Table, times: Ints) -> None:
        flags, is_cnp = records["flags"].copy(), records["shape"] & Shape.ROLE.value == Role.CNP.value
        marked, over_ip = flags & Flag.CE.value != 0, records["fabric"] == Fabric.ROCE_V2.value
        becn = (flags & Flag.BECN.value != 0) & ~is_cnp
        real = records["disposition"] < Disposition.COPY.value
        for kind, found in (("CE", marked & over_ip), ("FECN", marked & ~over_ip), ("BECN", becn), ("CNP", is_cnp)):
            rows = np.flatnonzero(found & real)
            priorities, steps = records["priority"][rows], (times[rows] - self._sums.start_ns) // self._sums.step_ns
            for packed in np.unique(priorities).tolist():
                signal = Signal(kind, Priority.unpack(packed)._replace(tagged=None))
                if signal not in self._sums.signals and len(self._sums.signals) >= MAX_SIGNALS:
                    signal = Signal(kind, None)
                self._sums = self._sums.counting(signal)
                self._sums.column(signal)[:] += np.bincount(steps[priorities == packed], minlength=MAX_STEPS)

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
