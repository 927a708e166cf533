"""Kernel: which of a flow's request packets are new, which are missing, and a message that spans several."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.decode.upper.flows import MAX_FLOWS
from rdmascope.kernel.rows import struct_type

if not cython.compiled:
    from rdmascope.kernel.native import Bytes, address, i64, part, put8, put_bytes, size_of, u8, unwrap_psn, whole

    StreamRow: TypeAlias = Any

STREAM = struct_type(__file__, "Stream")

REMEMBERED_PSNS: i64 = cython.declare(i64, 32_768)
MESSAGE_BYTES: i64 = cython.declare(i64, 4096)


@cython.cfunc
@cython.nogil
def _mark(seen: Bytes, psn: i64, value: i64) -> i64:
    """Returns the bit's earlier value."""
    at: i64 = (psn & REMEMBERED_PSNS - 1) >> 3
    byte: i64 = u8(seen, at)
    put8(seen, at, byte & ~(1 << (psn & 7)) | value << (psn & 7))
    return byte >> (psn & 7) & 1


@cython.cfunc
@cython.nogil
def _mark_all(seen: Bytes, psn: i64, end: i64, value: i64) -> i64:
    while psn < end:
        if psn & 7 or psn + 8 > end:
            _mark(seen, psn, value)
            psn += 1
        else:
            put8(seen, (psn & REMEMBERED_PSNS - 1) >> 3, 0xFF * value)
            psn += 8
    return 0


@cython.cfunc
@cython.nogil
def _is_span(length: i64, psns: i64) -> cython.bint:
    """Whether a READ takes this many PSNs at some MTU."""
    mtu: i64 = 256
    while mtu < 8192 and psns < (length + mtu - 1) // mtu:
        mtu *= 2
    return psns == (length + mtu - 1) // mtu


class Streams:
    def __init__(self) -> None:
        self._rows = np.zeros(MAX_FLOWS, STREAM)
        self._storage = np.zeros(0, np.uint8)
        self._memory = whole(self._storage)
        self._taken = 0

    def at(self, flow: i64) -> StreamRow:
        return address(self._rows[flow])

    def is_new(self, flow: i64, psn: i64, frame: i64) -> cython.bint:
        stream: StreamRow = self.at(flow)
        stream.seen_end = stream.seen_end or self._take(REMEMBERED_PSNS // 8)
        seen: Bytes = part(self._memory, stream.seen_end - REMEMBERED_PSNS // 8, REMEMBERED_PSNS // 8)
        ahead: i64 = unwrap_psn(psn, stream.next_psn) - stream.next_psn if stream.next_psn else 0
        if -REMEMBERED_PSNS <= ahead < 0:
            if _mark(seen, psn, 1):
                return False
            stream.holes = max(0, stream.holes - 1)
            return True
        if ahead:
            spanned: cython.bint = ahead > 0 and _is_span(stream.read_length, ahead + 1)
            skipped: i64 = max(ahead, -ahead)
            _mark_all(seen, psn - min(skipped, REMEMBERED_PSNS), psn, spanned)
            if not spanned:
                stream.holes += skipped
                stream.last_hole_frame = frame
        _mark(seen, psn, 1)
        stream.next_psn, stream.read_length, stream.ahead_frame = psn + 1, 0, 0
        return True

    def is_new_read(self, flow: i64, psn: i64, frame: i64, key: i64, start: i64, length: i64) -> cython.bint:
        stream: StreamRow = self.at(flow)
        # A READ that is asked again may start inside its own span, at a PSN that no request has used.
        rest: cython.bint = start > stream.read_start and start + length == stream.read_start + stream.read_length
        if (rest and key == stream.read_key) or not self.is_new(flow, psn, frame):
            return False
        if stream.next_psn == psn + 1:
            stream.read_key, stream.read_start, stream.read_length = key, start, length
        return True

    def acknowledge(self, flow: i64, psn: i64, frame: i64) -> i64:
        stream: StreamRow = self.at(flow)
        stream.acked = psn + 1
        ahead: i64 = (psn - stream.next_psn) & 0xFFFFFF
        if stream.next_psn and ahead < 0x800000 and not _is_span(stream.read_length, ahead + 2):
            stream.ahead_frame = frame
        return 0

    def misses_packets(self, flow: i64, since_frame: i64) -> cython.bint:
        stream: StreamRow = self.at(flow)
        latest: i64 = max(stream.ahead_frame, stream.unread_frame, stream.last_hole_frame if stream.holes else 0)
        return latest > since_frame

    def gather(self, stream: StreamRow, payload: Bytes) -> i64:
        """Adds to the flow's message."""
        stream.message_end = stream.message_end or self._take(MESSAGE_BYTES)
        message: Bytes = part(self._memory, stream.message_end - MESSAGE_BYTES, MESSAGE_BYTES)
        count: i64 = min(size_of(payload), MESSAGE_BYTES - stream.gathered)
        stream.gathered = put_bytes(message, stream.gathered, payload, 0, count)
        return 0

    def message_of(self, stream: StreamRow) -> Bytes:
        """What was gathered so far."""
        return part(self._memory, stream.message_end - MESSAGE_BYTES, stream.gathered)

    def _take(self, size: i64) -> i64:
        """Returns where the new memory ends. Parts of the old that are in hand may then be gone."""
        self._taken += size + 64  # a line more spreads the flows over the cache's sets
        if self._taken > size_of(self._memory):
            self._grow()
        return self._taken

    def _grow(self) -> i64:
        earlier, self._storage = self._storage, np.zeros(2 * self._taken, np.uint8)
        self._storage[: len(earlier)] = earlier
        self._memory = whole(self._storage)
        return 0
