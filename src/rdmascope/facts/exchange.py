"""A CM exchange: one attempt to connect, from its REQ or SIDR REQ to its DREP."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rdmascope.facts.priority import Priority
from rdmascope.identify.key import Route
from rdmascope.layout import View
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.mad import cm
from rdmascope.wire.mad.cm import Message
from rdmascope.wire.opcodes import Transport

# How an exchange is kept until someone asks about it.
MESSAGE = struct.Struct("<B?iqq")  # the members of `CmMessage`, with the priority packed and second
BODY = struct.Struct("<BBB")  # the kind, the captured size, and the size without the zeros at its end, which follows

TRANSPORTS = (Transport.RC, Transport.UC, Transport.RD, Transport.XRC)  # by a REQ's service type


class CmMessage(NamedTuple):
    kind: Message
    frame: int
    time_ns: int
    from_active: bool
    priority: Priority


def unpack_bodies(packed: bytes) -> Iterator[tuple[Message, bytes]]:
    at = 0
    while at < len(packed):
        kind, size, stored = BODY.unpack_from(packed, at)
        at += BODY.size + stored
        yield Message(kind), packed[at - stored : at].ljust(size, b"\0")


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    route: Route  # from the active side to the passive one
    fabric: Fabric
    connection: int | None  # its id
    messages: list[CmMessage]
    bodies: dict[Message, View]  # the first of each kind that says more than its IDs

    @classmethod
    def unpack(cls, route: Route, fabric: int, connection: int, messages: bytes, bodies: bytes) -> "Exchange":
        listed = [
            CmMessage(Message(kind), frame, time_ns, from_active, Priority.unpack(priority))
            for kind, from_active, priority, frame, time_ns in MESSAGE.iter_unpack(messages)
        ]
        views = {kind: cm.MESSAGES[kind].view(raw) for kind, raw in unpack_bodies(bodies)}
        return cls(route, Fabric(fabric), connection or None, listed, views)

    def of(self, *kinds: Message) -> list[CmMessage]:
        return [message for message in self.messages if message.kind in kinds]

    def value(self, kind: Message, name: str) -> int | None:
        """None if the message, or that much of it, was not captured."""
        body = self.bodies.get(kind)
        return body[name] if body else None

    @property
    def service(self) -> int | None:
        kinds = (Message.REQ, Message.SIDR_REQ, Message.SIDR_REP)
        return next((found for kind in kinds if (found := self.value(kind, "serviceid"))), None)

    @property
    def transport(self) -> Transport:
        if self.of(Message.SIDR_REQ, Message.SIDR_REP):
            return Transport.UD
        return TRANSPORTS[self.value(Message.REQ, "transpsvctype") or 0]

    @property
    def last_ns(self) -> int:
        return self.messages[-1].time_ns
