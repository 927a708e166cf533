"""Figures for each address: of what it sent, and of what was sent to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from rdmascope.analysis.rows import WAITS
from rdmascope.facts.facts import Facts
from rdmascope.facts.timing import accounts
from rdmascope.tally.seen import LOSSES, Seen

FIGURES = (
    "packets", "payload_bytes", "retransmitted_packets", "losses", "time_lost_ns", "ce_marks", "cnps", "paused_ns",
)  # fmt: skip
COUNTED = {"losses": (*LOSSES, Seen.TIMEOUT, Seen.UC_GAP), "ce_marks": (Seen.CE,), "cnps": (Seen.CNP,)}


def amounts(facts: Facts) -> Iterator[tuple[str, str, str, int]]:
    """A source, a destination, a figure, and an amount of it."""
    flows, (spent, rows) = facts.connections.flows, facts.derived(accounts)
    numbers, which = np.unique(flows["route"], return_inverse=True)
    routes = [facts.connections.route(number) for number in numbers.tolist()]
    for figure, values in (
        ("packets", flows["packets"]),
        ("payload_bytes", flows["payload_bytes"] + flows["response_bytes"]),
        ("retransmitted_packets", flows["resent"]),
    ):
        sums = np.zeros(len(routes), np.int64)
        np.add.at(sums, which, values)
        for place in np.flatnonzero(sums).tolist():
            yield routes[place].source, routes[place].destination, figure, int(sums[place])
    for place in np.flatnonzero(spent["pause"]).tolist():
        route = routes[which[rows[place]]]
        yield route.source, route.destination, "paused_ns", int(spent["pause"][place])
    for figure, kinds in COUNTED.items():
        for case in facts.cases(*kinds):
            yield case.sender.address, case.receiver.address, figure, case.evidence.count
    for case in facts.cases(Seen.RESPONSE_LOST):
        yield case.receiver.address, case.sender.address, "losses", case.evidence.count
    for case in facts.cases(*WAITS):
        yield case.sender.address, case.receiver.address, "time_lost_ns", case.evidence.total


def host_rows(facts: Facts) -> list[dict[str, Any]]:
    """The busiest first."""
    sides: dict[str, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
    for source, destination, figure, amount in amounts(facts):
        for address, side in ((source, 0), (destination, 1)):
            counts = sides[address][side]
            # A pause stops all of a host's connections at once, so their times must not be added.
            counts[figure] = max(counts[figure], amount) if figure == "paused_ns" else counts[figure] + amount
    names = {address: name for topic in facts.topics for address, name in topic.host_names().items()}
    return [
        {"address": str(address), "name": names.get(address)}
        | {side: {name: own[name] for name in FIGURES} for side, own in zip(("sent", "received"), both, strict=True)}
        for address, both in sorted(sides.items(), key=lambda pair: -sum(own["payload_bytes"] for own in pair[1]))
    ]
