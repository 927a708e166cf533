"""What is kept of any number of calls: figures by operation, and the failed and the slowest ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.groups import groups
from rdmascope.kernel.rows import Table
from rdmascope.topics.calls.calls import have_failed, latencies, operation_of
from rdmascope.topics.calls.records import CALL
from rdmascope.topics.calls.states import CallState
from rdmascope.wire.upper.services import Service

MAX_OPERATIONS = 1024  # any more are counted as "other"
MAX_FAILURE_KINDS = 65_536
FAILURE_EXAMPLES = 6
SLOWEST_KEPT = 32  # for each operation of each flow
MAX_SLOWEST = 1 << 18  # of all those together
PERCENTILES = (50, 90, 99)

_DECADES = 10 ** np.arange(4, 19)
_UNITS = 10 ** np.arange(16)  # of the fourth digit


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
        waits, counts = np.unique(waits, return_counts=True)
        cut = waits - waits % _UNITS[_DECADES.searchsorted(waits, "right")]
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
        self._floors = np.zeros((3, 0), np.int64)  # the operation, flow and shortest wait of each full set of those

    def figures(self, packed: int) -> Figures:
        operation = operation_of(packed)
        key = operation.service, operation.word
        if key not in self._figures and len(self._figures) >= MAX_OPERATIONS:
            key = operation.service, "other"
        return self._figures.setdefault(key, Figures())

    def add(self, calls: Table) -> None:
        waits, flows, sizes = latencies(calls), calls["flow"].copy(), np.maximum(calls["size"], 0)
        is_open, failed = calls["state"] == CallState.OPEN.value, have_failed(calls)
        contenders = []
        for rows in groups(calls["operation"]):
            packed = calls["operation"].item(rows[0])
            figures, answered = self.figures(packed), rows[waits[rows] >= 0]
            figures.calls += len(rows)
            figures.failed += int(np.count_nonzero(failed[rows]))
            figures.size += int(sizes[rows].sum())
            figures.add_latencies(waits[answered])
            if not operation_of(packed).waits:
                figures.unanswered += int(np.count_nonzero(is_open[rows]))
                slow = answered[waits[answered] > self._floors_of(packed, flows[answered])]
                contenders.append(slow[_slowest_of_each(waits[slow], flows[slow])])
        if any(map(len, contenders)):
            self._keep_slowest(joined([self.slowest, calls.take(np.concatenate(contenders))]))
        self._add_failures(calls.compress(failed))

    def _floors_of(self, operation: int, flows: NDArray[np.int32]) -> NDArray[np.int64]:
        """The wait that a call must pass to be among the slowest of its flow."""
        floors = np.full(int(flows.max(initial=0)) + 1, -1)
        operations, full, waits = self._floors
        own = (operations == operation) & (full < len(floors))
        floors[full[own]] = waits[own]
        return floors[flows]

    def _keep_slowest(self, calls: Table) -> None:
        waits, flows, operations = latencies(calls), calls["flow"].copy(), calls["operation"].copy()
        order, ranks = _ranked(waits, flows, operations)
        kept = np.sort(order[ranks < SLOWEST_KEPT])
        if len(kept) > MAX_SLOWEST:
            kept = np.sort(kept[np.argsort(-waits[kept], kind="stable")[:MAX_SLOWEST]])
        self.slowest = calls.take(kept)
        last = order[ranks == SLOWEST_KEPT - 1]
        self._floors = np.array([operations[last], flows[last], waits[last]])

    def _add_failures(self, calls: Table) -> None:
        damaged, requests, responses = calls["damaged"], calls["request_frame"], calls["response_frame"]
        flows, operations, statuses = calls["flow"], calls["operation"], calls["status"]
        for rows in groups(flows, operations, statuses):
            key = flows.item(rows[0]), operations.item(rows[0]), statuses.item(rows[0])
            if key not in self.failures and len(self.failures) >= MAX_FAILURE_KINDS:
                continue
            failure = self.failures.get(key) or self.failures.setdefault(key, Failure(*key))
            for row in rows[: max(0, FAILURE_EXAMPLES - failure.count)].tolist():
                failure.frames += requests.item(row), responses.item(row)
            failure.count += len(rows)
            failure.damaged += int(np.count_nonzero(damaged[rows]))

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


def _ranked(waits: NDArray[np.int64], *keys: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Positions by key, the slowest and then the earliest first; and the rank of each among those of its key."""
    order, places = np.lexsort((-waits, *keys)), np.arange(len(waits))
    starts = np.any([np.diff(key[order], prepend=-1) for key in keys], axis=0)
    return order, places - np.maximum.accumulate(places * starts)


def _slowest_of_each(waits: NDArray[np.int64], flows: NDArray[np.int32]) -> NDArray[np.intp]:
    """Positions, in order."""
    order, ranks = _ranked(waits, flows)
    return np.sort(order[ranks < SLOWEST_KEPT])
