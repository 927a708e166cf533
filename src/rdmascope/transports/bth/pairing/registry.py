"""Kernel: which flow a key stands for now, and which flows belong together."""

from typing import Any

import cython

from rdmascope.facts.settings import Settings
from rdmascope.identify.key import Route
from rdmascope.transports.bth.pairing.handshakes import NEAR_PSNS, Hints
from rdmascope.wire.transport import MULTICAST_QPN

if not cython.compiled:
    from rdmascope.facts.rows import PairedBy
    from rdmascope.identify.table import word_back
    from rdmascope.kernel.native import i64
    from rdmascope.transports.bth.archive import Archive, quiet_since
    from rdmascope.transports.bth.flow import FlowState
    from rdmascope.transports.bth.pairing.exchanges import Exchanges, ExchangeState
    from rdmascope.transports.bth.pairing.routes import RouteState
    from rdmascope.transports.bth.sequence.sequence import Sequence
    from rdmascope.transports.bth.sequence.window import WindowBudget
    from rdmascope.wire.mad.cm import Message

WINDOW_SLOTS = 1 << 19  # 32 MB, for all windows together beyond their least size
MAX_SHARING_A_PORT: i64 = cython.declare(i64, 8)  # among more, the port arithmetic would match some pair by chance
MULTICAST: i64 = cython.declare(i64, MULTICAST_QPN)


@cython.cfunc
def _port_of(qpn: i64, other_qpn: i64) -> i64:
    """The UDP source port that Linux derives from two QPNs when the flow label is zero."""
    label: i64 = qpn * other_qpn
    label ^= label >> 20
    label ^= label >> 40
    label &= 0xFFFFF
    return 0xC000 | label & 0x3FFF ^ label >> 14


class Registry:
    """registry.pxd describes the attributes. What is true of a connection is kept in each of its flows."""

    def __init__(self, settings: Settings, first_serial: i64) -> None:
        self.by_key: list[FlowState | None] = []
        self.live: dict[int, FlowState] = {}
        self.routes: dict[Route, RouteState] = {}
        self.born: list[FlowState] = []
        self.archive, self.exchanges, self.hints = Archive(), Exchanges(first_serial), Hints(settings.pairs)
        self.revive: Any = None
        self.budget = WindowBudget(WINDOW_SLOTS)
        self._resolved: dict[tuple[RouteState, int], ExchangeState] = {}
        self._serial = self._route_number = first_serial

    def route(self, route: Route) -> RouteState:
        if route not in self.routes:
            self._route_number += 2
            back = self.routes[route.way_back] = RouteState(route.way_back, self._route_number - 1)
            if route != route.way_back:
                back.back = self.routes[route] = RouteState(route, self._route_number)
                back.back.back = back
            if twin := self.routes.get(route.in_other_version):
                twin.other_version, back.back.other_version = back.back, twin
                twin.back.other_version, back.other_version = back, twin.back
        return self.routes[route]

    def find(self, route: RouteState, queue: i64) -> FlowState | None:
        found: Any = route.flows.get(queue)
        if type(found) is int:
            self.revive(found)
            found = route.flows[queue]
        return found  # type: ignore[no-any-return]

    def flow(self, route: RouteState, queue: i64) -> FlowState:
        flow: FlowState | None = self.find(route, queue)
        if flow is None:
            self._serial += 1
            flow = self.enter(route, queue, self._serial)
            self.born.append(flow)
        return flow

    def enter(self, route: RouteState, queue: i64, serial: i64) -> FlowState:
        flow = route.flows[queue] = self.live[serial] = FlowState(route, queue, serial, self.budget)
        return flow

    def end(self, flow: FlowState, time_ns: i64) -> i64:
        """Its key, and its peer's, will stand for new flows from now on."""
        flow.finish(time_ns)
        old: FlowState
        both = flow.with_peer()
        for old in both:
            route: RouteState = old.route
            route.unlist(old)
            del route.flows[old.queue]
            self.archive.add(old)
        for old in both:
            self.retire(old)
        return 0

    def retire(self, flow: FlowState) -> i64:
        """Lets go of a flow that is in the archive."""
        del self.live[flow.serial]
        self.by_key[flow.key] = None
        return flow.release()

    # Opening and pairing

    def open(self, flow: FlowState, transport: i64, port: i64, psn: i64) -> i64:
        """At a flow's first packet. `psn` is that packet's if it is a request, and else -1."""
        route: RouteState = flow.route
        flow.port = port
        route.opened += 1
        names_source: cython.bint = word_back(flow.queue) >= 0
        if flow.connected or (names_source and flow.queue & 0xFFFFFF == MULTICAST):
            return 0
        flow.connected = True
        if names_source:
            self._open_datagrams(flow)
        elif not self._pair_by_hint(flow, psn) and not (port and self._pair_by_port(flow, transport)):
            route.list_unpaired(flow)
        return 0

    def pair(self, first: FlowState, second: FlowState, by: i64) -> i64:
        if first.packets and second.packets and second.first_frame < first.first_frame:
            first, second = second, first
        second.opens = first is second
        first.exchange = second.exchange = first.exchange or second.exchange
        second.tied = first.tied
        _join(first, second, by)
        return _join(second, first, by)

    def _open_datagrams(self, flow: FlowState) -> i64:
        route: RouteState = flow.route
        back: FlowState | None = self.find(route.back, word_back(flow.queue))
        flow.paired_by = PairedBy.DETH
        if back is not None and back is not flow and back.connected:
            self.pair(back, flow, PairedBy.DETH)
        exchange: ExchangeState | None = self._resolved.pop((route, flow.queue & 0xFFFFFF), None)
        if exchange is not None and flow.exchange is None:
            _link(flow, exchange)
        return 0

    def _pair_by_hint(self, flow: FlowState, psn: i64) -> cython.bint:
        route: RouteState = flow.route
        hint = self.hints.find(route.route, flow.queue, psn) if self.hints.known else None
        if hint is None:
            return False
        back: FlowState = self.flow(route.back, hint.qpn)
        if back.peer is not None:
            return False
        self.pair(back if back.packets else flow, flow if back.packets else back, hint.by)
        if hint.by == PairedBy.TCP:
            flow.sequence.watched_from_start = back.sequence.watched_from_start = True
            self.hints.spend(route.route, flow.queue, hint)
        return True

    def _pair_by_port(self, flow: FlowState, transport: i64) -> cython.bint:
        route: RouteState = flow.route
        sharing = route.back.sharing_port(flow.port)
        if len(sharing) > MAX_SHARING_A_PORT:
            return False
        fitting = [
            back for back in sharing if back.transport == transport and _port_of(back.queue, flow.queue) == flow.port
        ]
        if len(fitting) == 1:
            self.pair(fitting[0], flow, PairedBy.PORT)
        return len(fitting) == 1

    def requesters_of(self, flow: FlowState, psn: i64, port: i64) -> list[FlowState]:
        """The unpaired flows that a response on `flow` may answer."""
        route: RouteState = flow.route
        senders = route.back.senders_of(psn, port)
        if not senders and route.other_version is not None:  # an adapter may answer RoCE v1 in v2
            senders = cython.cast(RouteState, route.back.other_version).senders_of(psn, port)
        senders = [back for back in senders if back.sequence.reliable and back is not flow]
        if len(senders) > 1:
            return [back for back in senders if cython.cast(FlowState, back).scope == flow.scope] or senders
        return senders

    def pair_sole_candidates(self) -> None:
        route: RouteState
        for route in self.routes.values():
            if len(route.unpaired) == route.opened == route.back.opened == 1 and route.back.unpaired:
                flow, back = next(iter(route.unpaired)), next(iter(route.back.unpaired))
                if back is not flow and _agree(flow, back):
                    self.pair(flow, back, PairedBy.SOLE)
            elif route.back.unpaired and route.back is not route:
                self._pair_sole_on_port(route)

    def _pair_sole_on_port(self, route: RouteState) -> None:
        """A tap that samples may show no response to any request that it shows."""
        flow: FlowState
        for flow in list(route.unpaired):
            if flow.responses and len(route.sharing_port(flow.port)) == 1 == len(route.back.sharing_port(flow.port)):
                back: FlowState = next(iter(route.back.sharing_port(flow.port)))
                if back.sequence.requests and _agree(flow, back):
                    self.pair(back, flow, PairedBy.SOLE)

    def mark_ties(self) -> None:
        route: RouteState
        flow: FlowState
        for route in self.routes.values():
            answering = asking = False
            for flow in route.back.unpaired:
                answering, asking = answering or flow.responses > 0, asking or flow.sequence.requests > 0
            if route.same_ports or route.back.same_ports:
                answering = asking = False
            for flow in route.unpaired:
                flow.tied = (flow.sequence.requests > 0 and answering) or (flow.responses > 0 and asking)

    # CM

    def follow_exchange(self, exchange: ExchangeState, kind: i64, time_ns: i64) -> i64:
        if kind == Message.SIDR_REP and exchange.passive_qpn >= 0:
            self._resolved[exchange.route, exchange.passive_qpn] = exchange
        elif kind == Message.REP:
            self._establish(exchange, time_ns)
        elif kind in (Message.DREQ, Message.DREP, Message.REJ) and exchange.flow_serial:
            exchange.closed = True
            if kind == Message.REJ:  # one that is parked need not be woken just to be closed
                self.find(exchange.route, exchange.flow_queue)
            flow: FlowState | None = self.live.get(exchange.flow_serial)
            if flow is not None:
                peer: FlowState = flow.peer or flow
                flow.sequence.closed = peer.sequence.closed = True
                if kind == Message.REJ and not (flow.packets or peer.packets):
                    flow.connected = peer.connected = False
                    exchange.flow_serial = 0
                    self.end(flow, time_ns)
        return 0

    def _establish(self, exchange: ExchangeState, time_ns: i64) -> i64:
        route: RouteState = exchange.route
        if exchange.active_qpn < 0 or exchange.passive_qpn < 0 or exchange.flow_serial:
            return 0
        self._end_if_older(self.find(route, exchange.passive_qpn), exchange, time_ns)
        self._end_if_older(self.find(route.back, exchange.active_qpn), exchange, time_ns)
        forward: FlowState = self.flow(route, exchange.passive_qpn)
        back: FlowState = self.flow(route.back, exchange.active_qpn)
        if forward.peer is None and back.peer is None:
            self.pair(forward, back, PairedBy.CM)
        elif forward.peer is not back:
            return 0
        _link(forward, exchange)
        self.adopt(forward, exchange)
        return self.adopt(back, exchange)

    def _end_if_older(self, old: FlowState | None, exchange: ExchangeState, time_ns: i64) -> i64:
        """Data that overtook the REP on its way to the tap is already this connection's."""
        if old is not None and old.connected and (old.exchange is not None or old.first_frame < exchange.first_frame):
            self.end(old, time_ns)
        return 0

    def adopt(self, flow: FlowState, exchange: ExchangeState) -> i64:
        """What a REQ and its REP tell of a flow."""
        flow.paired_by, flow.sequence.watched_from_start = PairedBy.CM, True
        return flow.sequence.learn_mtu(exchange.mtu) if exchange.mtu > 0 else 0

    # The end of connections

    def finish_idle(self, before_ns: i64, now_ns: i64) -> None:
        flow: FlowState
        for flow in self.live.values():
            if quiet_since(flow) < before_ns:
                flow.finish(now_ns)

    def forget_idle(self, before_ns: i64) -> None:
        flow: FlowState
        for flow in list(self.live.values()):
            if flow.serial in self.live and quiet_since(flow) < before_ns:
                self.end(flow, before_ns)
        gone, kept = self.archive.forget(before_ns)
        by_number = {route.number: route for route in self.routes.values()}
        for number in gone["route"][gone["packets"] > 0].tolist():
            by_number[number].opened -= 1
        connected = {flow.exchange.serial for flow in self.live.values() if flow.exchange is not None}
        self.exchanges.forget(before_ns, connected, list(by_number.values()))
        used = self.exchanges.routes() | {flow.route.number for flow in self.live.values()} | {*kept["route"].tolist()}
        self.routes = {name: one for name, one in self.routes.items() if one.number in used or one.back.number in used}
        self._resolved = {name: found for name, found in self._resolved.items() if found.last_ns >= before_ns}
        self.hints.trim()
        self.born.clear()  # nothing parks flows in an endless analysis, so nothing else empties it

    def snapshot(self) -> Archive:
        self.mark_ties()
        archive: Archive = self.archive.copy()
        for flow in self.live.values():
            archive.add(flow)
        return archive

    def finish(self, end_ns: i64) -> Archive:
        """Frees all that only later packets would need, to make room for the facts."""
        self.pair_sole_candidates()
        self.mark_ties()
        self.born.clear()
        for serial in list(self.live):
            if serial in self.live:
                self.end(self.live[serial], end_ns)
        route: RouteState
        for route in self.routes.values():
            route.flows.clear()
            route.exchanges.clear()
        self.revive = None
        return self.archive


@cython.cfunc
def _join(flow: FlowState, peer: FlowState, by: i64) -> i64:
    route: RouteState = flow.route
    route.unlist(flow)
    if flow.responses:
        peer.sequence.missed_responses_so_far()
        if flow.answers.mtu and not peer.sequence.mtu:
            peer.sequence.learn_mtu(flow.answers.mtu)
    flow.peer, flow.answers, flow.paired_by, flow.connected = peer, peer.sequence, by, True
    return 0


@cython.cfunc
def _link(flow: FlowState, exchange: ExchangeState) -> i64:
    exchange.flow_serial, exchange.flow_queue = flow.serial, flow.queue
    flow.exchange = exchange
    if flow.peer is not None:
        flow.peer.exchange = exchange
    return 0


@cython.cfunc
def _agree(flow: FlowState, back: FlowState) -> cython.bint:
    """Whether nothing contradicts these being one connection."""
    asking: Sequence
    for asking, answering in ((flow.sequence, back), (back.sequence, flow)):
        if asking.requests and answering.responses and asking.distance_to(answering.answers.acked) > NEAR_PSNS:
            return False
    return flow.transport == back.transport
