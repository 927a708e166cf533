"""Evidence that two flows are one connection, where no handshake says so."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rdmascope.kernel.rows import Table
from rdmascope.transports.bth.flow import FlowState
from rdmascope.transports.bth.marks import Flag, SentState, Shape
from rdmascope.wire.opcodes import OPCODES, Role
from rdmascope.wire.transport import PSN_MASK

RESPONSES_WEIGHED = 16
FEW_PORTS = 128  # among more, one may match by chance
REQUESTS_WEIGHED = 256
# In this many frames at a capture's start, a response may answer a request from before it.
OPENING_FRAMES = 4096
RIVAL_NS = 100_000_000  # its requester would send again within this


class _Asked(NamedTuple):
    frame: int
    role: int
    last: bool
    asks_for_ack: bool


class Lookahead:
    """The block of records in hand and the one after it, by key."""

    def __init__(self, block: Table, following: Table) -> None:
        self._block = block
        self._following = following

    @cached_property
    def _records(self) -> Table:
        return np.frombuffer(self._block.tobytes() + self._following.tobytes(), self._block.dtype)

    @cached_property
    def _by_key(self) -> tuple[Table, Table]:
        order = np.argsort(self._records["key"], kind="stable")
        return order, self._records["key"][order].astype(np.int64)

    @cached_property
    def _openings(self) -> Table:
        """The first record of each key that opens with a request."""
        order, keys = self._by_key
        firsts = self._records[order[np.flatnonzero(np.diff(keys, prepend=0))]]
        opened: Table = firsts[firsts["shape"] & Shape.ROLE.value <= Role.ATOMIC]
        return opened

    def opening_just_after(self, psn: int, time_ns: int) -> list[int]:
        """The keys whose first request comes shortly after this PSN."""
        just_after = (self._openings["psn"] - psn - 1) & PSN_MASK < REQUESTS_WEIGHED
        just_after &= self._openings["time_ns"] < time_ns + RIVAL_NS
        keys: list[int] = self._openings["key"][just_after][:REQUESTS_WEIGHED].tolist()
        return keys

    @cached_property
    def _answering_ports(self) -> set[int]:
        return set(np.unique(self._records["port"][self._records["shape"] & Shape.ROLE.value == Role.ACK]).tolist())

    def answers_on(self, ports: list[int]) -> bool:
        return not self._answering_ports.isdisjoint(ports) and len(self._answering_ports) < FEW_PORTS

    def coming(self, key: int, row: int, *, responses: bool, limit: int) -> Table:
        """The next requests or responses of a key, from this row on."""
        order, keys = self._by_key
        rows = order[slice(*np.searchsorted(keys, (key, key + 1)))]
        records = self._records.take(rows[np.searchsorted(rows, row) :][: 4 * REQUESTS_WEIGHED])
        roles = records["shape"] & Shape.ROLE.value
        wanted = (roles > Role.ATOMIC) & (roles <= Role.ACK) if responses else (roles > 0) & (roles <= Role.ATOMIC)
        found: Table = records[wanted & (records["flags"] & Flag.REPEAT == 0)][:limit]
        return found


def best_requester(candidates: list[FlowState], key: int, row: int, lookahead: Lookahead) -> FlowState | None:
    """The one candidate that fits the coming responses of `key` best; None if they tie."""
    coming = lookahead.coming(key, row, responses=True, limit=RESPONSES_WEIGHED)
    responses = coming[["frame", "psn", "shape", "length"]].tolist()
    misfits = {flow: _misfit(_asked(flow, row, lookahead), responses) for flow in candidates}
    best, *others = sorted(misfits, key=misfits.__getitem__)
    tied = others and misfits[others[0]] == misfits[best]
    return None if tied or misfits[best] > len(responses) else best


def _asked(flow: FlowState, row: int, lookahead: Lookahead) -> dict[int, _Asked]:
    asked = {}
    coming = lookahead.coming(flow.key, row, responses=False, limit=REQUESTS_WEIGHED)
    for frame, psn, shape, flags in reversed(coming[["frame", "psn", "shape", "flags"]].tolist()):
        asked[psn & PSN_MASK] = _Asked(frame, shape & Shape.ROLE.value, shape & Shape.LAST, flags & Flag.ACK_REQUEST)
    for sent in flow.sequence.recent():
        opcode = OPCODES[sent.opcode]
        asked[sent.psn & PSN_MASK] = _Asked(
            sent.frame, opcode.role, opcode.last, bool(sent.state & SentState.ASKS_FOR_ACK)
        )
    return asked


def _misfit(asked: dict[int, _Asked], responses: list[tuple[int, int, int, int]]) -> int:
    """Two for what cannot be, and one for what is unusual. A request that was never seen counts for nothing."""
    misfit = 0
    acks = []
    for frame, psn, shape, aeth in responses:
        request, role = asked.get(psn & PSN_MASK), shape & Shape.ROLE.value
        if request is None:
            continue
        if request.frame > frame:
            misfit += 2
        elif role != Role.ACK:
            misfit += 2 * (request.role < Role.READ or not shape & Shape.FIRST)
        elif not aeth >> 29 & 3:
            misfit += request.role == Role.READ or not (request.last or request.asks_for_ack)
            acks.append((psn, aeth & PSN_MASK))
    for (psn, msn), (later_psn, later_msn) in pairwise(acks):
        if 0 < (distance := later_psn - psn & PSN_MASK) <= REQUESTS_WEIGHED:
            between = [asked.get(psn + step & PSN_MASK) for step in range(1, distance + 1)]
            if all(between):
                misfit += sum(bool(request and request.last) for request in between) != later_msn - msn & PSN_MASK
    return misfit
