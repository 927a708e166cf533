"""The report's tables."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from rdmascope import units
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import ConnectionRow
from rdmascope.facts.facts import Facts
from rdmascope.present.connections import slowest_ns
from rdmascope.present.html.page import Cell, Columns, Grid, figure, grid
from rdmascope.topics.calls.facts import CallFacts
from rdmascope.topics.calls.summary import PERCENTILES
from rdmascope.topics.congestion.pausing import pause_row, paused
from rdmascope.topics.management.tracker import ManagementFacts

MATRIX_HOSTS = 20
SLOWEST_CALLS = 10


class Matrix(NamedTuple):
    hosts: list[str]
    rows: list[list[int | None]]  # payload bytes by sender, then by receiver; None where no packet passed
    most: int
    total_hosts: int


def _text(key: str) -> Callable[[Mapping[str, Any]], str | None]:
    return lambda row: row[key]


def _number(key: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[Mapping[str, Any]], Cell]:
    return lambda row: figure(row[key], show)


def _counts(*keys: str) -> dict[str, Callable[[Mapping[str, Any]], Cell]]:
    return {key.capitalize(): _number(key) for key in keys}


def connections(
    report: Report, rows: Sequence[ConnectionRow], charted: Container[int], codes: Mapping[int | None, list[str]]
) -> Grid:
    def findings(row: ConnectionRow) -> Cell:
        own = codes.get(row.id, [])
        return Cell(", ".join(own), link=f"finding-{own[0]}") if own else Cell("-")

    columns: dict[str, Callable[[ConnectionRow], Cell | str]] = {
        "Id": lambda row: Cell(str(row.id), row.id, f"sequence-{row.id}" * (row.id in charted)),
        "Type": lambda row: f"{row.transport} {row.protocol}" if row.protocol else row.transport,
        "From": lambda row: report.facts.end(row.ends[0]),
        "To": lambda row: report.facts.end(row.ends[1]),
        "Messages": lambda row: figure(row.messages),
        "Bytes": lambda row: figure(row.payload_bytes, units.size),
        "Goodput": lambda row: figure(row.goodput_bps or None, units.speed),
        "p99": lambda row: figure(slowest_ns(row) or None, units.duration),
        "Resent": lambda row: figure(row.retransmitted_packets),
        "NAKs": lambda row: figure(row.naks),
        "RNR": lambda row: figure(row.rnr_naks),
        "CNPs": lambda row: figure(row.cnps),
        "Time lost": lambda row: figure(row.time_lost_ns or None, units.duration),
        "Findings": findings,
    }
    table = grid(columns, rows)
    return table._replace(rows=[row._replace(id=f"connection-{row.cells[0].text}") for row in table.rows])


def matrix(report: Report) -> Matrix:
    sent: Counter[tuple[str, str]] = Counter()
    volumes: Counter[str] = Counter()
    for way in (way for row in report.connections for way in row.directions if way.packets):
        sent[way.source, way.destination] += way.payload_bytes
    for hosts, size in sent.items():
        volumes.update(dict.fromkeys(hosts, size))
    busiest = sorted((host for host, _ in volumes.most_common(MATRIX_HOSTS)), key=lambda host: (len(host), host))
    rows = [[sent.get((source, destination)) for destination in busiest] for source in busiest]
    return Matrix(list(map(report.facts.host, busiest)), rows, max(sent.values(), default=0), len(volumes))


def pauses(facts: Facts) -> Grid:
    columns: Columns = {
        "Source": _text("source"),
        "Priority": lambda row: "whole link" if row["priority"] is None else str(row["priority"]),
        **_counts("interface", "pauses", "resumes", "quanta"),
        "Paused for": _number("paused_ns", units.duration),
    }
    return grid(columns, [pause_row(facts, *pair) for pair in paused(facts)])


def mads(facts: Facts) -> Grid:
    columns: Columns = {
        **{key.capitalize(): _text(key) for key in ("class", "attribute", "method")},
        **_counts("transactions", "answered", "unanswered", "errors", "retries"),
        "Median": _number("median_latency_ns", units.duration),
        "Slowest": _number("max_latency_ns", units.duration),
    }
    return grid(columns, facts[ManagementFacts].tally.summary())


def port_counters(facts: Facts) -> Grid:
    columns: Columns = {
        "Node": _text("target"),
        "Description": lambda row: facts[ManagementFacts].names.get(row["lid"]),
        "Port": lambda row: figure(row["port"], lambda port: "all" if port == 0xFF else str(port)),
        "Attribute": _text("attribute"),
        "Counter": _text("counter"),
        **_counts("readings", "first", "last", "highest", "rise"),
        "Saturated": lambda row: "yes" * row["saturated"],
    }
    return grid(columns, facts[ManagementFacts].counters.to_list())


def operations(facts: Facts) -> Grid:
    columns: Columns = {
        "Protocol": _text("protocol"),
        "Operation": _text("operation"),
        **_counts("calls", "failed", "unanswered"),
        "Bytes": _number("bytes", units.size),
        **{name: _number(f"{name}_ns", units.duration) for name in (*(f"p{rank}" for rank in PERCENTILES), "max")},
    }
    return grid(columns, facts[CallFacts].operations())


def slowest_calls(facts: Facts) -> Grid:
    columns: Columns = {
        "Request frame": _number("request_frame", str),
        "Reply frame": _number("response_frame", str),
        "Server": lambda row: f"{facts.host(row['server'])} QP {row['qpn']}",
        "Operation": _text("operation"),
        "Bytes": _number("bytes", units.size),
        "Latency": _number("latency_ns", units.duration),
        "Status": _text("status"),
    }
    return grid(columns, facts[CallFacts].slowest_calls(SLOWEST_CALLS))
