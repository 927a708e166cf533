"""Connections as a table, and one by one in full."""

from collections.abc import Callable, Iterator, Sequence

from rdmascope import units
from rdmascope.analysis.rows import ConnectionRow, Direction, Spread
from rdmascope.facts.facts import Facts
from rdmascope.present.fitting import fitted
from rdmascope.present.terminal import PIPE, Terminal


def slowest_ns(row: ConnectionRow) -> int:
    """The higher p99 of its ACKs and READs."""
    spreads = (spread for way in row.directions for spread in (way.ack_latency_ns, way.read_latency_ns))
    return max((spread.p99 for spread in spreads if spread), default=0)


# Each but the first sorts from the greatest down.
ORDERS: dict[str, Callable[[ConnectionRow], int]] = {
    "id": lambda row: row.id,
    "bytes": lambda row: -row.payload_bytes,
    "messages": lambda row: -row.messages,
    "goodput": lambda row: -(row.goodput_bps or 0),
    "latency": lambda row: -slowest_ns(row),
    "resends": lambda row: -row.retransmitted_packets,
    "naks": lambda row: -row.naks - row.rnr_naks,
    "cnps": lambda row: -row.cnps,
    "time-lost": lambda row: -row.time_lost_ns,
}

# A heading, a cell, and whether the column stays when all its cells are empty.
_FIGURES: tuple[tuple[str, Callable[[ConnectionRow], object], bool], ...] = (
    ("Messages", lambda row: f"{row.messages:,}", True),
    ("Bytes", lambda row: units.size(row.payload_bytes), True),
    ("Goodput", lambda row: row.goodput_bps and units.speed(row.goodput_bps), False),
    ("p99 latency", lambda row: (slowest := slowest_ns(row)) and units.duration(slowest), False),
    ("Retrans", lambda row: row.retransmitted_packets and f"{row.retransmitted_packets:,}", False),
    ("NAKs", lambda row: row.naks and f"{row.naks:,}", False),
    ("RNR", lambda row: row.rnr_naks and f"{row.rnr_naks:,}", False),
    ("CNPs", lambda row: row.cnps and f"{row.cnps:,}", False),
    ("Time lost", lambda row: row.time_lost_ns and units.duration(row.time_lost_ns), False),
    ("Limited by", lambda row: row.limited_by, False),
)
_LEAST_USEFUL_FIRST = (
    "Paired", "Messages", "p99 latency", "Type", "NAKs", "Bytes", "RNR", "CNPs", "Retrans", "Goodput", "Time lost",
    "Limited by",
)  # fmt: skip
_SORTED_BY = {"latency": "p99 latency", "resends": "Retrans", "naks": "NAKs", "cnps": "CNPs", "time-lost": "Time lost"}


def table_lines(
    facts: Facts, rows: Sequence[ConnectionRow], *, paired_by: bool = False, width: int | None = None, order: str = "id"
) -> list[str]:
    """The column of the `order` stays, however small the `width`."""
    columns = {
        "Id": [str(row.id) for row in rows],
        "Type": [f"{row.transport} {row.protocol}" if row.protocol else row.transport for row in rows],
        "From": [facts.end(row.ends[0]) for row in rows],
        "To": [facts.end(row.ends[1]) for row in rows],
    }
    if paired_by:
        columns["Paired"] = [row.paired_by or "-" for row in rows]
    words = {*columns, "Limited by"} - {"Id"}
    for heading, cell, always in _FIGURES:
        cells = list(map(cell, rows))
        if always or any(cells):
            columns[heading] = [str(cell or "-") for cell in cells]
    spare = [heading for heading in _LEAST_USEFUL_FIRST if heading != _SORTED_BY.get(order, order.capitalize())]
    return fitted(columns, width, right=columns.keys() - words, spare=spare, addresses=("From", "To"))


def _time_words(way: Direction) -> str:
    total = sum(way.time_ns.values())
    parts = sorted(way.time_ns.items(), key=lambda pair: -pair[1]) if way.limited_by else ()
    return ", ".join(f"{part} {time_ns / total:.0%}" for part, time_ns in parts if 200 * time_ns > total)


def _spread(spread: Spread | None, show: Callable[[int], str]) -> str:
    if spread is None:
        return ""
    if spread.min == spread.max:
        return show(spread.min)
    return f"median {show(spread.median)}, p99 {show(spread.p99)}, max {show(spread.max)}"


def _direction_lines(facts: Facts, way: Direction, terminal: Terminal) -> Iterator[str]:
    rate = f" at {units.speed(way.goodput_bps)}" if way.goodput_bps else ""
    yield from terminal.wrapped(
        f"{facts.host(way.source)} to {facts.host(way.destination)}: {units.counted(way.packets, 'packet')}, "
        f"{units.counted(way.messages, 'message')}, {units.size(way.payload_bytes)}{rate}",
        "  ",
    )
    counts = (
        (way.retransmitted_packets, "retransmission"),
        (way.naks, "NAK"),
        (way.rnr_naks, "RNR NAK"),
        (way.cnps, "CNP"),
    )
    details = {
        "Acknowledged": way.acked_bytes and units.size(way.acked_bytes),
        "Message size": _spread(way.message_bytes, lambda size: units.counted(size, "byte")),
        "ACK latency": _spread(way.ack_latency_ns, units.duration),
        "READ, first byte": _spread(way.read_first_latency_ns, units.duration),
        "READ, last byte": _spread(way.read_latency_ns, units.duration),
        "Also sent": ", ".join(units.counted(count, noun) for count, noun in counts if count),
        "Time went to": _time_words(way),
        "While sending": way.limited_by and way.rate_bps and units.speed(way.rate_bps),
        "Time lost": way.time_lost_ns and units.duration(way.time_lost_ns),
    }
    for label, text in details.items():
        if text:
            yield from terminal.wrapped(str(text), f"    {label:<17} ")


def detail_lines(facts: Facts, row: ConnectionRow, terminal: Terminal = PIPE) -> Iterator[str]:
    kind = " ".join(filter(None, dict.fromkeys((row.fabric, row.transport, row.protocol))))
    pairing = f"paired by {row.paired_by}" if row.paired_by else "unpaired"
    yield from terminal.wrapped(f"{facts.end(row.ends[0])} and {facts.end(row.ends[1])}", f"Connection {row.id}: ")
    yield f"  {kind}, {pairing}, frames {row.first_frame} to {row.last_frame}, {units.duration(row.duration_ns)}"
    for way in row.directions:
        yield from _direction_lines(facts, way, terminal)
    yield f"  Filter: {row.filter}"
