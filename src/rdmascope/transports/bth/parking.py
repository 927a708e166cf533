"""Kernel: put short, healthy, idle connections away as rows, and bring one back if it turns out to go on.

Nothing on the wire need say that a connection has ended. So its few records are kept too, and taking them again
rebuilds its state exactly, whatever that state comes to hold.
"""

from collections import deque
from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.identify.key import TENANT_SHIFT
from rdmascope.transports.bth.records import RECORD

if not cython.compiled:
    from rdmascope.facts.rows import FlowPointer, PairedBy
    from rdmascope.kernel.native import address, i64
    from rdmascope.transports.bth.flow import FlowState
    from rdmascope.transports.bth.marks import Ask
    from rdmascope.transports.bth.pairing.exchanges import ExchangeState
    from rdmascope.transports.bth.pairing.registry import Registry
    from rdmascope.transports.bth.pairing.routes import RouteState
    from rdmascope.transports.bth.records import RecordRow, RecordTable

BLOCKS_KEPT = 3  # a connection must begin in the first of these, and be silent in the last
FEWEST_LIVE = 8192  # with fewer flows than this, none is parked
TENANT: i64 = cython.declare(i64, TENANT_SHIFT)
MOST_PACKETS: i64 = cython.declare(i64, 32)


class Parking:
    """A ticket is the number of a log, and from bit 32 on the place of the connection's opener in the archive."""

    def __init__(self, registry: Registry) -> None:
        self._registry, registry.revive = registry, self.revive
        self._recent: deque[tuple[Any, list[FlowState]]] = deque()
        self._logs: list[tuple[Any, Any]] = []
        self._routes: dict[int, RouteState] = {}

    def after(self, records: Any) -> None:
        """Called for each block, once it has been followed."""
        self._recent.append((records, self._registry.born))
        self._registry.born = []
        if len(self._recent) < BLOCKS_KEPT:
            return
        oldest, born = self._recent.popleft()
        if not born or len(self._registry.live) < FEWEST_LIVE:
            return
        first_serial: i64 = born[0].serial
        idle_from: i64 = records["frame"][0]
        serials = []
        flow: FlowState
        for flow in born:
            peer: FlowState | None = flow.peer
            if peer is None or peer.serial <= flow.serial or flow.serial < first_serial:
                continue
            if _may_rest(flow, idle_from) and _may_rest(peer, idle_from):
                serials += [flow.serial, peer.serial]
                self._park(flow if flow.opens else peer)
        if serials:
            log = _of(serials, [oldest, *[block for block, _ in self._recent]])
            self._logs.append((log["flow"].copy(), log))

    def _park(self, opener: FlowState) -> i64:
        ticket = len(self._registry.archive) << 32 | len(self._logs)
        flow: FlowState
        both = opener.with_peer()
        for flow in both:
            route: RouteState = flow.route
            self._routes[route.number], route.flows[flow.queue] = route, ticket
            self._registry.archive.add(flow)
        for flow in both:
            self._registry.retire(flow)
        return 0

    def revive(self, ticket: i64) -> None:
        opener: FlowState = self._restore(ticket >> 32)
        other: FlowState = self._restore((ticket >> 32) + 1)
        self._registry.pair(opener, other, opener.paired_by)
        exchange: ExchangeState | None = opener.exchange
        flow: FlowState
        for flow in (opener, other):
            flow.sequence.watched_from_start = flow.paired_by == PairedBy.TCP
            if exchange is not None and flow.paired_by == PairedBy.CM:
                self._registry.adopt(flow, exchange)
        serials, log = self._logs[ticket & 0xFFFFFFFF]
        wanted = np.array([opener.serial, opener.serial + 1, other.serial, other.serial + 1], serials.dtype)
        first, end, other_first, other_end = serials.searchsorted(wanted).tolist()
        rows = np.array([*range(first, end), *range(other_first, other_end)], np.intp)
        records: RecordTable = log[rows[np.argsort(log["frame"][rows])]]
        at: i64
        for at in range(records.shape[0]):
            packet: RecordRow = address(records[at])
            flow = opener if packet.flow == opener.serial else other
            flow.take(packet, Ask.UNPAIRED_RESPONSE)  # the last question, so it asks none
        opener.sequence.closed = other.sequence.closed = exchange is not None and exchange.closed

    def _restore(self, place: i64) -> FlowState:
        row: FlowPointer = self._registry.archive.withdraw(place)
        flow: FlowState = self._registry.enter(self._routes[row.route], row.queue, row.serial)
        flow.port, flow.paired_by, flow.doubled, flow.tied = row.port, row.paired_by, row.doubled, row.tied
        flow.scope, flow.sequence.doubled = row.scope, flow.doubled
        flow.exchange = self._registry.exchanges.all.get(row.exchange)
        return flow


@cython.cfunc
def _may_rest(flow: FlowState, idle_from: i64) -> cython.bint:
    if flow.packets > MOST_PACKETS or flow.last_frame >= idle_from or flow.queue >> TENANT or flow.traits:
        return False
    return flow.is_untroubled() and flow.sequence.is_complete()


def _of(serials: list[int], blocks: list[Any]) -> Any:
    """Their records, flow after flow."""
    wanted, plain = np.array(serials), (np.void, RECORD.itemsize)  # NumPy would copy a record member by member
    log = np.concatenate([block.view(plain).compress(np.isin(block["flow"], wanted)) for block in blocks])
    return log.take(np.argsort(log.view(RECORD)["flow"], kind="stable")).view(RECORD)
