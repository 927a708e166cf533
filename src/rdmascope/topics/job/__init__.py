"""Findings that take the captures of a whole run. runs/job/ judges them."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("Jobs", __name__, lambda facts: False)
