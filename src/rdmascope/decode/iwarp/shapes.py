"""Kernel: whether some bytes can be the start of an MPA request, an MPA reply or an FPDU."""

import cython

from rdmascope.wire import iwarp

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import PduKind
    from rdmascope.kernel.native import Bytes, be16, be32, be64, i64, rest, size_of, u8, whole
    from rdmascope.wire.iwarp import Mpa

KEYS: Bytes = cython.declare(Bytes, whole(iwarp.REQUEST_KEY))
REPLY: Bytes = cython.declare(Bytes, whole(iwarp.REPLY_KEY))
QUEUES: Bytes = cython.declare(Bytes, whole(iwarp.QUEUES))
TAGGED: i64 = cython.declare(i64, iwarp.TAGGED)


def greeting_kind(start: Bytes) -> i64:
    """A `PduKind`, or zero."""
    if size_of(start) < 16 or be64(start, 0) != be64(KEYS, 0):
        return 0
    second: i64 = be64(start, 8)
    return PduKind.REQUEST if second == be64(KEYS, 8) else PduKind.REPLY if second == be64(REPLY, 8) else 0


def fpdu_size(start: Bytes) -> i64:
    """With its padding and CRC. Zero unless the versions, reserved bits, opcode, queue and length agree."""
    if size_of(start) < 4 or be16(start, 2) & 0x3FF0 != 0x0140:
        return 0
    queue: i64 = u8(QUEUES, u8(start, 3) & 15)
    length: i64 = be16(start, 0) + 2
    if u8(start, 2) & 0x80:
        if queue != TAGGED or length < Mpa.TAGGED_SIZE:
            return 0
    elif queue >= TAGGED or length < Mpa.UNTAGGED_SIZE or (size_of(start) >= 12 and be32(start, 8) != queue):
        return 0
    return (length + 3 & -4) + 4


def next_fpdu(data: Bytes, at: i64) -> i64:
    """The first place from `at` on where a whole FPDU header may stand, or else the end."""
    while at + Mpa.TAGGED_SIZE <= size_of(data):
        if be16(data, at + 2) & 0x3FF0 == 0x0140 and fpdu_size(rest(data, at)):
            return at
        at += 1
    return size_of(data)
