"""The fleet summary of `analyze --each`, as text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from rdmascope.present.sections import Section, section_lines
from rdmascope.present.terminal import Terminal
from rdmascope.units import counted, printable

ROWS_ON_SCREEN = 6
_NOUNS = {"loss": "loss episode", "rnr_naks": "RNR NAK", "pauses": "pause", "priority_faults": "priority fault"}
_HEADINGS = {"loss": "Loss>", "rnr_naks": "RNR NAKs>", "pauses": "Pauses>", "priority_faults": "Priority faults>"}

_Row = Mapping[str, Any]


def _section(title: str, heading: str, rows: Sequence[_Row], faults: Sequence[str]) -> Section:
    """The worst for each fault come first, so that one kind does not hide the others."""
    rankings = [
        sorted((at for at, row in enumerate(rows) if row[fault]), key=lambda at: -rows[at][fault]) for fault in faults
    ]
    shown = [rows[at] for at in dict.fromkeys(at for rank in zip_longest(*rankings) for at in rank) if at is not None]
    cells = (
        (row.get("host") or " and ".join(row["hosts"]), *(f"{row[n]:,}" for n in ("connections", "packets", *faults)))
        for row in shown
    )
    return Section(
        title,
        (heading, "Connections>", "Packets>", *map(_HEADINGS.__getitem__, faults)),
        cells,
        len(shown),
        spare=("Packets", "Connections"),
    )


def fleet_lines(fleet: _Row, verdicts: Sequence[_Row], terminal: Terminal, *, everything: bool) -> Iterator[str]:
    """`verdicts` has the `file` and `verdict` of each report with a warning or worse."""
    totals = fleet["totals"]
    unreadable = f", {len(fleet['unreadable']):,} unreadable" if fleet["unreadable"] else ""
    heading = f"Fleet: {counted(fleet['files'], 'file')}, {len(verdicts):,} with faults{unreadable}."
    yield terminal.styled(heading, "warning" if verdicts or unreadable else "good")
    faults = ", ".join(counted(totals[fault], noun) for fault, noun in _NOUNS.items() if totals[fault])
    yield from terminal.wrapped(f"{counted(totals['connections'], 'connection')}{': ' if faults else ''}{faults}.")
    for row in fleet["outliers"]:
        peers = f", with {counted(row['peers'], 'peer')}" if row["peers"] else ""
        share = f"{row['count']:,} of the {counted(row['total'], _NOUNS[row['fault']])}{peers}"
        yield f"{terminal.styled(printable(row['host']), 'bold')} stands out: it has {share}."
    if faults and not fleet["outliers"]:
        yield "No host stands out from its peers."
    sections = [
        _section("Hosts with faults", "Host", fleet["hosts"], list(_NOUNS)),
        _section("Pairs with faults", "Hosts", fleet["pairs"], [fault for fault in _NOUNS if fault != "pauses"]),
        Section("Files with faults", ("File", "Verdict"), ((v["file"], v["verdict"]) for v in verdicts), len(verdicts)),
    ]
    yield from section_lines(sections, terminal, None if everything else ROWS_ON_SCREEN)
