"""What the times of packets that two taps saw tell: which way each route runs, and how the clocks differ.

A packet's lag is its time at the second tap less its time at the first: the clocks' offset, plus its delay if it met
the first tap first, and otherwise minus its delay. So of two opposite routes, the one with more lag runs that way.
"""

from dataclasses import dataclass

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table

TIMED = np.dtype([("route", "i8"), ("time", "i8"), ("lag", "i8")])
SLICES = 16
LEAST_SLICES = 4
MAJORITY = 0.5  # votes for, less votes against, as a share of all


@dataclass(frozen=True)
class Clock:
    """The second tap's time less the first's. `drift` is None if it is too small to tell from the noise."""

    offset: float
    drift: float | None

    def at(self, times: Ints) -> np.ndarray:
        return self.offset + (self.drift or 0) * times


def _slope(times: np.ndarray, values: np.ndarray) -> float:
    """Theil and Sen's: the median over all pairs of points."""
    early, late = np.triu_indices(len(times), 1)
    apart = times[late] != times[early]
    return (
        float(np.median((values[late] - values[early])[apart] / (times[late] - times[early])[apart]))
        if apart.any()
        else 0
    )


def directions(timed: Table, routes: int) -> Ints:
    """By route: 1 if it meets the first tap first, -1 if the second, 0 if the times cannot tell."""
    timed = timed[np.lexsort((timed["time"], timed["route"] >> 1))]
    route, lag = timed["route"], timed["lag"]
    # Only neighbours in time are compared, so drift and steps of a clock hardly count. Drift favours each side in turn.
    turns = np.flatnonzero(route[:-1] ^ route[1:] == 1)
    votes = np.sign(lag[turns] - lag[turns + 1]) * (1 - 2 * (route[turns] & 1))
    hosts = route[turns] >> 1
    balance, cast = np.bincount(hosts, votes, routes // 2), np.bincount(hosts, np.abs(votes), routes // 2)
    even = np.where(np.abs(balance) >= MAJORITY * cast, np.sign(balance), 0).astype(np.int64)
    return np.stack([even, -even], axis=1).ravel()


def rough_drift(timed: Table) -> float:
    """From the busiest route alone."""
    own = timed[timed["route"] == np.bincount(timed["route"]).argmax()]
    if len(own) < SLICES * LEAST_SLICES:
        return 0
    parts = np.array_split(own[np.argsort(own["time"])], SLICES)
    return _slope(*(np.array([np.median(part[name]) for part in parts]) for name in ("time", "lag")))


def fit_clock(timed: Table, ways: Ints) -> Clock | None:
    """Takes the fastest packets in each direction to be equally fast. None without traffic both ways."""
    way = ways[timed["route"]]
    if not ((way > 0).any() and (way < 0).any()):
        return None
    timed, way = timed[way != 0], way[way != 0]
    times, rough = timed["time"], rough_drift(timed)
    lags = timed["lag"] - rough * times
    points = []
    for part in np.array_split(np.argsort(times), SLICES):
        out, back = lags[part][way[part] > 0], lags[part][way[part] < 0]
        if len(out) and len(back):
            points.append((np.median(times[part]), (out.min() + back.max()) / 2))
    drift = None
    if len(points) >= LEAST_SLICES:
        when, middles = np.array(points).T
        slope = _slope(when, middles)
        errors = middles - slope * when
        noise = np.median(np.abs(errors - np.median(errors)))
        if abs(rough + slope) * np.ptp(when) > 10 * noise + 1:
            drift = rough + slope
    lags = timed["lag"] - (drift or 0) * times
    # Not the very fastest, which a single wrong timestamp would decide.
    out, back = np.quantile(lags[way > 0], 0.01, method="lower"), np.quantile(lags[way < 0], 0.99, method="higher")
    return Clock(float(out + back) / 2, drift)
