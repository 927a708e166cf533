"""A connection: one or two halves, seen as two ends and the flows of requests between them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from rdmascope.transports.bth.flow import Half, HalfName
from rdmascope.transports.bth.marks import Family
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


class Flow(NamedTuple):
    """The requests of one end, and the other's responses. Either half may be missing from the capture."""

    requester: End
    responder: End
    sequence: Sequence
    requests: Half | None
    responses: Half | None


def plain_address(address: str) -> str:
    """A GID that holds an IPv4 address is that address."""
    return address.removeprefix("::ffff:") if "." in address else address


def half_filter(name: HalfName) -> str:
    source, destination = _ADDRESS_FIELDS[name.family]
    text = f"{source} == {name.source} and {destination} == {name.destination} and bth.destqp == {name.qpn}"
    return text if name.source_qpn is None else f"{text} and deth.srcqp == {name.source_qpn}"


@dataclass(eq=False, slots=True)
class Connection:
    halves: list[Half]  # the opener's first
    paired_by: PairedBy | None = None
    exchange: "Exchange | None" = None  # the CM messages that set it up
    id: int = 0  # follows first frames; set when facts are gathered
    # Whether responses that might be its own were left unmatched, as several connections fit them equally.
    tied: bool = False
    # Sequences that took a half's responses while it had no peer.
    stand_ins: list[tuple[Half, Sequence]] = field(default_factory=list)
    shares_qpns: bool = False  # with an earlier or later connection
    finished: bool = False

    @property
    def ends(self) -> tuple[End, End]:
        name = self.halves[0].name
        own_qpn = self.halves[1].name.qpn if len(self.halves) > 1 else name.source_qpn
        return End(name.source, own_qpn), End(name.destination, name.qpn)

    @property
    def active(self) -> list[Half]:
        """A handshake may name a half that never sends."""
        return [half for half in self.halves if half.packets]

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
        return sum(half.sequence.payload_bytes + half.response_bytes for half in self.halves)

    @property
    def first_frame(self) -> int:
        frames = [half.first_frame for half in self.halves if half.packets]
        return min([*frames, self.exchange.messages[0].frame] if self.exchange else frames)

    @property
    def last_frame(self) -> int:
        frames = [half.last_frame for half in self.halves]
        return max([*frames, self.exchange.messages[-1].frame] if self.exchange else frames)

    @property
    def flows(self) -> list[Flow]:
        """Those with any packet."""
        opener, other = self.ends
        flows = []
        for half in self.halves:
            ends = (opener, other) if half is self.halves[0] else (other, opener)
            if half.sequence.requests or half.sequence.responses or half.sequence.messages:
                flows.append(Flow(*ends, half.sequence, half, half.peer))
        for half, sequence in self.stand_ins:
            ends = (other, opener) if half is self.halves[0] else (opener, other)
            flows.append(Flow(*ends, sequence, None, half))
        return flows

    @property
    def stalls(self) -> list[Stall]:
        """The first few hundred of each flow; `stalls_complete` says whether those are all."""
        stalls = (flow.sequence.episodes.stalls for flow in self.flows if flow.sequence.episodes)
        return sorted((stall for some in stalls for stall in some), key=lambda stall: stall.start_ns)

    @property
    def stalls_complete(self) -> bool:
        return all(flow.sequence.episodes.stalls_complete for flow in self.flows if flow.sequence.episodes)

    @property
    def filter(self) -> str:
        """Its packets, without CM messages. A frame range tells it from another use of the same QPNs."""
        text = half_filter(self.halves[0].name)
        if len(self.halves) > 1:
            text = f"({text} or {half_filter(self.halves[1].name)})"
        return f"{text} and frame.number in {{{self.first_frame}..{self.last_frame}}}" if self.shares_qpns else text

    def finish(self, end_ns: int) -> None:
        if not self.finished:
            self.finished = True
            for sequence in (*(half.sequence for half in self.halves), *(pair[1] for pair in self.stand_ins)):
                sequence.finish(end_ns)
