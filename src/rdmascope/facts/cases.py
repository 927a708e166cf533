"""Turning the trackers' evidence into findings."""

from collections.abc import Sequence
from typing import Any

from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.units import counted
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.transport import PSN_MASK


def count_of(cases: Sequence[Case]) -> int:
    return sum(case.evidence.count for case in cases)


def total_of(cases: Sequence[Case]) -> int:
    return sum(case.evidence.total for case in cases)


def frames_of(cases: Sequence[Case]) -> list[int]:
    return [frame for case in cases for frame in case.evidence.frames]


def first_ns_of(cases: Sequence[Case]) -> int:
    return min(case.evidence.first_ns for case in cases)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or counted(count, "time")


def wire_psn(psn: int, connection: Connection | None) -> int:
    return psn & (0x7FFFFFFF if connection and connection.fabric >= Fabric.OPA_9B else PSN_MASK)


def psn_filter(connection: Connection | None, psns: Sequence[int]) -> str:
    """Every packet with these PSNs: the originals, the NAKs, the retransmissions and the ACKs.

    Omni-Path's PSNs wrap at 24 or 31 bits, so there an empty filter leaves the finding to name its frames.
    """
    if connection is None or connection.fabric >= Fabric.OPA_9B:
        return ""
    listed = ", ".join(map(str, dict.fromkeys(psn & PSN_MASK for psn in psns)))
    return f"{connection.filter} and {connection.flows[0].dialect.sequence} in {{{listed}}}"


def direction(facts: Facts, cases: Sequence[Case]) -> str:
    """`from A QP 1 to B QP 2`, or `between` them if both directions have cases."""
    sender, receiver = facts.end(cases[0].sender), facts.end(cases[0].receiver)
    if any(case.sender != cases[0].sender for case in cases):
        return f"between {sender} and {receiver}" if cases[0].connection else f"from {sender} and others"
    return f"from {sender} to {receiver}"


def finding_from(
    code: str,
    cases: Sequence[Case],
    summary: str,
    advice: str,
    *,
    severity: Severity = Severity.WARNING,
    confidence: Confidence = Confidence.PROVED,
    culprit: str | None = None,
    victims: Sequence[str] = (),
    **details: Any,
) -> Finding:
    """For cases of one connection."""
    connection = cases[0].connection
    first = sorted(pair for case in cases for pair in zip(case.evidence.frames, case.evidence.psns, strict=True))
    frames, psns = zip(*first[:FRAMES_KEPT], strict=True)
    return Finding(
        code=code,
        severity=severity,
        confidence=confidence,
        connection=connection.id if connection else None,
        count=count_of(cases),
        frames=frames,
        summary=summary,
        advice=advice,
        filter=psn_filter(connection, psns),
        details=details,
        time_ns=first_ns_of(cases),
        culprit=culprit,
        victims=victims,
    )
