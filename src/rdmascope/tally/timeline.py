"""Sums over time in bounded memory: the steps double in length whenever the span outgrows them."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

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
                self.sums[series] = _merged(sums, factor)

    def copy(self) -> "Timeline":
        return self + Timeline()

    def __add__(self, other: "Timeline") -> "Timeline":
        both = Timeline()
        for span in filter(None, (self._span, other._span)):
            both.cover(*span)
        for one in (self, other):
            for series, sums in one.sums.items():
                both.sums[series].update(_merged(sums, both.step_ns // one.step_ns))
        return both

    def count(self, series: Series, times: Ints) -> None:
        """One event at each time."""
        if len(times):
            self.cover(int(times.min()), int(times.max()))
            self.add_counts(series, np.bincount(times // self.step_ns - self.steps.start))

    def add_counts(self, series: Series, counts: Ints) -> None:
        """By step, from the first."""
        used = np.flatnonzero(counts)
        self.sums[series].update(dict(zip((used + self.steps.start).tolist(), counts[used].tolist(), strict=True)))

    def add_intervals(self, series: Series, starts: Ints, ends: Ints) -> None:
        """The nanoseconds of ascending intervals that do not overlap."""
        self.cover(int(starts[0]), int(ends[-1]))
        steps = np.arange(starts[0] // self.step_ns, ends[-1] // self.step_ns + 2)
        amounts = np.diff(covered_before(starts, ends, steps * self.step_ns))
        self.sums[series].update(dict(zip(steps[:-1].tolist(), amounts.tolist(), strict=True)))


def _merged(sums: Counter[int], factor: int) -> Counter[int]:
    """In steps that are so many times as long."""
    if factor == 1:
        return sums
    merged: dict[int, int] = {}
    for step, amount in sums.items():
        merged[step // factor] = merged.get(step // factor, 0) + amount
    return Counter(merged)


def covered_before(starts: Ints, ends: Ints, times: Ints) -> Ints:
    """For each time, how much of ascending intervals that do not overlap lies before it."""
    begun = np.searchsorted(starts, times)
    overhang = np.where(begun, np.maximum(ends[begun - 1] - times, 0), 0)
    covered: Ints = np.concatenate([[0], np.cumsum(ends - starts)])[begun] - overhang
    return covered
