"""Kernel: where the headers inside one message stand. Each function stops quietly where the captured bytes end."""

import cython

from rdmascope.wire.upper import nfs

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, be16, be32, i64, size_of, u8
    from rdmascope.kernel.rows import UpperRow
    from rdmascope.wire.upper.services import Part

ABSENT = 2**32  # no word has this value, and an offset that adds it is past any message
SEALED = 2**24

NFS: i64 = cython.declare(i64, nfs.PROGRAM)


def word(message: Bytes, at: i64) -> i64:
    return be32(message, at) if at + 4 <= size_of(message) else ABSENT


def past_opaque(message: Bytes, at: i64) -> i64:
    """XDR's counted bytes, padded to whole words."""
    return at + 4 + (word(message, at) + 3 & -4)


def locate_rpc(message: Bytes, row: UpperRow) -> i64:
    """Returns where the chunk lists end, or zero if they are cut off, broken or absent."""
    row.reads = row.writes = row.write_chunk = row.reply_chunk = row.listed = 0
    row.inner_part = row.inner = row.body_part = row.body = 0
    if word(message, 4) != 1 or word(message, 12) > 1:
        return 0
    at: i64 = 16
    while word(message, at) == 1:
        row.reads += 1
        at += 24
    if word(message, at):
        return 0
    at += 4
    while word(message, at) == 1:
        if not row.writes:
            row.write_chunk = at + 4
        row.writes += 1
        at += 8 + 16 * word(message, at + 4)
    if word(message, at) or word(message, at + 4) > 1:
        return 0
    at += 8
    if word(message, at - 4):
        row.reply_chunk = at
        at += 4 + 16 * word(message, at)
    row.listed = 1
    if word(message, 12) == 0:
        locate_rpc_body(message, at, row)
    return at


def locate_rpc_body(message: Bytes, at: i64, row: UpperRow) -> i64:
    """`body` becomes a call's arguments, a compound's main operation, or a reply's outcome."""
    row.inner_part = row.inner = row.body_part = row.body = 0
    direction: i64 = word(message, at + 4)
    if direction > 1:
        return 0
    row.inner, row.inner_part = at, Part.RPC_REPLY if direction else Part.RPC_CALL
    body: i64 = ABSENT
    kind: i64 = 0
    if direction == 0:
        body = past_opaque(message, past_opaque(message, at + 28) + 4) + wrapping(message, at)
        if word(message, at + 12) == NFS and word(message, at + 16) == 4 and word(message, at + 20) == 1:
            body, kind = _main_operation(message, body), Part.NFS4_OPERATION
    elif word(message, at + 8) == 0:
        body, kind = past_opaque(message, at + 16), Part.RPC_ACCEPTED
    if body + 4 <= size_of(message):
        row.body, row.body_part = body, kind
    return 0


def wrapping(message: Bytes, call: i64) -> i64:
    """The bytes that RPCSEC_GSS puts before a call's arguments and its results. SEALED where they cannot be read."""
    if word(message, call + 24) != 6:
        return 0
    protection: i64 = word(message, call + 44)
    return SEALED if word(message, call + 36) or protection > 2 else 8 if protection == 2 else 0


@cython.cfunc
@cython.nogil
def _main_operation(message: Bytes, compound: i64) -> i64:
    at: i64 = past_opaque(message, compound) + 8
    left: i64 = word(message, at - 4)
    while left > 1:
        operation: i64 = word(message, at)
        if operation == 53:  # SEQUENCE
            at += 36
        elif operation == 22:  # PUTFH
            at = past_opaque(message, at + 4)
        elif operation == 9:  # GETATTR, which goes before a CLOSE
            at += 8 + 4 * word(message, at + 4)
        elif operation in (10, 23, 24, 31, 32):  # GETFH, and the other ways to choose a file
            at += 4
        else:
            break
        left -= 1
    return at if left else ABSENT


def locate_network(message: Bytes, kind: i64, at: i64, row: UpperRow) -> i64:
    """What an EtherType announces."""
    row.inner = at
    row.inner_part = Part.IPV4 if kind == 0x0800 else Part.IPV6 if kind == 0x86DD else Part.ARP if kind == 0x0806 else 0
    protocol: i64 = 0
    if kind == 0x0800 and at + 10 <= size_of(message):
        if 0x45 <= u8(message, at) <= 0x4F and not be16(message, at + 6) & 0x1FFF:
            protocol = u8(message, at + 9)
            at += 4 * (u8(message, at) & 15)
    elif kind == 0x86DD and at + 7 <= size_of(message):
        protocol = u8(message, at + 6)
        at += 40
        while protocol in (0, 43, 60) and at + 2 <= size_of(message):  # hop-by-hop, routing, destination options
            protocol = u8(message, at)
            at += 8 + 8 * u8(message, at + 1)
    row.body = at
    row.body_part = Part.TCP if protocol == 6 else Part.UDP if protocol == 17 else 0
    return 0


def locate_ethernet(message: Bytes, row: UpperRow) -> i64:
    """After an EoIB header. Only a frame's first segment opens with one."""
    row.inner_part = 0
    if size_of(message) < 18 or u8(message, 1) & 0x1F:
        return 0
    row.ethernet = 4
    at: i64 = 22 if be16(message, 16) == 0x8100 and size_of(message) >= 22 else 18
    return locate_network(message, be16(message, at - 2), at, row)
