"""The segments and ACKs that a chart of sequence numbers needs, in bounded memory.

A lane is the data, or the ACKs, of one flow. Its routine packets and its troubled ones are numbered apart, and every
second, fourth, eighth... of either is kept as it outgrows the quota. So the common never crowds out the rare.
"""

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.facts.rows import SERIALS_EACH
from rdmascope.facts.traces import PointKind, TimeSums, Traces
from rdmascope.kernel.rows import Table
from rdmascope.transports.iwarp.sent import Placed, Sent

QUOTA = 1024
POOL_POINTS = 1 << 20
MAX_FLOWS = 65_536
BEFORE_TROUBLE, AFTER_TROUBLE = 32, 128  # points of each lane around a connection's first trouble, within one batch
POINT = np.dtype([(name, np.int64) for name in ("frame", "time_ns", "psn", "kind", "lane", "ordinal")])


class Tracer:
    def __init__(self) -> None:
        self._quota, self._pool = QUOTA, [np.zeros(0, POINT)]
        self._counts = np.zeros(4 * MAX_FLOWS, np.int64)  # for each lane: its routine points, and its troubled ones
        self._latest = np.zeros((2 * MAX_FLOWS, 1), POINT)
        self._has_close_up = np.zeros(MAX_FLOWS, np.bool_)  # by connection

    def watch(self, frames: Table, segments: Table, outcomes: Table, placed: Ints) -> None:
        points = _points(frames, segments, outcomes, placed)
        if not len(points):
            return
        lanes, series = points["lane"], _series(points)
        order = np.argsort(series, kind="stable")
        firsts = series[order].searchsorted(series[order])
        points["ordinal"][order] = self._counts[series[order]] + np.arange(len(order)) - firsts
        np.add.at(self._counts, series, 1)
        self._latest[lanes, 0] = points
        points["ordinal"][self._close_up(points)] = 0
        self._pool.append(self._within_quota(points))
        if sum(map(len, self._pool)) > POOL_POINTS or len(self._pool) > 1024:
            kept = self._within_quota(np.concatenate(self._pool))
            while len(kept) > POOL_POINTS * 3 // 4 and self._quota:
                self._quota //= 2
                kept = self._within_quota(kept)
            self._pool = [kept[: POOL_POINTS * 3 // 4]]

    def freeze(self, sums: TimeSums) -> Traces:
        kept, packets = self._within_quota(np.concatenate(self._pool)), self._counts.reshape(-1, 2).sum(axis=1)
        lanes = int(np.flatnonzero(packets).max(initial=0)) + 1
        return Traces(sums, kept, kept["lane"].copy(), self._latest[:lanes].copy(), packets[:lanes])

    def _close_up(self, points: Table) -> Mask:
        """`points` are in the order of their lanes, and in each lane of their frames."""
        lanes, wanted = points["lane"], np.zeros(len(points) + 1, np.int64)
        connections = (lanes // 2 + 1) // 2  # the two flows of one have consecutive serials, from 1
        troubled = np.flatnonzero((points["kind"] == PointKind.RESENT) & ~self._has_close_up[connections])
        troubled = troubled[np.unique(connections[troubled], return_index=True)[1]]
        self._has_close_up[connections[troubled]] = True
        frames = points["frame"] - points["frame"].min()
        places = lanes << 40 | frames
        for lane in (lanes[troubled], 2 * ((lanes[troubled] // 2 - 1 ^ 1) + 1) + 1):  # the data, and the peer's ACKs
            at = places.searchsorted(lane << 40 | frames[troubled])
            np.add.at(wanted, np.maximum(at - BEFORE_TROUBLE, lanes.searchsorted(lane)), 1)
            np.add.at(wanted, np.minimum(at + AFTER_TROUBLE, lanes.searchsorted(lane, "right")), -1)
        return np.cumsum(wanted[:-1]) > 0

    def _within_quota(self, points: Table) -> Table:
        ordinals, counts = points["ordinal"], self._counts[_series(points)]
        return points.compress((ordinals == 0) | (counts <= (ordinals & -ordinals) * self._quota))


def _series(points: Table) -> Ints:
    series: Ints = 2 * points["lane"] + (points["kind"] >= PointKind.RESENT)
    return series


def _points(frames: Table, segments: Table, outcomes: Table, placed: Ints) -> Table:
    """A packet with both data and a new ACK gives two. A SACK block is TCP's NAK."""
    flows = placed[:, Placed.SERIAL] % SERIALS_EACH
    data, acks = (np.flatnonzero((placed[:, what] != 0) & (flows < MAX_FLOWS)) for what in (Placed.DATA, Placed.ACK))
    shows_hole = (segments["sack_start"][acks] != segments["sack_end"][acks]) & (segments["is_dsack"][acks] == 0)
    rows = np.concatenate([data, acks])
    lanes = np.concatenate([2 * flows[data], 2 * flows[acks] + 1])
    kinds = (
        np.where(outcomes[data] == Sent.AGAIN, PointKind.RESENT, PointKind.REQUEST),
        np.where(shows_hole, PointKind.NAK, PointKind.ACK),
    )
    order, points = np.argsort(lanes, kind="stable"), np.zeros(len(rows), POINT)
    points["frame"], points["time_ns"] = frames["number"][rows[order]], frames["time_ns"][rows[order]]
    points["psn"] = np.concatenate([placed[data, Placed.DATA], placed[acks, Placed.ACK]])[order]
    points["kind"], points["lane"] = np.concatenate(kinds)[order], lanes[order]
    return points
