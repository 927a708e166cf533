"""The PCP, DSCP and SL that packets carry."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking
from rdmascope.wire.fabric import HOLDS_CUT_BTH


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.priority.bursts import BurstTracker

    return BurstTracker(settings)


def _applies(facts: Facts) -> bool:
    from rdmascope.topics.priority.audit import mixed_conversations

    has_policy = (facts.settings.expect_pcp, facts.settings.expect_dscp) != (None, None)
    return has_policy or bool(facts.derived(mixed_conversations))


TOPIC = Topic(
    "Priorities", __name__, _applies, Tracking(_tracker, lambda decoded: bool(decoded.contents & HOLDS_CUT_BTH))
)
