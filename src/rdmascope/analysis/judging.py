"""Every rule, with causes before their consequences."""

from functools import cache

from rdmascope.analysis.clock import FrameTimes
from rdmascope.deferred import Deferred
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.formats.framer import Quirk
from rdmascope.topics.listed import TOPICS


class _Rules(Deferred[str, Rule]):
    """Looking up the code of a finding loads no topic that had no part in it."""

    def __getitem__(self, code: str) -> Rule:
        return _listed(code)[1]


@cache
def _listed(code: str) -> tuple[tuple[int, int], Rule]:
    """A rule, after its place among all."""
    for number, topic in sorted(enumerate(TOPICS), key=lambda pair: not pair[1].is_loaded):
        for place, rule in enumerate(topic.rules):
            if rule.code == code:
                return (number, place), rule
    raise KeyError(code)


RULES = _Rules(lambda: {rule.code: rule for topic in TOPICS for rule in topic.rules})
THRESHOLDS = Deferred(lambda: {threshold.name: threshold for rule in RULES.values() for threshold in rule.thresholds})


def judge(facts: Facts) -> list[Finding]:
    """The most severe first; of one code, the worst: that which cost the most time, or else happened most often."""
    topics = [topic for topic in TOPICS if topic.may_fire(facts)]
    findings = [finding for topic in topics for rule in topic.rules for finding in rule.judge(facts)]
    for topic in topics:
        findings = topic.review(facts, findings)
    for finding in findings:
        if RULES[finding.code].counts_resends and Quirk.IBDUMP in facts.capture.quirks:
            finding.summary += " ibdump wrote this capture, and may not collect the host's own retransmissions."
            if finding.confidence == Confidence.PROVED:
                finding.confidence = Confidence.LIKELY
    _link_causes(findings)
    _fill_times(facts, findings)
    _fill_victims(facts, findings)
    return sorted(
        findings, key=lambda f: (f.severity.rank, _listed(f.code)[0], -cost_ns(f), -f.count, f.connection or 0)
    )


def cost_ns(finding: Finding) -> int:
    return finding.details.get("time_lost_ns") or 0


def _link_causes(findings: list[Finding]) -> None:
    """A warning is never hidden under a note. A consequence blames nobody but its cause's culprit."""
    present = {(finding.code, finding.connection): finding for finding in findings}
    for finding in findings:
        for code in RULES[finding.code].follows:
            cause = present.get((code, finding.connection))
            if cause and cause.severity.rank <= finding.severity.rank:
                finding.caused_by = finding.caused_by or code
                break
    for finding in findings:
        root = finding
        while cause := present.get((root.caused_by or "", root.connection)):
            root = cause
        finding.culprit = root.culprit
    for cause in findings:
        for code in cause.explains:
            for connection in (*cause.details["connections"], None):
                effect = present.get((code, connection))
                if effect and not effect.caused_by and cause.severity.rank <= effect.severity.rank:
                    effect.caused_by, effect.culprit = cause.code, cause.culprit


def _fill_times(facts: Facts, findings: list[Finding]) -> None:
    clock = next((topic for topic in facts.topics if isinstance(topic, FrameTimes)), None)
    for finding in findings:
        if finding.frames and Quirk.NO_TIMES in facts.capture.quirks:
            finding.time_ns = None
        elif finding.frames and finding.time_ns is None and clock:
            finding.time_ns = clock.time_of(finding.frames[0])


def _fill_victims(facts: Facts, findings: list[Finding]) -> None:
    """A fault of the capture harms nobody."""
    connections = facts.connections
    for finding in findings:
        harmful = finding.severity != Severity.NOTE and not finding.code.startswith("capture-")
        if harmful and finding.connection and not finding.victims:
            opener = connections.rows["opener"][finding.connection - 1]
            route = connections.route(int(connections.flows["route"][opener]))
            finding.victims = list(dict.fromkeys((str(route.source), str(route.destination))))
        finding.victims = [victim for victim in finding.victims if victim != finding.culprit]
