"""Kernel: choose which copy of a retransmitted packet the other tap saw, where nothing in the copies differs.

Neighbours on a QP keep their order and have nearly the same delay, so the choice is made for a whole QP at once: the
shortest path (Viterbi) through every packet's candidates.
"""

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.kernel.native import IntArray, i64

OVERTAKING: i64 = cython.declare(i64, 1 << 36)  # costs more than any change of delay
STEEPEST: i64 = cython.declare(i64, 1 << 32)  # so that a clock that is set cannot overflow the sum


@cython.cfunc
@cython.inline
def _change(one: i64, other: i64) -> i64:
    return min(max(one - other, other - one), STEEPEST)


def choose(flows: IntArray, expected: IntArray, bounds: IntArray, places: IntArray, lags: IntArray) -> np.ndarray:
    """A candidate for each packet. Packets are sorted by flow, and then as their own tap saw them.

    Those of packet n run from `bounds[n]` to `bounds[n + 1]`, each with its place at the other tap and its lag.
    A flow's first packet is held to its `expected` lag.
    """
    chosen = np.empty(flows.shape[0], np.int64)
    picks: IntArray = chosen
    costs: IntArray = np.empty(places.shape[0], np.int64)
    before: IntArray = np.empty(places.shape[0], np.int64)
    packet: i64
    own: i64
    earlier: i64
    for packet in range(flows.shape[0]):
        opens: cython.bint = not packet or flows[packet] != flows[packet - 1]
        for own in range(bounds[packet], bounds[packet + 1]):
            costs[own], before[own] = _change(lags[own], expected[packet]), -1
            for earlier in range(bounds[packet if opens else packet - 1], bounds[packet]):
                cost: i64 = costs[earlier] + _change(lags[own], lags[earlier])
                cost += OVERTAKING * (places[own] <= places[earlier])
                if before[own] < 0 or cost < costs[own]:
                    costs[own], before[own] = cost, earlier
    best: i64 = -1
    for packet in range(flows.shape[0] - 1, -1, -1):
        if best < 0:
            best = bounds[packet]
            for own in range(bounds[packet], bounds[packet + 1]):
                best = own if costs[own] < costs[best] else best
        picks[packet] = best
        best = before[best]
    return chosen
