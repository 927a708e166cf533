"""Kernel: why a requester went back: for a NAK, an RNR NAK, a timeout or a missing response."""

from dataclasses import replace
from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.facts.flows import Events
from rdmascope.facts.recovery import NotReady, Recovery, Refusal
from rdmascope.kernel.rows import struct_type
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.wire.opcodes import OPCODES
from rdmascope.wire.transport import rnr_wait_ns

if not cython.compiled:
    from rdmascope.facts.recovery import StallKind
    from rdmascope.kernel.native import address, i64
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import Shape
    from rdmascope.transports.bth.sequence.history import History
    from rdmascope.transports.bth.sequence.naks import NakMatcher
    from rdmascope.transports.bth.sequence.rewinds import Rewinds
    from rdmascope.transports.bth.sequence.window import SentRow, entry_at
    from rdmascope.wire.opcodes import Role
    from rdmascope.wire.transport import AckKind, NakCode

    TimeoutRow: TypeAlias = Any

KEPT: i64 = cython.declare(i64, FRAMES_KEPT)
MAX_TIMEOUTS: i64 = cython.declare(i64, 8)  # as in resends.pxd
# A busy host may take this many of the shortest timers over one round trip, so a repeat may be a mere duplicate.
DUPLICATE_TIMERS: i64 = cython.declare(i64, 3)
RNR_WAITS = cython.declare(cython.longlong[32], [rnr_wait_ns(code) for code in range(32)])  # type: ignore[misc, valid-type]


class ResendCauses(NakMatcher):
    """resends.pxd describes the attributes."""

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._rewinds = Rewinds(history)
        self.awaits_rnr_resend = self._timeouts_acked = self._went_back_short = False
        self._rnr_psn = self._rnr_naks = self._rnr_echoes = self._rnr_ns = self._rnr_wait_ns = self._rnr_opcode = 0
        self.timeouts = self._requests_before = self._first_ack_ns = self._repeated_acks = 0
        self._odd_frame = self._odd_ns = self._odd_psn = self._odd_age_ns = 0
        if not cython.compiled:
            self._rnr_frames, self._timeouts = (
                [0] * FRAMES_KEPT,
                np.zeros(MAX_TIMEOUTS, struct_type(__file__, "Timeout")),
            )

    # NAKs

    def refused(self, frame: i64, time_ns: i64, psn: i64, syndrome: i64) -> i64:
        """Returns whether that ends the connection."""
        kind: i64 = syndrome >> 5 & 3
        code: i64 = syndrome & 31
        if kind == AckKind.RNR_NAK:
            return self._not_ready(frame, time_ns, psn, RNR_WAITS[code])
        if kind != AckKind.NAK or code > NakCode.INVALID_RD_REQUEST:
            return 0
        if code != NakCode.SEQUENCE:
            return self._fatal(frame, time_ns, psn, code)
        if self._rnr_naks and self._rnr_psn == psn and (self._rnr_echoes < self._rnr_naks or self.awaits_rnr_resend):
            self._rnr_echoes += 1
            return 0
        return self.take_nak(frame, time_ns, psn)

    def _not_ready(self, frame: i64, time_ns: i64, psn: i64, wait_ns: i64) -> i64:
        if not self._rnr_naks or self._rnr_psn != psn:
            position: i64 = self._history._window.covering(psn)
            self._rnr_opcode = -1 if position < 0 else entry_at(self._history._window, position).opcode
            self._rnr_psn = psn
            self._rnr_naks = self._rnr_echoes = 0
        self._rnr_frames[max(0, min(self._rnr_naks, KEPT - 1))] = frame
        self._rnr_naks += 1
        self._rnr_ns = time_ns
        self._rnr_wait_ns = wait_ns
        self.awaits_rnr_resend = True
        return self._history.events.add(Seen.RNR, frame, time_ns, psn, 0, wait_ns)

    def _fatal(self, frame: i64, time_ns: i64, psn: i64, code: i64) -> i64:
        kinds = {NakCode.REMOTE_ACCESS: Seen.REMOTE_ACCESS, NakCode.REMOTE_OPERATION: Seen.REMOTE_OPERATION}
        what = kinds.get(code, Seen.INVALID_REQUEST)  # type: ignore[call-overload]
        self._history.events.note(what, frame, time_ns, psn, 0, _refusal(self._history, psn))
        return 1

    # Resends

    def is_duplicate(self, frame: i64, time_ns: i64, psn: i64, quiet_ns: i64) -> cython.bint:
        """For a packet that is the same as the one before."""
        acked: i64 = self._history.acked
        timers: i64 = DUPLICATE_TIMERS if self._history.responses and psn <= acked else 1
        asked_for: cython.bint = (self.owed != 0 and psn <= self.nak_psn) or self.awaits_rnr_resend
        if asked_for or quiet_ns >= timers * self._history.shortest_timer_ns():
            return False
        position: i64 = self._history._window.covering(psn)
        entry: SentRow = entry_at(self._history._window, position)
        if position >= 0 and entry.span > max(entry.answered, 1) and psn < acked < psn + entry.span:
            answered: i64 = entry.answered
            return answered > acked - psn  # else a response is missing
        self._history.events.add(Seen.DUPLICATE, frame, time_ns, psn, 0, 0)
        return True

    def resend_began(self, psn: i64, frame: i64, time_ns: i64, quiet_ns: i64) -> cython.bint:
        """Returns whether the cause is known. If not, `resend_ended` follows."""
        if self._timeouts_acked:
            self._close_timeouts(Seen.TIMEOUT)
        if self.awaits_rnr_resend and self._history.acked < self._rnr_psn:
            self.awaits_rnr_resend = False
            self._history.events.extend(Seen.RNR, max(0, time_ns - self._rnr_ns))
            self._stand(StallKind.RNR, self._rnr_ns, time_ns, self._rnr_frames[max(0, min(self._rnr_naks, KEPT) - 1)])
            self._close_all()
            return True
        self._odd_frame = frame
        self._odd_ns = time_ns
        self._odd_psn = psn
        if not self._history.reliable:
            return False
        if self.echoed and psn == self._echo_psn:
            self._echo_psn = self._history.first_psn - 1
            return True
        naked: cython.bint = self._prompted(psn)
        if naked:
            needless: cython.bint = psn <= self._history.acked and self._history.progress_ns <= time_ns
            if needless and not self.go_backs:  # so what filled its gap was no resend
                self._history.events.add(Seen.MAYBE_LATE, frame, time_ns, psn, 0, 0)
            self._resend_came(psn, time_ns)
        explained: cython.bint = naked or self._explain_without_nak(psn, frame, time_ns, quiet_ns)
        self._rewinds.add(psn, frame, time_ns, naked, self.naked and self.nak_psn == psn == self.nak_sent_until - 2)
        return explained

    def _explain_without_nak(self, psn: i64, frame: i64, time_ns: i64, quiet_ns: i64) -> cython.bint:
        position: i64 = self._history._window.covering(psn)
        entry: SentRow = entry_at(self._history._window, position)
        age_ns: i64 = time_ns - entry.time_ns if position >= 0 and entry.frame != frame else quiet_ns
        answered: cython.bint = self._history.responses > 0 and psn <= self._history.acked
        if position >= 0 and entry.shape & Shape.ROLE >= Role.READ and answered and psn < self._history.acked:
            self._history.events.add(Seen.RESPONSE_LOST, frame, time_ns, psn, max(0, age_ns), 0)
            self._stand(StallKind.RESEND, time_ns - age_ns, time_ns, frame)
            return True
        self._went_back_short |= psn > self._history.acked + 1
        if quiet_ns < self._history.shortest_timer_ns():
            self._odd_age_ns = age_ns
            return False
        silence_ns: i64 = max(quiet_ns, min(age_ns, time_ns - self._history.progress_ns))
        self._stand(StallKind.TIMEOUT, time_ns - silence_ns, time_ns, frame)
        if answered:
            silence_ns = time_ns - entry.time_ns if position >= 0 else silence_ns
            passed_ns: i64 = time_ns - (entry.acked_ns if position >= 0 else self._history.progress_ns)
            what: i64 = Seen.SPURIOUS_TIMEOUT if passed_ns < silence_ns // 10 else Seen.ACK_LOST
            self._history.events.add(what, frame, time_ns, psn, silence_ns, silence_ns)
        else:
            self._add_timeout(frame, time_ns, psn, silence_ns)
        return True

    def resend_ended(self, length: i64, is_new: cython.bint) -> i64:
        what: i64 = Seen.RESENT_WITHOUT_NAK
        age_ns: i64 = 0
        if (length == 1 and not is_new) or not self._history.reliable:
            what = Seen.DUPLICATE
            if self._rewinds.count == 1:
                self._rewinds.count = 0
        elif self._odd_age_ns >= 4 * self._history.shortest_timer_ns() and self._history.responses:
            what, age_ns = Seen.TIMEOUT, self._odd_age_ns
            self._stand(StallKind.TIMEOUT, self._odd_ns - age_ns, self._odd_ns, self._odd_frame)
        return self._history.events.add(what, self._odd_frame, self._odd_ns, self._odd_psn, age_ns, age_ns)

    # Timeouts are kept until their ACKs show whether anything was lost.

    def _add_timeout(self, frame: i64, time_ns: i64, psn: i64, silence_ns: i64) -> i64:
        if self.timeouts >= MAX_TIMEOUTS:
            self._close_timeouts(Seen.TIMEOUT)
        if not self.timeouts:
            self._requests_before = self._history.requests
        timeout: TimeoutRow = address(self._timeouts[self.timeouts])
        timeout.frame = frame
        timeout.time_ns = time_ns
        timeout.psn = psn
        timeout.silence_ns = silence_ns
        self.timeouts += 1
        return 0

    def acknowledged(self, time_ns: i64, progress: cython.bint) -> i64:
        """While there are `timeouts`."""
        timeout: TimeoutRow = address(self._timeouts[max(self.timeouts - 1, 0)])
        since_ns: i64 = time_ns - self._first_ack_ns
        if not self._timeouts_acked:
            self._timeouts_acked = progress
            self._first_ack_ns = time_ns
        elif progress:
            if since_ns >> 1 > timeout.silence_ns:
                self._close_timeouts(Seen.TIMEOUT)
        else:
            # If the original arrived too, its copy draws another ACK as long after the first as the copy was sent.
            # Two ACKs for one resent packet prove it too, however they are spaced.
            self._repeated_acks += 1
            spaced: cython.bint = timeout.silence_ns >> 1 <= since_ns and since_ns >> 1 <= timeout.silence_ns
            if spaced or self._repeated_acks >= self._history.requests - self._requests_before:
                self._close_timeouts(Seen.SPURIOUS_TIMEOUT)
        return 0

    def _close_timeouts(self, cause: i64) -> i64:
        index: i64
        for index in range(self.timeouts):
            one: TimeoutRow = address(self._timeouts[index])
            self._history.events.add(cause, one.frame, one.time_ns, one.psn, one.silence_ns, one.silence_ns)
        self.timeouts = self._repeated_acks = 0
        self._timeouts_acked = False
        return 0

    # The result

    def finish(self) -> None:
        self._close_all()
        self._close_timeouts(Seen.TIMEOUT)

    def frozen(self) -> tuple[Events, Recovery]:
        events, stuck, not_ready = self._history.events.frozen(), self._rewinds.frozen(), None
        if livelock := events.get(Seen.LIVELOCK):
            events[Seen.LIVELOCK] = replace(livelock, example=self._rewinds.livelock or stuck)
        if self._rnr_naks:
            frames = [self._rnr_frames[at] for at in range(min(self._rnr_naks, KEPT))]
            pending = self.awaits_rnr_resend and self._history.acked < self._rnr_psn
            opcode = None if self._rnr_opcode < 0 else self._rnr_opcode
            not_ready = NotReady(
                self._rnr_psn, tuple(frames), self._rnr_naks, self._rnr_ns, self._rnr_wait_ns, pending, opcode
            )
        style = "selective repeat" if self.selections > self.go_backs else "go-back-N" if self.go_backs else None
        tap_missed = self._history.gaps_passed > 0
        doubts = tap_missed, self.echoed, self._went_back_short
        return events, Recovery(stuck, not_ready, self.stalls(), self.stalls_complete, style, *doubts)


def _refusal(history: History, psn: i64) -> Refusal:
    request = history.sent(psn)
    earlier = [sent for sent in history.recent() if sent.psn <= psn]
    opening = next((sent for sent in reversed(earlier) if OPCODES[sent.opcode].first), None) if request else None
    ended = (sent for sent in earlier if "ieth" in OPCODES[sent.opcode].headers)
    return Refusal(psn, request, opening, next((s for s in ended if opening and s.rkey == opening.rkey), None))
