"""The table of connections, and where their time went."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from rdmascope import units
from rdmascope.analysis.rows import ConnectionRow, Direction
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import Facts
from rdmascope.present.html.findings import Anchors
from rdmascope.present.html.page import Cell, Columns, Grid, figure, percent, row_of

TIME_BARS = 12
PART_MEANINGS = {
    "link": "Sending as fast as the port allows",
    "sender": "Idle: the application had posted no work",
    "receiver": "Waiting for the receiver: RNR NAKs, credits or a clear-to-send",
    "window": "Waiting for an ACK or a READ response before sending more",
    "congestion": "Slowed by congestion control, or by a narrower or shared link",
    "pause": "Stopped by PFC or 802.3x",
    "recovery": "Waiting for a timeout, or retransmitting",
    "unknown": "The capture cannot tell",
}


class TimeBar(NamedTuple):
    connection: int
    title: str
    way: Direction
    parts: list[tuple[str, float]]


def _shares(way: Direction) -> list[tuple[str, float]]:
    total_ns = sum(way.time_ns.values())
    return [(part, spent_ns / total_ns) for part, spent_ns in way.time_ns.items() if spent_ns and way.limited_by]


def time_bars(facts: Facts, rows: Sequence[ConnectionRow], troubled: int, first: Container[int]) -> list[TimeBar]:
    """Of the ids in `first`, the worst connections, and then the busiest."""
    worst = rows[: min(troubled, TIME_BARS // 2)]
    busiest = sorted(rows[len(worst) :], key=lambda row: -row.payload_bytes)
    chosen = sorted((*worst, *busiest), key=lambda row: row.id not in first)
    # A direction with less payload gets a bar only if there is room.
    ways = [(place, side) for side in (0, 1) for place, row in enumerate(chosen) if _has_bar(row, side)][:TIME_BARS]
    return [_time_bar(facts, chosen[place], side) for place, side in sorted(ways)]


def _has_bar(row: ConnectionRow, side: int) -> bool:
    return side < len(row.directions) and row.directions[side].limited_by is not None


def _time_bar(facts: Facts, row: ConnectionRow, side: int) -> TimeBar:
    title = f"{facts.end(row.ends[side])} to {facts.end(row.ends[1 - side])}"
    return TimeBar(row.id, title, row.directions[side], _shares(row.directions[side]))


def table(
    facts: Facts,
    rows: Sequence[ConnectionRow],
    figures: Mapping[str, Ints],
    pairs: Ints,
    charted: Container[int],
    anchors: Anchors,
) -> Grid:
    is_partial = (figures["estimated_bytes"] != figures["payload_bytes"]).any()

    def column(name: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[ConnectionRow], Cell]:
        return lambda row: figure(int(figures[name][row.id - 1]) or None, show)

    def findings(row: ConnectionRow) -> Cell:
        own = anchors.of_connection(row.id)
        return Cell(", ".join(own) or "-", links=list(own.items()))

    def limit(row: ConnectionRow) -> Cell:
        return Cell(row.limited_by or "-", bar=_shares(row.directions[0]))

    columns: Columns = {
        "Id": lambda row: Cell(str(row.id), row.id, f"sequence-{row.id}" * (row.id in charted)),
        "Type": lambda row: f"{row.transport} {row.protocol}" if row.protocol else row.transport,
        "From": lambda row: facts.end(row.ends[0]),
        "To": lambda row: facts.end(row.ends[1]),
        "Scope": lambda row: row.scope,
        "Findings": findings,
        "Limited by": limit,
        "Payload": column("payload_bytes", units.size),
        "Payload, estimated": column("estimated_bytes", units.size) if is_partial else lambda row: None,
        "Goodput, estimated" if facts.samples else "Goodput": column("goodput_bps", units.speed),
        "Time lost": column("time_lost_ns", units.duration),
        "Losses": column("losses"),
        "Lost packets": column("lost_packets"),
        "Loss rate": column("lost_per_billion", lambda lost: percent(lost / 1e9)),
        "Retransmits": column("retransmitted_packets"),
        "NAKs": column("naks"),
        "RNR NAKs": column("rnr_naks"),
        "CE marks": column("ce_marks"),
        "CNPs": column("cnps"),
        "Latency, 99% within": column("p99_ns", units.duration),
        "Messages": column("messages"),
    }
    shown = [row_of(columns, row)._replace(id=f"connection-{row.id}", tag=str(pairs[row.id - 1])) for row in rows]
    return Grid(list(columns), shown, len(facts.connections)).without_empty_columns(["Payload"])
