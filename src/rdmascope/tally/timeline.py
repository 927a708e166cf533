"""Sums over time in bounded memory: the steps double in length whenever the span outgrows them."""

from collections import Counter, defaultdict

import numpy as np

from rdmascope.classes import NamedTuple
from rdmascope.decode.found import Ints

MAX_STEPS = 256
SHORTEST_STEP_NS = 1000


class Series(NamedTuple):
    kind: str
    flow: int | None = None  # a serial number
    source: str | None = None  # of pause frames
    priority: int | None = None


class Timeline:
    """Steps start at multiples of their length, so the result does not depend on the order of additions."""

    def __init__(self) -> None:
        self.step_ns = SHORTEST_STEP_NS
        self.sums: defaultdict[Series, Counter[int]] = defaultdict(Counter)  # by time // step_ns
        self._span: tuple[int, int] | None = None

    @property
    def steps(self) -> range:
        return range(self._span[0] // self.step_ns, self._span[1] // self.step_ns + 1) if self._span else range(0)

    def cover(self, first_ns: int, last_ns: int) -> None:
        earliest, latest = self._span or (first_ns, last_ns)
        self._span, before_ns = (min(earliest, first_ns), max(latest, last_ns)), self.step_ns
        while len(self.steps) > MAX_STEPS:
            self.step_ns *= 2
        if (factor := self.step_ns // before_ns) > 1:
            for series, sums in self.sums.items():
                merged = self.sums[series] = Counter()
                for step, amount in sums.items():
                    merged[step // factor] += amount

    def copy(self) -> "Timeline":
        return self + Timeline()

    def __add__(self, other: "Timeline") -> "Timeline":
        both = Timeline()
        for span in filter(None, (self._span, other._span)):
            both.cover(*span)
        for one in (self, other):
            for series, sums in one.sums.items():
                for step, amount in sums.items():
                    both.sums[series][step * one.step_ns // both.step_ns] += amount
        return both

    def count(self, series: Series, times: Ints) -> None:
        """One event at each time."""
        if len(times):
            self.cover(int(times.min()), int(times.max()))
            steps, counts = np.unique(times // self.step_ns, return_counts=True)
            self.sums[series].update(dict(zip(steps.tolist(), counts.tolist(), strict=True)))

    def add_intervals(self, series: Series, starts: Ints, ends: Ints) -> None:
        """The nanoseconds of ascending intervals that do not overlap."""
        self.cover(int(starts[0]), int(ends[-1]))
        steps = np.arange(starts[0] // self.step_ns, ends[-1] // self.step_ns + 2)
        amounts = np.diff(covered_before(starts, ends, steps * self.step_ns))
        self.sums[series].update(dict(zip(steps[:-1].tolist(), amounts.tolist(), strict=True)))


class EventTimeline:
    """Counts events into a table, and makes a `Timeline` only when asked: a busy fabric fills most of its cells."""

    def __init__(self) -> None:
        self._axis = Timeline()
        self._rows: dict[Series, int] = {}
        self._counts = np.zeros((8, MAX_STEPS), np.int64)  # column 0 is the axis' first step

    def count(self, series: list[Series], which: Ints, times: Ints) -> None:
        """One event at each time, in the series that `which` indexes."""
        if not len(times):
            return
        self._cover(int(times.min()), int(times.max()))
        rows, used = np.zeros(len(series), np.int64), np.flatnonzero(np.bincount(which))
        rows[used] = [self._rows.setdefault(series[place], len(self._rows)) for place in used.tolist()]
        if len(self._rows) > len(self._counts):
            self._counts = np.concatenate([self._counts, np.zeros((len(self._rows), MAX_STEPS), np.int64)])
        columns = times // self._axis.step_ns - self._axis.steps.start
        np.add.at(self._counts.reshape(-1), rows[which] * MAX_STEPS + columns, 1)

    def frozen(self) -> Timeline:
        timeline = self._axis.copy()
        for series, row in self._rows.items():
            columns = np.flatnonzero(self._counts[row])
            steps, counts = (columns + timeline.steps.start).tolist(), self._counts[row, columns].tolist()
            timeline.sums[series].update(dict(zip(steps, counts, strict=True)))
        return timeline

    def _cover(self, first_ns: int, last_ns: int) -> None:
        axis = self._axis
        steps, step_ns = axis.steps, axis.step_ns
        axis.cover(first_ns, last_ns)
        if (axis.steps.start, axis.step_ns) != (steps.start, step_ns):
            before, self._counts = self._counts, np.zeros_like(self._counts)
            for column, step in enumerate(steps):
                self._counts[:, step * step_ns // axis.step_ns - axis.steps.start] += before[:, column]


def covered_before(starts: Ints, ends: Ints, times: Ints) -> Ints:
    """For each time, how much of ascending intervals that do not overlap lies before it."""
    begun = np.searchsorted(starts, times)
    overhang = np.where(begun, np.maximum(ends[begun - 1] - times, 0), 0)
    covered: Ints = np.concatenate([[0], np.cumsum(ends - starts)])[begun] - overhang
    return covered
