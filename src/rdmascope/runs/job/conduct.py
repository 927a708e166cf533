"""All that is kept of one host's timing. Its size is bounded, however long the capture."""

from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import SHORTEST_GAP_NS, Activity, Stretches, stretches
from rdmascope.runs.job.ending import Ending, ending_of
from rdmascope.runs.job.gaps import Gaps, gaps_of
from rdmascope.runs.job.rhythm import rhythm_of

FRAMING_BYTES = 24  # an Ethernet frame's preamble, FCS and gap
LEAST_PACKETS = 8  # in a stretch whose rate is taken
LEAST_STRETCHES = 3
LEAST_QUIET_NS = 1_000_000
DRAWN_STRETCHES = 1000


class Rate(NamedTuple):
    """On the link, while data was flowing."""

    usual_bps: int
    peak_bps: int
    load: float  # the share of the time from its first data to its last for which data was flowing
    frames: tuple[int, int]  # the ends of a stretch at the usual rate
    time_ns: int


class Conduct(NamedTuple):
    period_ns: int | None
    iterations: int | None
    gaps: Gaps | None
    arrivals: Gaps | None  # between the messages to a host that sends none
    sending: Rate | None
    receiving: Rate | None
    senders: float  # how many hosts send to it at once, on average while any does
    quiet_ns: int  # how long the capture ran on after its last data
    ending: Ending | None
    drawn: Ints  # the starts and the ends of its sending, with the shortest gaps closed


def conduct_of(activity: Activity, end_ns: int) -> Conduct:
    requests, received = activity.requests, activity.received
    rhythm = rhythm_of(requests if len(requests) else received)
    quiet_ns = end_ns - int(activity.busy.ends[-1])
    arriving = stretches(received)
    at_once = (received["end_ns"] - received["start_ns"]).sum() / max(1, (arriving.ends - arriving.starts).sum())
    return Conduct(
        rhythm.period_ns if rhythm else None,
        rhythm.iterations if rhythm else None,
        gaps_of(activity, rhythm) if rhythm and len(requests) else None,
        gaps_of(Activity(received, received[:0]), rhythm) if rhythm and not len(activity.sent) else None,
        rate_of(activity.sent),
        rate_of(received),
        float(at_once),
        quiet_ns,
        ending_of(activity, rhythm) if quiet_ns >= LEAST_QUIET_NS else None,
        _drawn(stretches(activity.sent)),
    )


def rate_of(bursts: Table) -> Rate | None:
    """Bursts that overlap share the link, so they count together."""
    runs = stretches(bursts, 1)
    packets, times = runs.sums(bursts["packets"]), runs.ends - runs.starts
    timed = np.flatnonzero((packets >= LEAST_PACKETS) & (times > 0))
    if packets[timed].sum() < LEAST_STRETCHES * LEAST_PACKETS:
        return None
    bits = 8 * runs.sums(bursts["wire_bytes"] + FRAMING_BYTES * (bursts["packets"] - 1))[timed]
    rates = bits / times[timed] * 1e9
    order = np.argsort(rates)
    usual, peak = order[np.searchsorted(np.cumsum(bits[order]), np.array([0.5, 0.95]) * bits.sum())]
    example = bursts[runs.first[timed[usual]]]
    return Rate(
        int(rates[usual]),
        int(rates[peak]),
        float(times.sum() / (runs.ends[-1] - runs.starts[0])),
        (int(example["first_frame"]), int(example["last_frame"])),
        int(example["start_ns"]),
    )


def _drawn(runs: Stretches) -> Ints:
    if len(runs.starts) > DRAWN_STRETCHES:
        gaps = np.sort(runs.starts[1:] - runs.ends[:-1])
        runs = Stretches.of(runs.starts, runs.ends, max(SHORTEST_GAP_NS, int(gaps[-DRAWN_STRETCHES]) + 1))
    return np.array([runs.starts, runs.ends])
