"""Kernel: the table of flows that carry, or may carry, an upper protocol.

A key that is used again gets a new row, and each verdict names the frame that it holds from. So the table answers for
any frame, in any order. Row 0 stands for none.
"""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.identify.address import Address
from rdmascope.kernel.rows import Table, struct_type
from rdmascope.wire.opcodes import OPCODES, RESPONSE_ROLES

if not cython.compiled:
    from rdmascope.identify.table import family_of, host_word
    from rdmascope.kernel.native import Bytes, address, be32, i64, part, spread, u8, whole
    from rdmascope.kernel.rows import LayersRow
    from rdmascope.wire.opcodes import Role, Transport

    UpperFlowRow: TypeAlias = Any

MAX_FLOWS = 131_072
UPPER_FLOW = struct_type(__file__, "UpperFlow")


SEND, WRITE, READ, RESPONSE, FIRST, LAST, DATAGRAM = 1, 2, 4, 8, 16, 32, 64


def _traits_of(code: int) -> int:
    if code not in OPCODES or OPCODES[code].transport not in (Transport.RC, Transport.UC, Transport.UD):
        return 0
    opcode = OPCODES[code]
    role = {Role.SEND: SEND, Role.WRITE: WRITE, Role.READ: READ}.get(opcode.role, 0)
    role |= RESPONSE * (opcode.role in RESPONSE_ROLES)
    return int(role | FIRST * opcode.first | LAST * opcode.last | DATAGRAM * (opcode.transport == Transport.UD))


_TRAITS = bytes([_traits_of(code) for code in range(256)])
TRAITS = whole(_TRAITS)  # by opcode
_OPENS_A_MESSAGE = bytes([kind & SEND > 0 and kind & FIRST > 0 for kind in _TRAITS])
OPENS_A_MESSAGE = whole(_OPENS_A_MESSAGE)
NO_SIGN: i64 = cython.declare(i64, 2**63 - 1)
MAPPED: i64 = cython.declare(i64, 0xFFFF << 32)  # makes a GID of an IPv4 address


def traits(packet: Bytes, found: LayersRow) -> i64:
    """Zero unless the packet is RC, UC or UD, and all its transport headers were captured."""
    return u8(TRAITS, u8(packet, found.bth)) if found.bth >= 0 and 0 <= found.payload <= found.limit else 0


def payload_of(packet: Bytes, found: LayersRow) -> Bytes:
    return part(packet, found.payload, min(found.payload_len, found.limit - found.payload))


def address_key(packet: Bytes, found: LayersRow, destination: i64) -> i64:
    """A LID, an IP address or a GID, as one number. A GID that holds an IPv4 address is that address."""
    if found.ip >= 0 and found.lrh & found.l16b < 0:
        return be32(packet, found.ip + 12 + 4 * destination)
    high: i64 = host_word(packet, found, destination, 0)
    low: i64 = host_word(packet, found, destination, 1)
    return low ^ MAPPED if not high and low >> 32 == 0xFFFF else (spread(high) + low) & NO_SIGN


def key_of(text: str) -> int:
    """`address_key` of an address as a user types it. Raises ValueError."""
    high, low = divmod(Address.parse(text).unmapped.number, 2**64)
    return (int(spread(_signed(high))) + low) & int(NO_SIGN)


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def address_of(flow: Any, end: str) -> Address:
    """A row's "source" or "destination"."""
    return Address.of(int(flow["family"]), int(flow[f"{end}_high"]), int(flow[f"{end}_low"]))


def exchange(communication_id: i64) -> i64:
    """Stands in a key where a QPN would, and equals none."""
    return (communication_id + 1) << 24


def mix(source: i64, destination: i64, value: i64) -> i64:
    mixed: i64 = ((source ^ source >> 30) & 0x3FFFFFFF) * 1_000_003
    mixed += ((destination ^ destination >> 30) & 0x3FFFFFFF) * 7_368_787
    mixed += ((value ^ value >> 30) & 0x3FFFFFFF) * 982_451_653
    return mixed ^ mixed >> 23


class UpperFlows:
    def __init__(self) -> None:
        self.table: Table = np.zeros(MAX_FLOWS, UPPER_FLOW)  # the system gives pages only as they are used
        self._rows = self.table
        self._index = np.zeros(2 * MAX_FLOWS, np.int32)
        self._last_slot = 1023  # the part in use grows with the flows, so that it stays in the cache
        self.count = 0
        self._has_service = False

    def any_has_service(self) -> bool:
        flow: i64 = self.count
        while flow and not self._has_service:
            self._has_service = self.at(flow).service != 0
            flow -= 1
        return self._has_service

    def at(self, flow: i64) -> UpperFlowRow:
        return address(self._rows[flow])

    def find(self, source: i64, destination: i64, qpn: i64) -> i64:
        return self._index[self._slot(source, destination, qpn)] if self.count else 0

    def find_at(self, source: i64, destination: i64, qpn: i64, frame: i64) -> i64:
        flow: i64 = self.find(source, destination, qpn)
        while flow and self.at(flow).born > frame:
            flow = self.at(flow).previous
        return flow

    def add(self, packet: Bytes, found: LayersRow, to: i64, datagram: cython.bint, qpn: i64, frame: i64) -> i64:
        """A flow towards the packet's destination (`to` is 1) or source (0). Zero if the table is full."""
        if self.count + 1 == self._rows.shape[0]:
            return 0
        self.count += 1
        flow: UpperFlowRow = self.at(self.count)
        flow.source = 0 if datagram else address_key(packet, found, 1 - to)
        flow.destination = address_key(packet, found, to)
        flow.qpn = qpn
        flow.source_high = host_word(packet, found, 1 - to, 0)
        flow.source_low = host_word(packet, found, 1 - to, 1)
        flow.destination_high = host_word(packet, found, to, 0)
        flow.destination_low = host_word(packet, found, to, 1)
        flow.fabric = found.fabric
        flow.family = family_of(found)
        flow.born = frame
        slot: i64 = self._slot(flow.source, flow.destination, qpn)
        flow.previous = self._index[slot]
        self._index[slot] = self.count
        if 8 * self.count > self._last_slot and self._last_slot + 1 < self._index.shape[0]:
            self._widen()
        return self.count

    def _widen(self) -> i64:
        at: i64
        for at in range(self._last_slot + 1):
            self._index[at] = 0
        self._last_slot = 2 * self._last_slot + 1
        for at in range(1, self.count + 1):  # in order, so that a key leads to its latest row
            flow: UpperFlowRow = self.at(at)
            self._index[self._slot(flow.source, flow.destination, flow.qpn)] = at
        return 0

    def _slot(self, source: i64, destination: i64, qpn: i64) -> i64:
        slot: i64 = mix(source, destination, qpn) & self._last_slot
        while self._index[slot]:
            flow: UpperFlowRow = self.at(self._index[slot])
            if flow.qpn == qpn and flow.destination == destination and flow.source == source:
                break
            slot = slot + 1 & self._last_slot
        return slot
