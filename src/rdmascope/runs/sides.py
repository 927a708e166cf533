"""One side of a comparison, from the JSON of `job`, `analyze` or `analyze --each`, of any release."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rdmascope.analysis.report import SCHEMA
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Severity
from rdmascope.formats.detect import user_text
from rdmascope.runs.pairs import Traffic, Way, merged, traffic_of
from rdmascope.units import printable

MAX_REPORT_BYTES = 2 << 30
LARGEST_FIGURE = 10**30

_Document = Mapping[str, Any]
_FINDING_TEXTS = ("code", "confidence", "summary", "advice", "filter", "file")
_OPTIONAL_FIGURES = ("goodput_bps", "rate_bps", "message_bytes", "ack_latency_ns")
_REPORT_KEYS = ('"schema"', '"verdict"', '"fleet"', '"capture"', '"capture_next"')


class Side(NamedTuple):
    name: str
    traffic: dict[Way, Traffic]
    findings: list[dict[str, Any]]  # as `job` gives them; old reports have no `culprit`
    jobs: list[_Document] | None  # None if nothing looked for them
    hosts: dict[str, _Document]
    is_complete: bool
    names: dict[str, str]  # by address

    @property
    def is_sampled(self) -> bool:
        """Whether its traffic is known only from sFlow, which shows no whole message."""
        has_samples = any(finding["code"] == "capture-sampled" for finding in self.findings)
        return has_samples and not any(one.message_bytes for one in self.traffic.values())

    @classmethod
    def of(cls, name: str, document: _Document) -> "Side":
        if "jobs" in document:
            traffic = {
                (row["source"], row["destination"]): Traffic._make(map(row.get, Traffic._fields))
                for row in document["pairs"]
            }
            hosts = {row["address"]: row for row in document["hosts"]}
            is_complete = not any(row["error"] for row in document["files"])
            names = _names(hosts.values())
            return cls(name, traffic, list(document["findings"]), list(document["jobs"]), hosts, is_complete, names)
        reports = [report for report in document.get("reports", [document]) if "capture" in report]
        findings = [finding for report in reports for finding in _findings(report, name)]
        is_complete = all(report["capture"]["complete"] for report in reports) and not any(
            report.get("error") for report in document.get("reports", ())
        )
        names = _names(end for report in reports for row in report["connections"] for end in row["ends"])
        return cls(name, merged(traffic_of(r["connections"]) for r in reports), findings, None, {}, is_complete, names)


def _names(rows: Iterable[_Document]) -> dict[str, str]:
    return {row["address"]: row["host"] for row in rows if row.get("host")}


def _findings(report: _Document, name: str) -> list[dict[str, Any]]:
    hosts = {row["id"]: sorted({end["address"] for end in row["ends"]}) for row in report["connections"]}
    file = report.get("file", name)
    return [finding | {"file": file, "hosts": hosts.get(finding["connection"], [])} for finding in report["findings"]]


def saved_side(path: str) -> Side | None:
    """None unless the file is JSON with a report's keys at its start. Other JSON may be packets, as tshark's is."""
    if not os.path.isfile(path):
        return None
    shown = printable(path)
    with open(path, "rb") as file:
        head = file.read(1024)
        start = user_text(head).lstrip()
        if not start.startswith("{") or not any(key in start for key in _REPORT_KEYS):
            return None
        if os.path.getsize(path) > MAX_REPORT_BYTES:
            raise RdmascopeError(f"{shown}: a saved report may have {MAX_REPORT_BYTES >> 30} GiB; give its captures")
        text = user_text(head + file.read())
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RdmascopeError(f"{shown}: the report is cut short or damaged: {error}") from None
    if not {"connections", "jobs", "reports"} & document.keys() or not {"findings", "reports"} & document.keys():
        raise RdmascopeError(f"{shown}: this JSON is no report of `analyze` or `job`")
    if document.get("schema") != SCHEMA:
        raise RdmascopeError(f"{shown}: the report has schema {document.get('schema')!r}; this release reads {SCHEMA}")
    try:
        side = Side.of(path, document)
        _check(side)
    except KeyError as error:
        raise RdmascopeError(f"{shown}: the report lacks the key {error}") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise RdmascopeError(f"{shown}: the report holds a value of the wrong kind: {printable(str(error))}") from None
    return side


def _check(side: Side) -> None:
    """Raises at what would fail later, in a report that was edited."""
    for way, traffic in side.traffic.items():
        _check_texts(*way)
        for name, figure in traffic._asdict().items():
            _check_figure(figure, optional=name in _OPTIONAL_FIGURES)
    for host in side.hosts.values():
        _check_figure(host.get("delay_ns"))
    _check_texts(*side.names.values())
    for finding in side.findings:
        Severity(finding["severity"])
        _check_texts(*(finding[key] for key in _FINDING_TEXTS), *finding["hosts"], *finding.get("explains", ()))
        _check_texts(*(finding[key] for key in ("culprit", "caused_by") if finding.get(key) is not None))
        sum(finding["frames"], finding["count"])
        _check_texts(*(f"{line['line']:d}" + line["file"] for line in finding.get("evidence", ())))
        (finding.get("time_ns") or 0).to_bytes(8, signed=True)
    for job in side.jobs or ():
        _check_texts(job["pattern"], *job["hosts"])
        _check_figure(job["iteration_ns"])


def _check_texts(*texts: str) -> None:
    "".join(texts)


def _check_figure(figure: object, *, optional: bool = True) -> None:
    if not (abs(figure) < LARGEST_FIGURE if isinstance(figure, int | float) else optional and figure is None):
        raise ValueError(f"{figure!r:.40} where a number belongs")
