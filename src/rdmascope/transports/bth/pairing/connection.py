"""A connection: one or two flows, seen as two ends and the flows of requests between them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from rdmascope.identify.address import Family
from rdmascope.transports.bth.flow import FlowState, HalfName
from rdmascope.transports.bth.sequence.naks import Stall
from rdmascope.transports.bth.sequence.sequence import Sequence
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opcodes import Transport

if TYPE_CHECKING:
    from rdmascope.transports.bth.pairing.exchanges import Exchange

PairedBy = Literal["cm", "map", "tcp", "port", "psn", "sole", "deth"]

_ADDRESS_FIELDS = {
    Family.LID: ("lrh.slid", "lrh.dlid"),
    Family.GID: ("grh.sgid", "grh.dgid"),
    Family.IPV4: ("ip.src", "ip.dst"),
    Family.IPV6: ("ipv6.src", "ipv6.dst"),
}


class End(NamedTuple):
    address: str  # an IP address, a GID, or a LID in decimal
    qpn: int | None


class RequestStream(NamedTuple):
    """The requests of one end, and the other's responses. Either flow may be missing from the capture."""

    requester: End
    responder: End
    sequence: Sequence
    requests: FlowState | None
    responses: FlowState | None


def plain_address(address: str) -> str:
    """A GID that holds an IPv4 address is that address."""
    return address.removeprefix("::ffff:") if "." in address else address


def flow_filter(name: HalfName) -> str:
    source, destination = _ADDRESS_FIELDS[name.family]
    text = f"{source} == {name.source} and {destination} == {name.destination} and bth.destqp == {name.qpn}"
    return text if name.source_qpn is None else f"{text} and deth.srcqp == {name.source_qpn}"


@dataclass(eq=False, slots=True)
class Connection:
    flows: list[FlowState]  # the opener's first
    paired_by: PairedBy | None = None
    exchange: "Exchange | None" = None  # the CM messages that set it up
    id: int = 0  # follows first frames; set when facts are gathered
    # Whether responses that might be its own were left unmatched, as several connections fit them equally.
    tied: bool = False
    # Sequences that took a flow's responses while it had no peer.
    unseen_requesters: list[tuple[FlowState, Sequence]] = field(default_factory=list)
    shares_qpns: bool = False  # with an earlier or later connection
    finished: bool = False

    @property
    def ends(self) -> tuple[End, End]:
        name = self.flows[0].name
        own_qpn = self.flows[1].name.qpn if len(self.flows) > 1 else name.source_qpn
        return End(name.source, own_qpn), End(name.destination, name.qpn)

    @property
    def active(self) -> list[FlowState]:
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
    def payload_bytes(self) -> int:
        return sum(flow.sequence.payload_bytes + flow.response_bytes for flow in self.flows)

    @property
    def first_frame(self) -> int:
        frames = [flow.first_frame for flow in self.flows if flow.packets]
        return min([*frames, self.exchange.messages[0].frame] if self.exchange else frames)

    @property
    def last_frame(self) -> int:
        frames = [flow.last_frame for flow in self.flows]
        return max([*frames, self.exchange.messages[-1].frame] if self.exchange else frames)

    @property
    def streams(self) -> list[RequestStream]:
        """Those with any packet."""
        opener, other = self.ends
        streams = []
        for flow in self.flows:
            ends = (opener, other) if flow is self.flows[0] else (other, opener)
            if flow.sequence.requests or flow.sequence.responses or flow.sequence.messages:
                streams.append(RequestStream(*ends, flow.sequence, flow, flow.peer))
        for flow, sequence in self.unseen_requesters:
            ends = (other, opener) if flow is self.flows[0] else (opener, other)
            streams.append(RequestStream(*ends, sequence, None, flow))
        return streams

    @property
    def stalls(self) -> list[Stall]:
        """The first few hundred of each flow; `stalls_complete` says whether those are all."""
        stalls = (stream.sequence.resend_causes.stalls for stream in self.streams if stream.sequence.resend_causes)
        return sorted((stall for some in stalls for stall in some), key=lambda stall: stall.start_ns)

    @property
    def stalls_complete(self) -> bool:
        return all(
            stream.sequence.resend_causes.stalls_complete for stream in self.streams if stream.sequence.resend_causes
        )

    @property
    def filter(self) -> str:
        """Its packets, without CM messages. A frame range tells it from another use of the same QPNs."""
        text = flow_filter(self.flows[0].name)
        if len(self.flows) > 1:
            text = f"({text} or {flow_filter(self.flows[1].name)})"
        return f"{text} and frame.number in {{{self.first_frame}..{self.last_frame}}}" if self.shares_qpns else text

    def finish(self, end_ns: int) -> None:
        if not self.finished:
            self.finished = True
            for sequence in (*(flow.sequence for flow in self.flows), *(pair[1] for pair in self.unseen_requesters)):
                sequence.finish(end_ns)
