"""An analysis as one page: which sections it has, and what goes into each."""

from collections.abc import Sequence
from pathlib import PurePath

from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import ConnectionRow, connection_row
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Severity
from rdmascope.formats.framer import Quirk
from rdmascope.present.html import (
    connections,
    fabric,
    findings,
    hosts,
    ladders,
    latency,
    ranking,
    sequences,
    tables,
    throughput,
)
from rdmascope.present.html.page import Chart, render
from rdmascope.present.report import worst_connections
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.management.tracker import ManagementFacts

CHARTED_CONNECTIONS = 8
CHARTED_WHEN_HEALTHY = 2
FEWEST_CHARTED_PACKETS = 8
MAX_LADDERS = 100
NEARLY_WHOLE = 0.99  # of the traffic


def _sequence_charts(facts: Facts, rows: Sequence[ConnectionRow]) -> dict[int, list[Chart]]:
    charted: dict[int, list[Chart]] = {}
    for row in rows:
        is_telling = row.packets >= FEWEST_CHARTED_PACKETS or row.retransmitted_packets or row.naks or row.rnr_naks
        if is_telling and len(charted) < CHARTED_CONNECTIONS:
            connection = facts.connections.by_id(row.id)
            if sequences.traces_of(facts, connection):
                charted[row.id] = sequences.charts(facts, connection)
    return charted


def _is_partial(report: Report) -> bool:
    coverage = report.capture["coverage"]
    return bool(report.facts.samples) or (coverage is not None and coverage < NEARLY_WHOLE)


def _tone(report: Report) -> str:
    """Green only for an all-clear without reservations."""
    if report.severity in (Severity.ERROR, Severity.WARNING):
        return report.severity
    is_sure = report.verdict.startswith("No fault") and not (report.damage or report.facts.unjudged_packets)
    return "good" if is_sure and not _is_partial(report) else "note"


def report_page(report: Report, files: Sequence[str]) -> str:
    facts, groups = report.facts, findings.by_code(report.findings)
    latencies, matrix = latency.latencies(facts.connections), hosts.matrix(report)
    figures = ranking.figures(report, latencies.p99_ns)
    at_fault, limited = worst_connections(report), [report.slowness.connection] if report.slowness else []
    order, troubled = ranking.worst_first(figures, at_fault), len(at_fault)
    listed = ranking.listed(figures, order, matrix.pairs, [*limited, *findings.connections_named(groups)])
    rows = [connection_row(facts, facts.connections.by_id(number)) for number in listed]
    cards = findings.cards(groups, set(listed))
    anchors = findings.Anchors(cards)
    examples = {group[0].connection for group in groups}  # so that each fault gets a chart
    charted = _sequence_charts(
        facts, sorted(rows[: troubled or CHARTED_WHEN_HEALTHY], key=lambda row: row.id not in examples)
    )
    # Those that a finding names come first, so that its link has a target.
    exchanges = sorted(ladders.troubled_exchanges(facts, report.findings), key=lambda pair: not pair[1])
    drawn = [ladders.ladder(facts, *pair) for pair in exchanges[:MAX_LADDERS]]
    rates, time_bars = throughput.chart(facts), connections.time_bars(facts, rows, troubled, limited)
    topology = facts[ManagementFacts].topology.to_dict()
    changes = fabric.changes(report.findings, anchors)
    mads, operations = tables.mads(facts), tables.operations(facts)
    side = facts[EvidenceFacts]
    sections = {
        "findings": ("Findings", groups),
        "time": ("Where the time went", time_bars),
        "throughput": ("Throughput", rates),
        "sequences": ("Sequence numbers", charted),
        "latency": ("Latency", latencies.charts),
        "exchanges": ("CM exchanges", drawn),
        "hosts": ("Hosts", matrix.hosts and rows),
        "connections": ("Connections", rows),
        "topology": ("Topology", topology["nodes"]),
        "management": ("Management", mads.rows),
        "calls": ("Calls", operations.rows),
        "counters": ("Counters", report.counters),
        "capture": ("Capture", not side.alone),
    }
    titles = {name: title for name, (title, content) in sections.items() if content}
    names = ["standard input" if name == "-" else PurePath(name).name or name for name in files]
    return render(
        "report.html.j2",
        report=report,
        name=names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more",
        names=names,
        is_partial=_is_partial(report),
        tone=_tone(report),
        sections=titles,
        cards=cards,
        anchors=anchors,
        rules=RULES,
        split_advice=findings.split_advice,
        start_ns=None if Quirk.NO_TIMES in facts.capture.quirks else report.capture["start_ns"],
        evidence=findings.Evidence(
            files, titles, {number for number in charted if charted[number]}, set(listed), drawn
        ),
        time_bars=time_bars,
        part_meanings=connections.PART_MEANINGS,
        throughput=rates,
        signals=throughput.signal_table(facts),
        pauses=tables.pauses(facts),
        troubled=troubled,
        charted=charted,
        latencies=latencies.charts,
        ladders=drawn,
        exchanges=len(exchanges),
        matrix=matrix,
        hosts=hosts.table(report, anchors.of_culprits),
        connections=connections.table(facts, rows, figures, matrix.pairs, charted, anchors),
        topology=topology,
        drawing=fabric.drawing(topology, changes),
        nodes=fabric.node_table(topology),
        links=fabric.link_table(topology, changes),
        mads=mads,
        counters=tables.port_counters(facts),
        side=side,
        moved_counters=tables.moved_counters(report),
        operations=operations,
        slowest_calls=tables.slowest_calls(facts),
    )
