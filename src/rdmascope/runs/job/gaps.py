"""The gaps in a host's sending, and how much of each came after its input was there.

Both ends of that time lie in one capture, so it needs no common clock.
"""

from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import SHORTEST_GAP_NS, Activity, stretches
from rdmascope.runs.job.carries import Carries
from rdmascope.runs.job.rhythm import Rhythm

MOST_ITERATIONS = 256
GAPS_EACH = 8
QUORUM = 4
PROMPT_NS = 20_000

GAP = np.dtype([
    ("sent_ns", np.int64),  # when it ended
    ("hold_ns", np.int64),  # from the input that the host needed, to then
    ("lead_ns", np.int64),  # the longest silence in it that an input ended
    ("awaited", np.int32),  # the route of that input
    ("input_frame", np.int64),
    ("sent_frame", np.int64),
])  # fmt: skip


class Gaps(NamedTuple):
    """Each member has a row for each iteration that the capture holds well enough."""

    longest: Table  # of `GAP`: the longest first, and then zeros
    steps: Ints  # how many gaps it has
    other_holds_ns: Ints  # summed, of the gaps that `longest` has no room for
    # In the longest gap: since several senders had been heard again after the silence, or the only one.
    overdue_ns: Ints
    overdue_frames: Ints


def gaps_of(activity: Activity, rhythm: Rhythm) -> Gaps | None:
    sent, inputs = activity.sent, activity.inputs
    runs = stretches(sent)
    opening = sent[runs.first[1:]]
    # A host that waits for an ACK is not late, so the gap opens only with that.
    opened, closed = np.maximum(runs.ends[:-1], opening["answered_ns"]), opening["start_ns"]
    kept = (closed - opened >= SHORTEST_GAP_NS) & (opening["carries"] == Carries.REQUESTS)
    if not kept.any():
        return None
    opening, opened, closed = opening[kept], opened[kept], closed[kept]
    doubtful = activity.in_doubt(opened, closed)

    gaps = np.zeros(len(closed), GAP)
    gaps["sent_ns"], gaps["sent_frame"], gaps["hold_ns"] = closed, opening["first_frame"], closed - opened
    if len(inputs):
        needed = np.searchsorted(inputs["end_ns"], closed, "right") - 1
        if _relays(activity):
            needed = _needed_by_count(activity, closed, needed, ~doubtful)
        waited = (needed >= 0) & (inputs["end_ns"][needed] > opened)
        gaps["hold_ns"][waited] = (closed - inputs["end_ns"][needed])[waited]
        gaps["input_frame"] = np.where(needed >= 0, inputs["last_frame"][needed], 0)
        _add_leads(gaps, activity, opened)
    gaps["hold_ns"][doubtful] = gaps["lead_ns"][doubtful] = 0

    iteration = np.searchsorted(rhythm.starts, closed, "right")
    order = np.lexsort((opened - closed, iteration))
    first = np.flatnonzero(np.diff(iteration[order], prepend=-1))
    count, holds = np.diff(first, append=len(order)), np.add.reduceat(gaps["hold_ns"][order], first)
    # Before the first pause, the capture holds only a part of an iteration.
    usable = np.flatnonzero(~doubtful[order[first]] & (iteration[order[first]] > 0))
    if not len(usable):
        return None
    usable = usable[:: -(-len(usable) // MOST_ITERATIONS)]
    first, count, holds = first[usable], count[usable], holds[usable]
    places = np.arange(min(GAPS_EACH, count.max()))
    longest = gaps[order[np.minimum(first[:, None] + places, len(order) - 1)]]
    longest[places >= count[:, None]] = 0
    overdue = _overdue(activity, longest[:, 0], opened[order[first]])
    return Gaps(longest, count, holds - longest["hold_ns"].sum(axis=1), overdue[:, 0], overdue[:, 1])


def _relays(activity: Activity) -> bool:
    """Whether it takes data from one host and passes as much on to another, as in a ring."""
    sent, received = activity.sent, activity.received
    if np.ptp(sent["route"]) or np.ptp(received["route"]) or sent["route"][0] == received["route"][0] ^ 1:
        return False
    return bool(abs(int(sent["progress"].sum()) - int(received["progress"].sum())) <= sent["progress"].sum() / 4)


def _needed_by_count(activity: Activity, closed: Ints, latest: Ints, sure: Table) -> Ints:
    """While a late host idles, more input keeps coming. The one that it needed is as far back as its backlog."""
    sent, inputs = activity.sent, activity.inputs
    arrived = np.append(0, np.cumsum(inputs["progress"]))
    passed_on = np.append(0, np.cumsum(sent["progress"]))[np.searchsorted(sent["start_ns"], closed)]
    balance = arrived[latest + 1] - passed_on
    # The capture may begin anywhere, so no backlog is the lowest balance that comes both before and after.
    known = np.where(sure, balance, balance.max())
    # Its two ends count too, but may lie just after a send.
    step = int(np.quantile(np.diff(passed_on, prepend=0), 0.9, method="higher"))
    known = np.concatenate([[step], known, [arrived[-1] - sent["progress"].sum() + step]])
    level = np.maximum(np.minimum.accumulate(known), np.minimum.accumulate(known[::-1])[::-1])[1:-1]
    needed = np.minimum(np.searchsorted(arrived, passed_on + level) - 1, latest)
    resends = np.where(inputs["carries"] == Carries.RESENDS, np.arange(len(inputs)), -1)
    complete: Ints = np.maximum(needed, np.append(-1, np.maximum.accumulate(resends))[latest + 1])
    return complete


def _add_leads(gaps: Table, activity: Activity, opened: Ints) -> None:
    busy, received = activity.busy, activity.received
    starts, silences = busy.starts[1:], busy.starts[1:] - busy.ends[:-1]
    within = np.minimum(np.searchsorted(gaps["sent_ns"], starts), len(gaps) - 1)
    inside = np.flatnonzero((starts > opened[within]) & (starts < gaps["sent_ns"][within]))
    inside = inside[np.argsort(silences[inside], kind="stable")]  # the longest is written last
    ending = received[np.minimum(np.searchsorted(received["start_ns"], starts[inside]), len(received) - 1)]
    # The wait for a retransmission is the network's doing.
    gaps["lead_ns"][within[inside]] = np.where(ending["carries"] == Carries.RESENDS, 0, silences[inside])
    gaps["awaited"][within[inside]] = ending["route"]
    if activity.has_holes:  # they blur the count of its backlog, so a send that promptly follows a wait is not late
        since = np.zeros(len(gaps), np.int64)
        since[within[inside]] = np.maximum(gaps["sent_ns"][within[inside]] - ending["end_ns"], 0)
        spanned = (2 * gaps["lead_ns"] >= gaps["hold_ns"]) & (since <= np.maximum(PROMPT_NS, gaps["hold_ns"] // 20))
        gaps["hold_ns"][spanned] = np.minimum(gaps["hold_ns"], since)[spanned]


def _overdue(activity: Activity, gaps: Table, opened: Ints) -> Ints:
    busy, inputs = activity.busy, activity.inputs
    quorum = min(QUORUM, (len(np.unique(inputs["route"])) + 1) // 2)
    ends, routes = np.ascontiguousarray(inputs["end_ns"]), inputs["route"]
    silences = np.append(0, busy.starts[1:] - busy.ends[:-1])
    found = np.zeros((len(gaps), 2), np.int64)
    for row in np.flatnonzero(gaps["lead_ns"]):
        sent_ns = gaps["sent_ns"][row]
        low, high = busy.starts.searchsorted([opened[row] + 1, sent_ns])
        low, high = ends.searchsorted([busy.starts[low + silences[low:high].argmax()], sent_ns + 1])
        heard = set()
        for at, route in enumerate(routes[low:high].tolist(), low):
            heard.add(route)
            if len(heard) == quorum:
                found[row] = sent_ns - ends[at], inputs["last_frame"][at]
                break
    return found
