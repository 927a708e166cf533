"""Which flow a name stands for now, and which flows belong together."""

from collections import Counter, defaultdict
from typing import NamedTuple

from rdmascope.facts.settings import QueuePair, Settings
from rdmascope.identify.address import Family
from rdmascope.transports.bth.flow import FlowState, HalfName
from rdmascope.transports.bth.pairing.connection import Connection, PairedBy, plain_address
from rdmascope.transports.bth.pairing.exchanges import Exchange
from rdmascope.transports.bth.pairing.handshakes import Announced
from rdmascope.transports.bth.pairing.weighing import port_of
from rdmascope.transports.bth.sequence.history import senders_of
from rdmascope.transports.bth.sequence.sequence import Sequence
from rdmascope.transports.bth.sequence.window import WindowBudget
from rdmascope.wire.mad.cm import Message
from rdmascope.wire.opcodes import Transport
from rdmascope.wire.transport import MTUS, MULTICAST_QPN, PSN_MASK

WINDOW_SLOTS = 1 << 19  # 32 MB, for all windows together beyond their least size
MAX_CANDIDATES = 16
MAX_SHARING_A_PORT = 8  # among more, the port arithmetic would match some pair by chance
NEAR_PSNS = 1 << 16

Route = tuple[Family, str, str]


class _Hint(NamedTuple):
    addresses: frozenset[str]
    qpn: int
    by: PairedBy
    psn: int | None = None  # the first that this peer will send


def route_of(name: HalfName) -> Route:
    return name.family, name.source, name.destination


def way_back(name: HalfName) -> Route:
    return name.family, name.destination, name.source


class Registry:
    def __init__(self, settings: Settings) -> None:
        self.by_key: list[FlowState | None] = []
        self.key_of: dict[HalfName, int] = {}
        self.flows: list[FlowState] = []  # in order of serial, with those of ended connections
        self.connections: dict[Connection, None] = {}
        self._serials = 0
        self._budget = WindowBudget(WINDOW_SLOTS)
        self._current: dict[HalfName, FlowState] = {}
        self._unpaired: defaultdict[Route, dict[Sequence, FlowState]] = defaultdict(dict)
        self._by_port: defaultdict[tuple[Route, int], dict[FlowState, None]] = defaultdict(dict)
        self._flows_on: Counter[Route] = Counter()
        self._hints: dict[QueuePair, _Hint] = {}
        self._announced: dict[tuple[Announced, Announced], None] = {}
        self._resolved: dict[tuple[Route, int], Exchange] = {}  # SIDR exchanges, by the QP that they named
        for one, other in settings.pairs:
            for own, peer in ((one, other), (other, one)):
                self._hints[plain_address(own[0]), own[1]] = _Hint(frozenset([plain_address(peer[0])]), peer[1], "map")

    def flow(self, name: HalfName) -> FlowState:
        if name not in self._current:
            self._serials += 1
            flow = self._current[name] = FlowState(name, self._serials, self._budget)
            self.flows.append(flow)
        return self._current[name]

    def end(self, flow: FlowState, time_ns: int) -> None:
        """Its QPN, and its peer's, will stand for new flows from now on."""
        connection: Connection | None = flow.connection
        if connection:
            connection.finish(time_ns)
        for old in connection.flows if connection else [flow]:
            self._unlist(old)
            if self._current.get(old.name) is old:
                del self._current[old.name]
                if old.name in self.key_of:
                    self.by_key[self.key_of[old.name]] = None

    # Opening and pairing

    def open(self, flow: FlowState, transport: int, port: int, psn: int | None) -> None:
        """At a flow's first packet. `psn` is that packet's, if it is a request."""
        name, flow.port = flow.name, port
        self._flows_on[route_of(name)] += 1
        if flow.connection or (name.qpn == MULTICAST_QPN and name.source_qpn is not None):
            return
        self._connect(flow)
        if name.source_qpn is not None:
            self._open_datagrams(flow, name.source_qpn)
        elif not self._pair_by_hint(flow, psn) and not (port and self._pair_by_port(flow, transport, port)):
            self._unpaired[route_of(name)][flow.sequence] = flow
            if port:
                self._by_port[route_of(name), port][flow] = None

    def _connect(self, flow: FlowState) -> Connection:
        flow.connection = connection = Connection([flow])
        self.connections[connection] = None
        return connection

    def pair(self, first: FlowState, second: FlowState, by: PairedBy) -> Connection:
        if first.packets and second.packets and second.first_frame < first.first_frame:
            first, second = second, first
        connection: Connection = first.connection or self._connect(first)
        if second.connection:
            del self.connections[second.connection]
            connection.unseen_requesters += second.connection.unseen_requesters
            connection.exchange = connection.exchange or second.connection.exchange
        second.connection, connection.paired_by = connection, by
        if second is not first:
            connection.flows.append(second)
        for flow, peer in ((first, second), (second, first)):
            self._unlist(flow)
            if flow.responses:
                peer.sequence.missed_responses_so_far()
                if flow.answers.mtu and not peer.sequence.mtu:
                    peer.sequence.learn_mtu(flow.answers.mtu)
            flow.peer, flow.answers = peer, peer.sequence
        return connection

    def _unlist(self, flow: FlowState) -> None:
        route = route_of(flow.name)
        if self._unpaired.get(route, {}).pop(flow.sequence, None) and (route, flow.port) in self._by_port:
            self._by_port[route, flow.port].pop(flow, None)
            if not self._by_port[route, flow.port]:
                del self._by_port[route, flow.port]

    def unseen_requester(self, flow: FlowState) -> None:
        """Lets an unpaired flow's responses be counted and judged without their requests."""
        if flow.answers is flow.sequence:
            flow.answers = Sequence(self._budget)
            flow.connection.unseen_requesters.append((flow, flow.answers))

    def _open_datagrams(self, flow: FlowState, source_qpn: int) -> None:
        name, connection = flow.name, flow.connection
        back = self._current.get(HalfName(*way_back(name), source_qpn, name.qpn))
        if back and back is not flow and back.connection:
            connection = self.pair(back, flow, "deth")
        connection.paired_by = "deth"
        exchange = self._resolved.pop((route_of(name), name.qpn), None)
        if exchange and not connection.exchange:
            connection.exchange, exchange.connection = exchange, connection

    def _pair_by_hint(self, flow: FlowState, psn: int | None) -> bool:
        name = flow.name
        own = plain_address(name.destination), name.qpn
        hint = self._hints.get(own)
        if hint is None or plain_address(name.source) not in hint.addresses:
            return False
        if hint.psn is not None and psn is not None and psn - hint.psn & PSN_MASK > NEAR_PSNS:
            return False
        back = self.flow(HalfName(*way_back(name), hint.qpn))
        if back.peer:
            return False
        self.pair(*((back, flow) if back.packets else (flow, back)), hint.by)
        if hint.by == "tcp":  # it says nothing of a later use of these QPNs
            flow.sequence.watched_from_start = back.sequence.watched_from_start = True
            del self._hints[own]
            self._hints.pop((plain_address(name.source), hint.qpn), None)
        return True

    def _pair_by_port(self, flow: FlowState, transport: int, port: int) -> bool:
        sharing = self._by_port.get((way_back(flow.name), port), {})
        if len(sharing) > MAX_SHARING_A_PORT:
            return False
        fitting = [b for b in sharing if b.transport == transport and port_of(b.name.qpn, flow.name.qpn) == port]
        if len(fitting) == 1:
            self.pair(fitting[0], flow, "port")
        return len(fitting) == 1

    def requesters_of(self, flow: FlowState, psn: int, port: int) -> list[FlowState]:
        """The unpaired flows that a response on `flow` may answer. None are given if they are too many to weigh."""
        unpaired = self._unpaired.get(way_back(flow.name), {})
        sharing = self._by_port.get((way_back(flow.name), port), {})
        found = []
        if len(sharing) <= MAX_CANDIDATES:  # most stacks use one port in both directions
            found = senders_of(dict.fromkeys(back.sequence for back in sharing), psn, MAX_CANDIDATES)
        found = found or senders_of(unpaired, psn, MAX_CANDIDATES)
        flows = [unpaired[sequence] for sequence in found if sequence.reliable and unpaired[sequence] is not flow]
        return flows if len(found) <= MAX_CANDIDATES else []

    def pair_sole_candidates(self) -> None:
        for route, unpaired in list(self._unpaired.items()):
            if len(unpaired) != 1 or self._flows_on[route] != 1:
                continue
            (flow,) = unpaired.values()
            back = list(self._unpaired.get(way_back(flow.name), {}).values())
            if back and self._flows_on[way_back(flow.name)] == 1 and back[0] is not flow and _agree(flow, back[0]):
                self.pair(flow, back[0], "sole")

    def mark_ties(self) -> None:
        answering = {route for route, flows in self._unpaired.items() if any(h.responses for h in flows.values())}
        asking = {route for route, flows in self._unpaired.items() if any(s.requests for s in flows)}
        for flows in self._unpaired.values():
            for flow in flows.values():
                back = way_back(flow.name)
                flow.connection.tied = (flow.sequence.requests > 0 and back in answering) or (
                    flow.responses > 0 and back in asking
                )

    # Handshakes

    def announce(self, one: Announced, other: Announced) -> None:
        if (one, other) in self._announced:  # perftest repeats its text to synchronise
            return
        self._announced[one, other] = None
        for own, peer in ((one, other), (other, one)):
            for address in own.addresses:
                self._hints[address, own.qpn] = _Hint(peer.addresses, peer.qpn, "tcp", peer.psn)

    def follow_exchange(self, exchange: Exchange, kind: Message, time_ns: int) -> None:
        route = route_of(exchange.route)
        if kind == Message.SIDR_REP and exchange.value(kind, "status") == 0:
            self._resolved[route, exchange.value(kind, "qpn") or 0] = exchange
        elif kind == Message.REP:
            self._establish(exchange, time_ns)
        elif kind in (Message.DREQ, Message.DREP, Message.REJ) and (connection := exchange.connection):
            for flow in connection.flows:
                flow.sequence.closed = True
            if kind == Message.REJ and not connection.active:
                self.end(connection.flows[0], time_ns)
                self.connections.pop(connection, None)
                exchange.connection = None

    def _establish(self, exchange: Exchange, time_ns: int) -> None:
        active_qpn, passive_qpn = (exchange.value(kind, "localqpn") for kind in (Message.REQ, Message.REP))
        if active_qpn is None or passive_qpn is None or exchange.connection:
            return
        names = HalfName(*route_of(exchange.route), passive_qpn), HalfName(*way_back(exchange.route), active_qpn)
        # Data that overtook the REP on its way to the tap is already this connection's.
        for name in names:
            old = self._current.get(name)
            if old and old.connection and (old.connection.exchange or old.first_frame < exchange.messages[0].frame):
                self.end(old, time_ns)
        forward, back = map(self.flow, names)
        if forward.peer is None and back.peer is None:
            self.pair(forward, back, "cm")
        elif forward.peer is not back:
            return
        exchange.connection = connection = forward.connection
        connection.exchange, connection.paired_by = exchange, "cm"
        for flow in (forward, back):
            flow.sequence.watched_from_start = True
            if exchange.transport != Transport.RD and (mtu := MTUS.get(exchange.value(Message.REQ, "pppmtu") or 0)):
                flow.sequence.learn_mtu(mtu)

    def forget_before(self, time_ns: int, end_ns: int) -> list[int]:
        """Drops what has been idle since then. Returns the keys that are free."""
        for connection in list(self.connections):
            times = [flow.last_ns for flow in connection.flows]
            if max([*times, connection.exchange.last_ns] if connection.exchange else times) < time_ns:
                self.end(connection.flows[0], end_ns)
                del self.connections[connection]
                self._flows_on -= Counter(route_of(flow.name) for flow in connection.active)
        for flow in self.flows:
            if not flow.connection and all(evidence.last_ns < time_ns for _, evidence in flow.events.items()):
                self.end(flow, end_ns)
        self.flows = [h for h in self.flows if h.connection in self.connections or self._current.get(h.name) is h]
        self._unpaired = defaultdict(dict, {route: flows for route, flows in self._unpaired.items() if flows})
        self._resolved = {name: found for name, found in self._resolved.items() if found.last_ns >= time_ns}
        if len(self._announced) > NEAR_PSNS:
            self._announced.clear()
            self._hints = {own: hint for own, hint in self._hints.items() if hint.by == "map"}
        idle = [name for name in self.key_of if name not in self._current]
        return [self.key_of.pop(name) for name in idle]


def _agree(flow: FlowState, back: FlowState) -> bool:
    """Whether nothing contradicts these being one connection."""
    for asking, answering in ((flow.sequence, back), (back.sequence, flow)):
        if asking.requests and answering.responses and asking.distance_to(answering.answers.acked) > NEAR_PSNS:
            return False
    return flow.transport == back.transport
