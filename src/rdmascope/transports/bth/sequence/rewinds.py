"""Kernel: count a requester's rewinds to one PSN, while it makes no progress."""

from typing import Any

import cython

from rdmascope.facts.recovery import Stuck
from rdmascope.tally.evidence import FRAMES_KEPT

if not cython.compiled:
    from rdmascope.kernel.native import i64
    from rdmascope.tally.seen import Seen
    from rdmascope.transports.bth.sequence.history import History, request_of
    from rdmascope.transports.bth.sequence.window import Window, entry_at

KEPT: i64 = cython.declare(i64, FRAMES_KEPT)
LIVELOCK_REWINDS: i64 = cython.declare(i64, 3)


class Rewinds:
    """`Stuck` describes the attributes."""

    def __init__(self, history: History) -> None:
        self._history, self._kept = history, Window()
        self._kept.hold_one()
        self.livelock: Any = None
        self._has_request = self._is_first_livelock = False
        self.count = self._psn = self._progress_ns = self._first_ns = self._last_ns = self._frames_kept = 0
        self._answered = self._silent = self._responses = self._follower_bytes = 0
        if not cython.compiled:
            self._frames = [0] * FRAMES_KEPT

    def add(self, psn: i64, frame: i64, time_ns: i64, naked: cython.bint, lone_follower: cython.bint) -> i64:
        """`lone_follower` says that the NAK for this PSN came when only one later packet had been sent."""
        if not self.count or self._psn != psn or self._progress_ns != self._history.progress_ns:
            self._begin(psn, time_ns)
            if not naked and self._keep_request():
                self._add_frame(entry_at(self._kept, 0).frame)
        elif time_ns - self._last_ns < self._history.round_trip_ns():
            return 0  # an earlier NAK drew it, before the last resend could arrive
        else:
            self._keep_request()
            if lone_follower:
                position: i64 = self._history._window.covering(psn + 1)
                self._follower_bytes = -1 if position < 0 else entry_at(self._history._window, position).payload
        answered: cython.bint = self._responses != self._history.responses
        self.count += 1
        self._answered += answered
        self._silent = 1 if answered else self._silent + 1
        self._responses = self._history.responses
        self._last_ns = time_ns
        self._add_frame(frame)
        if answered and self._answered == LIVELOCK_REWINDS:
            self._is_first_livelock = self.livelock is None
            self._history.events.add(Seen.LIVELOCK, frame, time_ns, psn, 0, 0)
        return 0

    def _begin(self, psn: i64, time_ns: i64) -> i64:
        if self._is_first_livelock:
            with cython.gil:
                self.livelock, self._is_first_livelock = self.frozen(), False
        self._psn = psn
        self._progress_ns = self._history.progress_ns
        self._first_ns = time_ns
        self._has_request = False
        self._responses = self._follower_bytes = -1
        self.count = self._answered = self._silent = self._frames_kept = 0
        return 0

    def _keep_request(self) -> cython.bint:
        position: i64 = self._history._window.covering(self._psn)
        if position >= 0 and not self._has_request:
            self._kept._slots[0] = self._history._window._slots[position & self._history._window._mask]
            self._has_request = True
        return self._has_request

    def _add_frame(self, frame: i64) -> i64:
        """The last place holds the latest."""
        self._frames_kept = min(self._frames_kept + 1, KEPT)
        self._frames[max(self._frames_kept - 1, 0)] = frame
        return 0

    def frozen(self) -> Stuck | None:
        history: History = self._history
        frames = [self._frames[at] for at in range(self._frames_kept)]
        if not self.count:
            return None
        return Stuck(
            self._psn,
            request_of(entry_at(self._kept, 0)) if self._has_request else None,
            tuple(frames),
            self._first_ns,
            self._last_ns,
            self.count,
            self._answered,
            self._silent,
            None if self._follower_bytes < 0 else self._follower_bytes,
            ongoing=self._progress_ns == history.progress_ns,
            answered_since=self._responses != history.responses,
            at_first_psn=self._psn == history.first_psn,
            advanced=self._psn > history.first_psn or history.last_new_ns > self._last_ns,
            acknowledged=self._psn <= history.acked,
        )
