"""Kernel: count events into a table, and make a `Timeline` only when asked. A busy fabric fills most of its cells."""

from collections.abc import Sequence

import cython
import numpy as np

from rdmascope.tally.timeline import MAX_STEPS, SHORTEST_STEP_NS, Series, Timeline

if not cython.compiled:
    from rdmascope.kernel.native import i64

STEPS: i64 = cython.declare(i64, MAX_STEPS)  # a power of two
SHORTEST_NS: i64 = cython.declare(i64, SHORTEST_STEP_NS)


class StepCounts:
    def __init__(self, series: int) -> None:
        self._table = np.zeros((MAX_STEPS, series), np.int64)
        self._counts = self._table
        self._folded = np.zeros(MAX_STEPS, np.int64)
        self._used = self._first = self._last = self._bits = 0

    def add(self, series: i64, time_ns: i64) -> i64:
        moment: i64 = time_ns // SHORTEST_NS
        if not (self._used and self._first <= moment <= self._last):
            self._cover(moment)
        self._used = max(self._used, series + 1)
        self._counts[moment >> self._bits & STEPS - 1, series] += 1
        return 0

    def frozen(self, names: Sequence[Series]) -> Timeline:
        """`names` has the series by their numbers."""
        timeline = Timeline()
        if self._used:
            timeline.cover(self._first * SHORTEST_STEP_NS, self._last * SHORTEST_STEP_NS)
            table = self._table[:, : self._used].take(np.array(timeline.steps) % MAX_STEPS, axis=0)
            for series in np.flatnonzero(table.any(axis=0)).tolist():
                timeline.add_counts(names[series], table[:, series])
        return timeline

    def _cover(self, moment: i64) -> i64:
        first: i64 = min(self._first, moment) if self._used else moment
        last: i64 = max(self._last, moment) if self._used else moment
        doublings: i64 = 0
        while (last >> self._bits + doublings) - (first >> self._bits + doublings) >= STEPS:
            doublings += 1
        series: i64
        step: i64
        for series in range(self._used if doublings else 0):
            for step in range(self._first >> self._bits, (self._last >> self._bits) + 1):
                self._folded[step >> doublings & STEPS - 1] += self._counts[step & STEPS - 1, series]
            for step in range(STEPS):
                self._counts[step, series], self._folded[step] = self._folded[step], 0
        self._first, self._last, self._bits = first, last, self._bits + doublings
        return 0
