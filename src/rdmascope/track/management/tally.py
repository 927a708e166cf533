"""Counts, latencies and evidence from settled transactions."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.track.management.ledger import Outcome, Settled, stop_words
from rdmascope.wire.mad import names
from rdmascope.wire.mad.names import Class

MAX_KINDS = 1024  # pairs of attribute and method; the rest share one row
MAX_GROUPS = 1000  # of each sort of trouble
MAX_PLACES = 1 << 18
EXAMPLES = 12
OTHER_KINDS = -1

# Answers that a healthy subnet gives all day, as tools probe for what is there.
_ROUTINE = (names.REDIRECT, names.UNSUPPORTED_METHOD, names.UNSUPPORTED_ATTRIBUTE)


@dataclass(frozen=True, slots=True)
class Example:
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
        row, subject = settled.rows[index], settled.subjects[index]
        attribute = int(subject["attribute"])
        marks = ("request_frame", "last_try_frame", "response_frame", "stop_frame", "retry_answer_frame")
        frames = tuple(sorted({int(row[mark]) for mark in marks} - {0}))
        status = names.status_words(names.class_of(attribute), int(row["status"]))
        return cls(
            attribute, int(subject["method"]), subject["requester"].tobytes(), subject["target"].tobytes(), frames,
            int(row["retries"]), int(settled.latencies[index]), stop_words(int(row["stop"])) if row["stop"] else status,
        )  # fmt: skip

    @property
    def operation(self) -> str:
        return names.operation_name(self.attribute, self.method)


@dataclass(slots=True)
class Group:
    """Transactions of one kind between the same two ends that ended the same way."""

    first: Example
    count: int = 0


@dataclass(slots=True)
class Trouble:
    """`count` is exact, and the groups are the first `MAX_GROUPS`."""

    count: int = 0
    groups: dict[tuple[object, ...], Group] = field(default_factory=dict)

    def add(self, settled: Settled, chosen: Mask) -> None:
        indexes = np.flatnonzero(chosen)
        self.count += len(indexes)
        subjects, rows = settled.subjects[indexes], settled.rows[indexes]
        parts = (settled.kinds[indexes], subjects["requester"], subjects["target"], rows["status"], rows["stop"])
        for index, key in zip(indexes.tolist(), zip(*(part.tolist() for part in parts), strict=True), strict=True):
            if key not in self.groups:
                if len(self.groups) >= MAX_GROUPS:
                    continue
                self.groups[key] = Group(Example.of(settled, index))
            self.groups[key].count += 1

    def ranked(self) -> list[Group]:
        return sorted(self.groups.values(), key=lambda group: -group.count)


@dataclass(slots=True)
class Kind:
    """The transactions of one attribute and method."""

    outcomes: Counter[int] = field(default_factory=Counter)
    errors: int = 0
    retries: int = 0
    latencies: Counter[int] = field(default_factory=Counter)  # rounded to three digits
    slowest: list[Example] = field(default_factory=list)

    @property
    def median_ns(self) -> int | None:
        passed, half = 0, self.latencies.total() / 2
        for latency, count in sorted(self.latencies.items()):
            passed += count
            if passed >= half:
                return latency
        return None

    def add(self, settled: Settled, indexes: Ints) -> None:
        rows, latencies = settled.rows[indexes], settled.latencies[indexes]
        self.outcomes.update(_counted(settled.outcomes[indexes]))
        self.errors += int(np.count_nonzero(rows["status"] | rows["stop"]))
        self.retries += int(rows["retries"].sum())
        self.latencies.update(_counted(_three_digits(latencies[latencies >= 0])))
        worst = np.argsort(-latencies, kind="stable")[:EXAMPLES]
        self.slowest += [Example.of(settled, indexes[at]) for at in worst if latencies[at] >= 0]
        self.slowest = sorted(self.slowest, key=lambda example: -example.latency_ns)[:EXAMPLES]


def _counted(values: Ints) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _three_digits(values: Ints) -> Ints:
    powers = 10 ** np.arange(19)
    units: Ints = powers[np.maximum(powers.searchsorted(values, "right") - 3, 0)]
    return (values + units // 2) // units * units


class Tally:
    def __init__(self) -> None:
        self.kinds: dict[int, Kind] = {}
        self.given_up = Trouble()  # unanswered although repeated, so the requester too saw no response
        self.unanswered = Trouble()  # sent once
        self.asked_again = Trouble()
        self.failed = Trouble()
        self.routine = Trouble()
        self.last_answers: dict[bytes, int] = {}  # the frame of each target's last response
        self.heard: set[bytes] = set()  # requesters whose responses the capture sees

    def add(self, settled: Settled) -> None:
        rows, outcomes, kinds = settled.rows, settled.outcomes, settled.kinds.copy()
        distinct, firsts = np.unique(kinds, return_index=True)
        for kind in distinct[np.argsort(firsts)].tolist():
            if kind not in self.kinds and len(self.kinds) < MAX_KINDS:
                self.kinds[kind] = Kind()
        kinds[~np.isin(kinds, list(self.kinds))] = OTHER_KINDS
        for kind in np.unique(kinds).tolist():
            self.kinds.setdefault(kind, Kind()).add(settled, np.flatnonzero(kinds == kind))

        silent, repeated = outcomes == Outcome.UNANSWERED, rows["retries"] > 0
        self.given_up.add(settled, silent & repeated)
        self.unanswered.add(settled, silent & ~repeated)
        self.asked_again.add(settled, outcomes == Outcome.ASKED_AGAIN)
        no_records = (rows["status"] == names.NO_RECORDS) & (settled.kinds >> 24 & 0xFF == Class.ADMINISTRATION)
        routine = (np.isin(rows["status"], _ROUTINE) | no_records) & (rows["stop"] == 0)
        self.routine.add(settled, routine)
        self.failed.add(settled, (rows["status"] | rows["stop"] > 0) & ~routine)

        answered = rows["response_frame"] > 0
        targets, frames = settled.subjects["target"][answered].tolist(), rows["response_frame"][answered].tolist()
        for target, frame in dict(zip(targets, frames, strict=True)).items():
            if target in self.last_answers or len(self.last_answers) < MAX_PLACES:
                self.last_answers[target] = frame
        if len(self.heard) < MAX_PLACES:
            self.heard.update(settled.subjects["requester"][answered].tolist())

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
        "answered": kind.latencies.total(),
        "unanswered": kind.outcomes[Outcome.UNANSWERED],
        "errors": kind.errors,
        "retries": kind.retries,
        "median_latency_ns": kind.median_ns,
        "max_latency_ns": kind.slowest[0].latency_ns if kind.slowest else None,
    }
