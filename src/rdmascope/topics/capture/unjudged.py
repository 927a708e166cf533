"""Kernel: count the RDMA packets that no rule follows, by the reason."""

import cython
from cython import address

from rdmascope.wire.opcodes import MRC_OPCODES, OPCODES
from rdmascope.wire.transport import ULTRA_ETHERNET_PORT, ULTRA_ETHERNET_PROTOCOL

if not cython.compiled:
    from rdmascope.facts.capture import Unjudged
    from rdmascope.kernel.native import ByteArray, Bytes, address, be16, i64, part, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.tally.events import EventCounts
    from rdmascope.wire.fabric import Fabric, Note, Status
    from rdmascope.wire.opcodes import Role, Transport


UET_PORT: i64 = cython.declare(i64, ULTRA_ETHERNET_PORT)
UET_PROTOCOL: i64 = cython.declare(i64, ULTRA_ETHERNET_PROTOCOL)

_ROLES = bytes([OPCODES[code].role if code in OPCODES else 0 for code in range(256)])
ROLES: Bytes = cython.declare(Bytes, whole(_ROLES))
_IS_MRC = bytes([code in MRC_OPCODES for code in range(256)])
IS_MRC: Bytes = cython.declare(Bytes, whole(_IS_MRC))


def count(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    opcodes: ByteArray,
    notes: ByteArray,
    events: EventCounts,
) -> None:
    """Adds to `events` by `Unjudged`. Each piece of evidence has its first opcode as the example."""
    data: Bytes = whole(buffer)
    codes: Bytes = whole(opcodes)
    noted: Bytes = whole(notes)
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            note: i64 = u8(noted, row)
            if u8(codes, row) >> 5 < Transport.RD and not note & Note.FLAWED:  # sound RC or UC
                continue
            if note & Note.FABRIC == Fabric.IWARP:
                continue
            frame: FrameRow = address(frames[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            found: LayersRow = address(layers[row])
            reason: i64 = (
                _reason(packet, found) if note else Unjudged.ULTRA_ETHERNET * _is_ultra_ethernet(packet, found)
            )
            if reason:
                events.add(reason, frame.number, frame.time_ns, 0, 0, u8(codes, row))


@cython.cfunc
@cython.nogil
def _reason(packet: Bytes, found: LayersRow) -> i64:
    if found.mad >= 0:
        return Unjudged.CUT if found.mad + 24 > size_of(packet) else 0
    if found.bth < 0:
        return Unjudged.CUT if found.status == Status.SNAPPED and found.payload < 0 else Unjudged.NO_TRANSPORT
    if found.bth + 12 > size_of(packet):
        return Unjudged.CUT
    opcode: i64 = u8(packet, found.bth)
    role: i64 = u8(ROLES, opcode)
    if not role:
        return Unjudged.MRC if u8(IS_MRC, opcode) and found.fabric == Fabric.ROCE_V2 else Unjudged.VENDOR
    if found.payload > size_of(packet) and (role == Role.ACK or (opcode >> 5 == Transport.RD and found.dc < 0)):
        return Unjudged.CUT
    if found.dc >= 0:
        return Unjudged.CUT if found.payload > size_of(packet) else Unjudged.DC_CONNECT if role == Role.RESYNC else 0
    return Unjudged.RD if opcode >> 5 == Transport.RD else 0


@cython.cfunc
@cython.nogil
def _is_ultra_ethernet(packet: Bytes, found: LayersRow) -> cython.bint:
    if found.udp >= 0:
        return found.udp + 4 <= size_of(packet) and be16(packet, found.udp + 2) == UET_PORT
    protocol_at: i64 = found.ip + 9 if found.ip >= 0 else found.ipv6 + 6 if found.ipv6 >= 0 else size_of(packet)
    return protocol_at < size_of(packet) and u8(packet, protocol_at) == UET_PROTOCOL
