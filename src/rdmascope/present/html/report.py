"""An analysis as one page: what to show, and what links to what."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import ConnectionRow
from rdmascope.facts.finding import Finding, Severity
from rdmascope.present.html import charts, fabric, ladders, tables
from rdmascope.present.html.page import MAX_ROWS, render
from rdmascope.topics.calls.rules import TOPIC as CALLS
from rdmascope.topics.congestion.rules import TOPIC as CONGESTION
from rdmascope.topics.management.rules import TOPIC as MANAGEMENT
from rdmascope.topics.management.tracker import ManagementFacts

CHARTED_CONNECTIONS = 8
CHARTED_WHEN_HEALTHY = 2
FEWEST_CHARTED_PACKETS = 8
MAX_LADDERS = 100
FINDINGS_A_CODE = 20
_SECTION_OF_CODE = {
    code: section
    for section, topic in (("throughput", CONGESTION), ("management", MANAGEMENT), ("calls", CALLS))
    for code in topic.codes
}


@dataclass(frozen=True)
class FindingLinks:
    """Where the page, and the capture, prove a finding."""

    files: Sequence[str]
    sections: dict[str, str]  # the titles of those that the page has, by id
    charted: dict[int, list[charts.Chart]]
    listed: set[int]
    ladders: list[ladders.Ladder]

    def links(self, finding: Finding) -> Iterator[tuple[str, str]]:
        for ladder in self.ladders:
            if ladder.connection == finding.connection and finding.code in ladder.codes:
                yield ladder.id, "CM exchange"
                break
        if (section := _SECTION_OF_CODE.get(finding.code, "")) in self.sections:
            yield section, self.sections[section]
        if self.charted.get(finding.connection or 0):
            yield f"sequence-{finding.connection}", "PSN chart"
        if finding.connection in self.listed:
            yield f"connection-{finding.connection}", f"Connection {finding.connection}"
        if finding.code.startswith("capture-"):
            yield "capture", self.sections["capture"]

    def command(self, finding: Finding) -> str:
        files = ("FILE" if name == "-" else f"./{name}" if name.startswith("-") else name for name in self.files)
        return shlex.join(["rdmascope", "dump", *files, "-Y", finding.filter])


def _groups(report: Report) -> list[list[Finding]]:
    """By code, the most severe first, and of those the causes before what followed."""
    grouped = defaultdict(list)
    for finding in report.findings:
        grouped[finding.code].append(finding)
    return sorted(grouped.values(), key=lambda group: (group[0].severity.rank, bool(group[0].caused_by)))


def _ranked(report: Report, groups: list[list[Finding]]) -> tuple[list[ConnectionRow], int]:
    """The worst of each fault, then the rest from the worst to the idlest; and how many are troubled."""
    worst_rank: dict[int | None, int] = {}
    for finding in report.findings:
        worst_rank.setdefault(finding.connection, finding.severity.rank)
    examples = {group[0].connection for group in groups if group[0].severity != Severity.NOTE}
    rows = sorted(
        report.connections,
        key=lambda row: (
            row.id not in examples,
            worst_rank.get(row.id, len(Severity)),
            -row.time_lost_ns,
            -row.retransmitted_packets,
            -row.payload_bytes,
        ),
    )
    return rows, sum(row.id in worst_rank for row in rows)


def _is_worth_a_chart(row: ConnectionRow) -> bool:
    return row.packets >= FEWEST_CHARTED_PACKETS or bool(row.retransmitted_packets or row.naks or row.rnr_naks)


def _started(report: Report) -> str:
    if report.capture["start_ns"] is None:
        return ""
    start = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=report.capture["start_ns"] // 1000)
    return f"{start:%Y-%m-%d %H:%M:%S.%f} UTC"


def report_page(report: Report, files: Sequence[str]) -> str:
    facts, groups = report.facts, _groups(report)
    rows, troubled = _ranked(report, groups)
    worst = list(filter(_is_worth_a_chart, rows[: troubled or CHARTED_WHEN_HEALTHY]))[:CHARTED_CONNECTIONS]
    charted = {row.id: charts.sequences(facts, facts.connections.by_id(row.id)) for row in worst}
    # Those that a finding names come first, so that its link has a target.
    exchanges = sorted(ladders.troubled_exchanges(facts, report.findings), key=lambda pair: not pair[1])
    drawn = [ladders.ladder(facts, *pair) for pair in exchanges[:MAX_LADDERS]]
    codes = defaultdict(list)
    for finding in report.findings:
        codes[finding.connection].append(finding.code)
    throughput, latencies = charts.throughput(report), list(charts.latencies(facts))
    topology, matrix = facts[ManagementFacts].topology.to_dict(), tables.matrix(report)
    mads, operations = tables.mads(facts), tables.operations(facts)
    sections = {
        "findings": ("Findings", groups),
        "throughput": ("Throughput", throughput),
        "sequences": ("Sequence numbers", charted),
        "latency": ("Latency", latencies),
        "exchanges": ("CM exchanges", drawn),
        "hosts": ("Hosts", matrix.hosts),
        "connections": ("Connections", rows),
        "topology": ("Topology", topology["nodes"]),
        "management": ("Management", mads.rows),
        "calls": ("Calls", operations.rows),
        "capture": ("Capture", True),
    }
    titles = {name: title for name, (title, content) in sections.items() if content}
    names = ["standard input" if name == "-" else PurePath(name).name for name in files]
    return render(
        "report.html.j2",
        report=report,
        name=names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more",
        names=names,
        started=_started(report),
        sections=titles,
        groups=groups,
        findings_a_code=FINDINGS_A_CODE,
        rules=RULES,
        evidence=FindingLinks(files, titles, charted, {row.id for row in rows[:MAX_ROWS]}, drawn),
        throughput=throughput,
        pauses=tables.pauses(facts),
        worst=worst,
        troubled=troubled,
        charted=charted,
        codes=codes,
        latencies=latencies,
        ladders=drawn,
        exchanges=len(exchanges),
        matrix=matrix,
        connections=tables.connections(report, rows, charted, codes),
        topology=topology,
        drawing=fabric.drawing(topology),
        nodes=fabric.node_table(topology),
        links=fabric.link_table(topology),
        mads=mads,
        counters=tables.port_counters(facts),
        operations=operations,
        slowest_calls=tables.slowest_calls(facts),
    )
