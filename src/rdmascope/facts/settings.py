"""What a user may tell the trackers and rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from rdmascope.facts.facts import TopicFacts

QueuePair = tuple[str, int]  # an address as reports write it, and a QPN
Pair = tuple[QueuePair, QueuePair]


class Threshold(NamedTuple):
    """A named limit that `--set NAME=VALUE` overrides. Durations are nanoseconds, and shares run from 0 to 1."""

    name: str
    default: float
    unit: Literal["duration", "count", "share", "factor"]
    doc: str


@dataclass(frozen=True)
class Settings:
    link_speed: int | None = None  # bits a second
    expect_pcp: int | None = None
    expect_dscp: int | None = None
    pairs: tuple[Pair, ...] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    charts: bool = False  # keep the packets that they are drawn from
    endless: bool = False  # the capture is live, and idle connections will be forgotten
    evidence: "TopicFacts | None" = None  # what --with read

    def __getitem__(self, threshold: Threshold) -> float:
        return self.thresholds.get(threshold.name, threshold.default)
