"""iWARP's TCP segments as ranges of bytes. Offloads cut and join them, so two taps need not see the same segments."""

import numpy as np

from rdmascope.batch import Mask, Rows
from rdmascope.correlate.evidence import LossVerdicts
from rdmascope.correlate.matching import NEVER, Singles
from rdmascope.correlate.taps import SpooledCapture
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table

LAP = 1 << 32


def _steps(seqs: Ints) -> Ints:
    """From each sequence number to the next, across the wrap."""
    return np.diff(seqs, prepend=seqs[:1]).astype(np.int32).astype(np.int64)


def _expanded(firsts: Ints, ends: Ints) -> tuple[Rows, Ints]:
    """Every number of each range, with the index of its range."""
    owners = np.repeat(np.arange(len(firsts)), counts := ends - firsts)
    return owners, np.arange(len(owners)) + (ends - np.cumsum(counts))[owners]


def cancel_out(ours: Singles, theirs: Singles) -> tuple[tuple[Singles, Singles], tuple[Table, Table]]:
    """What is left of each tap's unpaired packets without the bytes that both saw, and the segments that went whole.

    A segment is left as one row for each run of bytes. TCP's timestamp tells a retransmission from the original.
    """
    both, count = Singles.joined(ours, theirs), len(ours.rows)
    if not len(at := np.flatnonzero(both.rows["length"] > 0)):
        return (ours, theirs), (ours.rows[:0], theirs.rows[:0])
    at = at[np.lexsort((both.times[at], both.rows["flow"][at]))]
    rows, second = both.rows[at], at >= count
    starts = np.cumsum(_steps(rows["psn"].astype(np.int64)))
    groups = np.unique(rows["flow"].astype(np.int64) << 8 | rows["syndrome"], return_inverse=True)[1]
    places, ranks = np.unique(np.concatenate([starts, starts + rows["length"]]), return_inverse=True)
    edges, bounds = np.unique(np.tile(groups, 2) * len(places) + ranks, return_inverse=True)
    places = places[edges % len(places)]
    owners, pieces = _expanded(bounds[: len(at)], bounds[len(at) :])

    # Of a piece that one tap saw more often, the earliest copies are left: it is those that were sent again.
    kinds = 2 * pieces + second[owners]
    seen, order = np.bincount(kinds, minlength=2 * len(edges)), np.argsort(kinds, kind="stable")
    earlier = np.empty(len(kinds), np.int64)
    earlier[order] = np.arange(len(kinds)) - (np.cumsum(seen) - seen)[kinds[order]]
    left = earlier < seen[kinds] - seen[kinds ^ 1]
    owners, pieces, is_shared = owners[left], pieces[left], seen[kinds[left] ^ 1] > 0
    opens = (np.diff(owners, prepend=-1) != 0) | (np.diff(pieces, prepend=-2) != 1)
    sources, firsts, lasts = owners[opens], pieces[opens], pieces[np.roll(opens, -1)]
    runs = rows[sources]
    runs["psn"] += (places[firsts] - starts[sources]).astype(np.int32)
    runs["length"] = places[lasts + 1] - places[firsts]
    remains = Singles(runs, both.times[at[sources]], both.repeated[at[sources]] | is_shared[opens])
    gone = np.bincount(sources, minlength=len(at)) == 0
    one, other = (
        Singles.joined(side.take(side.rows["length"] <= 0), remains.take(second[sources] == is_second))
        for side, is_second in ((ours, False), (theirs, True))
    )
    return (one, other), (rows[gone & ~second], rows[gone & second])


def weigh_segments(missing: Table, verdicts: LossVerdicts, upstream: SpooledCapture, backs: Ints) -> None:
    """Fills in the verdicts on data segments: one that was sent again before it was acknowledged was lost."""
    if not len(at := np.flatnonzero(missing["length"] > 0)):
        return
    flows, seqs, frames = (
        missing["flow"][at].astype(np.int64),
        missing["psn"][at].astype(np.int64),
        missing["frame"][at],
    )
    names = np.concatenate([(flows << 34) + seqs % LAP + lap for lap in (0, LAP)])
    order = np.argsort(names)
    names, asked = names[order], order % len(at)
    resent, acked, before = np.full(len(at), NEVER), np.full(len(at), NEVER), np.zeros(len(at), np.bool_)
    for rows in upstream.blocks():
        data = rows[rows["length"] > 0]
        starts = (data["flow"].astype(np.int64) << 34) + data["psn"].astype(np.int64) % LAP
        owners, hits = _expanded(names.searchsorted(starts), names.searchsorted(starts + data["length"]))
        hits, seen = asked[hits], data["frame"][owners]
        np.minimum.at(resent, hits[seen > frames[hits]], seen[seen > frames[hits]])
        before[hits[seen < frames[hits]]] = True
        waiting: Mask = (acked == NEVER) & (frames < rows["frame"].max(initial=0))
        for flow in np.unique(flows[waiting]).tolist():
            if len(answers := rows[rows["flow"] == backs[flow]]):
                own = np.flatnonzero(waiting & (flows == flow))
                acked[own] = _acknowledged_at(answers, seqs[own], frames[own])
    lost = resent < acked
    verdicts.lost[at], verdicts.repeated[at], verdicts.resent_frame[at] = lost, lost | before, resent * lost
    verdicts.arrived[at] = (acked < resent) & ~before


def _acknowledged_at(answers: Table, seqs: Ints, frames: Ints) -> Ints:
    """The first of the answers after each frame that covers its byte, or NEVER."""
    acks = answers["ack"].astype(np.int64)
    reached, wanted = np.maximum.accumulate(np.cumsum(_steps(acks))), (seqs - acks[0]).astype(np.int32)
    at = np.maximum(reached.searchsorted(wanted, "right"), answers["frame"].searchsorted(frames))
    found: Ints = np.append(answers["frame"], NEVER)[at]
    return found
