"""What an Omni-Path adapter says of the packets that it received."""

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking
from rdmascope.wire.fabric import Fabric


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.omni_path.tracker import OmniPathTracker

    return OmniPathTracker()


def _holds_omni_path(decoded: Decoded) -> bool:
    return bool(decoded.contents & (1 << Fabric.OPA_9B | 1 << Fabric.OPA_16B))


TOPIC = Topic("Omni-Path", __name__, lambda facts: False, Tracking(_tracker, _holds_omni_path))
