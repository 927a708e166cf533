"""Kernel: give each packet its flow, its protocol and the places of that protocol's headers."""

import cython
from cython import address

from rdmascope.wire.upper.services import OPENING_PARTS

if not cython.compiled:
    from rdmascope.decode.upper.flows import (
        DATAGRAM,
        FIRST,
        SEND,
        UpperFlowRow,
        UpperFlows,
        address_key,
        exchange,
        payload_of,
        traits,
    )
    from rdmascope.decode.upper.messages import locate_ethernet, locate_network, locate_rpc
    from rdmascope.decode.upper.shapes import has_rpc_private_data, private_start, smb_part
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        prefetch_bytes,
        prefetch_onward,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable, UpperRow, UpperTable
    from rdmascope.wire.upper.services import Part, Service


OPENINGS: Bytes = cython.declare(Bytes, whole(OPENING_PARTS))


def label(flows: UpperFlows, buffer: ByteArray, frames: FrameTable, layers: LayersTable, labels: UpperTable) -> int:
    """Fills rows of zeros in, and returns how many."""
    data: Bytes = whole(buffer)
    labelled: i64 = 0
    index: i64
    with cython.nogil:
        for index in range(frames.shape[0]):
            frame: FrameRow = address(frames[index])
            row: UpperRow = address(labels[index])
            prefetch_bytes(data, frame.offset + 8 * (frame.captured + 16))
            prefetch_onward(address(layers[index]))
            _label_packet(flows, part(data, frame.offset, frame.captured), address(layers[index]), frame.number, row)
            labelled += row.service != 0
    return labelled


@cython.cfunc
@cython.nogil
def _label_packet(flows: UpperFlows, packet: Bytes, found: LayersRow, frame: i64, row: UpperRow) -> i64:
    kind: i64 = traits(packet, found)
    if not kind:
        return 0
    source: i64 = address_key(packet, found, 0)
    destination: i64 = address_key(packet, found, 1)
    if found.mad >= 0:
        _label_handshake(flows, payload_of(packet, found), source, destination, frame, row)
        row.start += found.payload
        return 0
    qpn: i64 = be32(packet, found.bth + 4) & 0xFFFFFF
    own: i64 = flows.find_at(0 if kind & DATAGRAM else source, destination, qpn, frame)
    if kind & DATAGRAM and not (flows.at(own).origin and flows.at(own).known_from <= frame):
        own = flows.find_at(0, source, be32(packet, found.bth + 16) & 0xFFFFFF, frame)
    flow: UpperFlowRow = flows.at(own)
    if not flow.service or frame < flow.known_from:
        return 0
    row.service, row.flow, row.start = flow.service, own, found.payload
    row.peer = flow.peer if frame >= flow.paired_from else 0
    if kind & SEND and kind & FIRST and found.payload_len:
        admin: cython.bint = flow.queue == 1 if flow.queue else 0 < flow.admin_from <= frame
        _label_message(payload_of(packet, found), found.payload_len, admin, row)
    return 0


@cython.cfunc
@cython.nogil
def _label_message(message: Bytes, length: i64, admin: cython.bint, row: UpperRow) -> i64:
    row.part = u8(OPENINGS, row.service)
    if row.service == Service.NVME:
        if length == 16:
            row.part = Part.NVME_COMPLETION
        elif length >= 64 and size_of(message):
            row.part = Part.NVME_FABRICS if u8(message, 0) == 0x7F else Part.NVME_ADMIN if admin else Part.NVME_IO
    elif row.service == Service.RPC:
        locate_rpc(message, row)
    elif row.service == Service.SMB_DIRECT:
        row.part = smb_part(message, length)
        if row.part == Part.SMB_DATA and size_of(message) >= 30 and le32(message, 12) == 24:
            opens: cython.bint = u8(message, 24) == 0xFE and be32(message, 25) == 0x534D4240  # "SMB", and its size
            row.inner, row.inner_part = 24, Part.SMB2 if opens else 0
    elif row.service == Service.IPOIB and size_of(message) >= 4:
        locate_network(message, be16(message, 0), 4, row)
    elif row.service == Service.EOIB:
        locate_ethernet(message, row)
    return 0


@cython.cfunc
@cython.nogil
def _label_handshake(flows: UpperFlows, mad: Bytes, source: i64, destination: i64, frame: i64, row: UpperRow) -> i64:
    """The private data of a REQ, a REP, or a REJ from the application."""
    body: Bytes = part(mad, 24, size_of(mad) - 24)
    if size_of(body) < 36 or u8(mad, 1) != 0x07 or be16(mad, 16) not in (0x10, 0x12, 0x13):
        return 0
    request: cython.bint = be16(mad, 16) == 0x10
    accept: cython.bint = be16(mad, 16) == 0x13
    alias: i64
    if request:
        alias = flows.find_at(destination, source, exchange(be32(body, 0)), frame)
    else:
        alias = flows.find_at(source, destination, exchange(be32(body, 4)), frame)
    flow: UpperFlowRow = flows.at(flows.at(alias).peer)
    if not flow.service or frame < flow.known_from:
        return 0
    row.service = flow.service
    if not (request or accept or be16(body, 10) == 28):
        return 0
    start: i64 = private_start(body) if request else 36 if accept else 84
    row.start = 24 + start
    if flow.service == Service.NVME:
        row.part = Part.NVME_REQUEST if request else Part.NVME_ACCEPT if accept else Part.NVME_REJECT
    elif flow.service == Service.RPC and has_rpc_private_data(body, start):
        row.part = Part.RPC_PRIVATE
    elif flow.service == Service.SDP or (
        flow.service == Service.SRP and start != 176
    ):  # SRP's login has another form under RDMA-CM
        row.part = u8(OPENINGS, flow.service)
    return 0
