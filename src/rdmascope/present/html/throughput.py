"""Payload, loss and congestion over time, as assets/throughput.js takes them. Times count from the first packet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.facts import Facts
from rdmascope.facts.priority import Priority
from rdmascope.facts.traces import PEAK_RUN_NS, Signal, Sum, TimeSums
from rdmascope.present.html.page import Chart, Columns, Grid, figure, grid, priority_words
from rdmascope.tally.seen import Seen
from rdmascope.topics.congestion.series import congestion_data

_EVENTS = (("resent", "Retransmission", Sum.RESENT), ("nak", "NAK", Sum.NAKS), ("rnr_nak", "RNR NAK", Sum.RNR_NAKS))
_SERIES = {"new": Sum.NEW_BYTES, "resent": Sum.RESENT_BYTES, "packets": Sum.PACKETS, "peak": Sum.PEAK_BPS}
_MARKERS = {"CE": "ce", "FECN": "ce", "BECN": "cnp", "CNP": "cnp"}


def _sums(facts: Facts) -> TimeSums:
    sums = next(own.traces.sums for own in facts.connections.transports if own.traces)
    span = facts.capture.first_ns, facts.capture.last_ns
    others = (own.sums.covering(*span) for own in facts.connections.transports if own.sums)
    return reduce(_plus, others, sums.covering(*span))


def _plus(sums: TimeSums, other: TimeSums) -> TimeSums:
    sums = sums.plus(replace(other, rows=other.rows[:, : len(Sum)], signals=()))
    for signal in other.signals:
        sums = sums.counting(signal)
        sums.column(signal)[:] += other.column(signal)
    return sums


def _marked_as(signal: Signal) -> str:
    return "other priorities" if signal.priority is None else priority_words(signal.priority)


def _signals(sums: TimeSums) -> list[Signal]:
    return sorted(sums.signals, key=lambda signal: (list(_MARKERS).index(signal.kind), _marked_as(signal)))


def _row(kind: str, label: str, counts: Ints, start_ns: int, step_ns: int) -> Chart:
    steps = np.flatnonzero(counts)
    times = [start_ns + step * step_ns for step in steps.tolist()]
    return {"kind": kind, "label": label, "step": step_ns, "times": times, "counts": counts[steps].tolist()}


def _pause_rows(facts: Facts) -> Iterator[Chart]:
    congestion, by_priority = congestion_data(facts), defaultdict(list)
    for series in congestion["series"]:
        if series["kind"] == "pause_frames":
            by_priority[series["priority"]].append(series["values"])
    for priority in sorted(by_priority, key=lambda priority: -1 if priority is None else priority):
        label = "Pause, whole link" if priority is None else f"PFC pause, priority {priority}"
        since_ns = congestion["start_ns"] - facts.capture.first_ns
        yield _row("pause", label, np.sum(by_priority[priority], axis=0), since_ns, congestion["step_ns"])


def chart(facts: Facts) -> Chart | None:
    sums, capture = _sums(facts), facts.capture
    when = start_ns, step_ns = sums.start_ns - capture.first_ns, sums.step_ns
    rows = [_row(kind, label, sums.rows[:, column], *when) for kind, label, column in _EVENTS]
    for signal in _signals(sums):
        label = ", ".join(filter(None, (signal.kind, _marked_as(signal))))
        rows.append(_row(_MARKERS[signal.kind], label, sums.column(signal), *when))
    events = [row for row in (*rows, *_pause_rows(facts)) if row["times"]]
    if not events and not sums.rows.any():
        return None
    steps = sums.rows[: (capture.last_ns - sums.start_ns) // step_ns + 1]
    return {
        "start": start_ns,
        "step": step_ns,
        "end": capture.last_ns - capture.first_ns,
        "run": PEAK_RUN_NS,
        **{name: steps[:, column].tolist() for name, column in _SERIES.items()},
        "events": events,
    }


def _slowed_by_cnps(facts: Facts) -> dict[Priority, set[str]]:
    """CNPs usually travel in a priority of their own. By that, the priorities of the packets that they answer."""
    pairs: set[tuple[int, int]] = set()
    for case in facts.cases(Seen.CNP):
        if case.connection and case.flow and (data := case.connection.peer_of(case.flow)):
            pairs.update((case.evidence.example, packed) for _, packed in data.priorities)
    slowed = defaultdict(set)
    for own, other in pairs:
        slowed[Priority.unpack(own)._replace(tagged=None)].add(priority_words(Priority.unpack(other)))
    return slowed


def _usual_priority(priority: Priority | None) -> str:
    if priority is None:
        return ""
    usual = (priority.pcp, None if priority.dscp is None else priority.dscp >> 3)
    return " or ".join(str(number) for number in dict.fromkeys(usual) if number is not None)


def signal_table(facts: Facts) -> Grid:
    sums, slowed = _sums(facts), _slowed_by_cnps(facts)

    def data_slowed(signal: Any) -> str:
        return "; ".join(sorted(slowed.get(signal.priority, ()))) if signal.kind == "CNP" else ""

    columns: Columns = {
        "Signal": lambda signal: signal.kind,
        "Marked as": _marked_as,
        "Priority by default": lambda signal: _usual_priority(signal.priority),
        "Slows data marked as": data_slowed,
        "Packets": lambda signal: figure(int(sums.column(signal).sum())),
    }
    return grid(columns, _signals(sums)).without_empty_columns()
