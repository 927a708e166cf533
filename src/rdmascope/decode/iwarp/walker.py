"""Kernel: step from PDU to PDU through the bytes of one direction, which come in order.

It keeps no payload: only the first bytes of the PDU at hand, and its running CRC.
"""

from typing import Any

import cython
import numpy as np
from cython import address

from rdmascope.decode.iwarp.rows import PDU

if not cython.compiled:
    from rdmascope.decode.iwarp.crc32c import extend_crc
    from rdmascope.decode.iwarp.rows import Arrival, CrcUse, PduKind, PduRow, copy_of, span_of
    from rdmascope.decode.iwarp.shapes import fpdu_size, greeting_kind, next_fpdu
    from rdmascope.kernel.native import (
        Bytes,
        address,
        be16,
        be32,
        i64,
        le32,
        part,
        put_bytes,
        put_le32,
        rest,
        size_of,
        u8,
        whole,
    )
    from rdmascope.wire.fabric import Check
    from rdmascope.wire.iwarp import Mpa, Rdmap

# How much is kept, for the upper protocols: of an untagged FPDU, and of the first of a tagged message.
UNTAGGED_KEPT: i64 = cython.declare(i64, 2048)
TAGGED_KEPT: i64 = cython.declare(i64, 272)
JUMBO_FPDU: i64 = cython.declare(i64, 9216)
LONGEST_FPDU: i64 = cython.declare(i64, 66_100)  # with markers
LOW_WORD: i64 = cython.declare(i64, 0xFFFFFFFF)
NOT_CAPTURED: i64 = cython.declare(i64, -2)


class Output:
    """The PDUs that all walkers have found since the last `take`."""

    def __init__(self) -> None:
        self._count = self._used = 0
        self._table, self._storage = np.zeros(0, PDU), np.empty(0, np.uint8)
        self._renew(64, 4096)

    def add(self, head: Bytes, crc: i64) -> PduRow:
        if self._count == self._rows.shape[0] or self._used + size_of(head) + 4 > size_of(self._heads):
            self._renew(2 * self._count + 64, 2 * self._used + size_of(head) + 4096)
        pdu: PduRow = address(self._rows[self._count])
        pdu.head, pdu.kept = put_le32(self._heads, self._used, crc), size_of(head)
        self._used = put_bytes(self._heads, self._used + 4, head, 0, size_of(head))
        self._count += 1
        return pdu

    def take(self) -> tuple[Any, Any]:
        """A table of `Pdu`s, and their heads."""
        taken = self._table[: self._count], self._storage[: self._used]
        rows, size = self._count * 9 // 8 + 64, self._used * 9 // 8 + 4096
        self._count = self._used = 0
        self._renew(rows, size)
        return taken

    def _renew(self, rows: i64, size: i64) -> i64:
        table, storage = np.zeros(rows, PDU), np.empty(size, np.uint8)
        table[: self._count], storage[: self._used] = self._table[: self._count], self._storage[: self._used]
        self._table, self._rows, self._storage, self._heads = table, table, storage, whole(storage)
        return 0


class Walker:
    def __init__(self, stream: i64, position: i64, out: Output) -> None:
        self.stream, self._out = stream, out
        self.position = position  # the sequence number of the next byte, without wrapping
        self.lost = self.may_greet = True
        self.crc_use, self.wants_markers = CrcUse.UNKNOWN, False
        self.fpdus_from = self.marker_origin = -1  # positions: after its greeting, and the same if it sends markers
        self._tentative = self._after_gap = self._in_message = self._in_tagged = False
        self._frame = self._time_ns = self._start = self._unframed = 0
        self._stag, self._hunted = -1, 0
        self._is_aligned = False  # the header that the search found opens a segment
        self._is_excused = True  # it is lost because the capture lacks the start of an FPDU
        # The PDU at hand. Its size is zero until its header is whole.
        self._head, self._whole = b"", True
        self._done = self._size = self._kind = self._crc = self._stated = self._stated_bytes = 0
        self._first_frame = self._first_ns = self._first_position = 0

    def feed(self, data: Bytes, length: i64, frame: i64, time_ns: i64, start: i64) -> i64:
        """`data` is what was captured of the next `length` bytes, from `start` in their packet. Gives an `Arrival`."""
        self._frame, self._time_ns, self._start = frame, time_ns, start
        if self.lost and self.may_greet and greeting_kind(data):
            self.lost = False
        arrival: i64 = Arrival.UNFRAMED
        at: i64 = 0
        while at < length:
            step: i64
            if self.lost:
                step = self._hunt(data, at)
                step = (step if step < size_of(data) else length) - at
                self.lost, self._tentative = at + step == length, True
                self._is_aligned = at + step == 0
                self._unframed += step
                self._hunted += step
            else:
                plain: cython.bint = not self._done and not self._tentative and self.marker_origin < 0
                step = (self._whole_fpdu(data, at) if plain else 0) or self._piece(data, at, length)
                arrival = arrival if self.lost else Arrival.IN_ORDER
            at += step
            self.position += step
        if self.lost:
            self.report_unframed()
        return arrival

    def skip(self, length: i64) -> i64:
        """Bytes that the capture lacks. The walk goes on if they end inside the PDU at hand."""
        if self._size and self._done + length <= self._size and self.marker_origin < 0:
            return self.feed(span_of(b""), length, self._frame, self._time_ns, -1)
        if self._size and not self._tentative:
            self._whole = False
            self._finish(-1, False)
        self._done = self._size = 0
        self._head, self._hunted = b"", 0
        self.lost = self._after_gap = self._is_excused = True
        self.position += length
        return 0

    def is_in_message(self) -> cython.bint:
        return self._done > 0 or self._in_message

    def report_unframed(self) -> i64:
        if self._unframed:
            pdu: PduRow = self._out.add(span_of(b""), 0)
            pdu.stream, pdu.kind, pdu.size = self.stream, PduKind.UNFRAMED, min(self._unframed, 1 << 30)
            pdu.frame = pdu.first_frame = self._frame
            pdu.time_ns = pdu.first_ns = self._time_ns
            pdu.seq, self._unframed = self.position & LOW_WORD, 0
            pdu.after_gap = self._is_excused and self._hunted <= LONGEST_FPDU
            self._after_gap = True
        return 0

    def _whole_fpdu(self, data: Bytes, at: i64) -> i64:
        """The usual case, in one step. Zero unless an FPDU starts here and was captured to its end."""
        fpdu: Bytes = rest(data, at)
        size: i64 = fpdu_size(fpdu)
        if not 0 < size <= size_of(fpdu):
            return 0
        self._first_frame, self._first_ns, self._first_position = self._frame, self._time_ns, self.position
        pdu: PduRow = self._add(part(fpdu, 0, self._worth_keeping(fpdu)), PduKind.FPDU, size, le32(fpdu, size - 4))
        pdu.start, pdu.crc_start = self._start + at, self._start + at + size - 4
        if self.crc_use != CrcUse.OFF:
            pdu.check = self._judge(extend_crc(0, part(fpdu, 0, size - 4)), le32(fpdu, size - 4))
        return size

    def _piece(self, data: Bytes, at: i64, length: i64) -> i64:
        """Takes bytes up to the next marker, or the end of the header, the body, the CRC or the segment."""
        count: i64 = length - at
        in_marker: cython.bint = False
        if self.marker_origin >= 0:
            phase: i64 = (self.position - self.marker_origin) % Mpa.MARKER_SPACING
            in_marker = phase < 4
            count = min(count, (4 if in_marker else Mpa.MARKER_SPACING) - phase)
        in_crc: cython.bint = self._size > 0 and self._kind == PduKind.FPDU and self._done >= self._size - 4
        if not in_marker:
            limit: i64 = self._size if in_crc or self._kind else self._size - 4
            count = min(count, (limit if self._size else 4 if self._done < 4 else Mpa.FRAME_SIZE) - self._done)
        held: Bytes = part(data, at, max(0, min(count, size_of(data) - at)))
        if self.crc_use != CrcUse.OFF and (in_marker or not in_crc) and size_of(held):
            self._crc = extend_crc(self._crc, held)
        if in_marker:
            return count
        if not self._done:
            self._first_frame, self._first_ns, self._first_position = self._frame, self._time_ns, self.position
        wanted: i64 = self._worth_keeping(span_of(self._head)) if self._size and not self._kind else UNTAGGED_KEPT
        if len(self._head) == self._done < wanted:
            self._head += copy_of(part(held, 0, min(size_of(held), wanted - self._done)))
        byte: i64
        for byte in range(size_of(held) if in_crc else 0):
            self._stated |= u8(held, byte) << 8 * (self._done + byte - self._size + 4)
            self._stated_bytes += 1
        self._whole &= size_of(held) == count
        self._done += count
        if not self._size:
            self._read_header()
        if self._done == self._size > 0:
            self._finish(at + count, at + count == length)
        return count

    def _read_header(self) -> i64:
        head: Bytes = span_of(self._head)
        if size_of(head) < self._done:
            return self._lose()
        if self._done == 4 and not (self.may_greet and self._head == b"MPA "):
            self._size, self._kind = fpdu_size(head), PduKind.FPDU
            return 0 if self._size else self._lose()
        if self._done == Mpa.FRAME_SIZE:
            self._kind = greeting_kind(head)
            if not self._kind or be16(head, 18) > Mpa.MOST_PRIVATE:
                return self._lose()
            self._size = Mpa.FRAME_SIZE + be16(head, 18)
        return 0

    def _finish(self, end: i64, at_segment_end: cython.bint) -> i64:
        """`end` is where it ends in the segment at hand."""
        head: Bytes = span_of(self._head)
        has_crc: cython.bint = self._stated_bytes == 4
        if self._kind == PduKind.FPDU:
            # A header that was found by searching may be payload that looks like one.
            vouched: cython.bint = at_segment_end or (self._stated in (0, self._crc) if has_crc else self._is_aligned)
            if not fpdu_size(head) or (self._tentative and not vouched):
                return self._lose()
        self.report_unframed()
        pdu: PduRow = self._add(head, self._kind, self._size, self._stated)
        inside: cython.bint = self._start >= 0 and self._first_frame == self._frame and self.marker_origin < 0
        pdu.start = self._start + end - self._size if inside and end >= self._size else -1
        pdu.crc_start = NOT_CAPTURED if not has_crc else self._start + end - 4 if end >= 4 else -1
        if self._kind != PduKind.FPDU:
            self.fpdus_from = self._first_position + self._size
            self.wants_markers = u8(head, 16) & Mpa.MARKERS != 0
            self.crc_use = CrcUse.AGREED if u8(head, 16) & Mpa.CRC else self.crc_use
        elif self._whole and self.crc_use != CrcUse.OFF and (self._stated == self._crc or not self._tentative):
            pdu.check = self._judge(self._crc, self._stated)
        self._done = self._size = self._kind = self._crc = self._stated = self._stated_bytes = 0
        self._head, self._whole, self._tentative = b"", True, False
        return 0

    def _lose(self) -> i64:
        self._unframed += self._done
        self._hunted += self._done
        self._is_excused &= self._tentative
        self._done = self._size = 0
        self._head, self.lost = b"", True
        return 0

    def _hunt(self, data: Bytes, at: i64) -> i64:
        """Where the next FPDU probably starts. By chance, one offset in 16,384 passes for a tagged header."""
        self._kind = self._crc = self._stated = self._stated_bytes = 0
        self._whole = True
        if not at and fpdu_size(data):
            return 0
        at = next_fpdu(data, at)
        while at < size_of(data):
            size: i64 = fpdu_size(rest(data, at))
            if not u8(data, at + 2) & 0x80 or be32(data, at + 4) == self._stag or fpdu_size(rest(data, at + size)):
                break
            if at + size == size_of(data) or (at >= 4 and not be32(data, at - 4)):  # zeros stand for an unused CRC
                break
            # Following a false header costs its length, so a long one is tried only when nothing else has come.
            if size <= JUMBO_FPDU or self._hunted > LONGEST_FPDU:
                break
            at = next_fpdu(data, at + 1)
        return at

    def _worth_keeping(self, head: Bytes) -> i64:
        kept: i64 = UNTAGGED_KEPT if not u8(head, 2) & 0x80 else Mpa.TAGGED_SIZE if self._in_tagged else TAGGED_KEPT
        return min(kept, be16(head, 0) + 2)

    def _add(self, head: Bytes, kind: i64, size: i64, crc: i64) -> PduRow:
        pdu: PduRow = self._out.add(head, crc)
        pdu.stream, pdu.kind, pdu.size, pdu.seq = self.stream, kind, size, self._first_position & LOW_WORD
        pdu.frame, pdu.time_ns = self._frame, self._time_ns
        pdu.first_frame, pdu.first_ns = self._first_frame, self._first_ns
        pdu.after_gap, self._after_gap, self.may_greet = self._after_gap, False, False
        self._is_excused, self._hunted = False, 0
        if kind == PduKind.FPDU:
            pdu.opcode, pdu.last = u8(head, 3) & 15, u8(head, 2) >> 6 & 1
            self._in_message = not pdu.last
            if u8(head, 2) & 0x80:
                pdu.payload, self._in_tagged = be16(head, 0) + 2 - Mpa.TAGGED_SIZE, not pdu.last
                self._stag = be32(head, 4) if size_of(head) >= 8 else -1
            elif Rdmap.SEND <= pdu.opcode <= Rdmap.SEND_SE_INVALIDATE:
                pdu.payload = be16(head, 0) + 2 - Mpa.UNTAGGED_SIZE
        return pdu

    def _judge(self, computed: i64, stated: i64) -> i64:
        """A `Check`. A CRC is bad only where CRCs are known to be in use."""
        if computed == stated:
            self.crc_use = CrcUse.SEEN_GOOD
            return Check.GOOD
        if self.crc_use == CrcUse.SEEN_GOOD or (stated and self.crc_use == CrcUse.AGREED):
            return Check.BAD
        if not stated and self.crc_use == CrcUse.UNKNOWN:
            self.crc_use = CrcUse.OFF
        return Check.UNCHECKED
