"""The management plane: MADs, traps, port counters and the topology."""

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking
from rdmascope.wire.fabric import HOLDS_MAD

_CLASS_AT, _METHOD_AT = 1, 3
_CM, _SEND = 0x07, 0x03


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.management.tracker import ManagementTracker

    return ManagementTracker(settings)


def _holds_more_than_handshakes(decoded: Decoded) -> bool:
    """The transport follows CM messages, and they are the only MADs of most RoCE captures."""
    if not decoded.contents & HOLDS_MAD:
        return False
    rows = np.flatnonzero(decoded.layers["mad"] >= 0)
    starts = decoded.layers["mad"][rows]
    if (starts + _METHOD_AT >= decoded.layers["limit"][rows]).any():
        return True
    data, starts = decoded.batch.data, starts + decoded.batch.frames["offset"][rows]
    return bool(((data[starts + _CLASS_AT] != _CM) | (data[starts + _METHOD_AT] != _SEND)).any())


TOPIC = Topic("Management", __name__, lambda facts: False, Tracking(_tracker, _holds_more_than_handshakes))
