"""Why a requester went back. Each NAK, matched with its resend, becomes one piece of evidence."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rdmascope.facts.flows import Events
from rdmascope.facts.recovery import NotReady, Recovery, Refusal, Request, Stuck
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.tally.seen import Seen
from rdmascope.transports.bth.sequence.naks import MAX_STALLS, NakMatcher
from rdmascope.wire.opcodes import OPCODES, Role
from rdmascope.wire.transport import AckKind, NakCode, rnr_wait_ns

if TYPE_CHECKING:
    from rdmascope.transports.bth.sequence.sequence import Sequence

# A busy host may take this many of the shortest timers over one round trip, so a repeat may be a mere duplicate.
DUPLICATE_TIMERS = 3
LIVELOCK_REWINDS = 3

_FATAL = {
    NakCode.INVALID_REQUEST: Seen.INVALID_REQUEST,
    NakCode.REMOTE_ACCESS: Seen.REMOTE_ACCESS,
    NakCode.REMOTE_OPERATION: Seen.REMOTE_OPERATION,
    NakCode.INVALID_RD_REQUEST: Seen.INVALID_REQUEST,
}


@dataclass(slots=True, eq=False)
class Rnr:
    """The RNR NAKs for one PSN."""

    psn: int
    frames: list[int]
    request: Request | None
    count: int = 0
    echoes: int = 0  # sequence NAKs that only repeat them
    last_ns: int = 0
    wait_ns: int = 0
    resent: bool = False


@dataclass(slots=True, eq=False)
class _Rewinds:
    """A `Stuck`, while it grows."""

    psn: int
    request: Request | None
    progress_ns: int
    frames: list[int]
    first_ns: int
    last_ns: int = 0
    rewinds: int = 0
    answered_rewinds: int = 0
    silent_rewinds: int = 0
    responses: int = 0
    follower_bytes: int | None = None


@dataclass(slots=True, eq=False)
class _Timeouts:
    """Resends on a timer, kept until their ACKs show whether anything was lost."""

    resends: list[tuple[int, int, int, int]]  # frame, time, PSN and silence
    requests_before: int
    first_ack_ns: int | None = None
    repeated_acks: int = 0


def _wants_a_response(request: Request | None) -> bool:
    return request is not None and OPCODES[request.opcode].role in (Role.READ, Role.ATOMIC)


class ResendCauses(NakMatcher):
    rnr: Rnr | None
    timeouts: _Timeouts | None

    def __init__(self, sequence: "Sequence") -> None:
        super().__init__(sequence)
        self._sequence = sequence
        self._note = sequence.events.note
        self._stuck: _Rewinds | None = None
        self._unexplained = (0, 0, 0, 0)  # frame, time, PSN and age of a resend with no visible trigger

    @property
    def stuck(self) -> _Rewinds | None:
        if untold := self.untold_rewind():
            psn, frame, time_ns, progress_ns, responses = untold
            self._stuck = _Rewinds(psn, None, progress_ns, [frame], time_ns, time_ns, 1, 1, 1, responses)
        return self._stuck

    def refused(self, frame: int, time_ns: int, psn: int, syndrome: int) -> None:
        kind, code = syndrome >> 5 & 3, syndrome & 31
        if kind == AckKind.RNR_NAK:
            self._not_ready(frame, time_ns, psn, rnr_wait_ns(code))
        elif kind == AckKind.NAK and code == NakCode.SEQUENCE:
            self._out_of_sequence(frame, time_ns, psn)
        elif kind == AckKind.NAK and code in _FATAL:
            self._note(_FATAL[NakCode(code)], frame, time_ns, psn, 0, self._refusal(psn))
            self._sequence.closed = True

    def _not_ready(self, frame: int, time_ns: int, psn: int, wait_ns: int) -> None:
        if self.rnr is None or self.rnr.psn != psn:
            self.rnr = Rnr(psn, [], self._sequence.sent(psn))
        rnr = self.rnr
        rnr.count, rnr.last_ns, rnr.wait_ns, rnr.resent = rnr.count + 1, time_ns, wait_ns, False
        rnr.frames[FRAMES_KEPT - 1 :] = [frame]
        self._note(Seen.RNR, frame, time_ns, psn, 0, wait_ns)

    def _out_of_sequence(self, frame: int, time_ns: int, psn: int) -> None:
        if self.rnr and self.rnr.psn == psn and (self.rnr.echoes < self.rnr.count or not self.rnr.resent):
            self.rnr.echoes += 1
        else:
            self.out_of_sequence(frame, time_ns, psn)

    def _refusal(self, psn: int) -> Refusal:
        request = self._sequence.sent(psn)
        earlier = [sent for sent in self._sequence.recent() if sent.psn <= psn]
        opening = next((sent for sent in reversed(earlier) if OPCODES[sent.opcode].first), None) if request else None
        ended = (sent for sent in earlier if "ieth" in OPCODES[sent.opcode].headers)
        return Refusal(psn, request, opening, next((s for s in ended if opening and s.rkey == opening.rkey), None))

    def is_duplicate(self, frame: int, time_ns: int, psn: int, quiet_ns: int) -> bool:
        """For a packet that is the same as the one before."""
        asked_for = (self.owed and psn <= self.nak_psn) or (self.rnr and not self.rnr.resent)
        if asked_for or quiet_ns >= self._longest_duplicate_ns(psn):
            return False
        request = self._sequence.sent(psn)
        if request and request.span > max(request.answered, 1) and psn < self._sequence.acked < psn + request.span:
            return request.answered > self._sequence.acked - psn  # else a response is missing
        self._note(Seen.DUPLICATE, frame, time_ns, psn)
        return True

    def _longest_duplicate_ns(self, psn: int) -> int:
        timer_ns = self._sequence.shortest_timer_ns()
        return DUPLICATE_TIMERS * timer_ns if self._sequence.responses and psn <= self._sequence.acked else timer_ns

    def resend_began(self, psn: int, frame: int, time_ns: int, quiet_ns: int) -> bool:
        """Returns whether the cause is known. If not, `resend_ended` follows."""
        sequence = self._sequence
        if self.timeouts and self.timeouts.first_ack_ns is not None:
            self._close_timeouts(Seen.TIMEOUT)
        if self.rnr and not self.rnr.resent and sequence.acked < self.rnr.psn:
            self.rnr.resent = True
            self.waited(Seen.RNR, min(max(0, time_ns - self.rnr.last_ns), 2**63 - 1))
            self.stall("rnr", self.rnr.last_ns, time_ns, self.rnr.frames[-1])
            self.close_naks()
            return True
        if not sequence.reliable:
            self._unexplained = frame, time_ns, psn, 0
            return False
        if self.prompted_by_nak(psn):
            self.resend_came(psn, time_ns)
            self._count_rewind(psn, frame, time_ns, None)
            return True
        explained, request = True, sequence.sent(psn)
        age_ns = time_ns - request.time_ns if request and request.frame != frame else quiet_ns
        if _wants_a_response(request) and psn < sequence.acked and sequence.responses:
            self._note(Seen.RESPONSE_LOST, frame, time_ns, psn, max(0, age_ns))
            self.stall("resend", time_ns - age_ns, time_ns, frame)
        elif quiet_ns >= sequence.shortest_timer_ns():
            self._timed_out(psn, frame, time_ns, max(quiet_ns, min(age_ns, time_ns - sequence.progress_ns)), request)
        else:
            self._unexplained, explained = (frame, time_ns, psn, age_ns), False
        self._count_rewind(psn, frame, time_ns, request)
        return explained

    def resend_ended(self, length: int, is_new: bool) -> None:
        frame, time_ns, psn, age_ns = self._unexplained
        if (length == 1 and not is_new) or not self._sequence.reliable:
            self._note(Seen.DUPLICATE, frame, time_ns, psn)
            if self.stuck and self.stuck.rewinds == 1:
                self._stuck = None
        elif age_ns >= 4 * self._sequence.shortest_timer_ns() and self._sequence.responses:
            self._note(Seen.TIMEOUT, frame, time_ns, psn, age_ns, age_ns)
            self.stall("timeout", time_ns - age_ns, time_ns, frame)
        else:
            self._note(Seen.RESENT_WITHOUT_NAK, frame, time_ns, psn)

    def _timed_out(self, psn: int, frame: int, time_ns: int, silence_ns: int, request: Request | None) -> None:
        sequence = self._sequence
        self.stall("timeout", time_ns - silence_ns, time_ns, frame)
        if sequence.responses and psn <= sequence.acked:
            silence_ns = time_ns - request.time_ns if request else silence_ns
            passed_ns = time_ns - (request.acked_ns if request else sequence.progress_ns)
            crossed = 10 * passed_ns < silence_ns
            self._note(Seen.SPURIOUS_TIMEOUT if crossed else Seen.ACK_LOST, frame, time_ns, psn, silence_ns, silence_ns)
            return
        if self.timeouts and len(self.timeouts.resends) >= MAX_STALLS:
            self._close_timeouts(Seen.TIMEOUT)
        if self.timeouts is None:
            self.timeouts = _Timeouts([], sequence.requests)
        self.timeouts.resends.append((frame, time_ns, psn, silence_ns))
        sequence.wants_repeated_acks = True

    def acknowledged(self, time_ns: int) -> None:
        """The first progress after a timeout, and each one until its verdict."""
        if timeouts := self.timeouts:
            if timeouts.first_ack_ns is None:
                timeouts.first_ack_ns = time_ns
            elif time_ns - timeouts.first_ack_ns > 2 * timeouts.resends[-1][3]:
                self._close_timeouts(Seen.TIMEOUT)

    def acknowledged_again(self, time_ns: int) -> None:
        """If the original arrived too, its copy draws another ACK as long after the first as the copy was sent."""
        timeouts = self.timeouts
        if timeouts is None or timeouts.first_ack_ns is None:
            return
        timeouts.repeated_acks += 1
        *_, silence_ns = timeouts.resends[-1]
        spaced = silence_ns / 2 <= time_ns - timeouts.first_ack_ns <= 2 * silence_ns
        # Two ACKs for one resent packet prove it too, however they are spaced.
        if spaced or timeouts.repeated_acks >= self._sequence.requests - timeouts.requests_before:
            self._close_timeouts(Seen.SPURIOUS_TIMEOUT)

    def _close_timeouts(self, cause: Seen) -> None:
        if timeouts := self.timeouts:
            for frame, time_ns, psn, silence_ns in timeouts.resends:
                self._note(cause, frame, time_ns, psn, silence_ns, silence_ns)
        self.timeouts = None
        self._sequence.wants_repeated_acks = False

    def _count_rewind(self, psn: int, frame: int, time_ns: int, request: Request | None) -> None:
        sequence, stuck = self._sequence, self.stuck
        if stuck is None or stuck.psn != psn or stuck.progress_ns != sequence.progress_ns:
            first = [request.frame] if request else []
            stuck = self._stuck = _Rewinds(psn, request, sequence.progress_ns, first, time_ns, responses=-1)
            self.rewound(psn)
        elif time_ns - stuck.last_ns < self.round_trip_ns() and stuck.responses != sequence.responses:
            return  # a repeated NAK drew it, before the last resend could arrive
        else:
            stuck.request = stuck.request or sequence.sent(psn)
            if self.naked and self.nak_psn == psn == self.nak_sent_until - 2:
                follower = sequence.sent(psn + 1)
                stuck.follower_bytes = follower.payload if follower else None
        answered = stuck.responses != sequence.responses
        stuck.rewinds += 1
        stuck.answered_rewinds += answered
        stuck.silent_rewinds = 1 if answered else stuck.silent_rewinds + 1
        stuck.responses, stuck.last_ns = sequence.responses, time_ns
        stuck.frames[FRAMES_KEPT - 1 :] = [frame]
        if answered and stuck.answered_rewinds == LIVELOCK_REWINDS:
            self._note(Seen.LIVELOCK, frame, time_ns, psn, 0, stuck)

    def finish(self) -> None:
        self.close_naks()
        self._close_timeouts(Seen.TIMEOUT)

    def frozen(self) -> tuple[Events, Recovery]:
        events, rnr, not_ready = self._sequence.events.frozen(), self.rnr, None
        if livelock := events.get(Seen.LIVELOCK):
            events[Seen.LIVELOCK] = replace(livelock, example=self._frozen_rewinds(livelock.example))
        if rnr:
            pending = not rnr.resent and self._sequence.acked < rnr.psn
            not_ready = NotReady(rnr.psn, tuple(rnr.frames), rnr.count, rnr.last_ns, rnr.wait_ns, pending, rnr.request)
        stuck = self._frozen_rewinds(self.stuck) if self.stuck else None
        style = "selective repeat" if self.selections > self.go_backs else "go-back-N" if self.go_backs else None
        return events, Recovery(
            stuck, not_ready, tuple(self.stalls), self.stalls_complete, style, self._sequence.gaps_passed > 0
        )

    def _frozen_rewinds(self, stuck: _Rewinds) -> Stuck:
        sequence = self._sequence
        return Stuck(
            stuck.psn,
            stuck.request,
            tuple(stuck.frames),
            stuck.first_ns,
            stuck.last_ns,
            stuck.rewinds,
            stuck.answered_rewinds,
            stuck.silent_rewinds,
            stuck.follower_bytes,
            ongoing=stuck.progress_ns == sequence.progress_ns,
            answered_since=stuck.responses != sequence.responses,
            at_first_psn=stuck.psn == sequence.first_psn,
            advanced=stuck.psn > sequence.first_psn or sequence.last_new_ns > stuck.last_ns,
            acknowledged=stuck.psn <= sequence.acked,
        )
