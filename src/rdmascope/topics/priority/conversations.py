"""The priorities of one exchange, by sender and by the packets' role."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rdmascope.facts.connection import Connection
from rdmascope.facts.exchange import Exchange
from rdmascope.facts.facts import Facts, TopicFacts
from rdmascope.facts.followed import Limit
from rdmascope.facts.priority import Priority
from rdmascope.tally.evidence import Evidence
from rdmascope.tally.seen import Seen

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
            Use(role, flow.key.source, Priority.unpack(packed), evidence.count, [*evidence.frames], evidence.last_frame)
            for role, packed, evidence in seen
        ]
    uses.sort(key=lambda use: use.frames[0])
    key = connection.flows[0].key
    return Conversation((key.source, key.destination), uses, connection, connection.exchange)


@dataclass(frozen=True, eq=False)
class BurstFacts(TopicFacts):
    bursts: list[Conversation]  # in the order of their first frames
    untracked: int  # packets of bursts past the limit

    def limits(self) -> Sequence[Limit]:
        sentence = "Further packets that end before their BTH were left out of the priority audit."
        return [Limit(sentence)] if self.untracked else []

    def needs_renewal(self) -> bool:
        return self.untracked > 0


def every_conversation(facts: Facts) -> list[Conversation]:
    """In the order of their first frames."""
    connections = facts.connections
    found = [*map(of_connection, connections), *facts[BurstFacts].bursts]
    found += map(of_exchange, connections.exchanges_where(connections.exchange_connections == 0))
    return sorted((some for some in found if some.uses), key=lambda some: some.first_frame)
