"""Kernel: put the segments of each direction in order, and hand each byte to its walker once."""

from heapq import heappop, heappush
from typing import Any

import cython
from cython import address

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import Arrival, CrcUse, SegmentRow, SegmentTable, ahead, copy_of, span_of
    from rdmascope.decode.iwarp.shapes import greeting_kind
    from rdmascope.decode.iwarp.walker import Output, Walker
    from rdmascope.kernel.native import ByteArray, Bytes, address, i64, part, rest, size_of, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable
    from rdmascope.wire.iwarp import Mpa, TcpFlag

MOST_CONNECTIONS = 131_072
MOST_EARLY_BYTES = 64 << 20  # that wait behind holes; past this, a hole is taken for one of the capture's
MOST_EARLY_BYTES_EACH = 16 << 20
BYTES_A_SEGMENT: i64 = cython.declare(i64, 256)  # what holding one costs beside its payload
# A capture from several queues may show an ACK just before its data, so an acknowledged hole is left open this long.
DISORDER_NS: i64 = cython.declare(i64, 1_000_000)
DISORDER_SEGMENTS: i64 = cython.declare(i64, 64)
FIRST_LAP: i64 = cython.declare(i64, 1 << 32)  # keeps positions above zero
END: i64 = cython.declare(i64, 1 << 62)


class Stream:
    def __init__(self, walker: Walker) -> None:
        self.walker = walker  # at position 0 until something tells where the stream starts
        self.early: list[Any] = []  # a heap, by position
        self.early_bytes = self.acked = self.acked_ns = self.first_early = 0


class Connection:
    def __init__(self, number: i64, out: Output) -> None:
        self.even, self.odd = Stream(Walker(2 * number, 0, out)), Stream(Walker(2 * number + 1, 0, out))
        self.last_frame, self.agreed = 0, False


class Reassembler:
    def __init__(self) -> None:
        self.out = Output()
        self._connections: dict[int, Connection] = {}
        self._waiting: dict[int, Stream] = {}  # those with early segments, the longest waiting first
        self._early_bytes, self._most_bytes, self._most_bytes_each = 0, MOST_EARLY_BYTES, MOST_EARLY_BYTES_EACH

    def observe(self, buffer: ByteArray, frames: FrameTable, segments: SegmentTable) -> None:
        """Sets each segment's `arrival` and `marker`. The PDUs go to `out`."""
        data: Bytes = whole(buffer)
        connection: Connection = Connection(0, self.out)
        row: i64
        for row in range(frames.shape[0]):
            segment: SegmentRow = address(segments[row])
            if not segment.stream:
                continue
            frame: FrameRow = address(frames[row])
            if segment.stream >> 1 != connection.even.walker.stream >> 1:
                connection = self._connection(segment.stream >> 1)
            connection.last_frame = frame.number
            held: i64 = max(0, min(segment.length, frame.captured - segment.start))
            segment.arrival = self._segment(connection, segment, part(data, frame.offset + segment.start, held), frame)

    def first_early_frame(self) -> int:
        """Of the segments that are being held; zero if there are none."""
        stream: Stream
        for stream in self._waiting.values():
            return stream.first_early
        return 0

    def finish(self) -> None:
        """No hole will be filled any more."""
        for stream in list(self._waiting.values()):
            self._release(stream, END)

    def _connection(self, number: i64) -> Connection:
        connection: Connection
        if (known := self._connections.get(number)) is not None:
            return known
        if len(self._connections) >= MOST_CONNECTIONS:
            by_age = sorted([(connection.last_frame, key) for key, connection in self._connections.items()])
            for _, key in by_age[: len(by_age) // 2]:
                connection = self._connections.pop(key)
                self._release(connection.even, END)
                self._release(connection.odd, END)
        self._connections[number] = Connection(number, self.out)
        return self._connections[number]

    def _segment(self, connection: Connection, segment: SegmentRow, payload: Bytes, frame: FrameRow) -> i64:
        stream: Stream = connection.odd if segment.stream & 1 else connection.even
        other: Stream = connection.even if segment.stream & 1 else connection.odd
        walker: Walker = stream.walker
        if segment.flags & TcpFlag.ACK and other.early:
            self._acknowledge(other, segment, frame.time_ns)
        if not segment.length or segment.flags & TcpFlag.RST:
            return Arrival.IN_ORDER
        if not walker.position:
            walker.position = FIRST_LAP + segment.seq
            if greeting_kind(payload) and not other.walker.position and segment.flags & TcpFlag.ACK:
                other.walker.position, other.walker.lost = FIRST_LAP + segment.ack, False
        old: i64 = -ahead(segment.seq, walker.position)
        if 0 <= walker.marker_origin <= walker.position - old:
            segment.marker = 1 + (Mpa.MARKER_SPACING - 1 & walker.marker_origin - walker.position + old)
        if old >= segment.length:
            return Arrival.OLD
        if old < 0:
            return self._hold(stream, walker.position - old, segment, payload, frame)
        arrival: i64 = walker.feed(
            rest(payload, old), segment.length - old, frame.number, frame.time_ns, segment.start + old
        )
        segment.unfinished = walker.is_in_message()
        if not connection.agreed:
            self._agree(connection)
        if stream.early:
            self._release(stream, 0)
        return arrival

    def _acknowledge(self, stream: Stream, segment: SegmentRow, time_ns: i64) -> i64:
        """What the peer has and the capture lacks will not come again."""
        acked: i64 = stream.walker.position + ahead(segment.ack, stream.walker.position)
        if acked <= stream.walker.position:
            return 0
        if stream.acked <= stream.walker.position:
            stream.acked_ns = time_ns
        stream.acked = max(stream.acked, acked)
        if segment.length or time_ns - stream.acked_ns > DISORDER_NS or len(stream.early) > DISORDER_SEGMENTS:
            self._release(stream, stream.acked)
        return 0

    def _agree(self, connection: Connection) -> i64:
        """Each side's greeting says whether the other sends markers. Either may ask for CRCs."""
        even: Walker = connection.even.walker
        odd: Walker = connection.odd.walker
        if even.fpdus_from >= 0 and odd.fpdus_from >= 0:
            connection.agreed = True
            even.marker_origin = even.fpdus_from if odd.wants_markers else -1
            odd.marker_origin = odd.fpdus_from if even.wants_markers else -1
            even.crc_use = odd.crc_use = max(even.crc_use, odd.crc_use, CrcUse.OFF)
        return 0

    def _hold(self, stream: Stream, position: i64, segment: SegmentRow, payload: Bytes, frame: FrameRow) -> i64:
        if not stream.early:
            self._waiting[stream.walker.stream], stream.first_early = stream, frame.number
        heappush(stream.early, (position, frame.number, frame.time_ns, segment.start, segment.length, copy_of(payload)))
        stream.early_bytes += size_of(payload) + BYTES_A_SEGMENT
        self._early_bytes += size_of(payload) + BYTES_A_SEGMENT
        while stream.early_bytes > self._most_bytes_each:
            self._release(stream, stream.early[0][0])
        while self._early_bytes > self._most_bytes:
            self._release(next(iter(self._waiting.values())), END)
        return Arrival.EARLY

    def _release(self, stream: Stream, missing_up_to: i64) -> i64:
        """Walks the early segments that are now in order, and steps over holes that end by that position."""
        walker: Walker = stream.walker
        raw: bytes
        while stream.early and stream.early[0][0] <= max(walker.position, missing_up_to):
            position, frame, time_ns, start, length, raw = heappop(stream.early)
            stream.early_bytes -= len(raw) + BYTES_A_SEGMENT
            self._early_bytes -= len(raw) + BYTES_A_SEGMENT
            if position > walker.position:
                walker.skip(position - walker.position)
            old: i64 = walker.position - position
            if old < length:
                walker.feed(rest(span_of(raw), old), length - old, frame, time_ns, start + old)
        if not stream.early:
            self._waiting.pop(walker.stream, None)
        return 0
