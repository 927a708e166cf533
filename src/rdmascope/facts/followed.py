"""What one transport hands over, and what a transport is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.facts.flows import Dialect, Trouble
from rdmascope.facts.rows import EXCHANGE_ROW, FLOW_ROW
from rdmascope.facts.time_spent import SPENT_ROW
from rdmascope.identify.key import Route
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import NOTHING, Evidence
from rdmascope.tally.timeline import Timeline

if TYPE_CHECKING:
    from rdmascope.facts.sampling import SamplingFacts
    from rdmascope.facts.traces import TimeSums, Traces

# It may return work that it puts off. Any thread may do that at any time; if none has, a later step does.
Step = Callable[[], "Step | None"]


class Limit(NamedTuple):
    """A bound on memory that the capture passed."""

    sentence: str
    frames: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Followed:
    dialect: Dialect
    routes: Mapping[int, Route] = field(default_factory=dict)
    flows: Table = field(default_factory=lambda: np.empty(0, FLOW_ROW))  # by serial
    details: Sequence[bytes] = ()  # for each of those, as `flow_facts` takes them
    troubles: Mapping[int, Trouble] = field(default_factory=dict)  # by serial
    exchanges: Table = field(default_factory=lambda: np.empty(0, EXCHANGE_ROW))  # by serial
    messages: Sequence[bytes] = ()  # for each of those, as `Exchange.unpack` takes them
    bodies: Sequence[bytes] = ()
    mads: int = 0  # without the capture's copies
    untracked: Evidence = NOTHING  # packets of flows past the limit
    fpdus: int = 0
    limits: Sequence[Limit] = ()
    marks: Timeline = field(default_factory=Timeline)  # of congestion, and its notifications
    marks_complete: bool = True  # every flow that sent a CNP has its series
    spent: Table = field(default_factory=lambda: np.empty(0, SPENT_ROW))  # where the time of its flows went
    link_bps: int = 0  # the fastest port that the spacing of packets shows; 0 if none
    traces: "Traces | None" = None  # if the settings ask for charts
    sums: "TimeSums | None" = None  # likewise, of a transport that has no PSNs to trace
    sampling: "SamplingFacts | None" = None  # if the capture holds sFlow


class Follower(Protocol):
    """One transport. It is made from the `Settings` and its first serial."""

    def observe(self, decoded: Decoded) -> Iterator[Step]:
        """The steps must be taken in order, but may be taken later and in another thread."""

    def flush(self) -> Iterator[Step]:
        """The steps that it was holding back."""

    def finish_idle(self, before_ns: int, now_ns: int) -> None:
        """Judges the connections that have been quiet since then as if the capture ended now."""

    def forget_idle(self, before_ns: int) -> None: ...

    def load(self) -> int:
        """How many flows and exchanges it holds."""

    def freeze(self, end_ns: int | None) -> Followed:
        """With the time at which the capture ended, this is the last call. Without, it changes nothing."""
