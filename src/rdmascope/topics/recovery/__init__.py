"""Packets that were lost, late or repeated."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("Loss and recovery", __name__, lambda facts: True)
