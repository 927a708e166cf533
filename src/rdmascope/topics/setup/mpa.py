"""iWARP's attempts to connect that were rejected or never answered."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from rdmascope.facts.cases import finding_from
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.facts.iwarp import Rejection
from rdmascope.tally.seen import Seen
from rdmascope.units import counted, duration

_Judge = Callable[[Facts], Iterable[Finding]]


def along_with(of_cm: _Judge, of_mpa: _Judge) -> _Judge:
    return lambda facts: chain(of_cm(facts), of_mpa(facts))


def rejected(facts: Facts) -> Iterator[Finding]:
    for case in facts.cases(Seen.MPA_REJECTED):
        rejection: Rejection = case.evidence.example
        summary = f"{facts.end(case.sender)} rejected the MPA request of {facts.end(case.receiver)}"
        advice = f"Read the server's log on {facts.host(case.sender.address)}."
        if rejection.private_data:
            summary += f", with {counted(len(rejection.private_data), 'byte')} of private data"
            advice = "The server's own code refused: read its log, and the private data with dump -V."
        elif rejection.asked_for_markers:
            summary += ", which asked for markers"
            advice = f"Linux siw cannot send markers. Turn them off on {facts.host(case.receiver.address)}."
        finding = finding_from(
            "cm-rejected", [case], f"{summary}.", advice, severity=Severity.ERROR, culprit=case.sender.address
        )
        yield replace(finding, frames=[rejection.request_frame, *finding.frames], filter="")


def unanswered(facts: Facts) -> Iterator[Finding]:
    for case in facts.cases(Seen.MPA_UNANSWERED):
        ending = "the connection closed" if case.evidence.example else "the capture ended"
        yield finding_from(
            "cm-unanswered",
            [case],
            f"{facts.end(case.receiver)} took the MPA request of {facts.end(case.sender)}, and had not replied when "
            f"{ending} {duration(case.evidence.total)} later.",
            f"Check that what listens on {facts.end(case.receiver)} is an RDMA server, and that it calls rdma_accept.",
            severity=Severity.ERROR,
            confidence=Confidence.LIKELY,
            culprit=case.receiver.address,
            time_lost_ns=case.evidence.total,
        )
