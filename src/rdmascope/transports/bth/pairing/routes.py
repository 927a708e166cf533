"""Kernel: the flows from one host to another, and which of the unpaired ones have sent a PSN."""

from typing import Any

import cython

from rdmascope.identify.key import Route

if not cython.compiled:
    from rdmascope.kernel.native import bit_length, i64
    from rdmascope.transports.bth.flow import FlowState

MAX_CANDIDATES: i64 = cython.declare(i64, 16)
# With more unpaired flows than this, each is indexed by the range of its PSNs. The range lies within two neighbouring
# buckets of 2**level PSNs, and moves up a level whenever it outgrows them.
FEW: i64 = cython.declare(i64, 32)
LOWEST_LEVEL: i64 = cython.declare(i64, 8)
TOP_LEVEL: i64 = cython.declare(i64, 23)
ENDLESS: i64 = cython.declare(i64, 2**62)

_NONE: dict[FlowState, None] = {}


class RouteState:
    """routes.pxd describes the attributes."""

    def __init__(self, route: Route, number: i64) -> None:
        self.route, self.number = route, number
        self.back: RouteState = self
        self.flows: dict[int, Any] = {}
        self.exchanges: dict[int, Any] = {}
        self.unpaired: dict[FlowState, int] = {}
        self._by_port: dict[int, dict[FlowState, None]] = {}
        self._by_psn: Any = None
        self.opened = self._levels = 0
        self.same_ports, self.start_of_same_ports = False, -1
        self.other_version: Any = None

    def list_unpaired(self, flow: FlowState) -> i64:
        self.unpaired[flow] = self.opened
        if flow.port:
            self._by_port.setdefault(flow.port, {})[flow] = None
        if self._by_psn is not None:
            self.reindex(flow)
        elif len(self.unpaired) > FEW:
            self._by_psn = {}
            for listed in self.unpaired:
                self.reindex(listed)
        return 0

    def unlist(self, flow: FlowState) -> i64:
        if self.unpaired.pop(flow, None) is not None:
            self._unindex(flow)
            if flow.port:
                _remove(self._by_port, flow.port, flow)
        return 0

    def reindex(self, flow: FlowState) -> i64:
        """The flow calls this when its PSNs leave the range that it was given."""
        self._unindex(flow)
        flow.indexed = True
        flow.indexed_first, flow.indexed_end = ENDLESS, -ENDLESS
        if flow.sequence.requests:
            first: i64 = flow.sequence.first_psn
            level: i64 = min(max(bit_length(flow.sequence.reach() - first | 1), LOWEST_LEVEL), TOP_LEVEL)
            flow.indexed_first = first >> level << level if level < TOP_LEVEL else -ENDLESS
            flow.indexed_end = flow.indexed_first + (2 << level) if level < TOP_LEVEL else ENDLESS
            flow.bucket = _bucket(first, level)
            self._by_psn.setdefault(flow.bucket, {})[flow] = None
            self._levels |= 1 << level
        return 0

    def _unindex(self, flow: FlowState) -> i64:
        if flow.bucket:
            _remove(self._by_psn, flow.bucket, flow)
        flow.indexed, flow.bucket = False, 0
        return 0

    def sharing_port(self, port: i64) -> dict[FlowState, None]:
        return self._by_port.get(port, _NONE)

    def senders_of(self, psn: i64, port: i64) -> list[FlowState]:
        """The unpaired flows that have sent this PSN, in their order. None are given if they are too many to weigh."""
        found: list[FlowState] = []
        sharing = self.sharing_port(port)
        if len(sharing) <= MAX_CANDIDATES:  # most stacks use one port in both directions
            _gather(sharing, psn, found)
        if found:
            return found
        if self._by_psn is None:
            _gather(self.unpaired, psn, found)
        else:
            level: i64
            for level in range(LOWEST_LEVEL, TOP_LEVEL + 1):
                if self._levels >> level & 1:
                    _gather(self._by_psn.get(_bucket(psn, level), _NONE), psn, found)
                    _gather(self._by_psn.get(_bucket(psn - (1 << level), level), _NONE), psn, found)
            if 1 < len(found) <= MAX_CANDIDATES:
                found.sort(key=self.unpaired.__getitem__)
        return found if len(found) <= MAX_CANDIDATES else []


@cython.cfunc
def _bucket(psn: i64, level: i64) -> i64:
    return level << 24 | (psn & 0xFFFFFF) >> level


@cython.cfunc
def _gather(flows: dict[FlowState, Any], psn: i64, found: list[FlowState]) -> i64:
    flow: FlowState
    for flow in flows:
        if len(found) > MAX_CANDIDATES:
            break
        if flow.sequence.has_sent(psn):
            found.append(flow)
    return 0


@cython.cfunc
def _remove(groups: dict[int, Any], name: i64, flow: FlowState) -> i64:
    group = groups[name]
    del group[flow]
    if not group:
        del groups[name]
    return 0
