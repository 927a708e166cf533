"""Kernel: what TCP shows of one direction: loss, timeouts, disorder, closed windows, and the capture's own gaps.

A retransmission is judged only after its ACK, as a D-SACK (RFC 2883) may yet show that nothing was lost.
"""

from typing import Any

import cython

from rdmascope.facts.recovery import Recovery, Request, Stall, Stuck
from rdmascope.tally.evidence import FRAMES_KEPT

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import SegmentRow, ahead
    from rdmascope.kernel.native import i64, wrapped
    from rdmascope.tally.events import EventCounts, Occurrences
    from rdmascope.tally.histogram import Histogram
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.iwarp.sent import Sent
    from rdmascope.wire.iwarp import TcpFlag

FIRST_LAP: i64 = cython.declare(i64, 1 << 32)  # keeps positions above zero
COPY_NS: i64 = cython.declare(i64, 50_000)
SILENCE_NS: i64 = cython.declare(i64, 1_000_000)  # after this long without progress, a timer set off a retransmission
TIMEOUT_NS: i64 = cython.declare(i64, 100_000_000)  # a needless one that comes sooner is a tail loss probe, and routine
SETTLED_NS: i64 = cython.declare(i64, 1_000_000_000)
MOST_OPEN: i64 = cython.declare(i64, 256)  # holes, and retransmissions; the oldest is then judged as it stands
STALLS_KEPT: i64 = cython.declare(i64, 256)


@cython.cfunc
def _order(segment: SegmentRow, ip_id: i64, clock: i64) -> i64:
    """1 if it left its sender after the packet with these values, -1 if not, and 0 if they do not tell."""
    if segment.clock and clock and segment.clock != clock:
        return 1 if ahead(segment.clock, clock) > 0 else -1
    step: i64 = (segment.ip_id - ip_id + 0x8000 & 0xFFFF) - 0x8000
    return 0 if not (segment.ip_id and ip_id and -1024 < step < 1024) else 1 if step > 0 else -1


class Hole:
    """Bytes that had not passed when a later segment did. The other members are of that segment."""

    def __init__(self, start: i64, end: i64, frame: i64, time_ns: i64, ip_id: i64, clock: i64) -> None:
        self.start, self.end, self.frame, self.time_ns, self.ip_id, self.clock = (
            start,
            end,
            frame,
            time_ns,
            ip_id,
            clock,
        )
        self.acked_ns = 0


class Repair:
    """A retransmission that is not judged yet."""

    def __init__(self, what: i64, start: i64, end: i64, frame: i64, time_ns: i64, since_ns: i64) -> None:
        self.what, self.start, self.end, self.frame, self.time_ns = what, start, end, frame, time_ns
        self.since_ns, self.silence_ns = since_ns, wrapped(time_ns - since_ns)
        self.recover = self.acked_ns = 0


class Sender:
    """Positions are sequence numbers that do not wrap; zero is unknown."""

    def __init__(self) -> None:
        self.events, self.copies, self.ack_latency = EventCounts(), Occurrences(), Histogram()
        self.stalls: list[Stall] = []
        self.stalls_complete, self.window_closed = True, False
        self.high = self.acked = self.first = self.segments = self.resent = self.answers = self.largest = 0
        self.largest_acked, self.missed = -1, 0
        self.progress_ns = 0  # when the ACK last advanced, or data left with nothing in flight
        self.recover = 0  # a recovery lasts until this is acknowledged
        self._holes: list[Hole] = []
        self._repairs: list[Repair] = []
        self._stuck_frames: list[int] = []
        self._missing_up_to = 0  # the receiver has shown that it lacks bytes before this
        self._last_seq = self._last_ns = self._ip_id = self._clock = 0
        self._window = self._window_ns = self._counted_ns = 0
        self._timed_end = self._timed_ns = self._timed_length = self._largest_end = 0
        self._stuck_at = self._stuck_length = self._stuck_since_ns = self._stuck_first_ns = self._stuck_ns = 0
        self._rewinds = self._silent_rewinds = 0
        self._answered = self._timed_out = False
        self._counts_ids = False  # its IP identification goes up in small steps; others keep it fixed or random

    def send(self, segment: SegmentRow, frame: i64, time_ns: i64) -> i64:
        """A segment with payload. Returns how it was `Sent`."""
        if not self.high:
            self.high = self.first = (
                self.acked + ahead(segment.seq, self.acked) if self.acked else FIRST_LAP + segment.seq
            )
            self.progress_ns = time_ns
        start: i64 = self.high + ahead(segment.seq, self.high)
        if segment.length == 1 and (self.window_closed or start + 1 == max(self.acked, self.high)):
            return Sent.PROBE
        self.segments += 1
        sent: i64 = Sent.NEW if start >= self.high else self._again(start, segment, frame, time_ns)
        if start + segment.length > self.high:
            self._advance(start, segment, frame, time_ns)
        if sent in (Sent.NEW, Sent.AGAIN):
            self._counts_ids = 0 < segment.ip_id - self._ip_id & 0xFFFF < 256 and self._ip_id > 0
            self._ip_id, self._clock = segment.ip_id, segment.clock
        self._last_seq, self._last_ns = start, time_ns
        return sent

    def acknowledge(self, answer: SegmentRow, frame: i64, time_ns: i64) -> i64:
        """Any packet of the peer that has an ACK. Returns how many bytes it is the first to acknowledge."""
        near: i64 = self.high or self.acked or FIRST_LAP + answer.ack
        acked: i64 = near + ahead(answer.ack, near)
        gained: i64 = max(0, acked - self.acked) if self.acked else max(0, acked - self.first) if self.first else 0
        is_bare: cython.bint = not answer.length and not answer.flags & (TcpFlag.FIN | TcpFlag.RST)
        self.answers += 1
        if acked < self.acked:
            return 0
        if answer.sack_start != answer.sack_end:
            start: i64 = near + ahead(answer.sack_start, near)
            if answer.is_dsack:
                self._received_twice(start, near + ahead(answer.sack_end, near), time_ns)
            else:
                self._missing_up_to = max(self._missing_up_to, start)
        elif is_bare and acked == self.acked < self.high and answer.window == self._window and answer.window:
            self._missing_up_to = max(self._missing_up_to, acked + 1)
        if self.window_closed or not answer.window:
            self._watch_window(answer, frame, time_ns)
        self.acked, self._window = acked, answer.window
        self._answered |= is_bare
        if gained:
            self.progress_ns = time_ns
            if 0 < self._timed_end <= acked:
                self.ack_latency.add(wrapped(time_ns - self._timed_ns), frame)
                self.largest_acked, self._timed_end = max(self.largest_acked, self._timed_length), 0
            if 0 < self._largest_end <= acked:
                self.largest_acked = self.largest
        if self._holes or self._repairs:
            self._settle(time_ns)
        return gained

    def in_flight(self) -> i64:
        """Zero while no ACK has passed."""
        return max(0, self.high - self.acked) if self.acked else 0

    def is_recovering(self) -> cython.bint:
        return 0 < self.acked < self.recover

    def finish(self, frame: i64, time_ns: i64) -> i64:
        """Judges all that is open. These are of the connection's last packet."""
        repair: Repair
        for repair in self._repairs:
            self._count(repair, repair.acked_ns or repair.time_ns)
        hole: Hole
        for hole in self._holes:
            if hole.start < self.acked or not self.acked:
                what: i64 = Seen.MISSED if self.acked else Seen.PROBABLY_MISSED
                self._missed(what, hole.end - hole.start, hole.frame, hole.time_ns)
            elif hole.start < self._missing_up_to:
                self.events.add(Seen.LOST_BEFORE_TAP, hole.frame, hole.time_ns, hole.start, 0, 0)
        if 0 < self.high < self.acked - 1:  # a FIN takes one number
            self._missed(Seen.MISSED, self.acked - 1 - self.high, frame, time_ns)
            self.high = self.acked
        self._holes, self._repairs = [], []
        return 0

    def recovery(self) -> Any:
        if not self.resent:
            return None
        stuck = None
        if self._rewinds:
            seq = self._stuck_at & 0xFFFFFFFF
            stuck = Stuck(
                psn=seq,
                request=Request(seq, self._stuck_frames[0], self._stuck_since_ns, 0, 0, self._stuck_length, *[0] * 7),
                frames=tuple(self._stuck_frames),
                first_ns=self._stuck_first_ns,
                last_ns=self._stuck_ns,
                rewinds=self._rewinds,
                answered_rewinds=self._rewinds - self._silent_rewinds,
                silent_rewinds=self._silent_rewinds,
                follower_bytes=None,
                ongoing=self.acked <= self._stuck_at,
                answered_since=self._answered,
                at_first_psn=self._stuck_at == self.first,
                advanced=self.high > self._stuck_at + self._stuck_length,
                acknowledged=False,
            )
        return Recovery(stuck, None, tuple(self.stalls), self.stalls_complete)

    def _advance(self, start: i64, segment: SegmentRow, frame: i64, time_ns: i64) -> i64:
        if self.acked >= self.high:
            self.progress_ns = time_ns
        if start > self.high:
            self._holes.append(Hole(self.high, start, frame, time_ns, segment.ip_id, segment.clock))
            self._settle(time_ns)
        self.high = start + segment.length
        if not self._timed_end and self.high > self.acked:
            self._timed_end, self._timed_ns, self._timed_length = self.high, time_ns, segment.length
        if segment.length > self.largest:
            self.largest, self._largest_end = segment.length, self.high
        return 0

    def _again(self, start: i64, segment: SegmentRow, frame: i64, time_ns: i64) -> i64:
        """It starts before the highest byte so far."""
        end: i64 = start + segment.length
        is_missed: cython.bint = self.acked <= start < self._missing_up_to
        order: i64
        hole: Hole = self._fill(start, end)
        if hole is not None:
            order = _order(segment, hole.ip_id if self._counts_ids else 0, hole.clock)
            if order < 0 or end <= self.acked or not (order or is_missed or time_ns - hole.time_ns > TIMEOUT_NS):
                self.events.add(Seen.LATE, frame, time_ns, start, 0, 0)
                if len(self._holes) > MOST_OPEN:  # it may have split one
                    self._settle(time_ns)
                return Sent.LATE
            return self._repair(Seen.LOST_BEFORE_TAP, start, end, frame, time_ns, hole.time_ns)
        order = _order(segment, self._ip_id if self._counts_ids else 0, self._clock)
        if start < self.first and order <= 0:  # it was overtaken just as the capture began
            return Sent.LATE
        is_echo: cython.bint = start == self._last_seq and segment.ip_id == self._ip_id
        if time_ns - self._last_ns < (TIMEOUT_NS if order < 0 else COPY_NS if is_echo and not order else 0):
            self.copies.add(frame, time_ns, start, 0)
            return Sent.COPY
        since_ns: i64 = self.progress_ns if self.acked else self._last_ns
        what: i64
        if end <= self.acked:
            what = Seen.ACK_LOST if time_ns - self.progress_ns > TIMEOUT_NS else 0
        elif is_missed:
            what = Seen.LOST_SOMEWHERE if start < self.first else Seen.LOST_AFTER_TAP
        elif self._timed_out and start < self.recover and start != self._stuck_at and self.acked:
            what = 0  # after a timeout, all that was in flight comes again
        elif time_ns - since_ns > SILENCE_NS:
            what = Seen.TIMEOUT
        else:
            what = Seen.RESENT_WITHOUT_NAK
        return self._repair(what, start, end, frame, time_ns, since_ns)

    def _fill(self, start: i64, end: i64) -> Hole:
        """Takes these bytes out of the holes, and returns the first that held any."""
        first: Hole = None  # type: ignore[assignment]
        kept = []
        hole: Hole
        for hole in self._holes:
            if hole.end <= start or end <= hole.start:
                kept.append(hole)
                continue
            first = hole if first is None else first
            if hole.start < start:
                kept.append(Hole(hole.start, start, hole.frame, hole.time_ns, hole.ip_id, hole.clock))
            if end < hole.end:
                kept.append(Hole(end, hole.end, hole.frame, hole.time_ns, hole.ip_id, hole.clock))
        self._holes = kept
        return first

    def _repair(self, what: i64, start: i64, end: i64, frame: i64, time_ns: i64, since_ns: i64) -> i64:
        self.resent += 1
        self._timed_end = 0  # its ACK could be for either copy
        if start <= self.acked < end or (not self.acked and what == Seen.TIMEOUT):
            self._rewind(start, end - start, frame, time_ns)
        if not what:
            return Sent.AGAIN
        repair: Repair
        for repair in self._repairs:
            if repair.start == start and not repair.acked_ns:  # the retransmission was lost too
                if time_ns - repair.time_ns > TIMEOUT_NS:
                    what, since_ns = Seen.TIMEOUT, repair.time_ns
                self._count(repair, time_ns if what != Seen.TIMEOUT else repair.time_ns)
                self._repairs.remove(repair)
                break
        repair = Repair(what, start, end, frame, time_ns, since_ns)
        repair.recover = self.recover = self.high
        self._timed_out = what == Seen.TIMEOUT and time_ns - since_ns > TIMEOUT_NS
        self._repairs.append(repair)
        self._settle(time_ns)
        return Sent.AGAIN

    def _rewind(self, start: i64, length: i64, frame: i64, time_ns: i64) -> i64:
        if start != self._stuck_at:
            self._stuck_at, self._stuck_length, self._stuck_frames = start, length, []
            self._stuck_since_ns, self._stuck_first_ns = self.progress_ns if self.acked else self._last_ns, time_ns
            self._rewinds = self._silent_rewinds = 0
        self._silent_rewinds = 1 if self._answered else self._silent_rewinds + 1
        self._rewinds += 1
        self._stuck_ns, self._answered = time_ns, False
        if len(self._stuck_frames) < FRAMES_KEPT:
            self._stuck_frames.append(frame)
        return 0

    def _watch_window(self, answer: SegmentRow, frame: i64, time_ns: i64) -> i64:
        if self.window_closed:
            self.events.extend(Seen.ZERO_WINDOW, max(0, wrapped(time_ns - self._window_ns)))
        elif answer.flags & (TcpFlag.FIN | TcpFlag.RST):
            return 0
        else:
            self.events.add(Seen.ZERO_WINDOW, frame, time_ns, answer.ack, 0, 0)
        self.window_closed, self._window_ns = answer.window == 0, time_ns
        return 0

    def _received_twice(self, start: i64, end: i64, time_ns: i64) -> i64:
        repair: Repair
        for repair in self._repairs:
            if repair.start < end and start < repair.end and repair.what != Seen.ACK_LOST:
                if repair.what == Seen.TIMEOUT and repair.silence_ns > TIMEOUT_NS:
                    if repair.acked_ns:  # otherwise the first copy's ACK never came, and the wait was real
                        repair.what = Seen.SPURIOUS_TIMEOUT
                    return 0
                self._repairs.remove(repair)
                if repair.what in (Seen.LOST_BEFORE_TAP, Seen.LOST_AFTER_TAP):
                    self.events.add(Seen.LATE, repair.frame, repair.time_ns, repair.start, 0, 0)
                return 0
        return 0

    def _settle(self, time_ns: i64) -> i64:
        repair: Repair
        for repair in self._repairs:
            if not repair.acked_ns and repair.end <= self.acked:
                repair.acked_ns = time_ns
        while self._repairs:
            repair = self._repairs[0]
            # An ACK of later data comes after any D-SACK.
            is_over: cython.bint = self.acked > repair.recover or 0 < repair.acked_ns < time_ns - SETTLED_NS
            if not is_over and len(self._repairs) <= MOST_OPEN:
                break
            self._count(self._repairs.pop(0), repair.acked_ns or repair.time_ns)
        hole: Hole
        while self._holes:
            hole = self._holes[0]
            if not hole.acked_ns and hole.end <= self.acked:
                hole.acked_ns = time_ns
            if not 0 < hole.acked_ns < time_ns - SILENCE_NS and len(self._holes) <= MOST_OPEN:
                break
            what: i64 = Seen.MISSED if hole.acked_ns else Seen.PROBABLY_MISSED
            self._missed(what, hole.end - hole.start, hole.frame, hole.time_ns)
            del self._holes[0]
        return 0

    def _count(self, repair: Repair, end_ns: i64) -> i64:
        """Repairs overlap, and no time is counted twice."""
        start_ns: i64 = max(repair.since_ns, self._counted_ns)
        if repair.what in (Seen.TIMEOUT, Seen.ACK_LOST, Seen.SPURIOUS_TIMEOUT):
            end_ns = repair.time_ns
        lost_ns: i64 = max(0, wrapped(end_ns - start_ns))
        self._counted_ns = max(self._counted_ns, end_ns)
        self.events.add(repair.what, repair.frame, repair.time_ns, repair.start, lost_ns, repair.silence_ns)
        if len(self.stalls) == STALLS_KEPT:
            self.stalls_complete = False
        elif lost_ns:
            self.stalls.append(
                Stall("timeout" if repair.what == Seen.TIMEOUT else "resend", start_ns, end_ns, repair.frame)
            )
        return 0

    def _missed(self, what: i64, size: i64, frame: i64, time_ns: i64) -> i64:
        """Counts the fewest segments that can have held so many bytes."""
        segments: i64 = (size - 1) // max(self.largest, 1) + 1
        self.missed += segments
        return self.events.add(what, frame, time_ns, 0, segments, 0)
