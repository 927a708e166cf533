"""Walking two captures side by side, and pairing the two sightings of each packet."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask, Rows
from rdmascope.correlate.alignment import Alignment
from rdmascope.correlate.copies import choose
from rdmascope.correlate.sightings import ROW
from rdmascope.correlate.taps import SpooledCapture
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table

LONGEST_FLIGHT_NS = 2_000_000_000
MOST_WAITING = 1 << 17
NEVER = 2**62
MOST_SENDS = 8  # a packet and seven retries
NEAREST_ROUNDS = 16


class Singles(NamedTuple):
    """Packets that one tap saw and the other did not."""

    rows: Table
    times: Ints  # on the first tap's clock
    repeated: Mask  # the same packet passed another time, and both taps saw that one

    def take(self, chosen: Mask) -> "Singles":
        at = np.flatnonzero(chosen)
        return Singles(self.rows.take(at), self.times[at], self.repeated[at])

    @staticmethod
    def joined(*parts: "Singles") -> "Singles":
        rows, times, repeated = zip(*parts, strict=True)
        raw = np.concatenate([some.view(np.uint8) for some in rows])  # rows would be copied member by member
        return Singles(raw.view(ROW), np.concatenate(times), np.concatenate(repeated))


class Settled(NamedTuple):
    first: Table  # row for row with `second`, in the first tap's order
    second: Table
    singles: tuple[Singles, Singles]


class _Side:
    """What has been read of one tap and is not settled."""

    def __init__(self, tap: SpooledCapture, wanted: Mask, alignment: Alignment | None) -> None:
        self._blocks, self._wanted, self._alignment = tap.blocks(), wanted, alignment
        self.waiting = Singles(np.empty(0, ROW), np.empty(0, np.int64), np.empty(0, np.bool_))
        self.reached = -NEVER

    def read(self) -> None:
        rows = next(self._blocks, None)
        if rows is None:
            self.reached = NEVER
            return
        times = self._alignment.on_first_clock(rows["time"]) if self._alignment else rows["time"]
        self.reached = int(times[-1]) if len(times) else self.reached
        fresh, wanted = Singles(rows, times, np.zeros(len(rows), np.bool_)), self._wanted[rows["flow"]]
        self.waiting = Singles.joined(self.waiting, fresh if wanted.all() else fresh.take(wanted))

    def release(self, paired: Rows, held: Rows, now: int, slack: int) -> Singles:
        """Drops the `paired` rows, and gives up on those that have waited too long. `held` ones have a partner."""
        waiting = self.waiting
        alone = np.ones(len(waiting.rows), np.bool_)
        alone[paired] = False
        kept = alone.copy()
        alone[held] = False
        overdue = alone & (waiting.times < now - slack)
        crowded = np.cumsum(overdue) <= np.count_nonzero(overdue) - MOST_WAITING
        overdue &= crowded | (waiting.times < now - LONGEST_FLIGHT_NS)
        self.waiting = waiting.take(kept & ~overdue)
        return waiting.take(overdue)


def match(
    first: SpooledCapture, second: SpooledCapture, alignment: Alignment, wanted: Mask, routes: Ints
) -> Iterator[Settled]:
    """`wanted` and `routes` are by flow."""
    sides = one, other = _Side(first, wanted, None), _Side(second, wanted, alignment)
    now = -NEVER
    while now < NEVER:
        for _ in sides:
            min(sides, key=lambda side: side.reached).read()
        now = min(one.reached, other.reached)
        here, there = _pair(one.waiting, other.waiting, routes, alignment.slack, now)
        # A better partner may yet be read for a packet near the front.
        ripe = np.maximum(one.waiting.times[here], other.waiting.times[there]) < now - alignment.slack
        pairs = one.waiting.rows.take(here[ripe]), other.waiting.rows.take(there[ripe])
        ours, theirs = (
            side.release(rows[ripe], rows[~ripe], now, alignment.slack) for side, rows in ((one, here), (other, there))
        )
        yield Settled(*pairs, (ours, theirs))


class _Waiting(NamedTuple):
    """The first tap's rows, and then the second's."""

    identities: Ints
    times: Ints  # each on its own clock
    flows: Ints
    routes: Ints  # of the first tap's rows only
    offset: int  # the lag to expect on a route with no pair yet


def _pair(one: Singles, other: Singles, routes: Ints, slack: int, now: int) -> tuple[Rows, Rows]:
    """The rows of each that belong together. It also marks what is repeated."""
    count = len(one.rows)
    identities = np.concatenate([one.rows["identity"], other.rows["identity"]])
    order = np.argsort(identities)
    ordered = identities[order]
    same = np.zeros(len(order) + 3, np.bool_)  # same[i + 1]: element i equals the one before it
    same[2:-2] = ordered[1:] == ordered[:-1]
    twos = np.flatnonzero(same[2:-1] & ~same[1:-2] & ~same[3:])
    low, high = np.minimum(order[twos], order[twos + 1]), np.maximum(order[twos], order[twos + 1])
    across = (low < count) & (high >= count)
    partner = np.full(count, -1)
    partner[low[across]] = high[across]
    repeated = same[1:-2] | same[2:-1]
    repeated[twos] = repeated[twos + 1] = False
    copies = order[repeated]
    # One tap has been read further than the other, and its copies there would upset the count.
    if len(copies := copies[np.concatenate([one.times, other.times])[copies] <= now] if len(copies) else copies):
        times = np.concatenate([one.rows["time"], other.rows["time"]])  # alignment is too rough for this
        flows = np.concatenate([one.rows["flow"], other.rows["flow"]]).astype(np.int64)
        offset = int(times[-1] - other.times[-1]) if len(other.rows) else 0
        _pair_copies(copies, partner, _Waiting(identities, times, flows, routes[flows[:count]], offset), slack)
        own = copies[copies < count]
        twins = copies[np.isin(identities[copies], identities[own[partner[own] >= 0]])]
        one.repeated[twins[twins < count]] = other.repeated[twins[twins >= count] - count] = True
    here = np.flatnonzero(partner >= 0)
    return here, partner[here] - count


def _expected_lags(rows: Rows, partner: Ints, waiting: _Waiting) -> Ints:
    """For each row of the first tap, the lag of the nearest pair on its route."""
    times, routes, otherwise = waiting.times, waiting.routes, waiting.offset
    sure = np.flatnonzero(partner >= 0)
    if not len(sure):
        return np.full(len(rows), otherwise)
    places = np.sort(routes[sure] << 32 | sure)
    after = places[:-1].searchsorted(routes[rows] << 32 | rows)
    choices = places[np.stack([np.maximum(after - 1, 0), after])]
    neighbours = choices & 0xFFFFFFFF
    distances = np.where(choices >> 32 == routes[rows], np.abs(times[neighbours] - times[rows]), NEVER)
    nearest = neighbours[distances.argmin(axis=0), np.arange(len(rows))]
    return np.where(distances.min(axis=0) < NEVER, times[partner[nearest]] - times[nearest], otherwise)


def _pair_copies(copies: Rows, partner: Ints, waiting: _Waiting, slack: int) -> None:
    """Where both taps saw as many copies they pair in order. Otherwise their neighbours on the QP decide.

    A stream of identical packets, such as CNPs, pairs by time alone: the captures may hold different stretches of it.
    """
    count, identities = len(partner), waiting.identities
    copies = copies[np.lexsort((copies, identities[copies]))]
    _, group, sizes = np.unique(identities[copies], return_inverse=True, return_counts=True)
    ours, few = copies < count, (sizes <= 2 * MOST_SENDS)[group]
    firsts = np.bincount(group, ours).astype(np.int64)
    surplus = (2 * firsts - sizes)[group]  # of the first tap
    partner[copies[few & (surplus == 0) & ours]] = copies[few & (surplus == 0) & ~ours]
    # The nth copy at the tap with fewer is at least the nth at the other.
    earliest = np.arange(len(copies), dtype=np.int64) + np.where(ours, firsts[group], -firsts[group])
    for fewer in (~ours & (surplus > 0), ours & (surplus < 0)):
        if len(at := np.flatnonzero(fewer & few)):
            _pair_in_step(copies[at], copies, earliest[at], np.abs(surplus[at]) + 1, partner, waiting)
    free = np.ones(len(identities), np.bool_)
    free[:count] = partner < 0
    free[partner[partner >= 0]] = False
    reach = np.empty(len(identities), np.int64)
    reach[copies] = np.where(few, LONGEST_FLIGHT_NS, slack)
    rest, times = copies[free[copies]], waiting.times.copy()
    times[rest[rest < count]] += _expected_lags(rest[rest < count], partner, waiting)
    low, high = _pair_nearest(rest, identities, times, count, reach)
    partner[low] = high


def _pair_in_step(rows: Rows, copies: Rows, earliest: Ints, choices: Ints, partner: Ints, waiting: _Waiting) -> None:
    """`rows` are of one tap. The candidates of each are `choices` elements of `copies`, from `earliest` on."""
    known = np.flatnonzero((partner >= 0) & np.isin(waiting.flows[: len(partner)], waiting.flows[rows]))
    own, others = (known, partner[known]) if rows[0] < len(partner) else (partner[known], known)
    rows, pool = np.concatenate([rows, own]), np.concatenate([copies, others])
    earliest = np.concatenate([earliest, len(copies) + np.arange(len(own))])
    order = np.argsort(waiting.flows[rows] << 32 | rows)
    rows, earliest, choices = rows[order], earliest[order], np.pad(choices, (0, len(own)), constant_values=1)[order]
    bounds = np.pad(np.cumsum(choices), (1, 0))
    places, owners = pool[np.repeat(earliest - bounds[:-1], choices) + np.arange(bounds[-1])], np.repeat(rows, choices)
    lows, highs = np.minimum(places, owners), np.maximum(places, owners)
    lags = waiting.times[highs] - waiting.times[lows]
    picks = choose(waiting.flows[rows], _expected_lags(lows[bounds[:-1]], partner, waiting), bounds, places, lags)
    picks = picks[np.unique(places[picks], return_index=True)[1]]  # two copies may have chosen the same one
    partner[lows[picks]] = highs[picks]


def _pair_nearest(rest: Rows, identities: Ints, times: Ints, count: int, reach: Ints) -> tuple[Rows, Rows]:
    """The closest in time pair first."""
    lows, highs = [rest[:0]], [rest[:0]]
    rest = rest[np.lexsort((times[rest], identities[rest]))]
    while len(rest) > 1:
        left, right = rest[:-1], rest[1:]
        fits = (identities[left] == identities[right]) & ((left < count) != (right < count))
        fits &= times[right] - times[left] <= reach[left]
        if not fits.any():
            break
        # Gaps that only ever grow would pair one a round, so later rounds take them as they come.
        spans = times[right] - times[left] if len(lows) < NEAREST_ROUNDS else 0
        gaps = np.pad(np.where(fits, spans * 2 + np.arange(len(left)) % 2, NEVER), 1, constant_values=NEVER)
        best = np.flatnonzero((gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] < gaps[2:]))
        lows.append(np.minimum(left[best], right[best]))
        highs.append(np.maximum(left[best], right[best]))
        rest = np.delete(rest, np.concatenate([best, best + 1]))
    return np.concatenate(lows), np.concatenate(highs)
