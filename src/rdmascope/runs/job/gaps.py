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
from rdmascope.runs.job.shape import BULK_SHARE

MOST_ITERATIONS = 256
GAPS_EACH = 8
QUORUM = 4
PROMPT_NS = 20_000

GAP = np.dtype([
    ("sent_ns", np.int64),  # when it ended
    ("idle_ns", np.int64),  # how long it is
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
    other_holds_ns: Ints  # summed `beyond_prompt`, of the gaps that `longest` has no room for
    # Medians of its gaps but the longest, which may have a wait in it that is out of sight.
    typical_ns: Ints  # the hold
    spacing_ns: Ints  # the time from the send before
    # In the longest gap: since several senders had been heard again after the silence, or the only one.
    overdue_ns: Ints
    overdue_frames: Ints
    laggard: Table  # of `GAP`, with no hold: an input of one peer that came alone, between two silences
    is_counted: bool  # it is known which input each send needed; else that is taken to be the latest


def beyond_prompt(holds: Ints) -> Ints:
    """Every send takes a moment, and hundreds of those would drown one delay."""
    return np.maximum(holds - PROMPT_NS, 0)


def gaps_of(activity: Activity, rhythm: Rhythm) -> Gaps | None:
    sent, inputs = activity.sent, activity.inputs
    runs = stretches(sent)
    opening = sent.take(runs.first[1:])
    # A host that waits for an ACK is not late, so the gap opens only with that.
    opened, closed = np.maximum(runs.ends[:-1], opening["answered_ns"]), opening["start_ns"]
    kept = (closed - opened >= SHORTEST_GAP_NS) & (opening["carries"] == Carries.REQUESTS)
    if not kept.any():
        return None
    opening, opened, closed, spacing = opening.compress(kept), opened[kept], closed[kept], np.diff(runs.starts)[kept]
    doubtful = activity.in_doubt(opened, closed)

    gaps = np.zeros(len(closed), GAP)
    gaps["sent_ns"], gaps["sent_frame"], gaps["hold_ns"] = closed, opening["first_frame"], closed - opened
    gaps["idle_ns"] = closed - opened
    relayed = _relayed(activity) if len(inputs) else None
    if len(inputs):
        needed = np.searchsorted(inputs["end_ns"], closed, "right") - 1
        if relayed:
            needed = _needed_by_count(activity, *relayed, closed, needed, ~doubtful)
        waited = (needed >= 0) & (inputs["end_ns"][needed] > opened)
        gaps["hold_ns"][waited] = (closed - inputs["end_ns"][needed])[waited]
        gaps["input_frame"] = np.where(needed >= 0, inputs["last_frame"][needed], 0)
    counted = gaps["hold_ns"].copy()
    if len(inputs):
        _add_leads(gaps, activity, opened)
    gaps["hold_ns"][doubtful] = gaps["lead_ns"][doubtful] = 0

    iteration = np.searchsorted(rhythm.starts, closed, "right")
    order = np.lexsort((opened - closed, iteration))
    first = np.flatnonzero(np.diff(iteration[order], prepend=-1))
    count, holds = np.diff(first, append=len(order)), np.add.reduceat(beyond_prompt(gaps["hold_ns"][order]), first)
    # Before the first pause, the capture holds only a part of an iteration.
    usable = np.flatnonzero(~doubtful[order[first]] & (iteration[order[first]] > 0))
    if not len(usable):
        return None
    usable = usable[:: -(-len(usable) // MOST_ITERATIONS)]
    typical, spacing = (_typical(times[order], doubtful[order], first)[usable] for times in (counted, spacing))
    first, count, holds = first[usable], count[usable], holds[usable]
    places = np.arange(min(GAPS_EACH, count.max()))
    longest = gaps[order[np.minimum(first[:, None] + places, len(order) - 1)]]
    longest[places >= count[:, None]] = 0
    overdue = _overdue(activity, longest[:, 0], opened[order[first]])
    laggard = _laggards(activity, rhythm)[iteration[order[first]]]
    holds -= beyond_prompt(longest["hold_ns"]).sum(axis=1)
    return Gaps(longest, count, holds, typical, spacing, overdue[:, 0], overdue[:, 1], laggard, bool(relayed))


def _typical(times: Ints, doubtful: Table, first: Ints) -> Ints:
    """`first` is each iteration's longest gap, which counts only if it has no other. Unknown is 0."""
    left_out = doubtful.copy()
    left_out[first] = True
    iteration = np.searchsorted(first, np.arange(len(times)), "right")
    known = np.add.reduceat(~left_out, first, dtype=np.int64)
    ranked = times[np.lexsort((-times, left_out, iteration))]
    others = np.diff(first, append=len(times)) - 1
    typical: Ints = np.where(others, ranked[first + known // 2] * (known >= np.minimum(others, 3)), times[first])
    return typical


def _relayed(activity: Activity) -> tuple[Table, Table] | None:
    """If it takes data from one host and passes as much on to another, as in a ring: which sends and inputs those are.

    The rest are small messages, such as clear-to-send.
    """
    sent, inputs = activity.sent, activity.inputs
    onward, incoming = (int(np.bincount(some["route"], some["payload_bytes"]).argmax()) for some in (sent, inputs))
    chosen = sent["route"] == onward, inputs["route"] == incoming
    for some, is_data in zip((sent, inputs), chosen, strict=True):
        if some["payload_bytes"][~is_data].sum() > BULK_SHARE * some["payload_bytes"].sum():
            return None
    passed_on, arrived = int(sent["progress"][chosen[0]].sum()), int(inputs["progress"][chosen[1]].sum())
    return chosen if onward != incoming ^ 1 and abs(passed_on - arrived) <= passed_on / 4 else None


def _needed_by_count(
    activity: Activity, is_sent: Table, is_data: Table, closed: Ints, latest: Ints, sure: Table
) -> Ints:
    """While a late host idles, more input keeps coming. The one that it needed is as far back as its backlog."""
    sent, inputs = activity.sent.compress(is_sent), activity.inputs
    arrived = np.append(0, np.cumsum(inputs["progress"] * is_data))
    passed_on = np.append(0, np.cumsum(sent["progress"]))[np.searchsorted(sent["start_ns"], closed)]
    balance = arrived[latest + 1] - passed_on
    # The capture may begin anywhere, so no backlog is the lowest balance that comes both before and after.
    known = np.where(sure, balance, balance.max())
    # Its two ends count too, but may lie just after a send.
    step = int(np.quantile(np.diff(passed_on, prepend=0), 0.9, method="higher"))
    known = np.concatenate([[step], known, [arrived[-1] - sent["progress"].sum() + step]])
    level = np.maximum(np.minimum.accumulate(known), np.minimum.accumulate(known[::-1])[::-1])[1:-1]
    needed = np.minimum(np.searchsorted(arrived, passed_on + level) - 1, latest)
    # It may have waited for any retransmission, or any clear-to-send.
    others = np.where((inputs["carries"] == Carries.RESENDS) | ~is_data, np.arange(len(inputs)), -1)
    complete: Ints = np.maximum(needed, np.append(-1, np.maximum.accumulate(others))[latest + 1])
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


def _laggards(activity: Activity, rhythm: Rhythm) -> Table:
    """For each iteration. In an all-to-all, a late host's data comes after all the rest, and before the pause."""
    busy, received = activity.busy, activity.received
    found = np.zeros(len(rhythm.starts) + 1, GAP)
    low, high = received["start_ns"].searchsorted(busy.starts), received["start_ns"].searchsorted(busy.ends, "right")
    changes = np.append(0, np.cumsum(np.diff(received["route"]) != 0))
    silences = busy.starts[1:] - busy.ends[:-1]
    alone = np.flatnonzero(high[1:-1] > low[1:-1]) + 1
    alone = alone[changes[high[alone] - 1] == changes[low[alone]]]
    alone = alone[np.argsort(np.minimum(silences[alone - 1], silences[alone]), kind="stable")]  # the best is last
    inputs, iteration = received.take(low[alone]), np.searchsorted(rhythm.starts, busy.starts[alone], "right")
    found["lead_ns"][iteration], found["awaited"][iteration] = silences[alone - 1], inputs["route"]
    found["sent_ns"][iteration] = inputs["start_ns"]
    found["input_frame"][iteration], found["sent_frame"][iteration] = inputs["first_frame"], inputs["last_frame"]
    return found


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
