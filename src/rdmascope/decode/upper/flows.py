"""Kernel: the table of flows that carry, or may carry, an upper protocol.

A key that is used again gets a new row, and each verdict names the frame that it holds from. So the table answers for
any frame, in any order. Row 0 stands for none.
"""

import ipaddress
from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type
from rdmascope.layout import address_text
from rdmascope.wire.opcodes import OPCODES, RESPONSE_ROLES

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, address, be16, be32, be64, i64, le32, part, u8, whole
    from rdmascope.kernel.rows import LayersRow
    from rdmascope.wire.fabric import Fabric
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
TRAITS: Bytes = cython.declare(Bytes, whole(_TRAITS))
OPENS_A_MESSAGE = np.array([kind & SEND and kind & FIRST for kind in _TRAITS], np.uint8)  # by opcode
NO_SIGN: i64 = cython.declare(i64, 2**63 - 1)
SPREAD: i64 = cython.declare(i64, 0x2545F4914F6CDD1D)
SLOTS: i64 = cython.declare(i64, 2 * MAX_FLOWS)


def traits(packet: Bytes, found: LayersRow) -> i64:
    """Zero unless the packet is RC, UC or UD, and all its transport headers were captured."""
    return u8(TRAITS, u8(packet, found.bth)) if found.bth >= 0 and 0 <= found.payload <= found.limit else 0


def payload_of(packet: Bytes, found: LayersRow) -> Bytes:
    return part(packet, found.payload, min(found.payload_len, found.limit - found.payload))


@cython.cfunc
def _address_word(packet: Bytes, found: LayersRow, destination: i64, low: i64) -> i64:
    if found.lrh >= 0:
        return low * be16(packet, found.lrh + 6 - 4 * destination)
    if found.l16b >= 0:
        high: i64 = u8(packet, found.l16b + 9) >> 4 * destination & 15
        return low * (high << 20 | le32(packet, found.l16b + 4 * destination) & 0xFFFFF)
    if found.ip >= 0:
        return low * be32(packet, found.ip + 12 + 4 * destination)
    at: i64 = max(found.ipv6, found.grh) + 8 + 16 * destination + 8 * low
    return be64(packet, at)


def address_key(packet: Bytes, found: LayersRow, destination: i64) -> i64:
    """A LID, an IP address or a GID, as one number. A GID that holds an IPv4 address is that address."""
    high: i64 = _address_word(packet, found, destination, 0)
    low: i64 = _address_word(packet, found, destination, 1)
    return low & 0xFFFFFFFF if not high and low >> 32 == 0xFFFF else (high * SPREAD + low) & NO_SIGN


def key_of(text: str) -> int:
    """`address_key` of an address as reports write it. Raises ValueError."""
    number = int(text) if text.isdecimal() else int(ipaddress.ip_address(text))
    number &= 0xFFFFFFFF if number >> 32 == 0xFFFF else -1
    return ((number >> 64) * int(SPREAD) + number) & int(NO_SIGN)


def address_of(flow: Any, end: str) -> str:
    """A row's "source" or "destination", as reports write it."""
    high, low = int(flow[f"{end}_high"]), int(flow[f"{end}_low"])
    if flow["fabric"] not in (Fabric.ROCE_V1, Fabric.ROCE_V2):
        return str(low)
    if flow["fabric"] == Fabric.ROCE_V2 and not high and not low >> 32:
        return str(ipaddress.IPv4Address(low))
    return address_text(high.to_bytes(8, "big", signed=True) + low.to_bytes(8, "big", signed=True))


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
        self._index = np.zeros(SLOTS, np.int32)
        self.count = 0
        self.refused = 0

    def at(self, flow: i64) -> UpperFlowRow:
        return address(self._rows[flow])

    def find(self, source: i64, destination: i64, qpn: i64) -> i64:
        return int(self._index[self._slot(source, destination, qpn)]) if self.count else 0

    def find_at(self, source: i64, destination: i64, qpn: i64, frame: i64) -> i64:
        flow: i64 = self.find(source, destination, qpn)
        while flow and self.at(flow).born > frame:
            flow = self.at(flow).previous
        return flow

    def add(self, packet: Bytes, found: LayersRow, to: i64, datagram: cython.bint, qpn: i64, frame: i64) -> i64:
        """A flow towards the packet's destination (`to` is 1) or source (0). Zero if the table is full."""
        if self.count + 1 == self._rows.shape[0]:
            self.refused += 1
            return 0
        self.count += 1
        flow: UpperFlowRow = self.at(self.count)
        flow.source = 0 if datagram else address_key(packet, found, 1 - to)
        flow.destination = address_key(packet, found, to)
        flow.qpn = qpn
        flow.source_high = _address_word(packet, found, 1 - to, 0)
        flow.source_low = _address_word(packet, found, 1 - to, 1)
        flow.destination_high = _address_word(packet, found, to, 0)
        flow.destination_low = _address_word(packet, found, to, 1)
        flow.fabric = found.fabric
        flow.born = frame
        slot: i64 = self._slot(flow.source, flow.destination, qpn)
        flow.previous = self._index[slot]
        self._index[slot] = self.count
        return self.count

    def _slot(self, source: i64, destination: i64, qpn: i64) -> i64:
        slot: i64 = mix(source, destination, qpn) & SLOTS - 1
        while self._index[slot]:
            flow: UpperFlowRow = self.at(self._index[slot])
            if flow.qpn == qpn and flow.destination == destination and flow.source == source:
                break
            slot = slot + 1 & SLOTS - 1
        return slot
