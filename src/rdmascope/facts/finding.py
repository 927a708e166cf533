"""Findings, and the rules that make them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from rdmascope.facts.ports import Citation
from rdmascope.facts.settings import Threshold
from rdmascope.tally.evidence import FRAMES_KEPT

if TYPE_CHECKING:
    from rdmascope.facts.facts import Facts


class Severity(StrEnum):
    """From the most severe down."""

    ERROR = "error"  # work failed
    WARNING = "warning"  # work was slowed, a setting is wrong, or the capture misses what matters
    NOTE = "note"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Confidence(StrEnum):
    PROVED = "proved"
    LIKELY = "likely"
    CANNOT_TELL = "cannot-tell"


@dataclass(kw_only=True, slots=True)
class Finding:
    """One code on one connection (or on none). `count` is its episodes; `filter` shows the packets in `frames`."""

    code: str
    severity: Severity
    confidence: Confidence = Confidence.PROVED
    connection: int | None = None
    count: int = 1
    frames: Sequence[int] = ()
    summary: str
    advice: str
    filter: str = ""  # if empty, one that names the frames
    details: dict[str, Any] = field(default_factory=dict)
    evidence: Sequence[Citation] = ()  # lines of logs and snapshots
    caused_by: str | None = None  # the code that this one follows from
    time_ns: int | None = None  # when its first evidence passed; if left out, it is looked up from `frames`
    culprit: str | None = None  # the address to go and look at; never a host that only suffers
    victims: Sequence[str] = ()  # addresses; if left out, the other ends of a fault's connection
    explains: Sequence[str] = ()  # codes that follow from it on `details["connections"]`, or on none; not in reports

    def __post_init__(self) -> None:
        self.frames = sorted({int(frame) for frame in self.frames if frame > 0})[:FRAMES_KEPT]
        self.culprit = self.culprit and str(self.culprit)
        self.victims = [str(victim) for victim in dict.fromkeys(self.victims) if victim != self.culprit]
        if self.frames and not self.filter:
            self.filter = f"frame.number in {{{', '.join(map(str, self.frames))}}}"

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__slots__ if name != "explains"}
        return plain | {
            "frames": list(self.frames),
            "victims": list(self.victims),
            "details": dict(self.details),
            "evidence": [citation._asdict() for citation in self.evidence],
            "severity": self.severity.value,
            "confidence": self.confidence.value,
        }


class Rule(NamedTuple):
    """One finding code. `explain` prints the texts; `judge` yields at most one finding a connection."""

    code: str
    title: str  # a few words for the verdict: "packet loss"
    meaning: str  # what was seen, and what it means
    traps: str  # what looks the same and is not reported, and what the capture cannot tell
    checks: str  # what to look at next
    judge: Callable[["Facts"], Iterable[Finding]]
    thresholds: tuple[Threshold, ...] = ()
    follows: tuple[str, ...] = ()  # codes that, on the same connection, are this one's cause
    counts_resends: bool = False  # it is no proof in a capture that may lack some
