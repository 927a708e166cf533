"""Packets that were refused, damaged or against the protocol."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("Refusals and damage", __name__, lambda facts: facts.is_troubled or facts.capture.malformed.count > 0)
