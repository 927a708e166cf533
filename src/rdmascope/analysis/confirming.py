"""Findings that a time range can fake, by cutting away the packet whose absence they rest on."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from rdmascope.analysis.report import Report
from rdmascope.facts.finding import Finding

FROM_ABSENCE = frozenset((
    "capture-loss", "cm-unanswered", "cm-rtu-missing", "ack-out-of-window", "mtu-blackhole", "roce-address-mismatch",
    "peer-silent", "rnr-exhausted", "mad-unanswered", "call-unanswered",
))  # fmt: skip


def confirmed(part: Report, analyze_whole: Callable[[], Report]) -> list[Finding]:
    """The findings of a part, without those of such codes that the whole capture does not have."""
    if not any(finding.code in FROM_ABSENCE for finding in part.findings):
        return part.findings
    whole = analyze_whole()
    doubtful = [finding for finding in whole.findings if finding.code in FROM_ABSENCE]
    real = {subject for finding in doubtful for subject in _subjects(whole, finding)}
    real |= {finding.code for finding in doubtful}  # a part may lack what ties a finding to its connection
    kept, faked = [], set()
    for finding in part.findings:
        if finding.code in FROM_ABSENCE and real.isdisjoint(_subjects(part, finding)):
            faked.add((finding.code, finding.connection))
        else:
            kept.append(finding)
    return [
        replace(finding, caused_by=None)
        if {(finding.caused_by, finding.connection), (finding.caused_by, None)} & faked
        else finding
        for finding in kept
    ]


def _subjects(report: Report, finding: Finding) -> list[Hashable]:
    """Connections have other numbers in a part, and may be paired otherwise, so their flows name them."""
    if finding.connection is None:
        return [finding.code]
    return [(finding.code, flow.key) for flow in report.facts.connections.by_id(finding.connection).flows]
