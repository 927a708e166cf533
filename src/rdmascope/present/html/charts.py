"""The numbers behind the charts, as assets/charts.js takes them. Times are nanoseconds from the first packet."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.analysis.report import Report
from rdmascope.facts.connection import Connection, RequestStream
from rdmascope.facts.facts import Facts
from rdmascope.facts.traces import PointKind, Sum, Traces
from rdmascope.tally.histogram import Histogram
from rdmascope.topics.congestion.series import congestion_data
from rdmascope.wire.transport import PSN_MASK

Chart = dict[str, Any]

FEWEST_STEPS = 64
PACKETS_A_STEP = 8  # with fewer, a rate shows only where single packets fell
BINS_A_DOUBLING = 4
_EVENTS = {"resent": Sum.RESENT, "nak": Sum.NAKS, "rnr_nak": Sum.RNR_NAKS, "cnp": Sum.CNPS, "ce": Sum.MARKS}
_LATENCIES = {
    "ack_latency": "SEND or WRITE to its ACK",
    "read_first_latency": "READ to its first byte",
    "read_latency": "READ to its last byte",
}


def _events(kind: str, counts: Any, start_ns: int, step_ns: int) -> Chart:
    steps = np.flatnonzero(counts)
    times = [start_ns + step * step_ns for step in steps.tolist()]
    return {"kind": kind, "step": step_ns, "times": times, "counts": counts[steps].tolist()}


def _traces(facts: Facts) -> Traces:
    return next(own.traces for own in facts.connections.transports if own.traces)


def throughput(report: Report) -> Chart | None:
    quality = report.facts.capture
    traces = _traces(report.facts).sums.covering(quality.first_ns, quality.last_ns)
    start_ns, steps = traces.start_ns - quality.first_ns, (quality.last_ns - traces.start_ns) // traces.step_ns + 1
    sums = traces.rows[:steps]
    events = [_events(kind, sums[:, column], start_ns, traces.step_ns) for kind, column in _EVENTS.items()]
    congestion = congestion_data(report.facts)
    if pauses := [series["values"] for series in congestion["series"] if series["kind"] == "pause_frames"]:
        since_ns = congestion["start_ns"] - quality.first_ns
        events.append(_events("pause", np.sum(pauses, axis=0), since_ns, congestion["step_ns"]))
    if not sums.any() and not pauses:
        return None
    joined = -(-steps // max(FEWEST_STEPS, quality.rdma_packets // PACKETS_A_STEP))
    totals = np.add.reduceat(sums, np.arange(0, steps, joined))
    return {
        "start": start_ns,
        "step": traces.step_ns * joined,
        "new": totals[:, Sum.NEW_BYTES].tolist(),
        "resent": totals[:, Sum.RESENT_BYTES].tolist(),
        "events": [some for some in events if some["times"]],
    }


def _stream_chart(facts: Facts, stream: RequestStream) -> Chart | None:
    traces = _traces(facts)
    requests, responses = traces.lane(stream.forward, responses=False), traces.lane(stream.backward, responses=True)
    if len(requests.points) and len(responses.points):
        # Each lane unwraps from its own first packet, and those may lie on either side of a wrap.
        first = responses.points[0]
        near = requests.points[max(0, int(np.searchsorted(requests.points["frame"], first["frame"])) - 1)]
        responses.points["psn"] += round(int(near["psn"] - first["psn"]) / (PSN_MASK + 1)) * (PSN_MASK + 1)
    points = np.concatenate([requests.points, responses.points])
    if not len(points):
        return None
    points = points[np.lexsort((points["frame"], points["time_ns"]))]
    return {
        "title": f"{facts.end(stream.requester)} to {facts.end(stream.responder)}",
        "packets": requests.packets + responses.packets,
        "troubled": bool((points["kind"] >= PointKind.RESENT.value).any()),
        "names": [kind.name.lower() for kind in PointKind],
        "kinds": points["kind"].tolist(),
        "times": (points["time_ns"] - facts.capture.first_ns).tolist(),
        "psns": points["psn"].tolist(),
        "frames": points["frame"].tolist(),
    }


def sequences(facts: Facts, connection: Connection) -> list[Chart]:
    """One for each direction of requests."""
    return [chart for stream in connection.streams if (chart := _stream_chart(facts, stream))]


def _distribution(title: str, histograms: list[Histogram]) -> Chart:
    merged: Counter[int] = Counter()
    for histogram in histograms:
        for value, count in histogram.counts():
            merged[value] += count
    values, counts = np.array(sorted(merged.items())).T
    bins = np.floor(np.log2(np.maximum(values, 1)) * BINS_A_DOUBLING).astype(np.int64)
    total, slowest = int(counts.sum()), max(histograms, key=lambda histogram: histogram.most)
    median, p99 = values[np.searchsorted(np.cumsum(counts), [0.5 * total, 0.99 * total])].tolist()
    return {
        "title": title,
        "summary": f"{units.counted(total, 'sample')}: median {units.duration(median)}, p99 {units.duration(p99)}, "
        f"max {units.duration(slowest.most)} at frame {slowest.most_frame}",
        "edges": (2 ** (np.arange(bins[0], bins[-1] + 2) / BINS_A_DOUBLING)).round(2).tolist(),
        "counts": np.bincount(bins - bins[0], counts).astype(np.int64).tolist(),
    }


def latencies(facts: Facts) -> Iterator[Chart]:
    flows = [flow for connection in facts.connections for flow in connection.flows]
    for name, title in _LATENCIES.items():
        if histograms := [found for flow in flows if (found := getattr(flow.requests, name)).count]:
            yield _distribution(title, histograms)
