"""Pauses, congestion marks, and paths."""

import numpy as np

from rdmascope.decode.pauses import pause_rows
from rdmascope.facts.facts import Facts
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking
from rdmascope.identify.key import QUEUE_MASK

FEWEST_IN_A_CROWD = 3  # flows, for an incast or a shared path


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.congestion.pauses import PauseTracker

    return PauseTracker(settings)


def _applies(facts: Facts) -> bool:
    to_queues = np.count_nonzero(facts.connections.flows["queue"] <= QUEUE_MASK)
    return facts.is_troubled or max(len(facts.connections), int(to_queues)) >= FEWEST_IN_A_CROWD


TOPIC = Topic("Congestion", __name__, _applies, Tracking(_tracker, lambda decoded: len(pause_rows(decoded)) > 0))
