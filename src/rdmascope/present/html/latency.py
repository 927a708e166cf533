"""Latency over all connections, as assets/latency.js takes it, and each flow's tail."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from rdmascope import units
from rdmascope.decode.found import Ints
from rdmascope.facts.connections import Connections
from rdmascope.facts.flows import HISTOGRAMS
from rdmascope.present.html.page import Chart
from rdmascope.tally.histogram import EMPTY, Histogram
from rdmascope.tally.packing import Unpacker

BINS_A_DOUBLING = 4
# In the order of `RequestFacts`, whose first histogram is of sizes.
_TITLES = ("SEND or WRITE to ACK", "READ to first byte", "READ to last byte")


class Latencies(NamedTuple):
    charts: list[Chart]
    p99_ns: Ints  # for each flow, the higher of its ACKs' and its READs'; 0 if it has neither


class _Merged:
    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.slowest = EMPTY

    def add(self, histogram: Histogram) -> None:
        counts = self.counts
        for value, count in histogram.counts():
            counts[value] = counts.get(value, 0) + count
        if histogram.most > self.slowest.most:
            self.slowest = histogram

    def chart(self, title: str) -> Chart:
        values, counts = np.array(sorted(self.counts.items())).T
        bins = np.floor(np.log2(np.maximum(values, 1)) * BINS_A_DOUBLING).astype(np.int64)
        total = int(counts.sum())
        median, p99 = values[np.searchsorted(np.cumsum(counts), [0.5 * total, 0.99 * total])].tolist()
        return {
            "title": title,
            "summary": f"{units.counted(total, 'sample')}: median {units.duration(median)}, 99% within "
            f"{units.duration(p99)}, slowest {units.duration(self.slowest.most)} (frame {self.slowest.most_frame})",
            "edges": (2 ** (np.arange(bins[0], bins[-1] + 2) / BINS_A_DOUBLING)).round(2).tolist(),
            "counts": np.bincount(bins - bins[0], counts).astype(np.int64).tolist(),
        }


def latencies(connections: Connections) -> Latencies:
    """Unpacks only the histograms, which takes a fraction of the time that building each flow would."""
    flows, merged = connections.flows, [_Merged() for _ in _TITLES]
    details = list(chain.from_iterable(own.details for own in connections.transports))
    p99_ns = np.zeros(len(flows), np.int64)
    for row in np.flatnonzero((flows["connection"] > 0) & (flows["sent"] > 0)).tolist():
        packed = Unpacker(details[row])
        _, *histograms = [packed.histogram() for _ in range(HISTOGRAMS)]
        for all_flows, histogram in zip(merged, histograms, strict=True):
            if histogram.count:
                all_flows.add(histogram)
        ack, _, read = histograms
        p99_ns[row] = max(ack.quantiles(0.99) + read.quantiles(0.99), default=0)
    charts = [some.chart(title) for some, title in zip(merged, _TITLES, strict=True) if some.slowest.most]
    return Latencies(charts, p99_ns)
