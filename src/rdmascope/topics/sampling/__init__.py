"""What sFlow samples and drop reports prove."""

from rdmascope.facts.topic import Topic

TOPIC = Topic("sFlow", __name__, lambda facts: facts.sampling is not None)
