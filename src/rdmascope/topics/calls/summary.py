"""What is kept of any number of calls: figures by operation, and the failed and the slowest ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.kernel.rows import Table
from rdmascope.topics.calls.calls import have_failed, latencies, operation_of
from rdmascope.topics.calls.records import CALL
from rdmascope.topics.calls.states import CallState
from rdmascope.wire.upper.services import Service

MAX_OPERATIONS = 1024  # any more are counted as "other"
MAX_FAILURE_KINDS = 65_536
FAILURE_EXAMPLES = 6
SLOWEST_KEPT = 32  # for each operation of each flow
PERCENTILES = (50, 90, 99)

_DECADES = 10 ** np.arange(4, 19)


def _no_numbers() -> NDArray[np.int64]:
    return np.zeros(0, np.int64)


@dataclass(eq=False)
class Figures:
    calls: int = 0
    failed: int = 0
    unanswered: int = 0
    size: int = 0
    longest_ns: int = 0
    # Latencies cut to four digits, in order, and how often each was seen.
    steps: NDArray[np.int64] = field(default_factory=_no_numbers)
    counts: NDArray[np.int64] = field(default_factory=_no_numbers)

    @property
    def answered(self) -> int:
        return int(self.counts.sum())

    def add_latencies(self, waits: NDArray[np.int64]) -> None:
        self.longest_ns = max(self.longest_ns, int(waits.max(initial=0)))
        cut = waits - waits % 10 ** _DECADES.searchsorted(waits, "right")
        cut, counts = np.unique(cut, return_counts=True)
        self.steps, positions = np.unique(np.concatenate([self.steps, cut]), return_inverse=True)
        self.counts = np.bincount(positions, np.concatenate([self.counts, counts])).astype(np.int64)

    def percentile(self, percent: int) -> int | None:
        """By nearest rank."""
        if not self.answered:
            return None
        return int(self.steps[self.counts.cumsum().searchsorted(-(-self.answered * percent // 100))])


@dataclass(eq=False)
class Failure:
    """The calls of one flow and operation that ended with one status."""

    flow: int
    operation: int
    status: int
    count: int = 0
    damaged: int = 0
    frames: list[int] = field(default_factory=list)


def joined(tables: list[Table]) -> Table:
    """As bytes, as `np.concatenate` would copy calls member by member."""
    return np.frombuffer(b"".join(table.data for table in tables), CALL)


class Summary:
    def __init__(self) -> None:
        self._figures: dict[tuple[Service, str], Figures] = {}
        self.failures: dict[tuple[int, int, int], Failure] = {}
        self.slowest: Table = np.zeros(0, CALL)

    def figures(self, packed: int) -> Figures:
        operation = operation_of(packed)
        key = operation.service, operation.word
        if key not in self._figures and len(self._figures) >= MAX_OPERATIONS:
            key = operation.service, "other"
        return self._figures.setdefault(key, Figures())

    def add(self, calls: Table) -> None:
        waits, operations = latencies(calls), calls["operation"].copy()
        contenders, failed = [self.slowest], have_failed(calls)
        for packed in operations[np.sort(np.unique(operations, return_index=True)[1])].tolist():
            rows, figures = np.flatnonzero(operations == packed), self.figures(packed)
            answered = rows[waits[rows] >= 0]
            figures.calls += len(rows)
            figures.failed += int(np.count_nonzero(failed[rows]))
            figures.size += int(np.maximum(calls["size"][rows], 0).sum())
            figures.add_latencies(waits[answered])
            if not operation_of(packed).waits:
                figures.unanswered += int(np.count_nonzero(calls["state"][rows] == CallState.OPEN))
                contenders.append(calls.take(answered[_slowest_of_each(waits[answered], calls["flow"][answered])]))
        kept = joined(contenders)
        self.slowest = kept.take(_slowest_of_each(latencies(kept), kept["flow"], kept["operation"]))
        self._add_failures(calls.compress(failed))

    def _add_failures(self, calls: Table) -> None:
        names = ["flow", "operation", "status", "damaged", "request_frame", "response_frame"]
        for flow, operation, status, damaged, *frames in calls[names].tolist():
            key = flow, operation, status
            if key not in self.failures and len(self.failures) >= MAX_FAILURE_KINDS:
                continue
            failure = self.failures.setdefault(key, Failure(*key))
            failure.count += 1
            failure.damaged += damaged
            if failure.count <= FAILURE_EXAMPLES:
                failure.frames += frames

    def by_operation(self) -> list[dict[str, Any]]:
        """The busiest first."""
        return [
            {
                "protocol": service.word,
                "operation": word,
                "calls": figures.calls,
                "answered": figures.answered,
                "failed": figures.failed,
                "unanswered": figures.unanswered,
                "bytes": figures.size,
                **{f"p{percent}_ns": figures.percentile(percent) for percent in PERCENTILES},
                "max_ns": figures.longest_ns if figures.answered else None,
            }
            for (service, word), figures in sorted(self._figures.items(), key=lambda item: (-item[1].calls, item[0]))
        ]


def _slowest_of_each(waits: NDArray[np.int64], *groups: NDArray[Any]) -> NDArray[np.intp]:
    """Positions, in order. Of equal waits, the earlier ones stay."""
    order = np.lexsort((-waits, *groups))
    beyond = np.zeros(len(order), np.bool_)
    beyond[SLOWEST_KEPT:] = np.all([key[order][SLOWEST_KEPT:] == key[order][:-SLOWEST_KEPT] for key in groups], axis=0)
    return np.sort(order[~beyond])
