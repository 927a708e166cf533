"""Kernel: strict tests of what one message looks like. One pass proves nothing; survey.py asks for several."""

import cython

from rdmascope.wire.upper.gateways import FRAME_ENDS, FRAME_STARTS

if not cython.compiled:
    from rdmascope.decode.upper.messages import ABSENT, locate_ethernet, locate_network, locate_rpc, word
    from rdmascope.kernel.native import Bytes, be16, be32, i64, le16, le32, size_of, u8, whole
    from rdmascope.kernel.rows import UpperRow
    from rdmascope.wire.upper.services import Part, Service

UNCLEAR = 255  # too little was captured to tell

RPC_MAGIC: i64 = cython.declare(i64, 0xF6AB0E18)

_DELIMITERS = bytes([1 if code in FRAME_STARTS else 2 if code in FRAME_ENDS else 0 for code in range(256)])
DELIMITERS: Bytes = cython.declare(Bytes, whole(_DELIMITERS))


def message_shape(
    message: Bytes, length: i64, complete: cython.bint, infiniband: cython.bint, scratch: UpperRow
) -> i64:
    """The Service that a SEND's first packet looks like. It has `length` bytes, and `complete` if no more follow."""
    if size_of(message) < min(length, 40):
        return UNCLEAR
    if length < 16:
        return 0
    if _is_nvme_command(message, length, complete):
        return Service.NVME
    if be32(message, 4) == 1 and 0 < be32(message, 8) <= 0xFFFF:
        shape: i64 = _rpc_shape(message, length, complete, scratch)
        if shape:
            return shape
    if _is_smb_direct(message, length, complete):
        return Service.SMB_DIRECT
    if _is_iser(message, length):
        return Service.ISER
    if _is_srp(message, length):
        return Service.SRP
    if _is_sdp(message, length, complete):
        return Service.SDP
    return Service.IPOIB if infiniband and _is_ipoib(message, length if complete else 0x10004, scratch) else 0


def datagram_shape(message: Bytes, length: i64, scratch: UpperRow) -> i64:
    if size_of(message) < min(length, 44):
        return UNCLEAR
    if length < 32:
        return 0
    if _is_ipoib(message, length, scratch):
        return Service.IPOIB
    if u8(message, 0) >> 4 == 0xC:
        locate_ethernet(message, scratch)
        return Service.EOIB if _is_network_header(message, length, scratch) else 0 if scratch.inner_part else UNCLEAR
    if u8(message, 0) >> 6 != 1 or u8(message, 2) >> 4 or length < 48 or u8(DELIMITERS, u8(message, 15)) != 1:
        return 0
    if size_of(message) < length:
        return UNCLEAR
    return (
        Service.FCOIB
        if u8(DELIMITERS, u8(message, length - 4)) == 2 and not be32(message, length - 4) & 0xFFFFFF
        else 0
    )


@cython.cfunc
@cython.nogil
def _is_nvme_command(message: Bytes, length: i64, complete: cython.bint) -> cython.bint:
    if length < 64 or u8(message, 1) & 0xFC != 0x40 or be32(message, 16) or be32(message, 20):
        return False
    if u8(message, 39) in (0x40, 0x4F):
        return length == 64
    carried: i64 = le32(message, 32) + le32(message, 24)
    if u8(message, 39) != 0x01 or be32(message, 28) or be32(message, 36) >> 8:
        return False
    return length == 64 + carried if complete else length < 64 + carried


@cython.cfunc
@cython.nogil
def _rpc_shape(message: Bytes, length: i64, complete: cython.bint, scratch: UpperRow) -> i64:
    kind: i64 = be32(message, 12)
    if kind > 1:
        return Service.RPC if kind == 4 and length in (20, 28) and 1 <= be32(message, 16) <= 2 else 0
    end: i64 = locate_rpc(message, scratch)
    if kind == 1 and end == length and (scratch.reads or scratch.reply_chunk):
        return Service.RPC
    if scratch.inner_part and word(message, end) == be32(message, 0):
        third: i64 = word(message, end + 8)  # a reply's status, or a call's version
        if (third <= 1) if word(message, end + 4) else (third == 2):
            return Service.RPC
    cut: cython.bint = size_of(message) < length or not complete
    return UNCLEAR if cut and (not end or word(message, end + 8) == ABSENT) else 0


def smb_part(message: Bytes, length: i64) -> i64:
    negotiating: cython.bint = word(message, 0) == 0x00010001
    if negotiating and length == 32 and size_of(message) >= 6 and le16(message, 4) == 0x0100:
        return Part.SMB_RESPONSE
    return Part.SMB_REQUEST if negotiating and length == 20 and 0 < word(message, 16) < ABSENT else Part.SMB_DATA


@cython.cfunc
@cython.nogil
def _is_smb_direct(message: Bytes, length: i64, complete: cython.bint) -> cython.bint:
    if length < 20:
        return False
    if smb_part(message, length) != Part.SMB_DATA:
        return le32(message, length - 4) >= 131_072 and le32(message, length - 8) >= 128
    if not le16(message, 0) or le32(message, 4) > 1:
        return False
    if length == 20:
        return not (le32(message, 8) or le32(message, 12) or le32(message, 16)) and le16(message, 2) > 0
    return le32(message, 12) == 24 and (
        length == 24 + le32(message, 16) if complete else length < 24 + le32(message, 16)
    )


@cython.cfunc
@cython.nogil
def _is_iser(message: Bytes, length: i64) -> cython.bint:
    """A control message, and after it an iSCSI header that states the length."""
    if length < 76 or be32(message, 0) & 0xFFFFFF or u8(message, 0) & 0xF3 != 0x10:
        return False
    opcode: i64 = u8(message, 28) & 0xBF
    final: cython.bint = u8(message, 29) >= 0x80 or opcode & 0x1F in (1, 3, 4, 5)
    stated: i64 = 76 + 4 * u8(message, 32) + (be32(message, 32) & 0xFFFFFF)
    return final and (opcode <= 6 or 0x20 <= opcode <= 0x26 or opcode in (0x32, 0x3F)) and length <= stated + 3


@cython.cfunc
@cython.nogil
def _is_srp(message: Bytes, length: i64) -> cython.bint:
    if length < 36 or be16(message, 2):
        return False
    if u8(message, 0) == 0xC1:
        added: i64 = be32(message, 28) + be32(message, 32)
        return not be16(message, 16) and 0 < be32(message, 4) <= 0xFFFF and 36 + added <= length <= 44 + added
    if u8(message, 0) != 0x02 or length < 48 or u8(message, 4) or be32(message, 16) or u8(message, 28):
        return False
    return u8(message, 5) in (0x01, 0x02, 0x10, 0x20, 0x30) or (u8(message, 5) == 0 and length == 48)


@cython.cfunc
@cython.nogil
def _is_sdp(message: Bytes, length: i64, complete: cython.bint) -> cython.bint:
    if not complete or be32(message, 4) != length or u8(message, 1) > 7 or not be16(message, 2):
        return False
    return u8(message, 0) >= 0xFD or 2 <= u8(message, 0) <= 14


@cython.cfunc
@cython.nogil
def _is_ipoib(message: Bytes, room: i64, scratch: UpperRow) -> cython.bint:
    if be16(message, 2):
        return False
    locate_network(message, be16(message, 0), 4, scratch)
    return _is_network_header(message, room, scratch)


@cython.cfunc
@cython.nogil
def _is_network_header(message: Bytes, room: i64, row: UpperRow) -> cython.bint:
    at: i64 = row.inner
    if not row.inner_part or at + 20 > size_of(message):
        return False
    if row.inner_part == Part.IPV6:
        return u8(message, at) >> 4 == 6 and 0 < be16(message, at + 4) <= room - at - 40
    if row.inner_part != Part.IPV4:
        return be32(message, at) in (0x00200800, 0x00010800) and be16(message, at + 4) in (0x1404, 0x0604)
    end: i64 = at + 4 * (u8(message, at) & 15)
    if u8(message, at) >> 4 != 4 or not at + 20 <= end <= size_of(message) or at + be16(message, at + 2) > room:
        return False
    total: i64 = 0
    while at < end:
        total += be16(message, at)
        at += 2
    return total % 0xFFFF == 0


def is_admin_command(command: Bytes) -> cython.bint:
    """Whether no I/O queue could have carried it. Opcodes overlap: 2 is both Read and Get Log Page."""
    if size_of(command) < 8:
        return False
    opcode: i64 = u8(command, 0)
    if opcode == 0x7F:
        connecting: cython.bint = u8(command, 4) == 1 and size_of(command) >= 44
        return le16(command, 42) == 0 if connecting else u8(command, 4) in (0, 4)
    if opcode in (0x06, 0x0A, 0x18):
        return True
    if le32(command, 4) in (0, ABSENT - 1):
        return opcode != 0
    # A Read's length is a whole number of blocks.
    if opcode != 0x02 or size_of(command) < 50 or u8(command, 39) >> 4 != 4:
        return False
    size: i64 = le32(command, 32) & 0xFFFFFF
    return size == 4 * (le16(command, 42) + 1) and size < 512 * (le16(command, 48) + 1)


def private_start(request: Bytes) -> i64:
    """Where the application's data starts in a CM REQ: RDMA-CM puts its addresses first."""
    return 176 if be32(request, 8) == 0 and u8(request, 12) == 1 else 140


def has_rpc_private_data(message: Bytes, at: i64) -> cython.bint:
    return word(message, at) == RPC_MAGIC


def requested_service(request: Bytes, infiniband: cython.bint) -> i64:
    """The Service that a CM REQ's service ID names. Its first 36 bytes were captured."""
    high: i64 = be32(request, 8)
    space: i64 = be16(request, 12)
    port: i64 = be16(request, 14)
    # RFC 4755 gives IPoIB the first byte 0x01, and Linux uses 0x10. The QPN of the interface follows.
    if infiniband and high in (0x10000000, 0x01000000) and space <= 0xFF:
        return Service.IPOIB
    if high or space not in (0x0001, 0x0106):
        return 0
    if space == 0x0001:
        return Service.SDP
    if port == 20049 or has_rpc_private_data(request, 176):
        return Service.RPC
    if port == 4420:
        # Any program may listen there; NVMe's states a queue size.
        return Service.NVME if size_of(request) < 184 or be32(request, 180) else 0
    return Service.ISER if port == 3260 else Service.SMB_DIRECT if port in (445, 5445) else 0


def is_srp_login(request: Bytes) -> cython.bint:
    """SRP's service ID is the target's own choice, so only the private data can tell."""
    at: i64 = private_start(request)
    if size_of(request) < at + 28:
        return False
    if at == 176:
        return (
            be16(request, at + 8) in (2, 4, 6, 14)
            and not u8(request, at + 11)
            and 64 <= be32(request, at + 12) < 1 << 17
        )
    return not be32(request, at) and 64 <= be32(request, at + 16) < 1 << 17 and be16(request, at + 24) in (2, 4, 6, 14)
