"""Every rule, with causes before their consequences."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding
from rdmascope.formats.framer import Quirk
from rdmascope.topics.calls import rules as upper
from rdmascope.topics.capture import rules as capture
from rdmascope.topics.congestion import rules as congestion
from rdmascope.topics.management import rules as management
from rdmascope.topics.omni_path import rules as omni_path
from rdmascope.topics.priority import rules as priority
from rdmascope.topics.recovery import rules as recovery
from rdmascope.topics.setup import rules as establishment
from rdmascope.topics.stalls import rules as stalls
from rdmascope.topics.violations import rules as violations

GROUPS = {
    "The capture": capture.RULES,
    "Setting up": establishment.RULES,
    "Refusals and damage": violations.RULES,
    "Stalls": stalls.RULES,
    "Loss and recovery": recovery.RULES,
    "Priorities": priority.RULES,
    "Congestion": congestion.RULES,
    "Management": management.RULES,
    "Omni-Path": omni_path.RULES,
    "Upper protocols": upper.RULES,
}
RULES = {rule.code: rule for group in GROUPS.values() for rule in group}
THRESHOLDS = {threshold.name: threshold for rule in RULES.values() for threshold in rule.thresholds}


def judge(facts: Facts) -> list[Finding]:
    """The most severe first. Each that follows from another on its connection says so."""
    findings = [finding for rule in RULES.values() for finding in rule.judge(facts)]
    present = {(finding.code, finding.connection): finding.severity for finding in findings}
    for finding in findings:
        if RULES[finding.code].counts_resends and Quirk.IBDUMP in facts.quality.quirks:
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
