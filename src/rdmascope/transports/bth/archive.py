"""Kernel: flows as rows of numbers, a few packed bytes, and objects only for what went wrong."""

from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.facts.flows import RequestFacts, Trouble
from rdmascope.facts.rows import FLOW_ROW
from rdmascope.identify.key import TENANT_SHIFT

if not cython.compiled:
    from rdmascope.facts.rows import FlowPointer, FlowTable, Priorities
    from rdmascope.identify.key import Trait
    from rdmascope.kernel.native import IntArray, address, i64
    from rdmascope.tally.events import Occurrences
    from rdmascope.tally.packing import Packer
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.flow import FlowState
    from rdmascope.transports.bth.sequence.sequence import Sequence
    from rdmascope.wire.opcodes import Transport

ROW_BYTES: i64 = cython.declare(i64, FLOW_ROW.itemsize)
QUEUE_BITS: i64 = cython.declare(i64, 2**TENANT_SHIFT - 1)
_BLANK_ROW = bytes(ROW_BYTES)


def quiet_since(flow: FlowState) -> i64:
    if not flow.connected:
        return max([some.last_ns for some in flow.events.frozen().values()], default=0)
    last_ns: i64 = flow.last_ns if flow.peer is None else max(flow.last_ns, flow.peer.last_ns)
    return last_ns if flow.exchange is None else max(last_ns, flow.exchange.last_ns)


class Archive:
    def __init__(self) -> None:
        self._rows, self._scratch_bytes, self._packer = bytearray(), bytearray(ROW_BYTES), Packer()
        self._scratch: FlowTable = np.frombuffer(self._scratch_bytes, FLOW_ROW)
        self._details: list[bytes] = []
        self._troubles: dict[int, Trouble] = {}

    def __len__(self) -> int:
        return len(self._details)

    def add(self, flow: FlowState) -> i64:
        """Returns its place."""
        sequence: Sequence = flow.sequence
        self._packer.histogram(sequence.sizes)
        self._packer.histogram(sequence.ack_latency)
        self._packer.histogram(sequence.read_first_latency)
        self._packer.histogram(sequence.read_latency)
        self._packer.number(len(flow.by_priority))
        row: FlowPointer = address(self._scratch[0])
        row.priority = Priorities.NO_PRIORITY
        marks: Occurrences
        for marks in flow.by_priority:
            self._packer.occurrences(marks)
            priority: i64 = abs(marks.example) - 1
            row.priority = priority if row.priority in (Priorities.NO_PRIORITY, priority) else Priorities.MIXED
        self._details.append(self._packer.take())
        self._fill(row, flow)
        self._rows += self._scratch_bytes
        if not flow.is_untroubled():
            self._troubles[flow.serial] = _trouble(flow)
        return len(self._details) - 1

    def _fill(self, row: FlowPointer, flow: FlowState) -> i64:
        sequence: Sequence = flow.sequence
        row.serial, row.route, row.queue = flow.serial, flow.route.number, flow.queue & QUEUE_BITS
        row.scope, row.self_addressed = flow.scope, flow.traits & Trait.SELF_ADDRESSED != 0
        row.psns = sequence.skipped_psns + sequence.next_psn - sequence.first_psn if sequence.requests else 0
        row.peer = 0 if flow.peer is None else flow.peer.serial
        row.opener = 0 if not flow.connected else flow.serial if flow.opens else row.peer
        row.exchange = 0 if flow.exchange is None else flow.exchange.serial
        row.paired_by, row.tied, row.doubled, row.quiet_ns = flow.paired_by, flow.tied, flow.doubled, quiet_since(flow)
        row.port, row.fabric, row.transport = flow.port, flow.fabric, flow.transport
        row.packets, row.wire_bytes, row.not_ect = flow.packets, flow.wire_bytes, flow.not_ect
        row.first_frame, row.first_ns = flow.first_frame, flow.first_ns
        row.last_frame, row.last_ns = flow.last_frame, flow.last_ns
        row.responses, row.naks, row.rnr_naks = flow.responses, flow.naks, flow.rnr_naks
        row.response_bytes, row.response_mtu = flow.response_bytes, flow.answers.mtu
        row.sent, row.answers, row.resent = sequence.requests, sequence.responses, sequence.resent
        row.messages, row.payload_bytes, row.mtu = sequence.messages, sequence.payload_bytes, sequence.mtu
        row.acked_bytes, row.largest_acked = sequence.acked_bytes, sequence.largest_acked
        row.ack_samples, row.slowest_ack_ns = sequence.ack_latency.count, sequence.ack_latency.most
        return 0

    def withdraw(self, place: i64) -> FlowPointer:
        """Takes an untroubled flow out. Its row is good until the next call of any method."""
        where = slice(place * ROW_BYTES, (place + 1) * ROW_BYTES)
        self._scratch_bytes[:] = self._rows[where]
        self._rows[where], self._details[place] = _BLANK_ROW, b""
        return address(self._scratch[0])

    def copy(self) -> Any:
        other: Archive = Archive()
        other._rows, other._details, other._troubles = self._rows.copy(), self._details.copy(), self._troubles.copy()
        return other

    def forget(self, before_ns: i64) -> tuple[Any, Any]:
        """Returns the rows that went, and those that stay. Places change."""
        table = np.frombuffer(self._rows, FLOW_ROW)
        stays = table["quiet_ns"] >= before_ns
        self._rows = bytearray(table.view((np.void, ROW_BYTES))[stays].tobytes())
        self._details = [self._details[place] for place in np.flatnonzero(stays).tolist()]
        for serial in table["serial"][~stays].tolist():
            self._troubles.pop(serial, None)
        return table[~stays], table[stays]

    def freeze(self) -> tuple[Any, list[bytes], dict[int, Trouble]]:
        """The rows and details in the order of their serials, and the troubles. Nothing may be added afterwards."""
        table = np.frombuffer(self._rows, FLOW_ROW)
        withdrawn = np.count_nonzero(table["serial"] == 0)
        order = np.roll(np.argsort(table["serial"]), -withdrawn)
        details = [self._details[place] for place in order[: len(order) - withdrawn].tolist()]
        _reorder(table, order, self._scratch)
        return table[: len(details)], details, self._troubles


@cython.cfunc
def _reorder(rows: FlowTable, order: IntArray, scratch: FlowTable) -> i64:
    """In place, as a second table may not fit. Row n comes from `order[n]`, and `order` is used up."""
    first: i64
    for first in range(rows.shape[0]):
        place: i64 = first
        scratch[0] = rows[first]
        while order[place] != first:
            source: i64 = order[place]
            rows[place] = rows[source]
            order[place] = place
            place = source
        rows[place] = scratch[0]
        order[place] = place
    return 0


@cython.cfunc
def _trouble(flow: FlowState) -> Any:
    events, recovery = flow.sequence.frozen_trouble()
    unseen = None
    if flow.unseen_requester is not None:
        unseen = RequestFacts(*flow.unseen_requester.frozen_trouble(), answers=flow.unseen_requester.responses)
    if flow.transport == Transport.DC:  # an initiator spends its PSNs on many targets, so a gap says nothing
        events = {what: some for what, some in events.items() if what not in (Seen.MISSED, Seen.PROBABLY_MISSED)}
    return Trouble(flow.events.frozen(), events, recovery, unseen)
