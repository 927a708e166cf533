"""Kernel: count the RDMA packets that no rule follows, by the reason."""

from enum import IntEnum

import cython
from cython import address

from rdmascope.wire.fabric import Fabric, Note, Status
from rdmascope.wire.opcodes import MRC_OPCODES, OPCODES, Role, Transport
from rdmascope.wire.transport import ULTRA_ETHERNET_PORT, ULTRA_ETHERNET_PROTOCOL

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, address, be16, i64, part, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.tally.tally import Ledger


class Unjudged(IntEnum):
    CUT = 1  # before the end of its BTH, its AETH or its MAD header
    NO_TRANSPORT = 2  # a raw packet, or Omni-Path 8B or 10B
    VENDOR = 3
    MRC = 4
    RD = 5
    DC_CONNECT = 6
    ULTRA_ETHERNET = 7  # the only ones that the walk does not take for RDMA


CUT: i64 = cython.declare(i64, Unjudged.CUT)
NO_TRANSPORT: i64 = cython.declare(i64, Unjudged.NO_TRANSPORT)
VENDOR: i64 = cython.declare(i64, Unjudged.VENDOR)
MRC: i64 = cython.declare(i64, Unjudged.MRC)
RD: i64 = cython.declare(i64, Unjudged.RD)
DC_CONNECT: i64 = cython.declare(i64, Unjudged.DC_CONNECT)
ULTRA_ETHERNET: i64 = cython.declare(i64, Unjudged.ULTRA_ETHERNET)
FLAWED: i64 = cython.declare(i64, Note.FLAWED)
SNAPPED: i64 = cython.declare(i64, Status.SNAPPED)
ROCE_V2: i64 = cython.declare(i64, Fabric.ROCE_V2)
ACK: i64 = cython.declare(i64, Role.ACK)
RESYNC: i64 = cython.declare(i64, Role.RESYNC)
TRANSPORT_RD: i64 = cython.declare(i64, Transport.RD)
UET_PORT: i64 = cython.declare(i64, ULTRA_ETHERNET_PORT)
UET_PROTOCOL: i64 = cython.declare(i64, ULTRA_ETHERNET_PROTOCOL)

_ROLES = bytes([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
ROLES: Bytes = cython.declare(Bytes, whole(_ROLES))
_IS_MRC = bytes([code in MRC_OPCODES for code in range(256)])
IS_MRC: Bytes = cython.declare(Bytes, whole(_IS_MRC))


def count(
    buffer: ByteArray, frames: FrameTable, layers: LayersTable, opcodes: ByteArray, notes: ByteArray, ledger: Ledger
) -> None:
    """Adds to the ledger by `Unjudged`. Each piece of evidence has its first opcode as the example."""
    data: Bytes = whole(buffer)
    codes: Bytes = whole(opcodes)
    noted: Bytes = whole(notes)
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            note: i64 = u8(noted, row)
            if u8(codes, row) >> 5 < TRANSPORT_RD and not note & FLAWED:  # sound RC or UC
                continue
            frame: FrameRow = address(frames[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            found: LayersRow = address(layers[row])
            reason: i64 = _reason(packet, found) if note else ULTRA_ETHERNET * _is_ultra_ethernet(packet, found)
            if reason:
                ledger.add(reason, frame.number, frame.time_ns, 0, 0, u8(codes, row))


@cython.cfunc
@cython.nogil
def _reason(packet: Bytes, found: LayersRow) -> i64:
    if found.mad >= 0:
        return CUT if found.mad + 24 > size_of(packet) else 0
    if found.bth < 0:
        return CUT if found.status == SNAPPED and found.payload < 0 else NO_TRANSPORT
    if found.bth + 12 > size_of(packet):
        return CUT
    opcode: i64 = u8(packet, found.bth)
    role: i64 = u8(ROLES, opcode)
    if not role:
        return MRC if u8(IS_MRC, opcode) and found.fabric == ROCE_V2 else VENDOR
    if found.payload > size_of(packet) and (role == ACK or (opcode >> 5 == TRANSPORT_RD and found.dc < 0)):
        return CUT
    if found.dc >= 0:
        return CUT if found.payload > size_of(packet) else DC_CONNECT if role == RESYNC else 0
    return RD if opcode >> 5 == TRANSPORT_RD else 0


@cython.cfunc
@cython.nogil
def _is_ultra_ethernet(packet: Bytes, found: LayersRow) -> cython.bint:
    if found.udp >= 0:
        return found.udp + 4 <= size_of(packet) and be16(packet, found.udp + 2) == UET_PORT
    protocol_at: i64 = found.ip + 9 if found.ip >= 0 else found.ipv6 + 6 if found.ipv6 >= 0 else size_of(packet)
    return protocol_at < size_of(packet) and u8(packet, protocol_at) == UET_PROTOCOL
