"""From blocks of records to connections."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from rdmascope.facts.settings import Settings
from rdmascope.identify.address import Family
from rdmascope.kernel.rows import Table
from rdmascope.layout import address_text
from rdmascope.tally.tally import Evidence
from rdmascope.transports.bth.blocks import Block
from rdmascope.transports.bth.flow import HINT_WORDS, FlowState, HalfName, follow
from rdmascope.transports.bth.marks import Flag, Shape
from rdmascope.transports.bth.pairing import weighing as pairing
from rdmascope.transports.bth.pairing.connection import Connection
from rdmascope.transports.bth.pairing.exchanges import Exchanges
from rdmascope.transports.bth.pairing.handshakes import Handshakes
from rdmascope.transports.bth.pairing.registry import Registry, route_of, way_back
from rdmascope.transports.bth.records import RECORD
from rdmascope.wire.opcodes import Role
from rdmascope.wire.transport import PSN_MASK

# Gets each block of records after tracking has set `flow` and `disposition`.
Watcher = Callable[[Table], None]

_PLACES = {name: place for place, name in enumerate(RECORD.names or ())}


@lru_cache(4096)
def _address(family: int, high: int, low: int) -> str:
    if family == Family.LID:
        return str(low)
    if family == Family.IPV4:
        return str(ipaddress.IPv4Address(low))
    return address_text((high % 2**64 << 64 | low % 2**64).to_bytes(16, "big"))


class ConnectionTracker:
    def __init__(self, settings: Settings, on_marks: Watcher, watchers: Iterable[Watcher] = ()) -> None:
        """`on_marks` gets only the blocks with a congestion mark or a CNP."""
        self.exchanges = Exchanges()
        self.mads = 0  # with a BTH, and without the capture's copies
        self.untracked = Evidence()  # packets of flows past the limit
        self._on_marks, self._watchers = on_marks, list(watchers)
        self._registry = Registry(settings)
        self._handshakes = Handshakes()
        self._block: Block
        self._lookahead: pairing.Lookahead
        self._hints: Table
        self._latest_ns = 0

    @property
    def flows(self) -> list[FlowState]:
        """Also those of no connection: MADs, lone CNPs and unknown opcodes."""
        return self._registry.flows

    def connections(self) -> list[Connection]:
        """Numbered in the order of their first frames."""
        self._registry.mark_ties()
        connections = sorted(self._registry.connections, key=lambda connection: connection.first_frame)
        uses = Counter(flow.name for flow in self.flows)
        for number, connection in enumerate(connections, 1):
            connection.id = number
            connection.shares_qpns = any(uses[flow.name] > 1 for flow in connection.flows)
        return connections

    def follow(self, block: Block) -> None:
        self._block, self._lookahead = block, pairing.Lookahead(block.records, block.following)
        by_key = self._registry.by_key
        if len(by_key) < len(block.keys):
            by_key += [None] * (len(block.keys) - len(by_key))
            self._hints = np.zeros((len(by_key), HINT_WORDS), np.int64)
        mads, marked = follow(block.records, by_key, self._hints, self)
        self.mads += mads
        self._latest_ns = int(block.records["time_ns"][-1])
        if marked:
            self._on_marks(block.records)
        for watcher in self._watchers:
            watcher(block.records)

    def finish(self, end_ns: int) -> None:
        self._registry.pair_sole_candidates()
        for connection in self._registry.connections:
            connection.finish(end_ns)

    def forget_before(self, time_ns: int) -> list[int]:
        """Returns the keys that are free."""
        keys = self._registry.forget_before(time_ns, self._latest_ns)
        self.exchanges.forget_before(time_ns)
        return keys

    # What `follow` calls. Each takes a row of the block in hand.

    def keyless(self, row: int) -> None:
        frame, time_ns, flags = self._values(row, "frame", "time_ns", "flags")
        if flags != Flag.HANDSHAKE:
            self.untracked.note(frame, time_ns)
            return
        packet, tcp = self._block.handshakes[frame]
        if tcp + 20 > len(packet):
            return
        if packet[0] >> 4 == 4:
            addresses, length = (packet[12:16], packet[16:20]), int.from_bytes(packet[2:4], "big")
        else:
            addresses, length = (packet[8:24], packet[24:40]), 40 + int.from_bytes(packet[4:6], "big")
        source, destination = (str(ipaddress.ip_address(raw)) for raw in addresses)
        if announced := self._handshakes.add(packet[tcp:], source, destination, length - tcp):
            self._registry.announce(*announced)

    def new_key(self, row: int) -> FlowState:
        (key,) = self._values(row, "key")
        name = self._name(key)
        flow = self._registry.by_key[key] = self._registry.flow(name)
        self._registry.key_of[name] = key
        flow.doubled = bool(self._block.doubled[key])
        return flow

    def first_packet(self, row: int, flow: FlowState) -> None:
        psn, shape, opcode, port = self._values(row, "psn", "shape", "opcode", "port")
        self._registry.open(flow, opcode >> 5, port, psn if shape & Shape.ROLE.value <= Role.ATOMIC else None)

    def cm_message(self, row: int, flow: FlowState) -> None:
        frame, time_ns, priority, fabric = self._values(row, "frame", "time_ns", "priority", "fabric")
        if news := self.exchanges.add(self._block.handshakes[frame][0], flow.name, frame, time_ns, priority, fabric):
            self._registry.follow_exchange(*news, time_ns)

    def reuse(self, row: int, old: FlowState) -> None:
        self._registry.end(old, *self._values(row, "time_ns"))
        self.first_packet(row, self.new_key(row))

    def unexpected_response(self, row: int, flow: FlowState) -> None:
        """After a silence: its QPN is in new use if a requester that began since then has sent that PSN."""
        requesters = self._registry.requesters_of(flow, *self._values(row, "psn", "port"))
        since = flow.connection.last_frame
        if any(found.first_frame > since for found in requesters):
            self.reuse(row, flow)

    def unpaired_response(self, row: int, flow: FlowState) -> None:
        registry = self._registry
        frame, psn, key, port = self._values(row, "frame", "psn", "key", "port")
        requesters = registry.requesters_of(flow, psn, port)
        keyed = {found: registry.key_of[found.name] for found in requesters}
        requester = requesters[0] if requesters else None
        if requesters and frame <= pairing.OPENING_FRAMES and self._has_a_rival(flow, psn, keyed):
            requester = None
        elif len(requesters) > 1:
            requester = pairing.best_requester(keyed, key, row, self._lookahead)
        if requester:
            registry.pair(requester, flow, "psn")
        else:
            registry.unseen_requester(flow)
            flow.next_pairing = flow.responses + 1 + flow.responses // 2

    def _values(self, row: int, *names: str) -> list[int]:
        record = self._block.records.item(row)
        return [record[_PLACES[name]] for name in names]

    def _has_a_rival(self, flow: FlowState, psn: int, candidates: dict[FlowState, int]) -> bool:
        """Whether another requester may have sent this PSN just before the capture began."""
        openings, by_key = self._lookahead.openings, self._registry.by_key
        just_after = (openings["psn"] - psn - 1) & PSN_MASK < pairing.REQUESTS_WEIGHED
        for key in openings["key"][just_after][: pairing.REQUESTS_WEIGHED].tolist():
            rival = by_key[key]
            free = rival is None or (rival.peer is None and rival not in candidates)
            if free and route_of(self._name(key)) == way_back(flow.name):
                return True
        return False

    def _name(self, key: int) -> HalfName:
        source_high, source_low, destination_high, destination_low, queue, *_ = self._block.keys.item(key)
        family = Family(queue >> 48 & 3)
        source = _address(family, source_high, source_low)
        destination = _address(family, destination_high, destination_low)
        return HalfName(family, source, destination, queue & 0xFFFFFF, queue >> 24 & 0xFFFFFF if queue >> 52 else None)
