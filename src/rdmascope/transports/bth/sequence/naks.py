"""Kernel: match sequence NAKs with their resends. It is the base of `ResendCauses`."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.facts.recovery import Stalls
from rdmascope.kernel.rows import struct_type

if not cython.compiled:
    from rdmascope.facts.recovery import StallKind
    from rdmascope.kernel.native import address, i64, put_le64, size_of, whole
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import Sending, SentState
    from rdmascope.transports.bth.sequence.history import History
    from rdmascope.transports.bth.sequence.window import SentRow, entry_at

    NakRow: TypeAlias = Any

    def naks_in(storage: bytearray) -> Any:
        return np.frombuffer(storage, NAK)


NAK = struct_type(__file__, "Nak")
MAX_STALLS = 256

MAX_OPEN_NAKS: i64 = cython.declare(i64, 64)
NEAR_NS: i64 = cython.declare(i64, 1000)  # no resend follows its NAK this soon
FAR_BEHIND: i64 = cython.declare(i64, 128)  # PSNs; a receiver that NAKs is on no fabric that reorders so far
STALL_BYTES: i64 = cython.declare(i64, 32)
ALL_STALL_BYTES: i64 = cython.declare(i64, STALL_BYTES * MAX_STALLS)


class NakMatcher:
    """naks.pxd describes the attributes."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.stalls_complete = True
        self.naked = self.doubled = self.echoed = False
        self.owed = self.nak_psn = self.nak_sent_until = self._open = self._room = self._stalls_end = 0
        self._last_cause = -1
        self.go_backs = self.selections = self._since_ns = self._counted_ns = self._quickest_resend_ns = 0
        self._since_frame = self._last_stall_end_ns = self._first_nak_ns = self._echo_psn = 0
        self._nak_storage, self._stall_storage = bytearray(), bytearray()
        if not cython.compiled:
            self._stalls = whole(b"")

    # NAKs

    def take_nak(self, frame: i64, time_ns: i64, psn: i64) -> i64:
        if self._history.requests and self._history.first_psn <= psn <= self._history.acked:
            # No responder asks for what it has acknowledged. A second mirror lags, or the ACK overtook this NAK.
            self.echoed, self._echo_psn = True, psn
            return 0
        self.owed += 1
        if not self.naked or psn >= self.nak_sent_until:
            self._first_nak_ns = time_ns
        self.nak_sent_until = self._history.next_psn
        nak: NakRow
        if self.naked and self.nak_psn == psn:
            if self._open:
                nak = self._nak(self._open - 1)
                nak.sent_until = self.nak_sent_until
            return 0
        if self.naked and psn == self.nak_psn + 1 and self._cause(psn) == Seen.LOST_AFTER_TAP:
            self._history.events.add(Seen.MAYBE_LATE, frame, time_ns, psn, 0, 0)  # it may have overtaken that one
        self.naked = True
        self.nak_psn = psn
        if self._open < MAX_OPEN_NAKS:
            self._close_overtaken(psn)
        else:
            self._close_all()
        if self._open == self._room:
            self._widen_naks()
        nak = self._nak(self._open)
        self._open += 1
        nak.psn = psn
        nak.frame = frame
        nak.time_ns = time_ns
        nak.sent_until = self.nak_sent_until
        nak.cause = self._cause(psn)
        nak.filled = nak.resent = nak.lost_ns = nak.sends = nak.may_be_late = nak.asks_for_ack = 0
        if nak.cause == Seen.LOST_AFTER_TAP:
            entry: SentRow = entry_at(self._history._window, self._history._window.covering(psn))
            nak.sends = entry.sends
            nak.sent_ns = entry.time_ns
            nak.asks_for_ack = entry.state & SentState.ASKS_FOR_ACK
            nak.may_be_late = self._may_be_late(nak, time_ns)
        return 0 if self._history.requests else self._close_all()

    def _may_be_late(self, nak: NakRow, time_ns: i64) -> cython.bint:
        """A late packet shows by its own ACK, or by a NAK that those behind it draw, if they go on for long enough."""
        followed: cython.bint = self._history.last_ns - nak.sent_ns >= time_ns - nak.sent_ns >> 1
        return not (nak.asks_for_ack or (followed and self._history.next_psn > nak.psn + 2))

    def _nak(self, index: i64) -> NakRow:
        if not 0 <= index < self._room:
            raise IndexError("a kernel went outside its buffer")
        return address(self._naks[index])

    def _widen_naks(self) -> i64:
        self._room = 2 * self._room + 1
        self._nak_storage = self._nak_storage.ljust(self._room * NAK.itemsize, b"\0")
        self._naks: Any = naks_in(self._nak_storage)
        return 0

    def _cause(self, psn: i64) -> i64:
        position: i64 = self._history._window.covering(psn)
        if position < 0:
            watched: cython.bint = psn >= self._history.first_psn or self._history.watched_from_start
            inside: cython.bint = self._history.requests > 0 and psn < self._history.next_psn
            return Seen.LOST_BEFORE_TAP if watched and inside else Seen.LOST_SOMEWHERE
        entry: SentRow = entry_at(self._history._window, position)
        if entry.state & SentState.DISORDERED:
            return Seen.LATE_NAKED
        if entry.state & SentState.SKIPPED and self.selections <= self.go_backs:
            return Seen.LOST_BEFORE_TAP
        return Seen.DAMAGE_NAKED if entry.state & SentState.DAMAGED else Seen.LOST_AFTER_TAP

    def claims_late(self, first: i64, end: i64, time_ns: i64, sending: i64) -> cython.bint:
        """Whether packets that filled a gap, with no resend after them, are what a NAK asked for."""
        rest_of_a_burst: cython.bint = sending == Sending.AGAIN and self.naked and first < self.nak_sent_until
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if first <= nak.psn < end:
                waited_ns: i64 = time_ns - nak.time_ns
                is_resend: cython.bint = sending == Sending.AGAIN and time_ns - self._first_nak_ns >= NEAR_NS
                had_time: cython.bint = 0 < 4 * self._quickest_resend_ns <= 5 * waited_ns
                nak.filled = Sending.AGAIN if is_resend else Sending.FIRST
                nak.resent = sending == Sending.UNKNOWN and (had_time or self._history.next_psn - first > FAR_BEHIND)
                nak.filled_ns = time_ns
                nak.filled_end = end
                return True
            if nak.filled and first == nak.filled_end:
                nak.filled_end = end
                rest_of_a_burst = True
        return rest_of_a_burst

    def progressed(self, time_ns: i64) -> i64:
        """Judges the NAKs for packets that the tap saw, once the responder has them."""
        kept: i64 = 0
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if nak.cause == Seen.LOST_AFTER_TAP and nak.psn <= self._history.acked:
                overtaken: cython.bint = self._arrived_after_all(nak, time_ns)
                if overtaken:  # the responder dropped the packet that overtook it, and will ask for that
                    self._history._window.mark(nak.psn + 1, nak.psn + 2, SentState.DISORDERED)
                self._judge(nak, overtaken)
            else:
                if nak.psn <= self._history.acked and self._history._window.covering(nak.psn) < 0:
                    self._history.gaps_passed += nak.psn >= self._history._floor
                self._naks[kept] = self._naks[index]
                kept += 1
        self._open = kept
        return 0

    def _arrived_after_all(self, nak: NakRow, time_ns: i64) -> cython.bint:
        """Whether the responder had the packet sooner than any resend could have reached it."""
        position: i64 = self._history._window.covering(nak.psn)
        if position < 0 or nak.sends > 1:
            return False
        entry: SentRow = entry_at(self._history._window, position)
        resent_ns: i64 = nak.resent_ns if nak.resent else entry.time_ns
        if entry.sends == 1:
            if not self._history.gaps_passed and not nak.resent and not entry.state & SentState.SKIPPED:
                # With no IP identification, the resend may have passed for the copy of a mirror that lags.
                may_be_hidden: cython.bint = self.doubled and self._history._newest_id() < 0
                return not may_be_hidden or time_ns - nak.time_ns <= self._history.round_trip_ns()
            resent_ns = nak.time_ns  # the tap may have missed the resend
        took_ns: i64 = time_ns - resent_ns
        least_ns: i64 = self._history.round_trip_ns()
        nak.may_be_late |= took_ns < (least_ns - (least_ns >> 3) or nak.time_ns - nak.sent_ns >> 1)
        # Few or scattered samples may all have waited in a queue, and then they bound nothing.
        is_steady: cython.bint = (
            self._history.ack_latency.count >= 8 and self._history.ack_latency.most >> 2 <= least_ns
        )
        if is_steady or entry.sends == 1:
            return took_ns < least_ns >> (1 if is_steady else 3)
        return False

    def _close_overtaken(self, psn: i64) -> i64:
        """The responder has reached this PSN. Where an earlier NAK's packet came alone, no resend is to come."""
        dropped_unread: cython.bint = self._history._window.covering(psn) >= 0
        kept: i64 = 0
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if nak.filled and (dropped_unread or psn >= nak.sent_until or nak.filled == Sending.AGAIN or nak.resent):
                # A lone packet and then a NAK for one that came before it means that the others overtook it.
                self._judge_filled(nak, psn < nak.sent_until and not nak.resent)
            else:
                self._naks[kept] = self._naks[index]
                kept += 1
        self._open = kept
        return 0

    def _resend_came(self, psn: i64, time_ns: i64) -> i64:
        kept: i64 = 0
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if nak.filled:  # so does a lone packet and then a resend
                self._judge_filled(nak, psn == nak.psn or (self._history.acked < nak.sent_until - 1 and not nak.resent))
                continue
            if not nak.resent:
                nak.resent = 1
                nak.resent_ns = time_ns
                nak.may_be_late = nak.cause == Seen.LOST_AFTER_TAP and self._may_be_late(nak, time_ns)
                nak.lost_ns += self._stall_between(nak.time_ns, time_ns, nak.frame)
                if self._open == 1 and not self.owed and not self._since_frame and time_ns - nak.time_ns >= NEAR_NS:
                    waited_ns: i64 = time_ns - nak.time_ns
                    self._quickest_resend_ns = min(self._quickest_resend_ns or waited_ns, waited_ns)
            if nak.cause == Seen.LOST_AFTER_TAP:
                self._naks[kept] = self._naks[index]
                kept += 1
            else:
                self._judge(nak, False)
        self._open = kept
        if not self._since_frame:
            self._since_ns, self._since_frame = time_ns, self._history.last_frame
        return 0

    def caught_up(self, time_ns: i64, resent: i64, left_out: i64) -> i64:
        """The requester is back where it was, after a last run of `resent` packets that ended `left_out` short."""
        if not self._since_frame:
            return 0
        self.go_backs += resent > max(left_out, 1)
        if left_out >= resent and not self._history.gaps_passed:
            self.selections += self._history.acked < self._history.next_psn - left_out
        lost_ns: i64 = self._stall_between(self._since_ns, time_ns, self._since_frame)
        self._since_frame = 0
        if self._open:
            self._nak(self._open - 1).lost_ns += lost_ns
        elif self._last_cause >= 0:
            self._history.events.extend(self._last_cause, lost_ns)
        return 0

    def _close_all(self) -> i64:
        index: i64
        for index in range(self._open):
            if self._nak(index).filled:
                self._judge_filled(self._nak(index), False)
            else:
                self._judge(self._nak(index), False)
        self._open = 0
        return 0

    def _judge_filled(self, nak: NakRow, overtaken: cython.bint) -> i64:
        overtaken = overtaken and nak.filled != Sending.AGAIN
        self.selections += not overtaken and not self._history.gaps_passed
        nak.lost_ns += self._stall_between(nak.time_ns, nak.filled_ns, nak.frame)
        return self._judge(nak, overtaken)

    def _judge(self, nak: NakRow, overtaken: cython.bint) -> i64:
        self._last_cause = Seen.LATE_NAKED if overtaken else nak.cause
        if nak.may_be_late and not overtaken:
            self._history.events.add(Seen.MAYBE_LATE, nak.frame, nak.time_ns, nak.psn, 0, 0)
        return self._history.events.add(self._last_cause, nak.frame, nak.time_ns, nak.psn, nak.lost_ns, 0)

    def _stall_between(self, start_ns: i64, end_ns: i64, frame: i64) -> i64:
        """Returns the part of that time which no earlier stall covers."""
        if self._stalls_end:
            start_ns = max(start_ns, min(self._counted_ns, end_ns))
        end_ns = self._counted_ns = max(start_ns, end_ns)
        last: i64 = self._stalls_end - STALL_BYTES
        if last >= 0 and self._last_stall_end_ns == start_ns and self.stalls_complete:
            put_le64(self._stalls, last + 16, end_ns)
        else:
            self._stall(StallKind.RESEND, start_ns, end_ns, frame)
        self._last_stall_end_ns = end_ns
        return end_ns - start_ns

    # Resends

    def asks_anew(self, psn: i64, time_ns: i64) -> cython.bint:
        """Whether the latest NAK is for this PSN, has had no resend, and has had the time to draw one."""
        if not self._open or not self.owed:
            return False
        nak: NakRow = self._nak(self._open - 1)
        had_time: cython.bint = 2 * (time_ns - nak.time_ns) >= self._quickest_resend_ns
        return nak.psn == psn and had_time and not (nak.resent or nak.filled)

    def _prompted(self, psn: i64) -> cython.bint:
        """Whether a NAK asked for a resend from this PSN."""
        if not self.owed:
            return False
        waiting: cython.bint = False
        index: i64
        for index in range(self._open):
            waiting = waiting or not (self._nak(index).filled or self._nak(index).resent)
        if not waiting and self._history.acked >= self.nak_sent_until - 1 and psn > self.nak_psn:
            self.owed = 0
        if not self.owed or (not waiting and psn > self.nak_psn + 1):
            return False
        self.owed -= 1
        return True

    # Stalls

    def _stall(self, kind: i64, start_ns: i64, end_ns: i64, frame: i64) -> i64:
        if self._stalls_end == ALL_STALL_BYTES:
            self.stalls_complete = False
            return 0
        if self._stalls_end == size_of(self._stalls):
            self._widen_stalls()
        at: i64 = put_le64(self._stalls, self._stalls_end, kind)
        at = put_le64(self._stalls, at, start_ns)
        at = put_le64(self._stalls, at, end_ns)
        self._stalls_end = put_le64(self._stalls, at, frame)
        return 0

    def _widen_stalls(self) -> i64:
        self._stall_storage = self._stall_storage.ljust(4 * self._stalls_end or STALL_BYTES, b"\0")
        self._stalls = whole(self._stall_storage)
        return 0

    def _stand(self, kind: i64, start_ns: i64, end_ns: i64, frame: i64) -> i64:
        """A stall that is no NAK's."""
        self._counted_ns = end_ns
        self._last_stall_end_ns = -1
        return self._stall(kind, start_ns, end_ns, frame)

    def stalls(self) -> Stalls:
        return Stalls(bytes(self._stall_storage[: self._stalls_end]))
