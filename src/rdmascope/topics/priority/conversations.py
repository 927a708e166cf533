"""The priorities of one exchange, by sender and by the packets' role."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rdmascope.tally.seen import Seen
from rdmascope.tally.tally import Evidence
from rdmascope.transports.bth.marks import Priority
from rdmascope.transports.bth.pairing.connection import Connection
from rdmascope.transports.bth.pairing.exchanges import Exchange

PacketRole = Literal["cm", "data", "response", "cnp"]


@dataclass(slots=True)
class Use:
    """The packets of one role that one host sent with one priority."""

    role: PacketRole
    sender: str
    priority: Priority
    packets: int
    frames: list[int]  # the first few
    last_frame: int
    messages: tuple[str, ...] = ()  # the kinds of CM message, where the capture shows them


class Conversation(NamedTuple):
    """A connection with its CM messages; or CM messages alone; or a burst of packets that end before their BTH."""

    hosts: tuple[str, str]  # the opener first
    uses: list[Use]
    connection: Connection | None = None
    exchange: Exchange | None = None

    @property
    def is_burst(self) -> bool:
        return not (self.connection or self.exchange)

    @property
    def first_frame(self) -> int:
        return min(use.frames[0] for use in self.uses)

    def of(self, *roles: PacketRole) -> list[Use]:
        return [use for use in self.uses if use.role in roles]


def _cm_uses(exchange: Exchange) -> list[Use]:
    uses: dict[tuple[str, Priority], Use] = {}
    for message in exchange.messages:
        sender = exchange.route.source if message.from_active else exchange.route.destination
        use = uses.setdefault((sender, message.priority), Use("cm", sender, message.priority, 0, [], 0))
        use.packets, use.last_frame = use.packets + 1, message.frame
        use.frames.append(message.frame)
        use.messages = tuple(dict.fromkeys([*use.messages, message.kind.name.replace("_", " ")]))
    return list(uses.values())


def of_exchange(exchange: Exchange) -> Conversation:
    return Conversation((exchange.route.source, exchange.route.destination), _cm_uses(exchange), None, exchange)


def of_connection(connection: Connection) -> Conversation:
    uses = _cm_uses(connection.exchange) if connection.exchange else []
    for flow in connection.flows:
        seen: list[tuple[PacketRole, int, Evidence]] = [
            ("response" if response else "data", packed, evidence)
            for (response, packed), evidence in flow.priorities.items()
        ]
        if cnps := flow.events.get(Seen.CNP):
            seen.append(("cnp", cnps.example, cnps))
        uses += [
            Use(role, flow.name.source, Priority.unpack(packed), evidence.count, evidence.frames, evidence.last_frame)
            for role, packed, evidence in seen
        ]
    uses.sort(key=lambda use: use.frames[0])
    name = connection.flows[0].name
    return Conversation((name.source, name.destination), uses, connection, connection.exchange)


def may_differ(connection: Connection) -> bool:
    """A quick test that spares most connections a closer look."""
    marks = {packed for flow in connection.flows for _, packed in flow.priorities}
    return len(marks) > 1 or bool(marks and connection.exchange)
