"""Findings that each name their own file, as `job` and `compare` give them, for a terminal."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rdmascope.facts.ports import Citation
from rdmascope.present.report import advice_lines
from rdmascope.present.terminal import Terminal, time_of_day
from rdmascope.topics.job import TOPIC as JOB
from rdmascope.units import counted, printable

SHOWN_IN_FULL = 3
SHOWN_BRIEFLY = 6

Group = list[Mapping[str, Any]]


def grouped(findings: Iterable[Mapping[str, Any]], *, everything: bool = False) -> list[Group]:
    """By code and severity, without those that follow from another. Each culprit of a job has its own group."""
    groups, findings = defaultdict(list), list(findings)
    codes = {one["code"] for one in findings}
    for at, one in enumerate(findings):
        if everything or one["code"] in JOB.codes:
            groups[at, "", ""].append(one)
        elif one.get("caused_by") not in codes:
            groups[0, one["code"], one["severity"]].append(one)
    return list(groups.values())


def command(finding: Mapping[str, Any]) -> str:
    """One that shows the evidence. A saved report does not say which capture it came from."""
    file = "CAPTURE" if finding["file"].endswith(".json") else shlex.quote(finding["file"])
    return f"rdmascope dump {file} -Y {shlex.quote(finding['filter'])}" if finding["filter"] else ""


def place(group: Group) -> str:
    if len(group) > 1:
        return f"{len(group):,} times in {counted(len({one['file'] for one in group}), 'file')}"
    return f"at {group[0]['culprit']}" if group[0].get("culprit") else ""


def _heading(group: Group, terminal: Terminal) -> str:
    worst = group[0]
    sureness = "" if worst["confidence"] == "proved" else f"({worst['confidence'].replace('-', ' ')})"
    label = (
        terminal.styled(worst["severity"].upper(), worst["severity"]),
        terminal.styled(printable(worst["code"]), "bold"),
    )
    return " ".join(filter(None, [*label, printable(place(group)), printable(sureness)]))


def finding_lines(groups: list[Group], terminal: Terminal, *, everything: bool) -> Iterator[str]:
    full = groups if everything else [group for group in groups[:SHOWN_IN_FULL] if group[0]["severity"] != "note"]
    for group in full:
        yield from ("", _heading(group, terminal), *terminal.wrapped(printable(group[0]["summary"]), "  "))
        if time_ns := group[0].get("time_ns"):
            yield f"  At:   {time_of_day(time_ns)}"
        if lines := group[0].get("evidence"):
            yield from terminal.wrapped(", ".join(str(Citation(it["file"], it["line"])) for it in lines), "  Line: ")
        if shows := command(group[0]):
            yield f"  See:  {printable(shows)}"  # never wrapped, so that it can be pasted
        elif group[0]["file"] and not lines and not group[0]["file"].endswith(".json"):
            yield f"  In:   {printable(group[0]['file'])}"
        yield from advice_lines(printable(group[0]["advice"]), terminal, "  Next: ")
    if rest := groups[len(full) :]:
        yield ""
    for group in rest[:SHOWN_BRIEFLY]:
        heading = _heading(group, terminal)
        room = max(20, terminal.width - len(_heading(group, Terminal())) - 6)
        summary = printable(group[0]["summary"])
        yield f"{heading}: {summary if len(summary) <= room else summary[:room].rpartition(' ')[0] + ' ...'}"
    if hidden := rest[SHOWN_BRIEFLY:]:
        yield from terminal.wrapped(printable(", ".join(dict.fromkeys(group[0]["code"] for group in hidden))), "Also: ")
