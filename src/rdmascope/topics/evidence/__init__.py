"""Logs, name maps and counter snapshots, which `--with` reads beside a capture or in place of one."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.evidence.facts import EvidenceTracker

    return EvidenceTracker(settings)


def _applies(facts: Facts) -> bool:
    return any(own.counter_changes() or own.links() for own in facts.topics)


_TRACKING = Tracking(_tracker, lambda decoded: False, at_once=lambda settings: settings.evidence is not None)
TOPIC = Topic("Ports, logs and counters", __name__, _applies, _TRACKING)
