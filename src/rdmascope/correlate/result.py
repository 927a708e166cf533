"""What `correlate` found. The names of these members are the keys of its JSON."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from rdmascope.units import counted, printable

SCHEMA = 1


@dataclass(frozen=True)
class TapSummary:
    file: str
    packets: int
    rdma_packets: int
    dropped: int | None  # as the file says
    missed: int  # as the other taps and the hosts show
    complete: bool


@dataclass(frozen=True)
class ClockDifference:
    """How far the clock of `file` is ahead of that of `reference`, at the latter's first packet."""

    file: str
    reference: str
    offset_ns: int
    drift_ppm: float | None


@dataclass(frozen=True)
class Delay:
    min: int
    median: int
    p99: int
    max: int


@dataclass(frozen=True)
class Remark:
    field: str
    before: int | str
    after: int | str
    packets: int


@dataclass(frozen=True)
class Segment:
    """The packets from one host to another, between two taps that they pass one after the other."""

    source: str
    destination: str
    upstream: str
    downstream: str
    ordered_by: str
    matched: int
    lost: int
    undecided: int
    outside: int
    duplicated: int
    reordered: int
    corrupted: int
    remarked: list[Remark]
    delay_ns: Delay | None
    frames: dict[str, list[int]]  # the first few duplicated, reordered and corrupted packets, at `downstream`
    scope: str | None  # at `upstream`, where tenants share these addresses

    @property
    def loss_share(self) -> float:
        return self.lost / max(1, self.lost + self.matched)

    @property
    def eventful(self) -> bool:
        return any((self.lost, self.undecided, self.duplicated, self.reordered, self.corrupted, self.remarked))


class Lost(NamedTuple):
    seen_in: str
    missing_in: str
    frame: int  # in `seen_in`
    source: str
    destination: str
    qpn: int
    psn: int
    opcode: int | None
    confidence: str
    tcp_bytes: int | None  # of iWARP, which has no opcode here; `qpn` is then a port, and `psn` a sequence number
    scope: str | None  # in `seen_in`


@dataclass(frozen=True)
class Unshared:
    """A QP's packets that no other tap saw any of."""

    file: str
    source: str
    destination: str
    qpn: int
    packets: int
    scope: str | None


@dataclass(frozen=True)
class Correlation:
    taps: list[TapSummary]
    clocks: list[ClockDifference]
    segments: list[Segment]  # the worst first
    lost: list[Lost]
    unshared: list[Unshared]
    damage: Exception | None

    @property
    def totals(self) -> dict[str, int]:
        names = ("matched", "lost", "undecided", "duplicated", "reordered", "corrupted")
        totals = {name: sum(getattr(segment, name) for segment in self.segments) for name in names}
        return totals | {"remarked": sum(mark.packets for segment in self.segments for mark in segment.remarked)}

    @property
    def verdict(self) -> str:
        totals = self.totals
        places = sorted({tuple(sorted((one.upstream, one.downstream))) for one in self.segments if one.lost})
        if not places:
            text = f"No packet {'is known to be' if totals['undecided'] else 'was'} lost between the capture points"
        else:
            where = (
                f"between {' and '.join(map(printable, places[0]))}" if len(places) == 1 else f"in {len(places)} places"
            )
            text = f"{counted(totals['lost'], 'packet')} lost {where}"
        words = {"duplicated": "duplicated", "reordered": "reordered", "corrupted": "corrupted"}
        words |= {"remarked": "re-marked", "undecided": "undecided"}
        return "; ".join([text, *(f"{totals[name]:,} {word}" for name, word in words.items() if totals[name])]) + "."

    def to_dict(self) -> dict[str, Any]:
        tables = {name: list(map(asdict, getattr(self, name))) for name in ("taps", "clocks", "segments", "unshared")}
        lost = [packet._asdict() for packet in self.lost]
        return {"schema": SCHEMA, "verdict": self.verdict, "totals": self.totals, **tables, "lost": lost}
