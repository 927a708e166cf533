"""Lining two captures up roughly, from packets that both hold, whatever their clocks say."""

from dataclasses import dataclass

import numpy as np

from rdmascope.correlate.sightings import ROW
from rdmascope.correlate.taps import LONGEST_NS, SpooledCapture, sampled
from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table

ANCHORS = 1 << 15
ANCHORS_A_KNOT = 15
LEAST_SLACK_NS = 1_000_000


@dataclass(frozen=True)
class Alignment:
    """The second tap's time less the first's, at some of the second's times. It is good to within `slack`."""

    knots: np.ndarray
    offsets: np.ndarray
    slack: int

    def on_first_clock(self, times: Ints) -> Ints:
        shifted: Ints = times - np.interp(times, self.knots, self.offsets).astype(np.int64)
        return shifted


def _sample(tap: SpooledCapture, share: float, among: Ints | None = None) -> Table:
    parts = [np.empty(0, ROW)]
    for rows in tap.blocks():
        rows = rows[sampled(rows["identity"], share)]
        parts.append(
            rows if among is None else rows[among[among[:-1].searchsorted(rows["identity"])] == rows["identity"]]
        )
    return np.concatenate(parts)


def align(first: SpooledCapture, second: SpooledCapture) -> Alignment | None:
    """None if they have no packet in common."""
    small, large = sorted((first, second), key=lambda tap: tap.rdma_packets)
    share = ANCHORS / max(small.rdma_packets, 1)
    samples = {small: _sample(small, share)}
    if not len(samples[small]):
        return None
    samples[large] = _sample(large, share, np.unique(samples[small]["identity"]))
    (ours, our_first, our_counts), (theirs, their_first, their_counts) = (
        np.unique(samples[tap]["identity"], return_index=True, return_counts=True) for tap in (first, second)
    )
    _, here, there = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    if not len(here):
        return None
    # The first sightings of a packet that was sent again may be of different copies.
    doubt = our_counts[here] + their_counts[there] + 2 * (our_counts[here] != their_counts[there])
    here, there = here[doubt == doubt.min()], there[doubt == doubt.min()]
    times = samples[second]["time"][their_first[there]]
    offsets = times - samples[first]["time"][our_first[here]]
    order = np.argsort(times)
    size = min(ANCHORS_A_KNOT, len(order))
    groups = order[: len(order) // size * size].reshape(-1, size)
    knots, middles = np.median(times[groups], axis=1), np.median(offsets[groups], axis=1)
    errors = np.abs(offsets - np.interp(times, knots, middles))
    return Alignment(knots, middles, min(LEAST_SLACK_NS + 4 * int(np.quantile(errors, 0.99)), LONGEST_NS))
