"""Kernel: take a block of records to their flows, and do what a flow asks for before it can take one."""

from functools import partial
from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.facts.followed import Step
from rdmascope.identify.key import Route
from rdmascope.threads import Crew
from rdmascope.transports.bth.blocks import Block
from rdmascope.transports.bth.flow import HINT_WORDS, MAX_HINTS
from rdmascope.transports.bth.pairing import weighing

if not cython.compiled:
    from rdmascope.facts.rows import PairedBy
    from rdmascope.identify.key import Trait
    from rdmascope.identify.table import KeyRow
    from rdmascope.kernel.native import address, i64, whole
    from rdmascope.tally.events import Occurrences
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.flow import FlowState, Progress
    from rdmascope.transports.bth.lanes import Lanes
    from rdmascope.transports.bth.marks import Ask, Disposition, Flag, Shape
    from rdmascope.transports.bth.pairing.exchanges import ExchangeState
    from rdmascope.transports.bth.pairing.registry import Registry
    from rdmascope.transports.bth.pairing.routes import RouteState
    from rdmascope.transports.bth.records import RecordRow, RecordTable, RowList
    from rdmascope.transports.bth.sequence.sequence import Sequence
    from rdmascope.wire.opcodes import Role

# Getting the GIL back costs as much as this many records, so it is kept while questions follow each other closely.
CALM_RECORDS: i64 = cython.declare(i64, 64)
OPENING_FRAMES: i64 = cython.declare(i64, weighing.OPENING_FRAMES)


class Dispatcher:
    """dispatch.pxd describes the attributes."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self.untracked = registry, Occurrences()
        self.mads = self.marked = 0
        self._routes: dict[tuple[int, ...], RouteState] = {}
        self._doubled_keys: Any = None
        self._lanes, self._crew = Lanes(), Crew()

    def follow(self, block: Block, meanwhile: Step) -> None:
        """Sets `flow` and `disposition` in each record. `meanwhile` is called before any flow begins, pairs or ends."""
        self._lookahead = weighing.Lookahead(block.records, block.following)
        self._keys, self._handshakes = block.keys, block.handshakes
        self._held = whole(self._handshakes)
        by_key: list[Any] = self._registry.by_key
        if len(by_key) < len(block.keys):
            meanwhile()
            by_key += [None] * (len(block.keys) - len(by_key))
            self._prefetch_hints = np.zeros((min(len(by_key), MAX_HINTS), HINT_WORDS), np.int64)
        if block.doubled is not self._doubled_keys:
            self._learn_doubling(block.doubled)
        self.marked = 0
        self._lanes.sort(block.records, self._keys)
        self._follow_in_lanes(block)
        meanwhile()
        self._follow_in_turn(block.records, self._lanes.rows, self._lanes.list_the_rest())

    def _follow_in_lanes(self, block: Block) -> i64:
        threads: i64 = self._crew.size if len(block.following) else 1  # a small file is not worth starting them
        run = partial(self._lanes.run, block.records, self._registry.by_key, self._prefetch_hints)
        shares = [partial(run, first, end) for first, end in self._lanes.shares(threads)]
        for done in self._crew.run(shares):
            self._add_up(done)
        return 0

    def _add_up(self, done: Progress) -> i64:
        self.mads += done.mads
        self.marked |= done.marked
        return 0

    def _follow_in_turn(self, records: RecordTable, rows: RowList, count: i64) -> i64:
        by_key: list[Any] = self._registry.by_key
        progress: Progress = Progress(records, rows)
        while progress.at < count:
            end: i64 = min(progress.at + CALM_RECORDS, count)
            ask: i64 = progress.run(end, by_key, self._prefetch_hints, Ask.TAKEN)
            if not ask:
                with cython.nogil:
                    ask = progress.run(count, by_key, self._prefetch_hints, Ask.TAKEN)
            if ask:
                packet: RecordRow = address(records[rows[progress.at]])
                self._help(packet, rows[progress.at], ask)
                progress.count(packet)
                progress.at += 1
        return self._add_up(progress)

    def _learn_doubling(self, doubled: Any) -> None:
        self._doubled_keys, self._doubled = doubled, doubled.view(np.uint8)
        flow: FlowState | None
        for key in np.flatnonzero(doubled).tolist():
            flow = self._registry.by_key[key]
            if flow is not None:
                flow.doubled = flow.sequence.doubled = True

    def forget_keys(self) -> None:
        self._lanes.forget_keys()
        self._routes.clear()

    def _help(self, packet: RecordRow, row: i64, ask: i64) -> i64:
        if not packet.key:
            return self._keyless(packet)
        by_key: list[Any] = self._registry.by_key
        while ask:
            flow: FlowState = by_key[packet.key]
            if ask == Ask.CM_MESSAGE:
                exchange: ExchangeState | None = self._registry.exchanges.add(flow.route, packet, self._held)
                if exchange is not None:
                    self._registry.follow_exchange(exchange, self._registry.exchanges.news, packet.time_ns)
            elif ask == Ask.FIRST_PACKET:
                self._first_packet(packet, flow)
            elif ask == Ask.REUSE:
                if self._is_hole(packet, row, flow):
                    flow.sequence.leap(packet, Seen.MISSED, packet.psn - flow.sequence.next_psn & 0xFFFFFF)
                else:
                    self._reuse(packet, flow)
            elif ask == Ask.UNEXPECTED_RESPONSE:
                self._unexpected_response(packet, flow)
            elif ask == Ask.UNPAIRED_RESPONSE:
                self._unpaired_response(packet, row, flow)
            # That may have ended this flow, and left its key to a new one.
            flow = by_key[packet.key] or self._new_key(packet.key)
            ask = flow.take(packet, ask)
        return 0

    def _keyless(self, packet: RecordRow) -> i64:
        packet.disposition = Disposition.UNTRACKED
        if packet.flags != Flag.HANDSHAKE:
            return self.untracked.add(packet.frame, packet.time_ns, 0, 0)
        self._registry.hints.overhear(self._handshakes[packet.address : packet.address + packet.length], packet.rkey)
        return 0

    def _route_of(self, key: i64) -> RouteState:
        entry: KeyRow = address(self._keys[key])
        hosts = entry.source_high, entry.source_low, entry.destination_high, entry.destination_low, entry.family
        route: RouteState | None = self._routes.get(hosts)
        if route is None:
            route = self._routes[hosts] = self._registry.route(Route.of_entry(hosts))
        return route

    def _new_key(self, key: i64) -> FlowState:
        entry: KeyRow = address(self._keys[key])
        flow: FlowState = self._registry.flow(self._route_of(key), entry.queue)
        self._registry.by_key[key], flow.key = flow, key
        if not flow.packets:  # else it was parked, and has been judged
            flow.doubled = flow.sequence.doubled = self._doubled[key] != 0
            flow.scope, flow.traits = max(entry.scope, 0), entry.traits & Trait.SELF_ADDRESSED
        return flow

    def _first_packet(self, packet: RecordRow, flow: FlowState) -> i64:
        psn: i64 = packet.psn if packet.shape & Shape.ROLE <= Role.ATOMIC else -1
        return self._registry.open(flow, packet.opcode >> 5, packet.port, psn)

    def _is_hole(self, packet: RecordRow, row: i64, flow: FlowState) -> cython.bint:
        """Whether the responder's next count of messages goes on from its last, as no new connection's could."""
        skipped: i64 = packet.psn - flow.sequence.next_psn & 0xFFFFFF
        if flow.peer is None or flow.sequence.closed or skipped >> 23 or packet.port != flow.port:
            return False
        for psn, aeth in self._lookahead.coming(flow.peer.key, row, responses=True, limit=1)[
            ["psn", "length"]
        ].tolist():
            since: i64 = (psn - packet.psn & 0xFFFFFF) + 1
            msn: i64 = aeth & 0xFFFFFF
            return since < msn and 0 < msn - flow.sequence.msn & 0xFFFFFF <= skipped + since
        return False

    def _reuse(self, packet: RecordRow, old: FlowState) -> i64:
        self._registry.end(old, packet.time_ns)
        return self._first_packet(packet, self._new_key(packet.key))

    def _unexpected_response(self, packet: RecordRow, flow: FlowState) -> i64:
        """After a silence: its QPN is in new use if a requester that began since then has sent that PSN."""
        since: i64 = max(flow.last_frame, (flow.peer or flow).last_frame)
        if flow.exchange is not None:
            since = max(since, cython.cast(ExchangeState, flow.exchange).last_frame)
        requester: FlowState
        for requester in self._registry.requesters_of(flow, packet.psn, packet.port):
            if requester.first_frame > since:
                return self._reuse(packet, flow)
        return 0

    def _unpaired_response(self, packet: RecordRow, row: i64, flow: FlowState) -> i64:
        candidates = self._registry.requesters_of(flow, packet.psn, packet.port)
        requester: FlowState | None = candidates[0] if candidates else None
        if candidates and packet.frame <= OPENING_FRAMES and self._has_a_rival(flow, packet, candidates):
            requester = None
        elif candidates and self._is_someone_elses(packet, candidates):
            requester, flow.route.same_ports = None, True
        elif len(candidates) > 1:
            requester = weighing.best_requester(candidates, packet.key, row, self._lookahead)
        if requester is not None:
            if requester.port == packet.port != 0:
                flow.route.start_of_same_ports = requester.sequence.first_psn
            return self._registry.pair(requester, flow, PairedBy.PSN)
        if flow.unseen_requester is None:  # so that its responses are counted and judged without their requests
            flow.answers = flow.unseen_requester = Sequence(self._registry.budget)
        flow.next_pairing = flow.responses + 1 + flow.responses // 2
        return 0

    def _is_someone_elses(self, packet: RecordRow, candidates: list[Any]) -> cython.bint:
        """Whether it fits them only because all QPs start at one PSN, where a connection has one port both ways."""
        first: FlowState = candidates[0]
        if first.port == packet.port:
            return False
        route: RouteState = first.route
        if route.back.start_of_same_ports == first.sequence.first_psn:
            return True
        return len(candidates) > 1 and self._lookahead.answers_on([one.port for one in candidates])

    def _has_a_rival(self, flow: FlowState, packet: RecordRow, candidates: list[Any]) -> cython.bint:
        """Whether another requester may have sent this PSN just before the capture began."""
        for key in self._lookahead.opening_just_after(packet.psn, packet.time_ns):
            rival: FlowState | None = self._registry.by_key[key]
            free: cython.bint = rival is None or (rival.peer is None and rival not in candidates)
            if free and self._route_of(key) is flow.route.back:
                return True
        return False
