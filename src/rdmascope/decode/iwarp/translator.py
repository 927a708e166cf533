"""Kernel: write RDMAP's messages as the RoCE packets that would carry them, for the upper protocols to read.

Those protocols see the same verbs on either transport, so one decoder serves both. A connection's QP number, both ways,
is the TCP port of its initiator.
"""

from __future__ import annotations

import struct
from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import FRAME
from rdmascope.wire.numbers import ROCE_PORT

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.decode.iwarp.rows import PduKind, PduRow, PduTable, SegmentRow, SegmentTable, copy_of, span_of
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        address,
        be32,
        i64,
        part,
        put8,
        put_be16,
        put_bytes,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.iwarp import Mpa, Rdmap, TcpFlag

GENERATION = 131_072  # lanes; as in recogniser.py
MOST_READS = 256
SERVER_PORTS = (445, 3260, 4420, 5445, 20049)
FIRST_PSN: i64 = cython.declare(i64, 16)
LONGEST_PAYLOAD: i64 = cython.declare(i64, 65_000)
PORT: i64 = cython.declare(i64, ROCE_PORT)
# BTH opcodes. Those of a SEND are chosen by whether it is the first and whether it is the last.
SENDS: Bytes = cython.declare(Bytes, whole(b"\x01\x02\x00\x04"))
WRITE: i64 = cython.declare(i64, 0x0A)
READ: i64 = cython.declare(i64, 0x0C)
READ_RESPONSE: i64 = cython.declare(i64, 0x10)
ACK: i64 = cython.declare(i64, 0x11)
DATAGRAM: i64 = cython.declare(i64, 0x64)
REQ, REP, DREQ = 0x10, 0x13, 0x15
_AETH = bytes(4)
_DETH_AND_MAD = struct.Struct(">II4B12xH6x")


class Lane:
    """One direction."""

    def __init__(self, number: i64, network: bytes, source_port: i64, destination_port: i64) -> None:
        self.number, self.network, self.source_port, self.destination_port = (
            number,
            network,
            source_port,
            destination_port,
        )
        self.peer: Lane = None  # type: ignore[assignment]
        self.first_frame = self.first_ns = self.qpn = 0
        self.psn = FIRST_PSN
        self.is_active = self.is_closed = False  # the first: the connection has carried a Send
        self.reads: dict[bytes, int] = {}  # the PSN of each open one, by its sink
        self.opening = b""  # the first FPDU of the tagged message at hand
        self.moved = self.opening_frame = self.opening_ns = 0


class Translator:
    def __init__(self) -> None:
        self._lanes: dict[int, Lane] = {}
        self._older: dict[int, Lane] = {}
        self._count = self._used = self._pdu = self._frame = self._time_ns = 0
        self._table, self._storage, self._sources = np.zeros(0, FRAME), np.empty(0, np.uint8), np.empty(0, np.int64)

    def translate(
        self,
        buffer: ByteArray,
        frames: FrameTable,
        layers: LayersTable,
        segments: SegmentTable,
        pdus: PduTable,
        heads: ByteArray,
    ) -> tuple[Any, Any, Any]:
        """The bytes and the frames of a batch, and for each frame its row in `pdus` if it is a Send's, or else -1."""
        data: Bytes = whole(buffer)
        kept: Bytes = whole(heads)
        self._count = self._used = 0
        self._renew(16, 4096)
        closing = []
        lane: Lane = None  # type: ignore[assignment]
        row: i64
        for row in range(frames.shape[0]):
            segment: SegmentRow = address(segments[row])
            if not segment.stream:
                continue
            frame: FrameRow = address(frames[row])
            if lane is None or lane.number >> 1 != segment.stream >> 1:
                lane = self._lane(segment.stream)
            if lane is None:
                lane = self._open(part(data, frame.offset, frame.captured), address(layers[row]), segment, frame)
            if segment.flags & (TcpFlag.FIN | TcpFlag.RST):
                closing.append((lane if lane.number == segment.stream else lane.peer, frame.number, frame.time_ns))
        for row in range(pdus.shape[0]):
            pdu: PduRow = address(pdus[row])
            if lane is None or lane.number != pdu.stream:
                lane = self._lane(pdu.stream)
            if lane is not None:
                self._pdu, self._frame, self._time_ns = row, pdu.frame, pdu.time_ns
                if pdu.kind != PduKind.FPDU or not lane.qpn:
                    self._greeting(lane, pdu, part(kept, pdu.head, pdu.kept))
                if pdu.kind == PduKind.FPDU:
                    self._fpdu(lane, pdu, part(kept, pdu.head, pdu.kept))
        for lane, self._frame, self._time_ns in closing:
            if lane.is_active and not lane.is_closed:
                lane.is_closed = lane.peer.is_closed = True
                self._management(lane, DREQ, struct.pack(">8xI24x", lane.qpn << 8))
        return self._storage[: self._used], self._table[: self._count], self._sources[: self._count]

    def _lane(self, stream: i64) -> Lane:
        lane: Lane = self._lanes.get(stream)  # type: ignore[assignment]
        if lane is None and stream in self._older:
            lane = self._older[stream]
            self._lanes[stream], self._lanes[stream ^ 1] = lane, lane.peer
        return lane

    def _open(self, packet: Bytes, found: LayersRow, segment: SegmentRow, frame: FrameRow) -> Lane:
        if len(self._lanes) >= GENERATION:
            self._lanes, self._older = {}, self._lanes
        size: i64 = 4 if found.ip >= 0 else 16
        hosts = copy_of(part(packet, found.ip + 12 if found.ip >= 0 else found.ipv6 + 8, 2 * size))
        start = bytes.fromhex("45 00 0000 00000000 00 11 0000" if found.ip >= 0 else "60000000 0000 11 00")
        lane: Lane = Lane(segment.stream, start + hosts, segment.source_port, segment.destination_port)
        lane.peer = Lane(lane.number ^ 1, start + hosts[size:] + hosts[:size], lane.destination_port, lane.source_port)
        lane.peer.peer = lane
        lane.first_frame = lane.peer.first_frame = frame.number
        lane.first_ns = lane.peer.first_ns = frame.time_ns
        self._lanes[lane.number], self._lanes[lane.number ^ 1] = lane, lane.peer
        return lane

    def _greeting(self, lane: Lane, pdu: PduRow, head: Bytes) -> i64:
        """Also makes up what the capture lacks of the handshake, as TCP tells the pair and the port in any case."""
        private = b""
        if pdu.kind in (PduKind.REQUEST, PduKind.REPLY):
            private = copy_of(
                rest(head, Mpa.FRAME_SIZE + (4 if u8(head, 16) & Mpa.ENHANCED and u8(head, 17) == 2 else 0))
            )
        if not lane.qpn:
            self._frame, self._time_ns = lane.first_frame, lane.first_ns
            if pdu.kind == PduKind.REQUEST:
                return self._request(lane, private)
            client: Lane = lane.peer
            if pdu.kind != PduKind.REPLY and lane.source_port not in SERVER_PORTS:
                client = (
                    lane
                    if lane.destination_port in SERVER_PORTS or lane.source_port > lane.destination_port
                    else client
                )
            self._request(client, b"")
            self._reply(client.peer, private)
            self._frame, self._time_ns = pdu.frame, pdu.time_ns
        elif pdu.kind == PduKind.REPLY and not u8(head, 16) & Mpa.REJECTED:
            self._reply(lane, private)
            self._packet(lane, ACK, FIRST_PSN - 1, _AETH, span_of(b""), 0)  # shows that this direction is captured
        return 0

    def _request(self, lane: Lane, private: bytes) -> i64:
        lane.qpn = lane.peer.qpn = max(lane.source_port, 2)
        body = struct.pack(
            ">I8xHH16xI140x", lane.number >> 1 & 0xFFFFFFFF, 0x0106, lane.destination_port, lane.qpn << 8
        )
        return self._management(lane, REQ, body + private)

    def _reply(self, lane: Lane, private: bytes) -> i64:
        return self._management(
            lane, REP, struct.pack(">4xI4xI20x", lane.number >> 1 & 0xFFFFFFFF, lane.qpn << 8) + private
        )

    def _management(self, lane: Lane, attribute: i64, body: bytes) -> i64:
        headers = _DETH_AND_MAD.pack(0x80010000, 1, 1, 7, 2, 3, attribute)
        return self._packet(lane, DATAGRAM, 0, headers, span_of(body), len(body))

    def _fpdu(self, lane: Lane, pdu: PduRow, head: Bytes) -> i64:
        if pdu.after_gap:
            lane.psn, lane.opening, lane.moved = lane.psn + 1, b"", 0
        if Rdmap.SEND <= pdu.opcode <= Rdmap.SEND_SE_INVALIDATE and size_of(head) >= Mpa.UNTAGGED_SIZE:
            is_first: cython.bint = be32(head, 16) == 0
            if pdu.payload or not is_first:
                lane.is_active = lane.peer.is_active = True
                opcode: i64 = u8(SENDS, 2 * is_first + pdu.last)
                self._packet(lane, opcode, lane.psn, b"", rest(head, Mpa.UNTAGGED_SIZE), pdu.payload)
                self._source[self._count - 1] = self._pdu
                lane.psn += 1
        elif not lane.is_active:  # every upper protocol opens with a Send
            return 0
        elif pdu.opcode == Rdmap.READ_REQUEST and size_of(head) >= 48:
            if len(lane.reads) == MOST_READS:
                del lane.reads[next(iter(lane.reads))]
            lane.reads[copy_of(part(head, 20, 12))] = lane.psn
            target = copy_of(part(head, 40, 8)) + copy_of(part(head, 36, 4)) + copy_of(part(head, 32, 4))
            self._packet(lane, READ, lane.psn, target, span_of(b""), 0)
            lane.psn += 1
        elif u8(head, 2) & 0x80 and size_of(head) >= Mpa.TAGGED_SIZE:
            self._tagged(lane, pdu, head)
        return 0

    def _tagged(self, lane: Lane, pdu: PduRow, head: Bytes) -> i64:
        """One packet for the whole message, whose length only its last FPDU tells."""
        if not lane.opening:
            lane.opening, lane.opening_frame, lane.opening_ns = copy_of(head), pdu.frame, pdu.time_ns
        lane.moved += pdu.payload
        if not pdu.last:
            return 0
        first: bytes = lane.opening
        self._frame, self._time_ns = lane.opening_frame, lane.opening_ns
        if pdu.opcode == Rdmap.WRITE:
            target = first[8:16] + first[4:8] + (lane.moved & 0xFFFFFFFF).to_bytes(4, "big")
            self._packet(lane, WRITE, lane.psn, target, rest(span_of(first), Mpa.TAGGED_SIZE), lane.moved)
            lane.psn += 1
        elif psn := lane.peer.reads.pop(first[4:16], 0):
            self._packet(lane, READ_RESPONSE, psn, _AETH, rest(span_of(first), Mpa.TAGGED_SIZE), lane.moved)
        lane.opening, lane.moved = b"", 0
        return 0

    def _packet(self, lane: Lane, opcode: i64, psn: i64, headers: bytes, payload: Bytes, length: i64) -> i64:
        """`payload` is what was kept of `length` bytes. The packet is stored without its ICRC, as if snapped."""
        network: i64 = len(lane.network)
        size: i64 = network + 20 + len(headers) + size_of(payload)
        if self._count == self._frames.shape[0] or self._used + size > size_of(self._out):
            self._renew(4 * self._count + 16, 4 * self._used + size)
        udp_length: i64 = 20 + len(headers) + min(length, LONGEST_PAYLOAD) + 4
        out: Bytes = part(self._out, self._used, size)
        put_bytes(out, 0, span_of(lane.network), 0, network)
        put_be16(out, 2 if network == 20 else 4, udp_length + (20 if network == 20 else 0))
        at: i64 = put_be16(out, put_be16(out, put_be16(out, put_be16(out, network, 0), PORT), udp_length), 0)
        at = put_be16(out, put_be16(out, put_be16(out, at, opcode << 8), 0xFFFF), 0)
        at = put_be16(out, at, 1 if opcode == DATAGRAM else lane.qpn)
        at = put_be16(out, put8(out, put8(out, at, 0), psn >> 16 & 0xFF), psn & 0xFFFF)
        put_bytes(out, put_bytes(out, at, span_of(headers), 0, len(headers)), payload, 0, size_of(payload))
        frame: FrameRow = address(self._frames[self._count])
        frame.number, frame.time_ns, frame.offset = self._frame, self._time_ns, self._used
        frame.captured, frame.wire, frame.link = size, network + udp_length, LinkType.RAW_IP
        self._count += 1
        self._used += size
        return 0

    def _renew(self, rows: i64, size: i64) -> i64:
        table, storage, sources = np.zeros(rows, FRAME), np.empty(size, np.uint8), np.full(rows, -1)
        table[: self._count], sources[: self._count] = self._table[: self._count], self._sources[: self._count]
        storage[: self._used] = self._storage[: self._used]
        self._table, self._frames, self._storage, self._out = table, table, storage, whole(storage)
        self._sources, self._source = sources, sources
        return 0
