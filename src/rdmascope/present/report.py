"""An analysis as text that fits a screen, or as JSON."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import connection_row
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Severity
from rdmascope.present.connections import table_lines
from rdmascope.present.terminal import Terminal, time_of_day
from rdmascope.units import counted

SHOWN_IN_FULL = 3
SHOWN_BRIEFLY = 6
SHOWN_CONNECTIONS = 3
SHOWN_FRAMES = 6
COMMAND = re.compile(r"[a-z_]+ .*[^.]")


def _json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """Each element of a list or an iterator has a line of its own, which suits grep and needs little memory."""
    import json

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
    if report.evidence and report.evidence.alone:
        return report.evidence.overview
    capture, totals = report.capture, report.totals
    packets = counted(capture["packets"], "packet")
    if capture["rdma_packets"]:
        share = "" if capture["rdma_packets"] == capture["packets"] else f"{capture['rdma_packets']:,} "
        packets += f" ({share}{', '.join(capture['fabrics'])})"
    nouns = {"connections": "connection", "messages": "message", "retransmitted_packets": "retransmission"}
    nouns |= {"naks": "NAK", "rnr_naks": "RNR NAK", "cnps": "CNP", "mads": "MAD"}
    figures = [counted(totals[name], noun) for name, noun in nouns.items() if totals[name]]
    if totals["payload_bytes"]:
        figures.insert(2, units.size(totals["payload_bytes"]))
    if samples := report.facts.samples:
        packets = f"{counted(samples.rdma_samples, 'sFlow sample')} (1 in {1 / (samples.coverage or 1):,.0f})"
        figures = [counted(totals["connections"], "flow"), f"about {units.size(samples.flows['payload_bytes'].sum())}"]
        figures.append("rates are estimates")
    return f"{packets} in {units.duration(capture['duration_ns'])}{': ' if figures else ''}{', '.join(figures)}."


def _heading(group: list[Finding], terminal: Terminal) -> Iterator[str]:
    worst, label = group[0], group[0].severity.upper()
    words = f" on connection {worst.connection}" if worst.connection else ""
    if len(group) > 1 and worst.connection:
        total = sum(finding.count for finding in group)
        words = f": {total:,} on {len(group):,} connections; the worst is connection {worst.connection}"
    elif len(group) > 1:
        words = f": the worst of {len(group):,}"
    if worst.confidence != "proved":
        words += f" ({worst.confidence.replace('-', ' ')})"
    first, *rest = terminal.wrapped(f"{label} {worst.code}{words}")
    styled = f"{terminal.styled(label, worst.severity)} {terminal.styled(worst.code, 'bold')}"
    yield from (first.replace(f"{label} {worst.code}", styled), *rest)


def advice_lines(text: str, terminal: Terminal, lead: str = "  Next:   ") -> Iterator[str]:
    """A command at its end, after a colon, is never broken, so that it can be pasted."""
    words, colon, command = text.rpartition(": ")
    lines = terminal.wrapped(text, lead)
    if colon and COMMAND.fullmatch(command) and not lines[-1].endswith(command):
        lines = [*terminal.wrapped(f"{words}:", lead), " " * len(lead) + command]
    yield from lines


def _in_full(facts: Facts, group: list[Finding], following: list[Finding], terminal: Terminal) -> Iterator[str]:
    worst = group[0]
    yield from _heading(group, terminal)
    yield from terminal.wrapped(worst.summary, "  ")
    if worst.culprit:
        yield from terminal.wrapped(facts.host(worst.culprit), "  Blame:  ")
    if following:
        titles = dict.fromkeys(f"{RULES[finding.code].title} ({finding.code})" for finding in following)
        yield from terminal.wrapped(", ".join(titles), "  Led to: ")
    if worst.frames:
        when = "" if worst.time_ns is None else f"; the first at {time_of_day(worst.time_ns)}"
        frames = ", ".join(map(str, worst.frames[:SHOWN_FRAMES])) + ", ..." * (len(worst.frames) > SHOWN_FRAMES)
        yield from terminal.wrapped(frames + when, "  Frames: ")
    if worst.evidence:
        yield from terminal.wrapped(", ".join(map(str, worst.evidence[:SHOWN_IN_FULL])), "  Lines:  ")
    if worst.filter:
        yield f"  Filter: {worst.filter}"  # never wrapped, so that it can be pasted
    yield from advice_lines(worst.advice, terminal)


def _briefly(group: list[Finding], terminal: Terminal) -> Iterator[str]:
    worst = group[0]
    where = f" on {len(group):,} connections" if len(group) > 1 and worst.connection else ""
    lead = f"{worst.severity.upper()} {worst.code}{where}: "
    lines = terminal.wrapped(lead + worst.summary)
    text = lines[0] if len(lines) == 1 else lines[0][: terminal.width - 4].rpartition(" ")[0] + " ..."
    yield terminal.styled(worst.severity.upper(), worst.severity) + text[len(worst.severity) :]


def _consequences(report: Report) -> dict[int, list[Finding]]:
    """By the `id` of the finding that they all go back to."""
    present = {(finding.code, finding.connection): finding for finding in report.findings}
    for finding in report.findings:
        if finding.explains:
            present |= {(finding.code, connection): finding for connection in (*finding.details["connections"], None)}
    following = defaultdict(list)
    for finding in report.findings:
        root = finding
        while root.caused_by and (cause := present.get((root.caused_by, finding.connection))):
            root = cause
        if root is not finding:
            following[id(root)].append(finding)
    return following


def worst_connections(report: Report) -> list[int]:
    """Those with a fault, in the order of their findings. So the first is the one that the main finding names."""
    ordered = [*(finding for group in report.causes for finding in group), *report.findings]
    faults = sorted((one for one in ordered if one.severity != Severity.NOTE), key=lambda one: one.severity.rank)
    return list(dict.fromkeys(finding.connection for finding in faults if finding.connection))


def _time_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    if found := report.slowness:
        title = "Limit unknown" if found.limited_by == "unknown" else f"Limited by {found.limited_by}"
        yield from ("", terminal.styled(title, "bold"), *terminal.wrapped(found.summary, "  "))
        if found.advice:
            yield from advice_lines(found.advice, terminal)


def _connection_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    connections = report.facts.connections
    if len(connections) <= 2 * SHOWN_CONNECTIONS:
        groups = {"Connections": list(range(1, len(connections) + 1))}
    else:
        sent = connections.summed(connections.flows["payload_bytes"] + connections.flows["response_bytes"])
        busiest = (np.argsort(-sent, kind="stable")[:SHOWN_CONNECTIONS] + 1).tolist()
        worst = worst_connections(report)
        groups = {
            f"Worst of {len(worst):,} with findings": worst[:SHOWN_CONNECTIONS],
            f"Busiest of {len(connections):,} connections": busiest,
        }
    width = terminal.columns and terminal.columns - 2
    for title, some in groups.items():
        if rows := [connection_row(report.facts, connections.by_id(number)) for number in some]:
            yield from ("", terminal.styled(title, "bold"))
            yield from (f"  {line}" for line in table_lines(report.facts, rows, width=width))


def text_lines(report: Report, terminal: Terminal, *, everything: bool = False) -> Iterator[str]:
    healthy = report.severity in (None, Severity.NOTE)
    verdict = terminal.wrapped(report.verdict) if terminal.columns else [report.verdict]
    yield from (terminal.styled(line, "good" if healthy else str(report.severity)) for line in verdict)
    yield from terminal.wrapped(overview(report))
    following = _consequences(report)
    groups = [[finding] for finding in report.findings] if everything else report.causes
    full = [group for group in groups[:SHOWN_IN_FULL] if group[0].severity != Severity.NOTE]
    full = groups if everything else full
    for group in full:
        yield ""
        yield from _in_full(report.facts, group, following.get(id(group[0]), []), terminal)
    yield from _time_lines(report, terminal)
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
        hint = f"More: --all shows every finding, and `rdmascope explain {groups[0][0].code}` explains this one."
        yield from ("", *(terminal.styled(line, "dim") for line in terminal.wrapped(hint)))
