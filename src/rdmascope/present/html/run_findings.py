"""The findings of `job` and `compare` as cards."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rdmascope.facts.ports import Citation
from rdmascope.present.html.findings import split_advice
from rdmascope.present.run_findings import command, grouped, place
from rdmascope.runs.comparison import title_of


class Card(NamedTuple):
    first: Mapping[str, Any]
    title: str
    lines: list[Citation]
    command: str
    advice: tuple[str, str]


def cards(findings: Iterable[Mapping[str, Any]], host: Callable[[str], str]) -> list[Card]:
    """`host` gives an address with its host's name."""
    found = []
    for group in grouped(findings):
        first, culprit = group[0], group[0].get("culprit")
        where = f"at {host(culprit)}" if culprit and len(group) == 1 else place(group)
        lines = [Citation(line["file"], line["line"]) for line in first.get("evidence", ())]
        title = f"{title_of(first['code'])} {where}"
        found.append(Card(first, title, lines, command(first), split_advice(first["advice"])))
    return found
