"""One route between two taps, as a `Segment` and its lost packets."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate.comparison import Comparison
from rdmascope.correlate.result import Delay, Lost, Remark, Segment
from rdmascope.correlate.sightings import CONGESTED
from rdmascope.correlate.taps import FlowNumbers, SpooledCapture
from rdmascope.facts.priority import Priority
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT


@dataclass
class Leg:
    """One route's passage from one tap to another."""

    comparison: Comparison
    route: int
    missing: Table  # rows of the upstream tap
    proved: Mask  # row for row with `missing`
    arrived: Mask
    early: Mask  # it passed before the downstream tap's first packet, so the place of its loss is not certain
    duplicates: Table  # rows of the downstream tap
    missed_upstream: Table  # the same, of packets that the upstream capture missed
    timed: Table

    @property
    def side(self) -> int:
        """The upstream tap's place in the comparison."""
        return int(self.comparison.ways[self.route] < 0)

    @property
    def upstream(self) -> SpooledCapture:
        return self.comparison.taps[self.side]

    @property
    def downstream(self) -> SpooledCapture:
        return self.comparison.taps[1 - self.side]

    def report(self, flows: FlowNumbers, downstream_drops: bool) -> tuple[Segment, list[Lost]]:
        """Where the downstream capture is known to drop packets, only a proved loss counts."""
        comparison, route, side = self.comparison, self.route, self.side
        lost = ~self.arrived & (self.proved | (not downstream_drops))
        changes, ordered_by = comparison.changes[route], comparison.ordered_by[route]
        kinds = {"reordered": "reordered", "corrupted": f"bad at {1 - side}"}
        frames = {name: [pair[1 - side] for pair in changes.examples[kind]] for name, kind in kinds.items()}
        names, hosts = (self.upstream.name, self.downstream.name), flows.routes[route][1:]
        segment = Segment(
            *hosts,
            *names,
            ordered_by=ordered_by,
            matched=int(comparison.matched[route]),
            lost=int(lost.sum()),
            undecided=int((~lost & ~self.arrived).sum()),
            outside=int(comparison.outside[:, route].sum() - self.early.sum()),
            duplicated=len(self.duplicates),
            reordered=changes.counts[kinds["reordered"]],
            corrupted=changes.counts[kinds["corrupted"]],
            remarked=_remarks(changes.marks, side),
            delay_ns=self._delay(),
            frames={"duplicated": self.duplicates["frame"][:FRAMES_KEPT].tolist(), **frames},
            scope=self.upstream.route_scopes.get(route),
        )
        rows = self.missing[lost][["frame", "flow", "psn", "opcode", "length"]].tolist()
        sure = np.where(self.proved[lost] & ~self.early[lost] & (ordered_by != "assumed"), "proved", "likely").tolist()
        return segment, [
            Lost(
                *names,
                frame,
                *hosts,
                flows.qpns[flow],
                psn % 2**32,
                opcode if size < 0 else None,
                confidence,
                size if size >= 0 else None,
                self.upstream.scopes.get(flow),
            )
            for (frame, flow, psn, opcode, size), confidence in zip(rows, sure, strict=True)
        ]

    def _delay(self) -> Delay | None:
        clock = self.comparison.clock
        if clock is None or not len(self.timed) or self.comparison.ordered_by[self.route] == "assumed":
            return None
        delays = np.sort((self.timed["lag"] - clock.at(self.timed["time"])) * (1 - 2 * self.side))
        return Delay(*(max(0, round(delays[round(share * (len(delays) - 1))])) for share in (0, 0.5, 0.99, 1)))


def _fields(marks: int) -> dict[str, int | str | None]:
    priority = Priority.unpack(marks & ~CONGESTED)
    return {
        "dscp": priority.dscp,
        "pcp": priority.pcp,
        "sl": priority.sl,
        "ecn": "CE" if marks & CONGESTED else "clear",
    }


def _remarks(marks: Counter[tuple[int, int]], side: int) -> list[Remark]:
    """A tag that only one tap shows is a difference of encapsulation, and no re-marking."""
    found: Counter[tuple[str, int | str, int | str]] = Counter()
    for pair, packets in sorted(marks.items()):
        later = _fields(pair[1 - side])
        for name, before in _fields(pair[side]).items():
            if before is not None and (after := later[name]) is not None and before != after:
                found[name, before, after] += packets
    return [Remark(*change, packets) for change, packets in found.most_common()]
