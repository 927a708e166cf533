"""What only iWARP can get wrong."""

from rdmascope.facts.facts import Facts
from rdmascope.facts.topic import Topic
from rdmascope.wire.fabric import Fabric


def _applies(facts: Facts) -> bool:
    return Fabric.IWARP in facts.capture.fabrics or bool((facts.connections.flows["fabric"] == Fabric.IWARP).any())


TOPIC = Topic("iWARP", __name__, _applies)
