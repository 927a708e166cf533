"""The findings as cards, and the links between them and their evidence."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rdmascope.facts.finding import Finding
from rdmascope.present.html.ladders import Ladder
from rdmascope.present.report import COMMAND
from rdmascope.topics.calls import TOPIC as CALLS
from rdmascope.topics.congestion import TOPIC as CONGESTION
from rdmascope.topics.management import TOPIC as MANAGEMENT

FINDINGS_A_CODE = 20  # besides those of the connections that the page lists
CONNECTIONS_A_FINDING = 8
_SECTION_OF_CODE = {
    code: section
    for section, topic in (("throughput", CONGESTION), ("management", MANAGEMENT), ("calls", CALLS))
    for code in topic.codes
} | {"link-changed": "topology"}


class Card(NamedTuple):
    """The findings of one code."""

    shown: list[Finding]  # the worst first
    total: int


def by_code(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The most severe first, and of those the causes before what followed."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.code].append(finding)
    return sorted(grouped.values(), key=lambda group: (group[0].severity.rank, bool(group[0].caused_by)))


def connections_of(finding: Finding) -> Sequence[int]:
    """Its own, or the many that it explains."""
    return [finding.connection] if finding.connection else finding.details["connections"] if finding.explains else []


def split_advice(advice: str) -> tuple[str, str]:
    """Its words, and the command at its end if it has one."""
    words, colon, command = advice.rpartition(": ")
    return (f"{words}:", command) if colon and COMMAND.fullmatch(command) else (advice, "")


def connections_named(groups: Sequence[Sequence[Finding]]) -> Iterator[int]:
    """Those that the first findings of each card link to."""
    for group in groups:
        for finding in group[:FINDINGS_A_CODE]:
            yield from connections_of(finding)[:CONNECTIONS_A_FINDING]


def cards(groups: Sequence[Sequence[Finding]], listed: Collection[int]) -> list[Card]:
    """Every listed connection has its own findings here, so that its links never lead to another's."""
    return [
        Card([one for at, one in enumerate(group) if at < FINDINGS_A_CODE or one.connection in listed], len(group))
        for group in groups
    ]


class Anchors:
    """The id of each finding that is shown."""

    def __init__(self, shown: Sequence[Card]) -> None:
        self._ids = {
            id(finding): f"finding-{finding.code}-{place}"
            for card in shown
            for place, finding in enumerate(card.shown, 1)
        }
        self._of_connection: dict[int, dict[str, str]] = defaultdict(dict)  # 0 stands for none
        self.of_culprits: dict[str, dict[str, str]] = defaultdict(dict)  # by address, then by code
        for finding in (finding for card in shown for finding in card.shown):
            for connection in connections_of(finding) or [0]:
                self._of_connection[connection].setdefault(finding.code, self[finding])
            if finding.culprit:
                self.of_culprits[finding.culprit].setdefault(finding.code, self[finding])

    def __getitem__(self, finding: Finding) -> str:
        """Empty if it is not shown."""
        return self._ids.get(id(finding), "")

    def of_connection(self, connection: int | None) -> Mapping[str, str]:
        """By code."""
        return self._of_connection.get(connection or 0, {})

    def of_cause(self, finding: Finding) -> str:
        """On the same connection, or else one that covers many."""
        cause = finding.caused_by or ""
        return self.of_connection(finding.connection).get(cause) or self.of_connection(None).get(cause, "")


@dataclass(frozen=True)
class Evidence:
    """Where the page, and the capture, prove a finding."""

    files: Sequence[str]
    sections: Mapping[str, str]  # the titles of those that the page has, by id
    charted: Collection[int]
    listed: Collection[int]
    ladders: Sequence[Ladder]

    def links(self, finding: Finding) -> Iterator[tuple[str, str]]:
        for ladder in self.ladders:
            if any(own is finding for own in ladder.findings):
                yield ladder.id, "CM exchange"
                break
        if (section := _SECTION_OF_CODE.get(finding.code, "")) in self.sections:
            yield section, self.sections[section]
        if finding.evidence and "counters" in finding.details and "counters" in self.sections:
            yield "counters", self.sections["counters"]
        if finding.connection in self.charted:
            yield f"sequence-{finding.connection}", "Sequence chart"
        for connection in connections_of(finding)[:CONNECTIONS_A_FINDING]:
            if connection in self.listed:
                yield f"connection-{connection}", f"Connection {connection}"
        if finding.code.startswith("capture-") and "capture" in self.sections:
            yield "capture", self.sections["capture"]

    def command(self, finding: Finding) -> str:
        files = ("FILE" if name == "-" else f"./{name}" if name.startswith("-") else name for name in self.files)
        return shlex.join(["rdmascope", "dump", *files, "-Y", finding.filter])
