"""How a host's traffic ended, in a capture that ran on: what would have come next, by the iteration before."""

import math
from typing import NamedTuple

import numpy as np

from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import Activity, middle, stretches
from rdmascope.runs.job.rhythm import Rhythm

LEAST_PAUSE_NS = 100_000


class Ending(NamedTuple):
    time_ns: int
    frames: tuple[int, ...]  # the last that it sent, and the last that it received
    # How much more came in than went out, against the usual ratio, as a share of an iteration. None if unknown.
    balance: float | None
    piled_up: bool  # far more input came after its last send than between any two before
    due: int | None  # the route whose data was due first
    owes: bool  # that data is its own
    mid_step: bool  # no pause comes before that data
    unsent: float = 0  # the share of its last iteration's data that it has not sent, or got if it never sends
    has_holes: bool = False


def ending_of(activity: Activity, rhythm: Rhythm | None) -> Ending:
    sent, received = activity.sent, activity.received
    frames = tuple(int(bursts["last_frame"].max()) for bursts in (sent, received) if len(bursts))
    ending = Ending(int(activity.busy.ends[-1]), frames, None, _piled_up(activity), None, False, False)
    if rhythm is None:
        return ending
    cuts = (rhythm.starts + rhythm.pauses) // 2
    due = [(*found, owes) for owes, bursts in ((True, sent), (False, received)) for found in _due(bursts, cuts)]
    if not due:
        return ending
    due_ns, route, owes = min(due)
    busy = activity.busy
    silences = np.append(rhythm.period_ns, busy.starts[1:] - busy.ends[:-1])
    at = np.searchsorted(busy.starts, due_ns, "right") - 1
    pause_ns = max(LEAST_PAUSE_NS, rhythm.period_ns // 20)
    pauses = np.count_nonzero(silences[1:] >= pause_ns) >= len(cuts)
    mid_step = pauses and (busy.starts[at] < due_ns or silences[at] < pause_ns)
    rounds = _rounds(received, cuts), _rounds(sent, cuts)
    balance = None if rounds[0] is None or rounds[1] is None else rounds[0] - rounds[1]
    # Less than half a message is a packet that the capture missed.
    if balance and abs(balance) * middle(np.diff(_before(sent, cuts))) < _message(sent) / 2:
        balance = 0
    unsent, has_holes = -round((rounds[1] if len(sent) else rounds[0]) or 0, 6) % 1, activity.has_holes
    return Ending(ending.time_ns, frames, balance, ending.piled_up, route, owes, bool(mid_step), unsent, has_holes)


def _message(bursts: Table) -> int:
    """In packets. Holes in the capture split some."""
    return int(np.sort(bursts["progress"])[math.ceil(0.6 * (len(bursts) - 1))])


def _before(bursts: Table, times: Table) -> Table:
    return np.append(0, np.cumsum(bursts["progress"]))[np.searchsorted(bursts["start_ns"], times)]


def _rounds(bursts: Table, cuts: Table) -> float | None:
    before = _before(bursts, cuts)
    volume = middle(np.diff(before))
    # From each cut in turn, as a hole in the capture may move data across one.
    return float(np.median((bursts["progress"].sum() - before) / volume + np.arange(len(cuts)))) if volume else None


def _due(bursts: Table, cuts: Table) -> list[tuple[int, int]]:
    """For each route, when the burst that is missing now had passed one iteration earlier."""
    found = []
    bursts = bursts[np.argsort(bursts["route"], kind="stable")]
    for own in np.split(bursts, np.flatnonzero(np.diff(bursts["route"])) + 1):
        done = np.cumsum(own["progress"])
        if volume := middle(np.diff(_before(own, cuts))):
            at = np.searchsorted(done, done[-1] - volume + min(volume, _message(own)) // 2, "right")
            found.append((int(own["start_ns"][min(at, len(own) - 1)]), int(own["route"][0])))
    return found


def _piled_up(activity: Activity) -> bool:
    sent, received = activity.requests, activity.received
    if not len(sent) or not len(received):
        return False
    between = np.diff(_before(received, np.append(stretches(sent).starts, np.iinfo(np.int64).max)))
    return len(between) > 2 and bool(between[-1] > 1.5 * between[:-1].max() + middle(received["progress"]) / 2)
