"""Tallies summed by where they were taken, for the rules to name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rdmascope.facts.facts import Facts
from rdmascope.facts.sampling import POINT, ROUTE, Point, SamplingFacts, grouped, route_of
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT

MOST_LISTED = 256


class Place(NamedTuple):
    """One kind of thing at one port."""

    point: Point
    what: int
    detail: int
    samples: int
    estimated: int
    estimated_bytes: int
    route: Route  # of the flow with most
    routes: int

    def where(self, facts: Facts) -> str:
        return facts.host(self.point.agent) + (f" ifIndex {self.point.port}" if self.point.port else "")

    def between(self, facts: Facts) -> str:
        others = f" and {self.routes - 1:,} more host pair{'s' * (self.routes > 2)}" if self.routes > 1 else ""
        return f"from {facts.host(self.route.source)} to {facts.host(self.route.destination)}{others}"

    def to_dict(self) -> dict[str, Any]:
        return {"switch": str(self.point.agent), "port": self.point.port or None, "count": self.samples}


def places(rows: Table, by: Sequence[str] = ("what", "detail")) -> list[Place]:
    """Those with most samples, in order."""
    rows = rows[np.argsort(-rows["count"], kind="stable")]
    firsts, groups = grouped(rows, (*POINT, *by))
    counts, packets, sizes = [
        np.bincount(groups, rows[name], len(firsts)) for name in ("count", "estimated", "estimated_bytes")
    ]
    routes = np.bincount(groups[grouped(rows, (*POINT, *by, *ROUTE))[0]], minlength=len(firsts))
    return [
        Place(
            Point.of(row := rows[firsts[group]]),
            int(row["what"]),
            int(row["detail"]),
            int(counts[group]),
            int(packets[group]),
            int(sizes[group]),
            route_of(row),
            int(routes[group]),
        )
        for group in np.argsort(-counts, kind="stable")[:MOST_LISTED]
    ]


def frames_at(sampling: SamplingFacts, positions: Table) -> list[int]:
    return [frame for frame in sampling.frames[positions[:FRAMES_KEPT]].ravel().tolist() if frame]


def not_captured(facts: Facts, sampling: SamplingFacts, positions: Table) -> Table:
    """Those of hosts whose own packets the capture lacks. Where it has them, the other rules know better."""
    if not sampling.beside_rdma:
        return positions
    captured = {
        (route.source, route.destination) for own in facts.connections.transports for route in own.routes.values()
    }
    rows = sampling.rows[positions]
    firsts, groups = grouped(rows, ROUTE)
    unseen = [(route.source, route.destination) not in captured for route in map(route_of, rows[firsts])]
    return positions[np.array(unseen, np.bool_)[groups]]
