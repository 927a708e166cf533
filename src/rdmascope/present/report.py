"""An analysis as text that fits a screen, or as JSON."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import nsmallest
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import connection_row
from rdmascope.facts.finding import Finding, Severity
from rdmascope.present.connections import table_lines
from rdmascope.present.terminal import Terminal
from rdmascope.units import counted

SHOWN_IN_FULL = 3
SHOWN_BRIEFLY = 6
SHOWN_CONNECTIONS = 3


def _json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """Each element of a list or an iterator has a line of its own, which suits grep and needs little memory."""
    for at, (key, value) in enumerate(document.items()):
        yield f"{',' if at else '{'}\n {json.dumps(key)}: "
        if isinstance(value, list | Iterator):
            yield "["
            yield from (f"{',' if index else ''}\n  {json.dumps(element)}" for index, element in enumerate(value))
            yield "\n ]"
        else:
            yield json.dumps(value)
    yield "\n}"


def print_json(document: Mapping[str, Any]) -> None:
    sys.stdout.writelines(_json_pieces(document))
    print(flush=True)


def overview(report: Report) -> str:
    capture, totals = report.capture, report.totals
    packets = counted(capture["packets"], "packet")
    if capture["rdma_packets"]:
        share = "" if capture["rdma_packets"] == capture["packets"] else f"{capture['rdma_packets']:,} "
        packets += f" ({share}{', '.join(capture['fabrics'])})"
    nouns = {"connections": "connection", "messages": "message", "retransmitted_packets": "resent packet"}
    nouns |= {"naks": "NAK", "rnr_naks": "RNR NAK", "cnps": "CNP", "mads": "MAD"}
    figures = [counted(totals[name], noun) for name, noun in nouns.items() if totals[name]]
    if totals["payload_bytes"]:
        figures.insert(2, units.size(totals["payload_bytes"]))
    return f"{packets} in {units.duration(capture['duration_ns'])}{': ' if figures else ''}{', '.join(figures)}."


def _heading(group: list[Finding], terminal: Terminal) -> str:
    worst, severity = group[0], group[0].severity
    label = f"{terminal.styled(severity.upper(), severity)} {terminal.styled(worst.code, 'bold')}"
    sureness = "" if worst.confidence == "proved" else f" ({worst.confidence.replace('-', ' ')})"
    if len(group) > 1:
        total = sum(finding.count for finding in group)
        which = f"connection {worst.connection}" if worst.connection else "this"
        return f"{label}: {total:,} on {len(group):,} connections; the worst is {which}{sureness}"
    return f"{label}{f' on connection {worst.connection}' if worst.connection else ''}{sureness}"


def _in_full(group: list[Finding], following: list[Finding], terminal: Terminal) -> Iterator[str]:
    worst = group[0]
    yield _heading(group, terminal)
    yield from terminal.wrapped(worst.summary, "  ")
    if following:
        titles = dict.fromkeys(f"{RULES[finding.code].title} ({finding.code})" for finding in following)
        yield from terminal.wrapped(", ".join(titles), "  Led to: ")
    if worst.frames:
        yield from terminal.wrapped(", ".join(map(str, worst.frames)), "  Frames: ")
    if worst.filter:
        yield f"  Filter: {worst.filter}"  # never wrapped, so that it can be pasted
    yield from terminal.wrapped(worst.advice, "  Next:   ")


def _briefly(group: list[Finding], terminal: Terminal) -> Iterator[str]:
    worst = group[0]
    where = f" on {len(group):,} connections" if len(group) > 1 else ""
    lead = f"{worst.severity.upper()} {worst.code}{where}: "
    lines = terminal.wrapped(lead + worst.summary)
    text = lines[0] if len(lines) == 1 else lines[0][: terminal.width - 4].rpartition(" ")[0] + " ..."
    yield terminal.styled(worst.severity.upper(), worst.severity) + text[len(worst.severity) :]


def _consequences(report: Report) -> dict[tuple[str, int | None], list[Finding]]:
    """By the code and connection of the cause that they all go back to."""
    causes = {(finding.code, finding.connection): finding.caused_by for finding in report.findings}
    following = defaultdict(list)
    for finding in report.findings:
        root = finding.code
        while cause := causes.get((root, finding.connection)):
            root = cause
        if finding.caused_by:
            following[root, finding.connection].append(finding)
    return following


def _connection_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    connections = report.facts.connections
    if len(connections) <= 2 * SHOWN_CONNECTIONS:
        groups = {"Connections": list(range(1, len(connections) + 1))}
    else:
        harm: dict[int, tuple[int, int, int]] = {}
        for finding in report.findings:
            if finding.connection and finding.severity != Severity.NOTE:
                rank, lost_ns, count = harm.get(finding.connection, (finding.severity.rank, 0, 0))
                harm[finding.connection] = rank, lost_ns - finding.details.get("time_lost_ns", 0), count - finding.count
        sent = connections.summed(connections.flows["payload_bytes"] + connections.flows["response_bytes"])
        busiest = (np.argsort(-sent, kind="stable")[:SHOWN_CONNECTIONS] + 1).tolist()
        worst = nsmallest(SHOWN_CONNECTIONS, harm, key=harm.__getitem__)
        groups = {
            f"Busiest of {len(connections):,} connections": busiest,
            f"Worst of {len(harm):,} with findings": worst,
        }
    for title, some in groups.items():
        if rows := [connection_row(report.facts, connections.by_id(number)) for number in some]:
            yield from ("", terminal.styled(title, "bold"))
            yield from (f"  {line}" for line in table_lines(report.facts, rows))


def text_lines(report: Report, terminal: Terminal, *, everything: bool = False) -> Iterator[str]:
    healthy = report.severity in (None, Severity.NOTE)
    yield terminal.styled(report.verdict, "good" if healthy else str(report.severity))
    yield from terminal.wrapped(overview(report))
    following = _consequences(report)
    groups = [[finding] for finding in report.findings] if everything else report.causes
    full = [group for group in groups[:SHOWN_IN_FULL] if group[0].severity != Severity.NOTE]
    full = groups if everything else full
    for group in full:
        yield ""
        yield from _in_full(group, following.get((group[0].code, group[0].connection), []), terminal)
    if rest := groups[len(full) :]:
        # What limits every other claim is never pushed off the screen.
        rest.sort(key=lambda group: (group[0].severity.rank, not group[0].code.startswith("capture-")))
        yield ""
        for group in rest[:SHOWN_BRIEFLY]:
            yield from _briefly(group, terminal)
        if hidden := rest[SHOWN_BRIEFLY:]:
            yield from terminal.wrapped(", ".join(group[0].code for group in hidden), "Also: ")
    yield from _connection_lines(report, terminal)
    if report.findings and not everything:
        hint = f"More: --all shows every finding, and `rdmascope explain {groups[0][0].code}` tells the rest."
        yield from ("", *(terminal.styled(line, "dim") for line in terminal.wrapped(hint)))
