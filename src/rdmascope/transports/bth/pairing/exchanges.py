"""CM exchanges: each attempt to connect, from its REQ or SIDR REQ to its DREP."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from rdmascope.layout import View
from rdmascope.transports.bth.flow import HalfName
from rdmascope.transports.bth.marks import Priority
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.mad import cm
from rdmascope.wire.mad.cm import Message
from rdmascope.wire.mad.common import MAD
from rdmascope.wire.opcodes import Transport

if TYPE_CHECKING:
    from rdmascope.transports.bth.pairing.connection import Connection

MAX_EXCHANGES = 200_000
MAX_MESSAGES = 64

_OPENERS = (Message.REQ, Message.SIDR_REQ)
_FROM_PASSIVE_SIDE = (Message.REP, Message.SIDR_REP, Message.REJ, Message.MRA)
_KEPT_WHOLE = (*_OPENERS, *_FROM_PASSIVE_SIDE)
_TRANSPORTS = (Transport.RC, Transport.UC, Transport.RD, Transport.XRC)


class CmMessage(NamedTuple):
    """One CM message."""

    kind: Message
    frame: int
    time_ns: int
    from_active: bool
    priority: Priority


@dataclass(eq=False, slots=True)
class Exchange:
    route: HalfName  # from the active side to the passive one
    fabric: Fabric
    messages: list[CmMessage] = field(default_factory=list)
    bodies: dict[Message, View] = field(default_factory=dict)  # the first of each kind that says more than its IDs
    connection: "Connection | None" = None

    def of(self, *kinds: Message) -> list[CmMessage]:
        return [message for message in self.messages if message.kind in kinds]

    def value(self, kind: Message, name: str) -> int | None:
        """None if the message, or that much of it, was not captured."""
        body = self.bodies.get(kind)
        return body[name] if body else None

    @property
    def service(self) -> int | None:
        kinds = (*_OPENERS, Message.SIDR_REP)
        return next((found for kind in kinds if (found := self.value(kind, "serviceid"))), None)

    @property
    def transport(self) -> Transport:
        if self.of(Message.SIDR_REQ, Message.SIDR_REP):
            return Transport.UD
        return _TRANSPORTS[self.value(Message.REQ, "transpsvctype") or 0]

    @property
    def last_ns(self) -> int:
        return self.messages[-1].time_ns


class Exchanges:
    def __init__(self) -> None:
        self.all: list[Exchange] = []
        self.untracked: list[int] = []  # the first frames past the limit
        self._by_id: dict[tuple[str, str, int], Exchange] = {}  # by the owner of a communication ID, its peer, the ID

    def add(
        self, mad: bytes, route: HalfName, frame: int, time_ns: int, priority: int, fabric: int
    ) -> tuple[Exchange, Message] | None:
        """Returns the exchange and the kind of message, unless this repeats one, or cannot be placed."""
        attribute = MAD.view(mad)["attributeid"]
        if attribute not in cm.MESSAGES or len(mad) < MAD.size + 8:
            return None
        kind = Message(attribute)
        body = cm.MESSAGES[kind].view(mad, MAD.size)
        first, second = (int.from_bytes(mad[at : at + 4], "big") for at in (MAD.size, MAD.size + 4))
        own, theirs = (0, first) if kind == Message.SIDR_REP else (first, 0 if kind in _OPENERS else second)
        own_id, their_id = (route.source, route.destination, own), (route.destination, route.source, theirs)

        exchange = (theirs and self._by_id.get(their_id)) or (own and self._by_id.get(own_id)) or None
        if exchange and kind in _OPENERS and _is_another_attempt(exchange, kind, body):
            exchange = None
        if exchange is None:
            if len(self.all) >= MAX_EXCHANGES:
                self.untracked[11:] = [frame]
                return None
            backwards = route._replace(source=route.destination, destination=route.source)
            exchange = Exchange(backwards if kind in _FROM_PASSIVE_SIDE else route, Fabric(fabric))
            self.all.append(exchange)
        for name in (own_id, their_id):
            if name[2]:
                self._by_id[name] = exchange

        from_active = route.source == exchange.route.source and kind not in (Message.REP, Message.SIDR_REP)
        repeated = any(seen.kind == kind and seen.from_active == from_active for seen in exchange.messages)
        exchange.messages[MAX_MESSAGES - 1 :] = [
            CmMessage(kind, frame, time_ns, from_active, Priority.unpack(priority))
        ]
        if kind in _KEPT_WHOLE:
            exchange.bodies.setdefault(kind, body)
        return None if repeated else (exchange, kind)

    def forget_before(self, time_ns: int) -> None:
        def live(exchange: Exchange) -> bool:
            return exchange.last_ns >= time_ns or bool(exchange.connection and not exchange.connection.finished)

        self.all = list(filter(live, self.all))
        self._by_id = {name: exchange for name, exchange in self._by_id.items() if live(exchange)}


def _is_another_attempt(exchange: Exchange, kind: Message, body: View) -> bool:
    """A stack may hand out a communication ID again. A retry repeats every byte of the request."""
    earlier = exchange.bodies.get(kind)
    if earlier is None:
        return bool(exchange.of(Message.DREQ, Message.DREP))
    shared = min(len(earlier.raw), len(body.raw), MAD.size + body.header.size)
    return earlier.raw[MAD.size : shared] != body.raw[MAD.size : shared] or bool(exchange.of(Message.DREQ))
