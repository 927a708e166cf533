"""The capture itself, which limits what every other finding can claim."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("The capture", __name__, lambda facts: True)
