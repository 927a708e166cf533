"""Kernel: give each packet its half, its protocol and the places of that protocol's headers."""

import cython
from cython import address

from rdmascope.wire.upper.services import Part, Service

if not cython.compiled:
    from rdmascope.decode.upper.flows import (
        DATAGRAM,
        FIRST,
        SEND,
        HalfRow,
        Halves,
        address_key,
        exchange,
        payload_of,
        traits,
    )
    from rdmascope.decode.upper.messages import locate_ethernet, locate_network, locate_rpc
    from rdmascope.decode.upper.shapes import has_rpc_private_data, private_start, smb_part
    from rdmascope.kernel.native import ByteArray, Bytes, address, be16, be32, i64, part, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable, UpperRow, UpperTable

NVME: i64 = cython.declare(i64, Service.NVME)
RPC: i64 = cython.declare(i64, Service.RPC)
SMB_DIRECT: i64 = cython.declare(i64, Service.SMB_DIRECT)
SRP: i64 = cython.declare(i64, Service.SRP)
SDP: i64 = cython.declare(i64, Service.SDP)
IPOIB: i64 = cython.declare(i64, Service.IPOIB)
EOIB: i64 = cython.declare(i64, Service.EOIB)

NVME_REQUEST: i64 = cython.declare(i64, Part.NVME_REQUEST)
NVME_ACCEPT: i64 = cython.declare(i64, Part.NVME_ACCEPT)
NVME_REJECT: i64 = cython.declare(i64, Part.NVME_REJECT)
NVME_ADMIN: i64 = cython.declare(i64, Part.NVME_ADMIN)
NVME_IO: i64 = cython.declare(i64, Part.NVME_IO)
NVME_FABRICS: i64 = cython.declare(i64, Part.NVME_FABRICS)
NVME_COMPLETION: i64 = cython.declare(i64, Part.NVME_COMPLETION)
RPC_PRIVATE: i64 = cython.declare(i64, Part.RPC_PRIVATE)

# The Part that opens every message of a Service, where there is only one.
_OPENINGS = bytes([Part.RPC_TRANSPORT if one == Service.RPC else Part.__members__.get(one.name, 0) for one in Service])
OPENINGS: Bytes = cython.declare(Bytes, whole(_OPENINGS))


def label(halves: Halves, buffer: ByteArray, frames: FrameTable, layers: LayersTable, labels: UpperTable) -> int:
    """Fills rows of zeros in, and returns how many."""
    data: Bytes = whole(buffer)
    labelled: i64 = 0
    index: i64
    for index in range(frames.shape[0]):
        frame: FrameRow = address(frames[index])
        found: LayersRow = address(layers[index])
        row: UpperRow = address(labels[index])
        packet: Bytes = part(data, frame.offset, frame.captured)
        kind: i64 = traits(packet, found)
        if not kind:
            continue
        source: i64 = address_key(packet, found, 0)
        destination: i64 = address_key(packet, found, 1)
        qpn: i64 = be32(packet, found.bth + 4) & 0xFFFFFF
        if found.mad >= 0:
            _label_handshake(halves, payload_of(packet, found), source, destination, frame.number, row)
            row.start += found.payload
        else:
            own: i64 = halves.find_at(0 if kind & DATAGRAM else source, destination, qpn, frame.number)
            if kind & DATAGRAM and not (halves.at(own).origin and halves.at(own).known_from <= frame.number):
                own = halves.find_at(0, source, be32(packet, found.bth + 16) & 0xFFFFFF, frame.number)
            half: HalfRow = halves.at(own)
            if not half.service or frame.number < half.known_from:
                continue
            row.service, row.half, row.start = half.service, own, found.payload
            row.peer = half.peer if frame.number >= half.paired_from else 0
            if kind & SEND and kind & FIRST and found.payload_len:
                admin: cython.bint = half.queue == 1 if half.queue else 0 < half.admin_from <= frame.number
                _label_message(payload_of(packet, found), found.payload_len, admin, row)
        labelled += row.service != 0
    return labelled


@cython.cfunc
def _label_message(message: Bytes, length: i64, admin: cython.bint, row: UpperRow) -> i64:
    row.part = u8(OPENINGS, row.service)
    if row.service == NVME:
        if length == 16:
            row.part = NVME_COMPLETION
        elif length >= 64 and size_of(message):
            row.part = NVME_FABRICS if u8(message, 0) == 0x7F else NVME_ADMIN if admin else NVME_IO
    elif row.service == RPC:
        locate_rpc(message, row)
    elif row.service == SMB_DIRECT:
        row.part = smb_part(message, length)
    elif row.service == IPOIB and size_of(message) >= 4:
        locate_network(message, be16(message, 0), 4, row)
    elif row.service == EOIB:
        locate_ethernet(message, row)
    return 0


@cython.cfunc
def _label_handshake(halves: Halves, mad: Bytes, source: i64, destination: i64, frame: i64, row: UpperRow) -> i64:
    """The private data of a REQ, a REP, or a REJ from the application."""
    body: Bytes = part(mad, 24, size_of(mad) - 24)
    if size_of(body) < 36 or u8(mad, 1) != 0x07 or be16(mad, 16) not in (0x10, 0x12, 0x13):
        return 0
    request: cython.bint = be16(mad, 16) == 0x10
    accept: cython.bint = be16(mad, 16) == 0x13
    alias: i64
    if request:
        alias = halves.find_at(destination, source, exchange(be32(body, 0)), frame)
    else:
        alias = halves.find_at(source, destination, exchange(be32(body, 4)), frame)
    half: HalfRow = halves.at(halves.at(alias).peer)
    if not half.service or frame < half.known_from:
        return 0
    row.service = half.service
    if not (request or accept or be16(body, 10) == 28):
        return 0
    start: i64 = private_start(body) if request else 36 if accept else 84
    row.start = 24 + start
    if half.service == NVME:
        row.part = NVME_REQUEST if request else NVME_ACCEPT if accept else NVME_REJECT
    elif half.service == RPC and has_rpc_private_data(body, start):
        row.part = RPC_PRIVATE
    elif half.service == SDP or (half.service == SRP and start != 176):  # SRP's login has another form under RDMA-CM
        row.part = u8(OPENINGS, half.service)
    return 0
