"""The packets and sums that charts are drawn from."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.priority import Priority
from rdmascope.facts.rows import SERIALS_EACH
from rdmascope.kernel.rows import Table
from rdmascope.tally.timeline import SHORTEST_STEP_NS

MAX_STEPS = 4096
# A peak rate is that of a run of packets at least this long. Runs begin and end with packets, not with the clock,
# so equal bursts get equal rates.
PEAK_RUN_NS, PEAK_RUN_PACKETS = 10_000, 8


class PointKind(IntEnum):
    REQUEST = 0
    RESPONSE = 1  # to a READ or an atomic
    ACK = 2
    RESENT = 3
    RESENT_RESPONSE = 4
    NAK = 5  # for a PSN out of sequence
    RNR_NAK = 6
    FATAL_NAK = 7


class Reason(IntEnum):
    ROUTINE = 0
    CLOSE_UP = 1  # near the lane's first resend or NAK
    REWIND = 2  # on either side of the start or the end of a run of resends
    SILENCE = 3  # on either side of a long gap
    NAK = 4
    RNR_NAK = 5
    FATAL_NAK = 6


class Sum(IntEnum):
    PEAK_BPS = 0  # no sum: the highest rate of new payload among the runs that end in the step
    NEW_BYTES = 1
    RESENT_BYTES = 2
    PACKETS = 3  # with payload
    RESENT = 4
    NAKS = 5
    RNR_NAKS = 6


class Signal(NamedTuple):
    """A sign of congestion, in packets of one priority."""

    kind: str  # CE, FECN, BECN or CNP
    priority: Priority | None  # None stands for all past the limit


@dataclass(frozen=True, eq=False)
class TimeSums:
    """Row i covers `step_ns` from `start_ns + i * step_ns`. Its columns are each `Sum`, and then each of `signals`."""

    start_ns: int = 0
    step_ns: int = SHORTEST_STEP_NS
    rows: Ints = field(default_factory=lambda: np.zeros((MAX_STEPS, len(Sum)), np.int64))
    span: tuple[int, int] | None = None
    signals: tuple[Signal, ...] = ()

    def counting(self, signal: Signal) -> "TimeSums":
        """With a column for this too."""
        if signal in self.signals:
            return self
        return replace(self, rows=np.pad(self.rows, ((0, 0), (0, 1))), signals=(*self.signals, signal))

    def column(self, signal: Signal) -> Ints:
        return self.rows[:, len(Sum) + self.signals.index(signal)]

    def plus(self, other: "TimeSums") -> "TimeSums":
        """Both cover the same times, and the other has no signals. The peak is the higher of the two."""
        rows = self.rows.copy()
        rows[:, 0] = np.maximum(rows[:, 0], other.rows[:, 0])
        rows[:, 1 : len(Sum)] += other.rows[:, 1:]
        return replace(self, rows=rows)

    def covering(self, first_ns: int, last_ns: int) -> "TimeSums":
        """With the steps doubled until they reach over these times too."""
        earliest, latest = self.span or (first_ns, last_ns)
        earliest, latest = span = min(earliest, first_ns), max(latest, last_ns)
        step_ns = self.step_ns
        while latest // step_ns - earliest // step_ns >= MAX_STEPS:
            step_ns *= 2
        start_ns = earliest // step_ns * step_ns
        if (start_ns, step_ns) == (self.start_ns, self.step_ns):
            return replace(self, span=span)
        used, rows = np.flatnonzero(self.rows.any(axis=1)), np.zeros_like(self.rows)
        steps = (self.start_ns // self.step_ns + used) // (step_ns // self.step_ns) - start_ns // step_ns
        np.maximum.at(rows[:, 0], steps, self.rows[used, 0])
        np.add.at(rows[:, 1:], steps, self.rows[used, 1:])
        return TimeSums(start_ns, step_ns, rows, span, self.signals)


class Lane(NamedTuple):
    """The requests, or the responses, of one flow."""

    points: Table  # in the order of their frames
    packets: int  # that they were picked from


@dataclass(frozen=True, eq=False)
class Traces:
    sums: TimeSums
    picked: Table  # of `Point`s
    picked_lanes: Table  # side by side, which makes each search quick
    latest: Table  # a row of points for each lane
    packets: Ints  # by lane

    def lane(self, flow: FlowFacts | None, *, responses: bool) -> Lane:
        """Empty for a flow past the limit."""
        if flow is None or (lane := 2 * (flow.serial % SERIALS_EACH) + responses) >= len(self.packets):
            return Lane(self.picked[:0], 0)
        packets = int(self.packets[lane])
        points = np.concatenate(
            [self.picked.take(np.flatnonzero(self.picked_lanes == lane)), self.latest[lane, :packets]]
        )
        return Lane(points[np.unique(points["frame"], return_index=True)[1]], packets)
