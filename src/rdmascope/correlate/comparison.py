"""Two taps compared: which way each route passes them, and what became of its packets in between."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from rdmascope.batch import Mask
from rdmascope.correlate import timing
from rdmascope.correlate.alignment import Alignment
from rdmascope.correlate.matching import NEVER, Settled, Singles, match
from rdmascope.correlate.ranges import cancel_out
from rdmascope.correlate.sightings import CONGESTED, ROW
from rdmascope.correlate.taps import FlowNumbers, SpooledCapture, sampled
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.threads import read_ahead
from rdmascope.transports.bth.marks import Flag
from rdmascope.wire.opcodes import OPCODES, Role

TIMED_PACKETS = 1 << 17
LEAST_TIMED_A_ROUTE = 64
MOST_IN_A_DEAD_FLOW = 4096  # a QP that is never answered soon stops sending
EARLY_KEPT = 1 << 14  # of the packets from before the other capture began

_IS_CNP = np.array([code in OPCODES and OPCODES[code].role == Role.CNP for code in range(256)])

Examples = list[tuple[int, int]]  # a packet's frames at the first tap and at the second


@dataclass
class Changes:
    """Of one route's packets that both taps saw."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: defaultdict[str, Examples] = field(default_factory=lambda: defaultdict(list))
    marks: Counter[tuple[int, int]] = field(default_factory=Counter)


class Comparison:
    """Arrays are by route. Index 0 of a pair is the first tap, and 1 the second."""

    def __init__(self, first: SpooledCapture, second: SpooledCapture, alignment: Alignment, flows: FlowNumbers) -> None:
        self.taps = first, second
        self.routes, self._size = flows.route_numbers(), len(flows.routes)
        self.tcp_backs = flows.tcp_backs()
        self.changes: defaultdict[int, Changes] = defaultdict(Changes)
        self.matched = np.zeros(self._size, np.int64)
        self.outside = np.zeros((2, self._size), np.int64)  # passed while the other tap was not capturing
        self._hops_lost = np.zeros(self._size, np.int64)
        self._last_frames = np.zeros((2, len(flows)), np.int64)
        # The first and the last frame of each route that the other tap saw too.
        self.first_shared, self._last_shared = np.full((2, self._size), NEVER), np.zeros((2, self._size), np.int64)
        self.early = [np.empty(0, ROW), np.empty(0, ROW)]  # the latest rows from before the other tap was capturing
        packets = np.stack([tap.flow_packets() for tap in self.taps])
        self.shared: Mask = packets.min(axis=0) > 0  # by flow
        common = np.bincount(self.routes, packets.min(axis=0), self._size)
        hosts_shared = np.all([np.bincount(self.routes >> 1, own, self._size // 2) for own in packets], axis=0)
        wanted = self.shared | hosts_shared[self.routes >> 1] & (packets.max(axis=0) <= MOST_IN_A_DEAD_FLOW)
        self._shares = max(LEAST_TIMED_A_ROUTE, TIMED_PACKETS / np.count_nonzero(common)) / np.maximum(common, 1)
        self._spans = (0, first.end), tuple(alignment.on_first_clock(np.array([0, second.end])).tolist())

        timed, singles = [], []
        for settled in read_ahead(match(first, second, alignment, wanted, self.routes)):
            timed.append(self._compare(settled))
            if (uneven := settled.first["length"] != settled.second["length"]).any():
                singles.append(self._unpaired(settled.first[uneven], settled.second[uneven], alignment))
            margin = np.full(self._size, alignment.slack)
            singles.append([self._within(side, some, -margin, margin) for side, some in enumerate(settled.singles)])
        self.timed = np.concatenate(timed)
        early, late = self._lag_ranges(alignment)
        ours, theirs = (Singles.joined(*parts) for parts in zip(*singles, strict=True))
        (ours, theirs), whole = cancel_out(ours, theirs)
        self.singles = self._within(0, ours, late, early), self._within(1, theirs, -early, -late)
        self.ways, self.ordered_by = self._orient()
        self.matched += np.where(self.ways > 0, *map(self.count, whole))
        self.clock = timing.fit_clock(self.timed, self.ways)

    def count(self, rows: Table) -> Ints:
        return np.bincount(self.routes[rows["flow"]], minlength=self._size)

    def on_clock_of(self, side: int, times: Ints) -> Ints | None:
        """Times of the other tap. None unless traffic runs both ways, which the offset needs."""
        if self.clock is None:
            return None
        lags = self.clock.at(times if side else times - round(self.clock.offset)).astype(np.int64)
        return times + lags if side else times - lags

    def _unpaired(self, first: Table, second: Table, alignment: Alignment) -> list[Singles]:
        """TCP segments that begin alike and differ in length are timed as pairs, but counted by their bytes."""
        self.matched -= self.count(first)
        never = np.zeros(len(first), np.bool_)
        return [Singles(first, first["time"], never), Singles(second, alignment.on_first_clock(second["time"]), never)]

    def _within(self, side: int, singles: Singles, to_end: Ints, to_start: Ints) -> Singles:
        """Those that the other tap was there to see, given by route what to add to a time before each test."""
        (start, end), route = self._spans[1 - side], self.routes[singles.rows["flow"]]
        frames = singles.rows["frame"]
        # Queues make the delay vary, so the times leave a margin. What follows a packet that both saw needs none.
        begun = (singles.times + to_start[route] >= start) | (frames > self.first_shared[side, route])
        inside = begun & ((singles.times + to_end[route] <= end) | (frames < self._last_shared[side, route]))
        if not begun.all():
            self.early[side] = np.concatenate([self.early[side], singles.rows[~begun]])[-EARLY_KEPT:]
        self.outside[side] += self.count(singles.rows[~inside])
        return singles.take(inside)

    def _lag_ranges(self, alignment: Alignment) -> tuple[Ints, Ints]:
        """The least and the greatest lag that is left after alignment."""
        timed = self.timed
        lags = alignment.on_first_clock(timed["time"] + timed["lag"]) - timed["time"]
        lags = np.clip(lags, -alignment.slack, alignment.slack)
        early, late = np.zeros((2, self._size), np.int64)
        np.minimum.at(early, timed["route"], lags)
        np.maximum.at(late, timed["route"], lags)
        return early, late

    def _compare(self, settled: Settled) -> Table:
        """Returns a sample of the pairs' times."""
        first, second = settled.first, settled.second
        route = self.routes[first["flow"]]
        self.matched += np.bincount(route, minlength=self._size)
        bad, also_bad = (rows["flags"] & Flag.BAD_ICRC.value != 0 for rows in (first, second))
        self._note("bad at 0", np.flatnonzero(bad & ~also_bad), settled)
        self._note("bad at 1", np.flatnonzero(also_bad & ~bad), settled)
        if len(changed := np.flatnonzero(first["marks"] != second["marks"])):
            bits = CONGESTED.bit_length()
            kinds = (route[changed] << bits | first["marks"][changed]) << bits | second["marks"][changed]
            for kind, count in zip(*(part.tolist() for part in np.unique(kinds, return_counts=True)), strict=True):
                self.changes[kind >> 2 * bits].marks[divmod(kind % (1 << 2 * bits), 1 << bits)] += count
        # CNPs all look alike and travel in a class of their own, so their order and their delay say nothing.
        if (notices := _IS_CNP[first["opcode"]]).any():
            first, second, route = first[~notices], second[~notices], route[~notices]
            settled = settled._replace(first=first, second=second)
        for side, rows in enumerate((first, second)):
            frames = np.ascontiguousarray(rows["frame"])
            np.minimum.at(self.first_shared[side], route, frames)
            np.maximum.at(self._last_shared[side], route, frames)
        self._note("reordered", self._out_of_order(settled), settled)
        chosen = np.flatnonzero(sampled(first["identity"] + first["frame"] * 0x9E3779B97F, self._shares[route]))
        first, second = first.take(chosen), second.take(chosen)
        np.add.at(self._hops_lost, route[chosen], np.sign(first["hops"].astype(np.int64) - second["hops"]))
        timed = np.empty(len(chosen), timing.TIMED)
        timed["route"], timed["time"], timed["lag"] = route[chosen], first["time"], second["time"] - first["time"]
        return timed

    def _out_of_order(self, settled: Settled) -> Ints:
        """The pairs that changed places with the one before them on their QP."""
        flows = settled.first["flow"]
        order = np.sort(flows.astype(np.int64) << 32 | np.arange(len(flows))) & 0xFFFFFFFF
        flows = flows[order]
        opens, closes = np.diff(flows, prepend=-1) != 0, np.diff(flows, append=-1) != 0
        onward = []
        for last, rows in zip(self._last_frames, (settled.first, settled.second), strict=True):
            frames = rows["frame"][order]
            before = np.roll(frames, 1)
            before[opens] = last[flows[opens]]
            last[flows[closes]] = frames[closes]
            onward.append(frames > before)
        swapped: Ints = order[onward[0] != onward[1]]
        return swapped

    def _note(self, what: str, rows: Ints, settled: Settled) -> None:
        routes = self.routes[settled.first["flow"][rows]]
        for route in np.unique(routes).tolist():
            own, changes = np.sort(rows[routes == route]), self.changes[route]
            changes.counts[what] += len(own)
            own = own[: FRAMES_KEPT - len(changes.examples[what])]
            frames = (side["frame"][own].tolist() for side in (settled.first, settled.second))
            changes.examples[what] += zip(*frames, strict=True)

    def _orient(self) -> tuple[Ints, list[str]]:
        """As `timing.directions`, with what decided each: the first of these that can."""
        steady = self.timed.copy()
        if len(steady):
            steady["lag"] -= (timing.rough_drift(steady) * steady["time"]).astype(np.int64)
        surplus = self.count(self.singles[0].rows) - self.count(self.singles[1].rows)
        clues = {
            "ttl": np.sign(self._hops_lost),
            "timing": timing.directions(steady, self._size),
            "assumed": np.where(surplus >= 0, 1, -1),
        }
        table = np.stack(list(clues.values()))
        decisive = (table != 0).argmax(axis=0)
        return table[decisive, np.arange(self._size)], [list(clues)[clue] for clue in decisive]
