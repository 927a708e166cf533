"""Kernel: match sequence NAKs with their resends. It is the part of `ResendCauses` that a lossy link runs most."""

from typing import Any, Literal, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.facts.recovery import Stall
from rdmascope.kernel.rows import struct_type

if not cython.compiled:
    from rdmascope.kernel.native import address, i64, put_le64, size_of, whole
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.marks import SentState
    from rdmascope.transports.bth.sequence.history import History
    from rdmascope.transports.bth.sequence.window import SentRow, entry_at

    NakRow: TypeAlias = Any

    def naks_in(storage: bytearray) -> Any:
        return np.frombuffer(storage, NAK)


NAK = struct_type(__file__, "Nak")
MAX_STALLS = 256
STALL_KINDS = ("resend", "timeout", "rnr")

MAX_OPEN_NAKS: i64 = cython.declare(i64, 64)
STALL_BYTES: i64 = cython.declare(i64, 32)
ALL_STALL_BYTES: i64 = cython.declare(i64, STALL_BYTES * MAX_STALLS)


class NakMatcher:
    """naks.pxd describes the attributes."""

    def __init__(self, history: History) -> None:
        self.rnr: Any = None
        self.timeouts: Any = None
        self._history = history
        self.stalls_complete = True
        self.naked = self._untold = False
        self.owed = self.nak_psn = self.nak_sent_until = self._open = self._room = self._stalls_end = 0
        self._rewind_psn = self._rewind_frame = self._rewind_ns = self._rewind_responses = 0
        self._rewind_progress_ns = -1
        self._nak_storage, self._stall_storage = bytearray(), bytearray()
        if not cython.compiled:
            self._stalls = whole(b"")

    # NAKs

    def take_nak(self, frame: i64, time_ns: i64, psn: i64) -> i64:
        self.owed += 1
        self.nak_sent_until = self._history.next_psn
        nak: NakRow
        if self.naked and self.nak_psn == psn:
            if self._open:
                nak = self._nak(self._open - 1)
                nak.sent_until = self.nak_sent_until
            return 0
        self.naked = True
        self.nak_psn = psn
        if self._open < MAX_OPEN_NAKS:
            self._close_overtaken(psn)
        else:
            self._close_all(False, 0)
        if self._open == self._room:
            self._widen_naks()
        nak = self._nak(self._open)
        self._open += 1
        nak.psn = psn
        nak.frame = frame
        nak.time_ns = time_ns
        nak.sent_until = self.nak_sent_until
        nak.cause = self._cause(psn)
        nak.filled = 0
        return 0 if self._history.requests else self._close_all(False, 0)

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
        if entry.state & SentState.SKIPPED:
            return Seen.LOST_BEFORE_TAP
        return Seen.DAMAGE_NAKED if entry.state & SentState.DAMAGED else Seen.LOST_AFTER_TAP

    def claims_late(self, first: i64, end: i64, time_ns: i64) -> cython.bint:
        """Whether packets that filled a gap, with no resend after them, are what an open NAK asked for."""
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if first <= nak.psn < end:
                nak.filled = 1
                nak.filled_ns = time_ns
                return True
        return False

    def _close_overtaken(self, psn: i64) -> i64:
        """The responder has reached this PSN. Where an earlier NAK's packet came alone, no resend is to come."""
        kept: i64 = 0
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            if nak.filled:
                # A lone packet and then a NAK for its successor means that the others overtook it.
                self._judge(nak, psn == nak.psn + 1, nak.filled_ns)
            else:
                self._naks[kept] = self._naks[index]
                kept += 1
        self._open = kept
        return 0

    def _close_all(self, resent: cython.bint, resend_ns: i64) -> i64:
        index: i64
        for index in range(self._open):
            nak: NakRow = self._nak(index)
            # So does a lone packet and then a resend.
            overtaken: cython.bint = resent and nak.filled != 0 and self._history.acked < nak.sent_until - 1
            if nak.filled and not overtaken:
                self._judge(nak, False, nak.filled_ns)
            else:
                self._judge(nak, overtaken, resend_ns if resent else nak.time_ns)
            resend_ns = resend_ns and nak.time_ns  # the later NAKs waited within the same time
        self._open = 0
        return 0

    def _judge(self, nak: NakRow, overtaken: cython.bint, end_ns: i64) -> i64:
        lost_ns: i64 = max(0, end_ns - nak.time_ns)
        self._history.events.add(
            Seen.LATE_NAKED if overtaken else nak.cause, nak.frame, nak.time_ns, nak.psn, lost_ns, 0
        )
        return self._stall(0, nak.time_ns, nak.time_ns + lost_ns, nak.frame)

    # Resends

    def _prompted(self, psn: i64) -> cython.bint:
        """Whether a NAK asked for a resend from this PSN."""
        if not self.owed:
            return False
        waiting: cython.bint = False
        index: i64
        for index in range(self._open):
            waiting = waiting or not self._nak(index).filled
        if not waiting and self._history.acked >= self.nak_sent_until - 1 and psn > self.nak_psn:
            self.owed = 0
        if not self.owed or (not waiting and psn > self.nak_psn + 1):
            return False
        self.owed -= 1
        return True

    def take_plain_resend(self, psn: i64, frame: i64, time_ns: i64) -> cython.bint:
        """True if a NAK explains it, and nothing else is going on. Otherwise it is for `ResendCauses.resend_began`."""
        again: cython.bint = psn == self._rewind_psn and self._history.progress_ns == self._rewind_progress_ns
        if again or self.rnr is not None or self.timeouts is not None or not self._history.reliable:
            return False
        if not self._prompted(psn):
            return False
        self._close_all(True, time_ns)
        self._rewind_psn, self._rewind_progress_ns = psn, self._history.progress_ns
        self._rewind_frame, self._rewind_ns, self._rewind_responses = frame, time_ns, self._history.responses
        self._untold = True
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

    @property
    def stalls(self) -> list[Stall]:
        rows = np.frombuffer(self._stall_storage[: self._stalls_end], "<i8").reshape(-1, 4).tolist()
        return [Stall._make((STALL_KINDS[row[0]], *row[1:])) for row in rows]

    # For `ResendCauses`

    def stall(self, kind: Literal["resend", "timeout", "rnr"], start_ns: i64, end_ns: i64, frame: i64) -> None:
        self._stall(STALL_KINDS.index(kind), start_ns, end_ns, frame)

    def out_of_sequence(self, frame: i64, time_ns: i64, psn: i64) -> None:
        self.take_nak(frame, time_ns, psn)

    def prompted_by_nak(self, psn: i64) -> bool:
        return self._prompted(psn)

    def close_naks(self, resend_ns: int | None) -> None:
        self._close_all(resend_ns is not None, resend_ns or 0)

    def rewound(self, psn: i64) -> None:
        self._rewind_psn, self._rewind_progress_ns = psn, self._history.progress_ns

    def untold_rewind(self) -> tuple[int, int, int, int, int] | None:
        """Its PSN, frame and time, and the sequence's latest progress and count of responses at that time."""
        if not self._untold:
            return None
        self._untold = False
        return self._rewind_psn, self._rewind_frame, self._rewind_ns, self._rewind_progress_ns, self._rewind_responses
