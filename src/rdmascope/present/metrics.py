"""Figures as Prometheus metrics: gauges for one capture, and counters for a watch that goes on."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rdmascope.analysis.figures import COUNTED, Figures
from rdmascope.analysis.judging import RULES
from rdmascope.analysis.monitor import Look
from rdmascope.analysis.report import Report
from rdmascope.decode.found import Ints
from rdmascope.facts.finding import Finding, Severity
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.runs.job.report import JobReport

PREFIX = "rdmascope_"
_SENT = {
    "packets": "RDMA packets",
    "payload_bytes": "Payload bytes, without retransmissions,",
    "retransmitted_packets": "Retransmitted packets",
    "naks": "NAKs",
    "rnr_naks": "RNR NAKs",
    "cnps": "Congestion notification packets",
}
_Family = type[GaugeMetricFamily] | type[CounterMetricFamily]


def _single(family: _Family, name: str, words: str, value: float | None) -> Iterator[Metric]:
    """A figure that is not known is left out, as zero would be an all-clear."""
    if value is not None:
        yield family(PREFIX + name, words, value)


def _labelled(family: _Family, name: str, words: str, labels: str, values: Mapping[tuple[str, ...], int]) -> Metric:
    metric = family(PREFIX + name, words, labels=labels.split())
    for texts, value in sorted(values.items()):
        metric.add_metric([printable(str(text)) for text in texts], value)
    return metric


def _of_findings(family: _Family, figures: Figures) -> Iterator[Metric]:
    # increase() misses the first episode of a series that was not there before it.
    zeros = {(code, severity): 0 for code in RULES for severity in (Severity.ERROR, Severity.WARNING)}
    episodes: dict[tuple[str, ...], int] = dict((zeros | figures.findings).items())
    yield _labelled(family, "findings", "Episodes of each finding.", "code severity", episodes)
    blamed: dict[tuple[str, ...], int] = {(host,): count for host, count in figures.blamed.items()}
    yield _labelled(family, "culprit_findings", "Episodes of warnings and errors that blame the host.", "host", blamed)
    yield from _single(GaugeMetricFamily, "updated_timestamp_seconds", "When these figures were made.", time.time())


def _of_traffic(
    family: _Family, figures: Figures, packets: int | None, dropped: int | None, *, is_sampled: bool = False
) -> Iterator[Metric]:
    yield from _single(family, "capture_packets", "Packets captured, RDMA or not.", packets)
    yield from _single(family, "capture_dropped_packets", "Packets that the capture says it dropped.", dropped)
    for index, name in enumerate(COUNTED):
        if is_sampled and name == "retransmitted_packets":  # samples cannot show one
            continue
        sent: dict[tuple[str, ...], int] = {(host,): int(row[index]) for host, row in figures.sent.items()}
        yield _labelled(family, f"sent_{name}", f"{_SENT[name]} that the host sent.", "host", sent)


def _of_report(findings: Iterable[Finding]) -> list[Metric]:
    figures = Figures()
    figures.add_findings(findings)
    return list(_of_findings(GaugeMetricFamily, figures))


def report_metrics(report: Report) -> list[Metric]:
    figures, capture, gauge = Figures.of_traffic(report.facts), report.capture, GaugeMetricFamily
    return [
        *_of_report(report.findings),
        *_of_traffic(gauge, figures, capture["packets"], capture["dropped"], is_sampled=bool(report.facts.samples)),
        *_single(gauge, "connections", "Connections seen.", report.totals["connections"]),
        *_single(gauge, "capture_unjudged_packets", "RDMA packets that no rule followed.", capture["unjudged_packets"]),
        *_single(gauge, "capture_duration_seconds", "From the first packet to the last.", capture["duration_ns"] / 1e9),
        *_single(gauge, "capture_complete", "0 if damage ended the reading early.", capture["complete"]),
    ]


def job_metrics(report: "JobReport") -> list[Metric]:
    sums: defaultdict[str, Ints] = defaultdict(lambda: np.zeros(len(COUNTED), np.int64))
    for (source, destination), traffic in report.run.traffic.items():
        sums[source][:3] += traffic.packets, traffic.payload_bytes, traffic.retransmitted_packets
        sums[destination][3:] += traffic.naks, traffic.rnr_naks, traffic.cnps
    figures, gauge, largest = Figures(), GaugeMetricFamily, next(iter(report.jobs), None)
    figures.add_hosts(sums)
    seconds = largest.period_ns / 1e9 if largest and largest.period_ns else None
    return [
        *_of_report(one.finding for one in report.findings),
        *_of_traffic(gauge, figures, None, None),
        *_single(gauge, "job_hosts", "Hosts in the largest job.", len(largest.shape.hosts) if largest else 0),
        *_single(gauge, "job_iteration_seconds", "The median iteration of the largest job.", seconds),
        *_single(gauge, "capture_complete", "0 if a file could not be read to its end.", not report.gathered.errors),
    ]


def look_metrics(look: Look) -> list[Metric]:
    return [
        *_of_findings(CounterMetricFamily, look.figures),
        *_of_traffic(CounterMetricFamily, look.figures, look.packets, look.dropped),
        *_single(GaugeMetricFamily, "connections", "Connections that are being followed.", look.connections),
    ]
