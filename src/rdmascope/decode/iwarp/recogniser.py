"""Kernel: tell the TCP connections that carry iWARP from all others, and read the TCP headers of their packets.

A connection is iWARP from its MPA request or reply on. Without those it needs three FPDU headers, each where the one
before it says, or one FPDU with a good CRC. Nothing is kept for other TCP but a small cache of such chains.
"""

import cython
import numpy as np
from cython import address

if not cython.compiled:
    from rdmascope.decode.iwarp.crc32c import extend_crc
    from rdmascope.decode.iwarp.rows import PduKind, SegmentRow, SegmentTable, ahead
    from rdmascope.decode.iwarp.shapes import fpdu_size, greeting_kind, next_fpdu
    from rdmascope.identify.table import host_word, scope_of
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        OutArray,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        put8,
        rest,
        size_of,
        spread,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.fabric import Fabric, Note, Status
    from rdmascope.wire.iwarp import TcpFlag

GENERATION = 65_536  # connections; one that is silent while twice as many others speak must be recognised again
ENOUGH_HEADERS: i64 = cython.declare(i64, 3)
SUSPECTS: i64 = cython.declare(i64, 1 << 14)
# Looking at every offset is slow, so after the first bytes of unknown TCP only a share of them get that.
FIRST_SCANNED: i64 = cython.declare(i64, 1 << 20)
SCANNED_SHARE: i64 = cython.declare(i64, 256)
BY_REPLY: i64 = cython.declare(i64, 0)  # in place of that of a request that was not seen
IN_MID_STREAM: i64 = cython.declare(i64, 1)
LOW_WORD: i64 = cython.declare(i64, 0xFFFFFFFF)
# The columns of a suspect.
OWNER: i64 = cython.declare(i64, 0)
EXPECTED: i64 = cython.declare(i64, 1)
HEADERS: i64 = cython.declare(i64, 2)
# After OWNER, the columns of a connection's home: its first scope, and a recent sequence number of each side.
SCOPE: i64 = cython.declare(i64, 1)
SEQUENCES: i64 = cython.declare(i64, 2)
NEAR_BYTES: i64 = cython.declare(i64, 1 << 26)


@cython.cfunc
@cython.inline
def _mixed(value: i64, more: i64) -> i64:
    mixed: i64 = spread(wrapped(value + more))
    return mixed ^ mixed >> 29


@cython.cfunc
@cython.inline
def _end_of(packet: Bytes, found: LayersRow, destination: i64) -> i64:
    host: i64 = _mixed(_mixed(1, host_word(packet, found, destination, 0)), host_word(packet, found, destination, 1))
    return _mixed(host, be16(packet, found.tcp + 2 * destination))


@cython.cfunc
def _is_in_next_block(sack: Bytes) -> cython.bint:
    if size_of(sack) < 18 or u8(sack, 1) < 18:
        return False
    return ahead(be32(sack, 2), be32(sack, 10)) >= 0 and ahead(be32(sack, 14), be32(sack, 6)) >= 0


class Recogniser:
    def __init__(self) -> None:
        self.suspect_frame = self.suspect_ns = 0  # of the latest segment that opened like an FPDU, in unknown TCP
        self.found_midstream = False
        # By a 64-bit hash of a connection's ends: its first stream, and in the low word its request's sequence number.
        self._known: dict[int, int] = {}
        self._older: dict[int, int] = {}
        self._midstream: dict[int, int] = {}  # those that the latest batch showed to be iWARP
        self._suspects = np.zeros((SUSPECTS, 3), np.int64)
        self._homes = np.zeros((SUSPECTS, 4), np.int64)
        self._is_tenant: dict[int, bool] = {}  # by a hash of a connection's ends and another scope than its first
        self._latest = self._latest_known = 0  # the last look-up, as packets come in bursts
        self._streams, self._scan_bytes = 0, FIRST_SCANNED
        self._connection = self._scope = self._side = self._start = self._length = 0  # of the packet at hand

    def observe(
        self, buffer: ByteArray, frames: FrameTable, layers: LayersTable, notes: OutArray, segments: SegmentTable
    ) -> int:
        """Fills in the segments of iWARP, marks their layers and notes, and returns how many they are."""
        data: Bytes = whole(buffer)
        noted: Bytes = whole(notes)
        self._midstream, self.found_midstream = {}, False
        count: i64 = 0
        row: i64
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            if not 0 <= found.tcp <= frame.captured - 20:
                continue
            packet: Bytes = part(data, frame.offset, frame.captured)
            payload: Bytes = self._payload(packet, found, frame.wire)
            self._identify(packet, found)
            known: i64 = self._stream()
            if known and self._leaves_home(packet, found):
                known = 0
            stream: i64 = known >> 32
            greeting: i64 = greeting_kind(payload)
            seq: i64 = be32(packet, found.tcp + 4)
            if u8(packet, found.tcp + 13) & TcpFlag.SYN:
                if stream and not u8(packet, found.tcp + 13) & TcpFlag.ACK:  # the ports have a new use
                    self._known.pop(self._connection, None)
                    self._latest_known = 0
                continue
            if greeting == PduKind.REQUEST and not (stream and known & LOW_WORD in (seq, BY_REPLY)):
                stream = self._open(seq)  # also a new use whose SYN the capture lacks
            elif not stream:
                if greeting:
                    stream = self._open(BY_REPLY)
                elif size_of(payload) and self._is_midstream(payload, seq, frame):
                    stream = self._midstream[self._connection] = self._open(IN_MID_STREAM)
                    self.found_midstream = True
                else:
                    continue
            put8(noted, row, self._take(packet, found, stream, address(segments[row])))
            self._note_home(address(segments[row]))
            count += 1
        return count

    def claim(
        self, buffer: ByteArray, frames: FrameTable, layers: LayersTable, notes: OutArray, segments: SegmentTable
    ) -> int:
        """The same, for the earlier packets of the connections that `observe` has just found in mid-stream."""
        data: Bytes = whole(buffer)
        noted: Bytes = whole(notes)
        count: i64 = 0
        row: i64
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            if found.fabric or not 0 <= found.tcp <= frame.captured - 20:
                continue
            packet: Bytes = part(data, frame.offset, frame.captured)
            self._identify(packet, found)
            stream: i64 = self._midstream.get(self._connection, 0)
            if stream and not u8(packet, found.tcp + 13) & TcpFlag.SYN and not self._leaves_home(packet, found):
                self._payload(packet, found, frame.wire)
                put8(noted, row, self._take(packet, found, stream, address(segments[row])))
                count += 1
        return count

    def _payload(self, packet: Bytes, found: LayersRow, wire: i64) -> Bytes:
        """What was captured of it. Under segmentation offload the IP length may be zero."""
        stated: i64 = be16(packet, found.ip + 2) if found.ip >= 0 else be16(packet, found.ipv6 + 4)
        end: i64 = wire if not stated else found.ip + stated if found.ip >= 0 else found.ipv6 + 40 + stated
        self._start = found.tcp + max(20, 4 * (u8(packet, found.tcp + 12) >> 4))
        self._length = max(0, end - self._start)
        return part(packet, self._start, max(0, min(end, size_of(packet)) - self._start))

    def _identify(self, packet: Bytes, found: LayersRow) -> i64:
        source: i64 = _end_of(packet, found, 0)
        destination: i64 = _end_of(packet, found, 1)
        self._connection, self._side = _mixed(spread(min(source, destination)), max(source, destination)), 0
        if source > destination:
            self._side = 1
        is_plain: cython.bint = found.vlan & found.service_vlan & found.vxlan & found.geneve < 0
        self._scope = 0 if is_plain else scope_of(packet, found)
        if self._is_tenant and self._is_tenant.get(_mixed(self._connection, self._scope)):
            self._connection = _mixed(self._connection, self._scope)
        return 0

    def _leaves_home(self, packet: Bytes, found: LayersRow) -> cython.bint:
        """Whether it is the first packet of another connection with the same ends, in another VLAN or VNI.

        The same connection on another hop, or tagged one way only, goes on with the same sequence numbers.
        """
        slot: i64 = self._connection & SUSPECTS - 1
        if self._homes[slot, OWNER] != self._connection or self._homes[slot, SCOPE] == self._scope:
            return False
        scoped: i64 = _mixed(self._connection, self._scope)
        if scoped in self._is_tenant or len(self._is_tenant) >= GENERATION:
            return False
        step: i64 = ahead(be32(packet, found.tcp + 4), self._homes[slot, SEQUENCES + self._side])
        is_far: cython.bint = not -NEAR_BYTES < step < NEAR_BYTES
        if u8(packet, found.tcp + 13) & TcpFlag.ACK:
            step = ahead(be32(packet, found.tcp + 8), self._homes[slot, SEQUENCES + 1 - self._side])
            is_far |= not -NEAR_BYTES < step < NEAR_BYTES
        elif not is_far:
            return False  # one number is too little to go by
        self._is_tenant[scoped] = is_far
        if is_far:
            self._connection = scoped
        return is_far

    def _note_home(self, segment: SegmentRow) -> i64:
        slot: i64 = self._connection & SUSPECTS - 1
        if segment.flags & TcpFlag.ACK:
            if self._homes[slot, OWNER] != self._connection:
                self._homes[slot, OWNER], self._homes[slot, SCOPE] = self._connection, self._scope
            self._homes[slot, SEQUENCES + self._side] = segment.seq
            self._homes[slot, SEQUENCES + 1 - self._side] = segment.ack
        return 0

    def _stream(self) -> i64:
        if not self._streams:
            return 0
        if self._connection == self._latest and self._latest_known:
            return self._latest_known
        stream: i64 = self._known.get(self._connection, 0)
        if not stream and self._older:
            stream = self._older.pop(self._connection, 0)
            if stream:
                self._known[self._connection] = stream
        self._latest, self._latest_known = self._connection, stream
        return stream

    def _open(self, opening: i64) -> i64:
        if len(self._known) >= GENERATION:
            self._known, self._older = {}, self._known
        self._streams = self._streams % (1 << 30) + 2
        self._known[self._connection] = self._streams << 32 | opening
        self._latest_known = 0
        return self._streams

    def _is_midstream(self, payload: Bytes, seq: i64, frame: FrameRow) -> cython.bint:
        owner: i64 = _mixed(self._connection, self._scope) ^ self._side
        slot: i64 = owner & SUSPECTS - 1
        self._scan_bytes = min(self._scan_bytes + size_of(payload) // SCANNED_SHARE + 1, FIRST_SCANNED)
        at: i64 = ahead(self._suspects[slot, EXPECTED], seq)
        waiting: cython.bint = self._suspects[slot, OWNER] == owner and 0 <= at < 1 << 17
        if waiting and fpdu_size(rest(payload, at)):
            return self._chain(slot, payload, seq, at, self._suspects[slot, HEADERS]) >= ENOUGH_HEADERS
        size: i64 = fpdu_size(payload) if size_of(payload) >= 16 else 0
        if size and size == size_of(payload) and extend_crc(0, part(payload, 0, size - 4)) == le32(payload, size - 4):
            return True
        at = 0
        if size:
            self.suspect_frame, self.suspect_ns = frame.number, frame.time_ns
        elif (waiting and ahead(self._suspects[slot, EXPECTED], seq) >= self._length) or self._scan_bytes < 1 << 16:
            return False
        else:
            self._scan_bytes -= size_of(payload)
            at = next_fpdu(payload, 0)
            if at == size_of(payload):
                return False
        self._suspects[slot, OWNER] = owner
        return self._chain(slot, payload, seq, at, 0) >= ENOUGH_HEADERS

    def _chain(self, slot: i64, payload: Bytes, seq: i64, at: i64, headers: i64) -> i64:
        """Steps from header to header through one segment, and returns how many the chain now has."""
        while headers < ENOUGH_HEADERS and at + 4 <= size_of(payload):
            size: i64 = fpdu_size(rest(payload, at))
            if not size:
                self._suspects[slot, OWNER] = 0
                return 0
            at, headers = at + size, headers + 1
        self._suspects[slot, EXPECTED], self._suspects[slot, HEADERS] = seq + at, headers
        return headers

    def _take(self, packet: Bytes, found: LayersRow, stream: i64, segment: SegmentRow) -> i64:
        """Returns the packet's `Note`."""
        header: Bytes = part(packet, found.tcp, min(self._start, size_of(packet)) - found.tcp)
        segment.stream, segment.start, segment.length = stream + self._side, self._start, self._length
        segment.source_port, segment.destination_port = be16(header, 0), be16(header, 2)
        segment.seq, segment.ack = be32(header, 4), be32(header, 8)
        segment.flags, segment.window = u8(header, 13), be16(header, 14)
        service: i64 = u8(packet, found.ip + 1) if found.ip >= 0 else be16(packet, found.ipv6) >> 4 & 255
        tag: i64 = max(found.vlan, found.service_vlan)
        segment.ip_id, segment.ecn = be16(packet, found.ip + 4) if found.ip >= 0 else 0, service & 3
        segment.priority = 1 + (service >> 2) << 4 | (2 + (u8(packet, tag) >> 5) if tag >= 0 else found.eth >= 0)
        at: i64 = 20
        while at + 10 <= size_of(header) and u8(header, at):
            option: i64 = u8(header, at)
            if option == 8:
                segment.clock = be32(header, at + 2)
            elif option == 5:
                segment.sack_start, segment.sack_end = be32(header, at + 2), be32(header, at + 6)
                segment.is_dsack = ahead(segment.sack_start, segment.ack) < 0 or _is_in_next_block(rest(header, at))
            at += 1 if option == 1 else max(2, u8(header, at + 1))
        snapped: cython.bint = self._start + self._length > size_of(packet)
        found.fabric, found.status = Fabric.IWARP, Status.SNAPPED if snapped else 0
        return Fabric.IWARP | (Note.SNAPPED if snapped else 0)
