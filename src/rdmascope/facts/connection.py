"""A connection: one or two flows, seen as two ends and the streams of requests between them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rdmascope.facts.exchange import Exchange
from rdmascope.facts.flows import FlowFacts, RequestFacts
from rdmascope.facts.recovery import Stall, Stuck
from rdmascope.facts.rows import PairedBy
from rdmascope.identify.key import End, scope_filter, scope_words
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opcodes import Transport


class RequestStream(NamedTuple):
    """The requests of one end, and the other's responses. Either flow may be missing from the capture."""

    requester: End
    responder: End
    requests: RequestFacts
    forward: FlowFacts | None
    backward: FlowFacts | None

    @property
    def stuck(self) -> Stuck | None:
        return self.requests.recovery.stuck if self.requests.recovery else None


@dataclass(frozen=True, slots=True)
class Connection:
    id: int  # in the order of first frames
    flows: tuple[FlowFacts, ...] = field(compare=False)  # the opener's first
    paired_by: PairedBy = field(compare=False)
    exchange: Exchange | None = field(compare=False)  # the CM messages that set it up
    first_frame: int = field(compare=False)
    last_frame: int = field(compare=False)
    # Whether responses that might be its own were left unmatched, as several connections fit them equally.
    tied: bool = field(compare=False)
    shares_keys: bool = field(compare=False)  # with an earlier or later connection
    is_loop: bool = field(compare=False)  # its one flow is its own peer
    shares_hosts: bool = field(compare=False)  # with a connection in another scope

    @property
    def scope(self) -> str | None:
        """What sets it apart from a connection with the same addresses."""
        return scope_words(self.active[0].scope) if self.shares_hosts and self.active else None

    @property
    def ends(self) -> tuple[End, End]:
        key, end = self.flows[0].key, self.flows[0].dialect.end
        own_queue = self.flows[1].key.queue if len(self.flows) > 1 else key.source_queue
        return end(key.source, own_queue), end(key.destination, key.queue)

    def peer_of(self, flow: FlowFacts) -> FlowFacts | None:
        return flow if self.is_loop else next((other for other in self.flows if other.serial != flow.serial), None)

    @property
    def active(self) -> list[FlowFacts]:
        """A handshake may name a flow that never sends."""
        return [flow for flow in self.flows if flow.packets]

    @property
    def transport(self) -> Transport:
        if active := self.active:
            return Transport(active[0].transport)
        return self.exchange.transport if self.exchange else Transport.RC

    @property
    def fabric(self) -> Fabric:
        if active := self.active:
            return Fabric(active[0].fabric)
        return self.exchange.fabric if self.exchange else Fabric.NONE

    @property
    def streams(self) -> list[RequestStream]:
        """Those with any packet."""
        ways = list(zip(self.flows, (self.ends, self.ends[::-1]), strict=False))
        return [
            RequestStream(sender, receiver, flow.requests, flow, self.peer_of(flow))
            for flow, (sender, receiver) in ways
            if flow.requests.sent or flow.requests.answers or flow.requests.messages
        ] + [
            RequestStream(receiver, sender, flow.unseen_requester, None, flow)
            for flow, (sender, receiver) in ways
            if flow.unseen_requester
        ]

    @property
    def stalls(self) -> list[Stall]:
        """The first few hundred of each stream; `stalls_complete` says whether those are all."""
        recoveries = filter(None, (stream.requests.recovery for stream in self.streams))
        return sorted((stall for some in recoveries for stall in some.stalls), key=lambda stall: stall.start_ns)

    @property
    def stalls_complete(self) -> bool:
        return all(stream.requests.recovery.stalls_complete for stream in self.streams if stream.requests.recovery)

    @property
    def filter(self) -> str:
        """Its packets, without CM messages. A frame range tells it from another use of the same keys."""
        text = self.flows[0].filter
        if len(self.flows) > 1:
            text = f"({text} or {self.flows[1].filter})"
        if self.shares_hosts and len(scopes := {scope_filter(flow.scope) for flow in self.active}) == 1 and all(scopes):
            text += f" and {scopes.pop()}"
        return f"{text} and frame.number in {{{self.first_frame}..{self.last_frame}}}" if self.shares_keys else text
