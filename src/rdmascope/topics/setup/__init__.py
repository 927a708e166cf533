"""Attempts to connect."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.rows import Ending
from rdmascope.facts.topic import Topic


def _applies(facts: Facts) -> bool:
    endings = facts.connections.exchanges["ending"]
    return facts.is_troubled or bool(((endings == Ending.OPEN) | (endings == Ending.REFUSED)).any())


TOPIC = Topic("Setting up", __name__, _applies)
