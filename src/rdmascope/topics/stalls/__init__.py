"""Connections that stopped making progress."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("Stalls", __name__, lambda facts: facts.is_troubled)
