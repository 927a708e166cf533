"""Kernel: what a request and its reply say, read into a `Call` (records.pxd)."""

from typing import Any, TypeAlias

import cython

from rdmascope.kernel.rows import struct_type
from rdmascope.wire.upper import nfs, nvme

if not cython.compiled:
    from rdmascope.decode.upper.messages import ABSENT, past_opaque, word, wrapping
    from rdmascope.kernel.native import Bytes, i64, le16, le32, size_of, u8, whole, wrapped
    from rdmascope.kernel.rows import UpperRow
    from rdmascope.topics.calls.states import Layer
    from rdmascope.wire.upper.services import Part

    CallRow: TypeAlias = Any

CALL = struct_type(__file__, "Call")

# An operation packs, from the top: this mark for NVMe; a compound's main operation (8 bits); the procedure or opcode
# (16); the program's version (4); the program, or NVMe's Part (32). An RPC call whose header was cut off is zero.
NVME_MARK = 1 << 60
SMB_MARK = 1 << 61  # its command stands where a procedure would
PUT_OFF = 1 << 52  # an SMB2 call that waits for another client or for a pipe

AS_NVME: i64 = cython.declare(i64, NVME_MARK)
NFS: i64 = cython.declare(i64, nfs.PROGRAM)
_NAMES_BLOCKS = bytes([code in nvme.BLOCK_OPCODES for code in range(256)])
NAMES_BLOCKS: Bytes = cython.declare(Bytes, whole(_NAMES_BLOCKS))


def clear(call: CallRow) -> i64:
    call.status = call.size = call.namespace = call.position = call.blocks = call.credits = -1
    call.response_frame = call.response_ns = call.operation = call.moved = call.reads = call.writes = 0
    call.first_data_frame = call.last_data_frame = call.regions = call.wrapping = 0
    call.call_region = call.reply_region = call.call_psn = call.doubtful = 0
    return 0


def layered(layer: i64, code: i64) -> i64:
    return layer << 32 | code


def read_command(call: CallRow, command: Bytes, kind: i64) -> i64:
    """Its first eight bytes were captured."""
    opcode: i64 = u8(command, 4 if kind == Part.NVME_FABRICS else 0)
    call.operation = AS_NVME | opcode << 36 | kind
    if kind != Part.NVME_FABRICS:
        call.namespace = le32(command, 4)
    if size_of(command) >= 36:
        call.size = le32(command, 32) & 0xFFFFFF
    if kind == Part.NVME_IO and u8(NAMES_BLOCKS, opcode) and size_of(command) >= 50:
        call.position = wrapped(le32(command, 44) << 32 | le32(command, 40))
        call.blocks = le16(command, 48) + 1
    return 0


def read_rpc_call(call: CallRow, message: Bytes, row: UpperRow) -> i64:
    program: i64 = word(message, row.inner + 12)
    version: i64 = word(message, row.inner + 16)
    procedure: i64 = word(message, row.inner + 20)
    if procedure == ABSENT:
        return 0
    main: i64 = word(message, row.body) if row.body_part == Part.NFS4_OPERATION else 0
    call.operation = (
        (main if main <= 0xFF else 0) << 52 | min(procedure, 0xFFFF) << 36 | min(version, 15) << 32 | program
    )
    call.wrapping = wrapping(message, row.inner)
    offset: i64 = 0
    count: i64 = 8
    if main in (25, 38, 68):  # READ, WRITE, READ_PLUS
        offset, count = row.body + 20, 12 if main == 38 else 8
    elif program == NFS and version == 3 and procedure in (6, 7):
        offset = past_opaque(message, row.body) if row.body else ABSENT
    elif main or not (program == NFS and version == 4 and procedure == 1):
        call.size = 0
    if offset and word(message, offset + count) != ABSENT:
        call.position = wrapped(word(message, offset) << 32 | word(message, offset + 4))
        call.size = word(message, offset + count)
    return 0


def read_rpc_reply(call: CallRow, message: Bytes, row: UpperRow) -> i64:
    outcome: i64 = word(message, row.body) if row.body else ABSENT
    layer: i64 = Layer.ACCEPT if outcome else 0
    if word(message, row.inner + 8) == 1:
        layer, outcome = Layer.DENIAL, word(message, row.inner + 12)
    elif not outcome and not call.operation:
        outcome = ABSENT
    elif not outcome and call.operation & ABSENT - 1 == NFS and call.operation >> 36 & 0xFFFF:
        outcome = word(message, row.body + 4 + call.wrapping)
    if outcome != ABSENT:
        call.status = layered(layer, outcome)
    return 0
