"""All that one pass learnt from a capture. Rules read this and nothing else."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from rdmascope.facts.capture import CaptureFacts
from rdmascope.facts.connection import Connection, RequestStream
from rdmascope.facts.connections import Connections
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.followed import Limit
from rdmascope.facts.ports import CounterChange, Link, Owner
from rdmascope.facts.settings import Settings
from rdmascope.identify.address import Address
from rdmascope.identify.key import End
from rdmascope.tally.evidence import Evidence
from rdmascope.tally.seen import Seen
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.facts.sampling import SamplingFacts
    from rdmascope.facts.topic import Tracker

_NOBODY = Owner()
_Derived = TypeVar("_Derived")
_Own = TypeVar("_Own", bound="TopicFacts")


class Case(NamedTuple):
    """Evidence from one stream of requests, whose requester is the `sender`; or from the packets of one flow."""

    what: Seen
    evidence: Evidence
    connection: Connection | None
    sender: End
    receiver: End
    stream: RequestStream | None = None
    flow: FlowFacts | None = None


class TopicFacts:
    """What a topic's own tracker learnt. Other topics get only what these methods give."""

    def host_names(self) -> Mapping[str, str]:
        """By address. They may come from the wire, and hold anything."""
        return {}

    def owners(self, connections: Connections) -> Mapping[End, Owner]:
        """By unmapped address. An end without a QPN stands for every QP of its address."""
        return {}

    def counter_changes(self) -> Sequence[CounterChange]:
        return ()

    def links(self) -> Sequence[Link]:
        return ()

    def limits(self) -> Sequence[Limit]:
        return ()

    def protocol(self, flow: FlowFacts) -> str | None:
        """What the flow carries."""
        return None

    def needs_renewal(self) -> bool:
        """Whether its tracker has stopped at a limit that an endless capture must not stay at."""
        return False


@dataclass(frozen=True, eq=False)
class Unneeded(TopicFacts):
    """In place of the facts of a tracker that no batch concerned, so that its modules need not be loaded."""

    package: str
    start: Callable[[Settings], "Tracker"]


@dataclass(frozen=True, eq=False)
class Facts:
    settings: Settings
    capture: CaptureFacts
    connections: Connections
    topics: Sequence[TopicFacts]

    def __getitem__(self, kind: type[_Own]) -> _Own:
        if kind not in self._by_type:
            unneeded = self.unneeded[kind.__module__.rpartition(".")[0]]
            self._by_type[kind] = unneeded.start(self.settings).freeze(final=True)
        return cast(_Own, self._by_type[kind])

    def tracked(self, kind: type[_Own]) -> _Own | None:
        """None if no batch concerned that tracker, which is then not loaded."""
        return cast("_Own | None", self._by_type.get(kind))

    def __getstate__(self) -> dict[str, Any]:
        """Without the objects that were built on demand."""
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def derived(self, work_out: Callable[["Facts"], _Derived]) -> _Derived:
        """Something that several rules need, worked out once."""
        if work_out not in self._derived:
            self._derived[work_out] = work_out(self)
        return cast(_Derived, self._derived[work_out])

    @cached_property
    def _derived(self) -> dict[object, object]:
        return {}

    @cached_property
    def unneeded(self) -> dict[str, Unneeded]:
        """By the package of their topic."""
        return {own.package: own for own in self.topics if isinstance(own, Unneeded)}

    @property
    def is_troubled(self) -> bool:
        """Without this there are no `cases` and no `troubled_streams`."""
        return any(own.troubles for own in self.connections.transports)

    @cached_property
    def troubled_streams(self) -> list[tuple[Connection, RequestStream]]:
        """Those that saw a NAK or a resend."""
        every = ((connection, stream) for connection in self._troubled.values() for stream in connection.streams)
        return [(connection, stream) for connection, stream in every if stream.requests.recovery]

    @property
    def untracked(self) -> list[Evidence]:
        """Packets of flows past a transport's limit."""
        return [own.untracked for own in self.connections.transports if own.untracked.count]

    @property
    def unjudged_packets(self) -> int:
        return sum(evidence.count for evidence in (*self.untracked, *self.capture.unjudged.values()))

    @property
    def sampling(self) -> "SamplingFacts | None":
        return next((own.sampling for own in self.connections.transports if own.sampling), None)

    @property
    def samples(self) -> "SamplingFacts | None":
        """`sampling`, if the connections are made of it."""
        return self.sampling if self.sampling and self.sampling.stands_alone else None

    @property
    def limits(self) -> list[Limit]:
        of_transports = [limit for own in self.connections.transports for limit in own.limits]
        return of_transports + [limit for topic in self.topics for limit in topic.limits()]

    def cases(self, *kinds: Seen) -> list[Case]:
        return [case for kind in kinds for case in self._cases.get(kind, ())]

    def cases_by_connection(self, *kinds: Seen) -> dict[Connection | None, list[Case]]:
        """Each connection's most frequent case comes first."""
        grouped = defaultdict(list)
        for case in sorted(self.cases(*kinds), key=lambda case: -case.evidence.count):
            grouped[case.connection].append(case)
        return grouped

    def host(self, address: str) -> str:
        """An address as a sentence has it, with its host's name if that is known."""
        words = f"LID {address}" if Address(address).is_lid else address
        name = self._host_names.get(address)
        return f"{printable(name)} ({words})" if name else words

    def end(self, end: End) -> str:
        words = self.host(end.address) if end.qpn is None else f"{self.host(end.address)} {end.noun} {end.qpn}"
        return words + self.owner(end).words if self._owners else words

    def protocol(self, flow: FlowFacts) -> str | None:
        return next(filter(None, (topic.protocol(flow) for topic in self.topics)), None)

    def owner(self, end: End) -> Owner:
        if not self._owners and not self._host_names:
            return _NOBODY
        address = end.address.unmapped
        found = self._owners.get(End(address, end.qpn)) or self._owners.get(End(address, None)) or _NOBODY
        return found._replace(host=found.host or self._host_names.get(end.address))

    @cached_property
    def _owners(self) -> dict[End, Owner]:
        return {end: owner for topic in self.topics for end, owner in topic.owners(self.connections).items()}

    @cached_property
    def _by_type(self) -> dict[type, TopicFacts]:
        return {type(own): own for own in self.topics}

    @cached_property
    def _host_names(self) -> dict[str, str]:
        return {address: name for topic in self.topics for address, name in topic.host_names().items()}

    @cached_property
    def _troubled(self) -> dict[int, Connection]:
        return {found.id: found for found in self.connections.with_flows(self.connections.troubled())}

    @cached_property
    def _cases(self) -> dict[Seen, list[Case]]:
        cases = defaultdict(list)
        for case in (*self._stream_cases(), *self._flow_cases()):
            cases[case.what].append(case)
        return cases

    def _stream_cases(self) -> Iterator[Case]:
        for connection in self._troubled.values():
            for stream in connection.streams:
                for what, evidence in stream.requests.events.items():
                    yield Case(what, evidence, connection, stream.requester, stream.responder, stream)

    def _flow_cases(self) -> Iterator[Case]:
        connections = self.connections
        alone = connections.flows_where(connections.troubled() & (connections.flows["connection"] == 0))
        flows = [*alone, *(flow for connection in self._troubled.values() for flow in connection.flows if flow.events)]
        for flow in sorted(flows, key=lambda flow: flow.serial):
            connection = self._troubled.get(flow.connection)
            peer = connection and connection.peer_of(flow)
            end = flow.dialect.end
            sender = end(flow.key.source, peer.key.queue if peer else flow.key.source_queue)
            for what, evidence in flow.events.items():
                yield Case(what, evidence, connection, sender, end(flow.key.destination, flow.key.queue), flow=flow)
