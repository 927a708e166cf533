"""A connection's figures, as reports give them."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from rdmascope.facts.connection import Connection
from rdmascope.facts.coverage import estimated_bytes
from rdmascope.facts.facts import Facts
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.ports import Owner
from rdmascope.facts.timing import time_spent
from rdmascope.identify.key import End
from rdmascope.tally.histogram import Histogram
from rdmascope.tally.seen import Seen
from rdmascope.wire.fabric import FABRIC_TITLES, Fabric

WAITS = (
    Seen.LOST_BEFORE_TAP, Seen.LOST_AFTER_TAP, Seen.LOST_SOMEWHERE, Seen.DAMAGE_NAKED, Seen.LATE_NAKED, Seen.TIMEOUT,
    Seen.ACK_LOST, Seen.RESPONSE_LOST, Seen.RNR, Seen.ZERO_WINDOW,
)  # fmt: skip


class Spread(NamedTuple):
    """Of sizes in bytes, or of latencies in nanoseconds."""

    samples: int
    min: int
    median: int
    p99: int
    max: int


@dataclass(frozen=True, slots=True)
class Direction:
    """What one end sent. Its bytes include its READ responses; its latencies are those of its own requests."""

    source: str
    destination: str
    packets: int
    messages: int
    payload_bytes: int
    estimated_bytes: int  # with what the capture missed
    acked_bytes: int  # of SENDs and WRITEs
    goodput_bps: int | None
    message_bytes: Spread | None
    ack_latency_ns: Spread | None
    read_first_latency_ns: Spread | None
    read_latency_ns: Spread | None
    retransmitted_packets: int
    naks: int
    rnr_naks: int
    cnps: int
    time_lost_ns: int
    time_ns: dict[str, int]  # by the names in `PARTS`; they sum to the time from its first data packet to its last
    limited_by: str | None  # the largest of those
    rate_bps: int | None  # while it had data ready
    link_bps: int | None  # as given or inferred


@dataclass(frozen=True, slots=True)
class ConnectionRow:
    id: int
    transport: str
    fabric: str
    protocol: str | None
    paired_by: str | None
    scope: str | None
    ends: tuple[End, End]  # the one that sent more payload first
    owners: tuple[Owner, ...]  # of each end
    first_frame: int
    last_frame: int
    start_ns: int
    duration_ns: int
    packets: int
    messages: int
    payload_bytes: int
    goodput_bps: int | None
    retransmitted_packets: int
    naks: int
    rnr_naks: int
    cnps: int
    time_lost_ns: int
    limited_by: str | None  # of the direction with more payload
    filter: str
    directions: tuple[Direction, ...]

    def to_dict(self) -> dict[str, Any]:
        plain = _plain(self)
        owners = plain.pop("owners")
        return plain | {
            "ends": [end._asdict() | owner._asdict() for end, owner in zip(self.ends, owners, strict=True)],
            "directions": [_plain(direction) for direction in self.directions],
        }


_NAMES = {kind: [member.name for member in fields(kind)] for kind in (Direction, ConnectionRow)}
_NOT_SUMMED = ("goodput_bps", "limited_by")
_SUMMED = [name for name in _NAMES[Direction] if name in _NAMES[ConnectionRow] and name not in _NOT_SUMMED]


def _plain(row: Direction | ConnectionRow) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in _NAMES[type(row)]}
    return values | {name: value._asdict() for name, value in values.items() if type(value) is Spread}


def _spread(histogram: Histogram) -> Spread | None:
    if not histogram.count:
        return None
    median, p99 = histogram.quantiles(0.5, 0.99)
    return Spread(histogram.count, histogram.least, median, p99, histogram.most)


def _rate(payload_bytes: int, duration_ns: int) -> int | None:
    return payload_bytes * 8 * 10**9 // duration_ns if duration_ns > 0 else None


def _direction(facts: Facts, connection: Connection, flow: FlowFacts, duration_ns: int) -> Direction:
    requests, payload_bytes, spent = flow.requests, flow.payload_bytes, time_spent(facts, flow)
    direction = Direction(
        source=flow.key.source,
        destination=flow.key.destination,
        packets=flow.packets,
        messages=requests.messages,
        payload_bytes=payload_bytes,
        estimated_bytes=estimated_bytes(connection, flow),
        acked_bytes=requests.acked_bytes,
        goodput_bps=_rate(payload_bytes, duration_ns),
        message_bytes=_spread(requests.sizes),
        ack_latency_ns=_spread(requests.ack_latency),
        read_first_latency_ns=_spread(requests.read_first_latency),
        read_latency_ns=_spread(requests.read_latency),
        retransmitted_packets=requests.resent,
        naks=flow.naks,
        rnr_naks=flow.rnr_naks,
        cnps=flow.events[Seen.CNP].count if Seen.CNP in flow.events else 0,
        time_lost_ns=sum(evidence.total for what, evidence in requests.events.items() if what in WAITS),
        time_ns=spent.parts,
        limited_by=spent.limited_by,
        rate_bps=spent.rate_bps,
        link_bps=spent.link_bps or None,
    )
    if not facts.samples:
        return direction
    from rdmascope.facts.sampling import FEWEST_FOR_A_RATE

    scaled = facts.samples.of_flow(flow.serial)
    estimate = int(scaled["payload_bytes"])
    rate = _rate(estimate, duration_ns) if flow.packets >= FEWEST_FOR_A_RATE else None
    return replace(direction, estimated_bytes=estimate, goodput_bps=rate, cnps=int(scaled["cnps"]))


def connection_row(facts: Facts, connection: Connection) -> ConnectionRow:
    active = connection.active
    opened_ns = connection.exchange.messages[0].time_ns if connection.exchange else 0
    start_ns = min((flow.first_ns for flow in active), default=opened_ns)
    duration_ns = max(0, max((flow.last_ns for flow in active), default=start_ns) - start_ns)
    directions = tuple(_direction(facts, connection, flow, duration_ns) for flow in connection.flows)
    ends = connection.ends
    if len(directions) > 1 and directions[1].payload_bytes > directions[0].payload_bytes:
        ends, directions = ends[::-1], directions[::-1]
    summed = {name: sum([getattr(direction, name) for direction in directions]) for name in _SUMMED}
    protocols = map(facts.protocol, active)
    return ConnectionRow(
        id=connection.id,
        transport="iWARP" if connection.fabric == Fabric.IWARP else connection.transport.name,
        fabric=FABRIC_TITLES[connection.fabric],
        protocol=next(filter(None, protocols), None),
        paired_by=connection.paired_by.name.lower() if connection.paired_by else None,
        scope=connection.scope,
        ends=ends,
        owners=tuple(map(facts.owner, ends)),
        first_frame=connection.first_frame,
        last_frame=connection.last_frame,
        start_ns=start_ns,
        duration_ns=duration_ns,
        goodput_bps=directions[0].goodput_bps if facts.samples else _rate(summed["payload_bytes"], duration_ns),
        limited_by=max(directions, key=lambda direction: direction.payload_bytes).limited_by,
        filter=connection.filter,
        directions=directions,
        **summed,
    )
