"""Counts, latencies and evidence from settled transactions."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.management.ledger import Settled, stop_words
from rdmascope.topics.management.numbering import Numbering, with_room
from rdmascope.topics.management.tables import Outcome
from rdmascope.wire.mad import names
from rdmascope.wire.mad.names import Class

MAX_KINDS = 1024  # pairs of attribute and method; the rest share one row
MAX_GROUPS = 1000  # of each sort of trouble
OTHER_KINDS = -1
_POWERS = 10.0 ** np.arange(17)

# Answers that a healthy subnet gives all day, as tools probe for what is there.
_ROUTINE = (names.REDIRECT, names.UNSUPPORTED_METHOD, names.UNSUPPORTED_ATTRIBUTE)


class Example(NamedTuple):
    """One transaction."""

    attribute: int  # as `mad.attribute`
    method: int
    requester: bytes
    target: bytes
    frames: tuple[int, ...]
    retries: int
    latency_ns: int
    status: str

    @classmethod
    def of(cls, settled: Settled, index: int) -> "Example":
        row = settled.row(index)
        marks = ("request_frame", "last_try_frame", "response_frame", "stop_frame", "retry_answer_frame")
        frames = tuple(sorted({row[mark] for mark in marks} - {0}))
        status = (
            stop_words(row["stop"])
            if row["stop"]
            else names.status_words(names.class_of(row["attribute"]), row["status"])
        )
        ends = settled.places[row["requester"]], settled.places[row["target"]]
        return cls(
            row["attribute"], row["method"], *ends, frames, row["retries"], int(settled.latencies[index]), status
        )

    @property
    def operation(self) -> str:
        return names.operation_name(self.attribute, self.method)


@dataclass(slots=True, eq=False)
class Group:
    """Transactions of one kind between the same two ends that ended the same way."""

    first: Example
    count: int = 0


class Trouble:
    """`count` is exact, and the groups are the first `MAX_GROUPS`."""

    def __init__(self) -> None:
        self.count = 0
        self._groups: list[Group] = []
        self._numbering = Numbering(MAX_GROUPS)

    def add(self, settled: Settled, chosen: Mask) -> None:
        if not len(indexes := np.flatnonzero(chosen)):
            return
        self.count += len(indexes)
        keys = settled.fingerprints(indexes, "attribute", "method", "requester", "target", "status", "stop")
        numbers, firsts = self._numbering.number(keys)
        self._groups += [Group(Example.of(settled, index)) for index in indexes[firsts].tolist()]
        for group, count in zip(self._groups, np.bincount(numbers[numbers >= 0]).tolist(), strict=False):
            group.count += count

    def ranked(self) -> list[Group]:
        return sorted(self._groups, key=lambda group: -group.count)


@dataclass(slots=True, eq=False)
class Kind:
    """The transactions of one attribute and method."""

    outcomes: Counter[int] = field(default_factory=Counter)
    errors: int = 0
    retries: int = 0
    histogram: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of latencies, by `_bins`
    slowest: list[Example] = field(default_factory=list)

    @property
    def median_ns(self) -> int | None:
        if not self.slowest:
            return None
        return _latency(int(self.histogram.cumsum().searchsorted(self.histogram.sum() / 2)))

    def count_over(self, latency_ns: float) -> int:
        return sum(
            self.histogram.item(at) for at in np.flatnonzero(self.histogram).tolist() if _latency(at) > latency_ns
        )

    def add(self, settled: Settled, indexes: Ints, faults: Mask, bins: Ints) -> None:
        latencies = settled.latencies[indexes]
        self.outcomes.update(dict(enumerate(np.bincount(settled.outcomes[indexes]).tolist())))
        self.errors += int(np.count_nonzero(faults[indexes]))
        self.retries += int(settled.judged.retries[indexes].sum())
        counts = np.bincount(bins[indexes[latencies >= 0]])
        self.histogram = with_room(self.histogram, len(counts))
        self.histogram[: len(counts)] += counts
        slower = np.flatnonzero(latencies > (self.slowest[-1].latency_ns if len(self.slowest) == FRAMES_KEPT else -1))
        worst = indexes[slower[np.argsort(-latencies[slower], kind="stable")[:FRAMES_KEPT]]]
        self.slowest += [Example.of(settled, index) for index in worst.tolist()]
        self.slowest = sorted(self.slowest, key=lambda example: -example.latency_ns)[:FRAMES_KEPT]


def _bins(latencies: Ints) -> Ints:
    """A latency's first three digits, rounded, plus 900 for each further digit."""
    further = np.maximum(np.log10(np.maximum(latencies, 1)).astype(np.int64) - 2, 0)
    bins: Ints = 900 * further + np.rint(latencies / _POWERS[further]).astype(np.int64)
    return bins


def _latency(of_bin: int) -> int:
    further = max((of_bin - 100) // 900, 0)
    return (of_bin - 900 * further) * int(10**further)


class Tally:
    def __init__(self) -> None:
        self.kinds: dict[int, Kind] = {}
        self._numbering = Numbering(MAX_KINDS)
        self.given_up = Trouble()  # unanswered although repeated, so the requester too saw no response
        self.unanswered = Trouble()  # sent once
        self.asked_again = Trouble()
        self.failed = Trouble()
        self.routine = Trouble()
        self._last_frames = np.zeros((1, 2), np.int64)  # by place: of a response from it, and of one to it

    def add(self, settled: Settled) -> None:
        judged = settled.judged
        outcomes, statuses, retries, stopped = judged.outcomes, judged.statuses, judged.retries, judged.stops > 0
        faults = (statuses > 0) | stopped
        bins = _bins(settled.latencies)
        numbers = self._numbering.number(settled.kinds)[0].astype(np.int16)
        order = np.argsort(numbers, kind="stable")
        for indexes in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            kind = OTHER_KINDS if numbers[indexes[0]] < 0 else int(settled.kinds[indexes[0]])
            self.kinds.setdefault(kind, Kind()).add(settled, indexes, faults, bins)

        self.given_up.add(settled, (outcomes == Outcome.UNANSWERED) & (retries > 0))
        self.unanswered.add(settled, (outcomes == Outcome.UNANSWERED) & (retries == 0))
        self.asked_again.add(settled, outcomes == Outcome.ASKED_AGAIN)
        if faults.any():
            no_records = (statuses == names.NO_RECORDS) & (settled.kinds >> 24 & 0xFF == Class.ADMINISTRATION)
            routine = (np.isin(statuses, _ROUTINE) | no_records) & ~stopped
            self.routine.add(settled, routine)
            self.failed.add(settled, faults & ~routine)
        self._last_frames = with_room(self._last_frames, len(settled.places))
        for column, end in enumerate((judged.targets, judged.requesters)):
            np.maximum.at(self._last_frames[:, column], end, judged.response_frames)

    def last_answer(self, place: int) -> int:
        """The frame of the last response from a place, or 0."""
        return int(self._last_frames[place, 0]) if 0 < place < len(self._last_frames) else 0

    def hears(self, place: int) -> bool:
        """Whether any response to this requester was captured."""
        return bool(self._last_frames[place, 1])

    def total(self, outcome: Outcome) -> int:
        return sum(kind.outcomes[outcome] for kind in self.kinds.values())

    def summary(self) -> list[dict[str, Any]]:
        """A row for each class, attribute and method, as plain data."""
        order = sorted(self.kinds, key=lambda kind: (kind == OTHER_KINDS, kind))
        return [_summary_row(kind, self.kinds[kind]) for kind in order]


def kind_names(kind: int) -> dict[str, str]:
    key, method = divmod(kind, 256)
    if kind == OTHER_KINDS:
        return dict.fromkeys(("class", "method", "attribute"), "other")
    return {
        "class": names.class_name(key),
        "method": names.method_name(key, method),
        "attribute": names.attribute_name(key),
    }


def _summary_row(code: int, kind: Kind) -> dict[str, Any]:
    return kind_names(code) | {
        "transactions": kind.outcomes.total(),
        "answered": int(kind.histogram.sum()),
        "unanswered": kind.outcomes[Outcome.UNANSWERED],
        "errors": kind.errors,
        "retries": kind.retries,
        "median_latency_ns": kind.median_ns,
        "max_latency_ns": kind.slowest[0].latency_ns if kind.slowest else None,
    }
