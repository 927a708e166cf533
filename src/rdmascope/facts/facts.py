"""All that the trackers learnt from one capture. Rules read this and nothing else."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rdmascope.facts.settings import Settings
from rdmascope.tally.seen import Seen
from rdmascope.tally.tally import Evidence
from rdmascope.topics.calls.tracker import UpperTracker
from rdmascope.topics.capture.quality import QualityTracker
from rdmascope.topics.congestion.pauses import PauseTracker
from rdmascope.topics.management.tracker import ManagementTracker
from rdmascope.topics.omni_path.tracker import OmniPathTracker
from rdmascope.topics.priority import conversations as priorities
from rdmascope.topics.priority.bursts import BurstTracker
from rdmascope.transports.bth.congestion import CongestionTracker
from rdmascope.transports.bth.flow import FlowState
from rdmascope.transports.bth.follower import ConnectionTracker
from rdmascope.transports.bth.pairing.connection import Connection, End, RequestStream
from rdmascope.units import printable
from rdmascope.wire.opcodes import Transport


class Case(NamedTuple):
    """Evidence from one flow's sequence, whose requester is the `sender`; or from the packets of one flow."""

    what: Seen
    evidence: Evidence
    connection: Connection | None
    sender: End
    receiver: End
    stream: RequestStream | None = None
    flow: FlowState | None = None


@dataclass(frozen=True, eq=False)
class Facts:
    settings: Settings
    quality: QualityTracker
    transport: ConnectionTracker
    management: ManagementTracker
    omni_path: OmniPathTracker
    upper: UpperTracker
    pauses: PauseTracker
    bursts: BurstTracker
    congestion: CongestionTracker

    @cached_property
    def connections(self) -> list[Connection]:
        return self.transport.connections()

    @cached_property
    def troubled_streams(self) -> list[tuple[Connection, RequestStream]]:
        """Those that saw a NAK or a resend."""
        return [
            (connection, stream)
            for connection in self.connections
            for stream in connection.streams
            if stream.sequence.resend_causes
        ]

    @cached_property
    def conversations(self) -> list[priorities.Conversation]:
        """The priorities of every exchange, in the order of their first frames."""
        found = [*map(priorities.of_connection, self.connections), *self.bursts.bursts]
        found += [priorities.of_exchange(lone) for lone in self.transport.exchanges.all if not lone.connection]
        return sorted((some for some in found if some.uses), key=lambda some: some.first_frame)

    @cached_property
    def mixed_conversations(self) -> list[priorities.Conversation]:
        """Those that may be at odds with themselves."""
        return [*map(priorities.of_connection, filter(priorities.may_differ, self.connections)), *self.bursts.bursts]

    @property
    def unjudged_packets(self) -> int:
        return self.transport.untracked.count + sum(evidence.count for evidence in self.quality.unjudged.values())

    def cases(self, *kinds: Seen) -> list[Case]:
        return [case for kind in kinds for case in self._cases.get(kind, ())]

    def cases_by_connection(self, *kinds: Seen) -> dict[Connection | None, list[Case]]:
        """Each connection's most frequent case comes first."""
        grouped = defaultdict(list)
        for case in sorted(self.cases(*kinds), key=lambda case: -case.evidence.count):
            grouped[case.connection].append(case)
        return grouped

    def host(self, address: str) -> str:
        """An address as a sentence has it. A LID gets its node's description, if the capture holds that."""
        if not address.isdigit():
            return address
        name = self.management.names.get(int(address))
        return f"{printable(name)} (LID {address})" if name else f"LID {address}"

    def end(self, end: End) -> str:
        return self.host(end.address) if end.qpn is None else f"{self.host(end.address)} QP {end.qpn}"

    @cached_property
    def _cases(self) -> dict[Seen, list[Case]]:
        cases = defaultdict(list)
        for connection in self.connections:
            for stream in connection.streams:
                for what, evidence in stream.sequence.events.items():
                    # A DC initiator spends its PSNs on many targets, so a gap towards one says nothing.
                    if connection.transport == Transport.DC and what in (Seen.MISSED, Seen.PROBABLY_MISSED):
                        continue
                    cases[what].append(Case(what, evidence, connection, stream.requester, stream.responder, stream))
        for flow in self.transport.flows:
            for what, evidence in flow.events.items():
                sender = End(flow.name.source, flow.peer.name.qpn if flow.peer else flow.name.source_qpn)
                receiver = End(flow.name.destination, flow.name.qpn)
                cases[what].append(Case(what, evidence, flow.connection, sender, receiver, flow=flow))
        return cases
