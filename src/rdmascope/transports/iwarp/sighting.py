"""Kernel: tell iWARP (RFC 5044, RFC 5041, RFC 5040) from other TCP, so that its user hears that it is not decoded."""

import cython
from cython import address

if not cython.compiled:
    from rdmascope.kernel.native import ByteArray, Bytes, address, be16, be32, i64, part, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable

_GREETINGS = b"MPA ID Req FrameMPA ID Rep Frame"
GREETINGS: Bytes = cython.declare(Bytes, whole(_GREETINGS))


def sightings(buffer: ByteArray, frames: FrameTable, layers: LayersTable) -> list[tuple[int, int, bool]]:
    """Of each segment that looks like iWARP: its frame, a number for its connection, and whether it greets."""
    data: Bytes = whole(buffer)
    seen = []
    row: i64
    for row in range(frames.shape[0]):
        found: LayersRow = address(layers[row])
        if found.tcp < 0:
            continue
        frame: FrameRow = address(frames[row])
        packet: Bytes = part(data, frame.offset, frame.captured)
        if found.tcp + 20 > size_of(packet):
            continue
        start: i64 = found.tcp + 4 * (u8(packet, found.tcp + 12) >> 4)
        end: i64 = found.ip + be16(packet, found.ip + 2) if found.ip >= 0 else found.ipv6 + 40
        if found.ip < 0:
            end += be16(packet, found.ipv6 + 4)
        segment: Bytes = part(packet, start, min(end, size_of(packet)) - start)
        if size_of(segment) >= 16:
            greeting: cython.bint = _greets(segment, 0) or _greets(segment, 16)
            if greeting or _is_one_pdu(segment, end - start):
                ports: i64 = be16(packet, found.tcp) ^ be16(packet, found.tcp + 2)
                seen.append((int(frame.number), ports, greeting))
    return seen


@cython.cfunc
def _greets(segment: Bytes, which: i64) -> cython.bint:
    at: i64 = 0
    while at < 16 and u8(segment, at) == u8(GREETINGS, which + at):
        at += 1
    return at == 16


@cython.cfunc
def _is_one_pdu(segment: Bytes, length: i64) -> cython.bint:
    """The stated length, padding and CRC fill the segment, and DDP and RDMAP are of version 1 and agree."""
    if (be16(segment, 0) + 5 & -4) + 4 != length or be16(segment, 2) & 0x3FF0 != 0x0140:
        return False
    opcode: i64 = u8(segment, 3) & 15
    if u8(segment, 2) & 0x80:
        return opcode in (0, 2)  # WRITE and READ response are the tagged ones
    return opcode not in (0, 2) and be32(segment, 8) <= 3
