"""Every rule, with causes before their consequences."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding
from rdmascope.formats.framer import Quirk
from rdmascope.topics.listed import TOPICS

RULES = {rule.code: rule for topic in TOPICS for rule in topic.rules}
THRESHOLDS = {threshold.name: threshold for rule in RULES.values() for threshold in rule.thresholds}


def judge(facts: Facts) -> list[Finding]:
    """The most severe first. Each that follows from another on its connection says so."""
    findings = [finding for rule in RULES.values() for finding in rule.judge(facts)]
    present = {(finding.code, finding.connection): finding.severity for finding in findings}
    for finding in findings:
        if RULES[finding.code].counts_resends and Quirk.IBDUMP in facts.capture.quirks:
            finding.summary += " ibdump wrote this capture, and may not collect the host's own retransmissions."
            if finding.confidence == Confidence.PROVED:
                finding.confidence = Confidence.LIKELY
        for cause in RULES[finding.code].follows:
            severity = present.get((cause, finding.connection))
            if severity and severity.rank <= finding.severity.rank:  # a warning is never hidden under a note
                finding.caused_by = finding.caused_by or cause
                break
    places = {code: place for place, code in enumerate(RULES)}
    return sorted(findings, key=lambda f: (f.severity.rank, places[f.code], -f.count, f.connection or 0))
