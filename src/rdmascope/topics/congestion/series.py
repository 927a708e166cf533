"""Congestion over time, as plain data for a report to plot."""

from collections import Counter, defaultdict
from typing import Any

from rdmascope.facts.facts import Facts
from rdmascope.topics.congestion.pausing import pause_row, paused


def congestion_data(facts: Facts) -> dict[str, Any]:
    """Value i of every series covers `step_ns` from `start_ns + i * step_ns`."""
    timeline = facts.congestion.timeline
    ids = {}
    if timeline.sums:
        timeline.cover(facts.quality.first_ns, facts.quality.last_ns)
        ids = {flow.serial: connection.id for connection in facts.connections for flow in connection.flows}
    merged: dict[tuple[str, int | None, str | None, int | None], Counter[int]] = defaultdict(Counter)
    for series, sums in timeline.sums.items():
        if series.flow is None or series.flow in ids:
            merged[series.kind, ids.get(series.flow or 0), series.source, series.priority].update(sums)
    order = sorted(merged, key=lambda key: (key[1] or 0, key[0], key[2] or "", -1 if key[3] is None else key[3]))
    return {
        "start_ns": timeline.steps.start * timeline.step_ns if merged else None,
        "step_ns": timeline.step_ns if merged else None,
        "complete": facts.congestion.complete and not facts.pauses.untracked,
        "series": [
            dict(zip(("kind", "connection", "source", "priority"), key, strict=True))
            | {"values": [merged[key].get(step, 0) for step in timeline.steps]}
            for key in order
        ],
        "pauses": [pause_row(facts, *pair) for pair in paused(facts)],
    }
