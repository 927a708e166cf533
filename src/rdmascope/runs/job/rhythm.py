"""Whether a host's traffic repeats: the same amount of data, between pauses that come at a steady pace."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import middle, stretches

LIKE_THE_LONGEST = 0.7  # a gap of this share of the longest may open an iteration too
MOST_PAUSES = 4  # of about equal length, in one iteration
SAME_VOLUME = 0.1
SAME_VOLUME_WITH_HOLES = 0.3  # what the capture missed is counted only when its QP is next seen
SAME_TIME = 1.5  # wide, as a fault may slow some iterations only
MOST = 0.7


class Rhythm(NamedTuple):
    period_ns: int
    iterations: int  # with those that the capture holds a part of
    starts: Ints  # of the iterations that follow a pause
    pauses: Ints  # when the data before each of those ended


def rhythm_of(bursts: Table) -> Rhythm | None:
    runs = stretches(bursts)
    gaps = runs.starts[1:] - runs.ends[:-1]
    before = np.append(0, np.cumsum(runs.sums(bursts["progress"])))
    ranked, tried, rank = np.sort(gaps)[::-1], 0, 0
    within = SAME_VOLUME_WITH_HOLES if bursts["hole_ns"].any() else SAME_VOLUME
    # The longest gaps may be a start-up or a checkpoint, so ever shorter ones are tried.
    while rank < len(gaps):
        opening = np.flatnonzero(gaps >= LIKE_THE_LONGEST * ranked[rank]) + 1
        rank = max(2 * rank, 1)
        if len(opening) == tried:
            continue
        tried, longest = len(opening), int(gaps[opening - 1].argmax())
        for stride in range(1, MOST_PAUSES + 1):
            chosen = opening[longest % stride :: stride]
            period_ns = _period(runs.starts, before, chosen, within)
            if period_ns and _has_same_peers(bursts, runs.starts[chosen]):
                volume = middle(np.diff(before[chosen]))
                # By volume, as a hole in the capture may hide a pause.
                rounds = np.maximum(np.rint(np.diff(before[[0, *chosen, -1]]) / volume), 1)
                chosen = _with_short_pauses(chosen, gaps, before, volume, within)
                return Rhythm(period_ns, int(rounds.sum()), runs.starts[chosen], runs.ends[chosen - 1])
    return None


def _with_short_pauses(chosen: Ints, gaps: Ints, before: Ints, volume: int, within: float) -> Ints:
    """Two iterations that pass for one would have two pauses, and the second would look like a delay."""
    found, least_ns = chosen.tolist(), middle(gaps[chosen - 1]) / 4
    for start, end in pairwise(before[[*chosen, -1]].tolist()):
        for due in range(start + volume, end - volume // 2, volume):
            low, high = before.searchsorted([due - within * volume, due + within * volume])
            if len(near := gaps[low - 1 : high - 1]) and near.max() >= least_ns:
                found.append(low + near.argmax())
    return np.unique(found)


def _has_same_peers(bursts: Table, starts: Ints) -> bool:
    """One round of an all-to-all is steady too, but goes to another peer each time."""
    _, routes = np.unique(bursts["route"], return_inverse=True)
    met = np.unique(routes * (len(starts) + 1) + np.searchsorted(starts, bursts["start_ns"], "right"))
    is_regular = 2 * np.bincount(met // (len(starts) + 1)) >= len(starts)
    return bool(2 * bursts["progress"][is_regular[routes]].sum() >= bursts["progress"].sum())


def _period(starts: Ints, before: Ints, chosen: Ints, within: float) -> int | None:
    if len(chosen) < 2:
        return None
    volume = middle(np.diff(before[chosen]))
    if before[chosen[0]] == volume:  # the capture began with an iteration
        chosen = np.append(0, chosen)
    times, volumes = np.diff(starts[chosen]), np.diff(before[chosen])
    alike = np.abs(volumes - volume) <= within * volume
    period_ns = int(np.median(times[alike]))
    alike &= (times <= SAME_TIME * period_ns) & (times * SAME_TIME >= period_ns)
    # What the capture holds of the first and the last iteration counts for neither side.
    whole = volumes.sum() + max(0, before[chosen[0]] - volume) + max(0, before[-1] - before[chosen[-1]] - volume)
    steady = alike.sum() >= max(2, MOST * len(alike)) and volumes[alike].sum() >= whole / 2
    return period_ns if steady and volume else None
