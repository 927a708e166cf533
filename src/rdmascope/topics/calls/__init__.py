"""The calls of NVMe-oF, of RPC over RDMA and of SMB2 over SMB Direct."""

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.facts.topic import Topic, Tracker, Tracking


def _tracker(settings: Settings) -> Tracker:
    from rdmascope.topics.calls.tracker import CallTracker

    return CallTracker()


def _is_labelled(decoded: Decoded) -> bool:
    return bool(decoded.upper or (decoded.verbs and decoded.verbs.upper))


TOPIC = Topic("Upper protocols", __name__, lambda facts: False, Tracking(_tracker, _is_labelled))
