"""Congestion over time, as plain data for a report to plot."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from rdmascope.facts.facts import Facts
from rdmascope.topics.congestion.pauses import PauseFacts, timed_pauses
from rdmascope.topics.congestion.pausing import pause_row, paused


def congestion_data(facts: Facts) -> dict[str, Any]:
    """Value i of every series covers `step_ns` from `start_ns + i * step_ns`."""
    transports, flows = facts.connections.transports, facts.connections.flows
    timeline = sum((own.marks for own in transports), facts.derived(timed_pauses).timeline.copy())
    if timeline.sums:
        timeline.cover(facts.capture.first_ns, facts.capture.last_ns)
    named = np.isin(flows["serial"], [series.flow or 0 for series in timeline.sums]) & (flows["connection"] > 0)
    ids = dict(flows[["serial", "connection"]][named].tolist())
    merged: dict[tuple[str, int | None, str | None, int | None], Counter[int]] = defaultdict(Counter)
    for series, sums in timeline.sums.items():
        if series.flow is None or series.flow in ids:
            merged[series.kind, ids.get(series.flow or 0), series.source, series.priority].update(sums)
    order = sorted(merged, key=lambda key: (key[1] or 0, key[0], key[2] or "", -1 if key[3] is None else key[3]))
    return {
        "start_ns": timeline.steps.start * timeline.step_ns if merged else None,
        "step_ns": timeline.step_ns if merged else None,
        "complete": all(own.marks_complete for own in transports) and not facts[PauseFacts].untracked,
        "series": [
            dict(zip(("kind", "connection", "source", "priority"), key, strict=True))
            | {"values": [merged[key].get(step, 0) for step in timeline.steps]}
            for key in order
        ],
        "pauses": [pause_row(facts, *pair) for pair in paused(facts)],
    }
