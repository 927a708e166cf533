"""The tables of pauses, MADs, counters and calls."""

from collections.abc import Callable, Mapping
from typing import Any

from rdmascope import units
from rdmascope.analysis.report import Report
from rdmascope.facts.facts import Facts
from rdmascope.present.html.page import Cell, Columns, Grid, figure, grid
from rdmascope.topics.calls.facts import CallFacts
from rdmascope.topics.calls.summary import PERCENTILES
from rdmascope.topics.congestion.pausing import pause_row, paused
from rdmascope.topics.management.tracker import ManagementFacts

SLOWEST_CALLS = 10


def _text(key: str) -> Callable[[Mapping[str, Any]], str | None]:
    return lambda row: row[key]


def _number(key: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[Mapping[str, Any]], Cell]:
    return lambda row: figure(row[key], show)


def _counts(*keys: str) -> dict[str, Callable[[Mapping[str, Any]], Cell]]:
    return {key.capitalize(): _number(key) for key in keys}


def pauses(facts: Facts) -> Grid:
    columns: Columns = {
        "Source": _text("source"),
        "Priority": lambda row: "whole link" if row["priority"] is None else str(row["priority"]),
        **_counts("interface", "pauses", "resumes", "quanta"),
        "Paused for": _number("paused_ns", units.duration),
    }
    return grid(columns, [pause_row(facts, *pair) for pair in paused(facts)]).without_empty_columns(
        ["Priority", "Resumes"]
    )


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


def moved_counters(report: Report) -> Grid:
    """Between the snapshots of `--with`."""
    columns: Columns = {
        "Host": _text("host"),
        "LID": _number("lid", str),
        "Device": _text("device"),
        "Port": _number("port", str),
        "Counter": _text("name"),
        "Rise": _number("change"),
        "Remark": lambda row: "was reset, so at least this" if row["reset"] else "saturated" * row["saturated"],
    }
    return grid(columns, report.counters).without_empty_columns(["Rise"])


def operations(facts: Facts) -> Grid:
    columns: Columns = {
        "Protocol": _text("protocol"),
        "Operation": _text("operation"),
        **_counts("calls", "failed", "unanswered"),
        "Bytes": _number("bytes", units.size),
        **{
            "Median" if rank == 50 else f"{rank}% within": _number(f"p{rank}_ns", units.duration)
            for rank in PERCENTILES
        },
        "Slowest": _number("max_ns", units.duration),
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
