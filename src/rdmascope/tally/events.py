"""Kernel: counts of events, with their first frames."""

from typing import Any

import cython

from rdmascope.tally.evidence import FRAMES_KEPT, Evidence
from rdmascope.tally.seen import Seen

if not cython.compiled:
    from rdmascope.kernel.native import borrowed, i64, vacant, wrapped

KEPT: i64 = cython.declare(i64, FRAMES_KEPT)

_SEEN = tuple(Seen)
_NOTHING: list[Any] = cython.declare(list, [])  # shared by the many counts that stay empty


class Occurrences:
    """`Evidence`, while it grows."""

    def __init__(self) -> None:
        self.count = self.total = self.first_ns = self.last_ns = self.last_frame = 0
        self.example: Any = None
        if not cython.compiled:
            self._frames, self._psns = [0] * FRAMES_KEPT, [0] * FRAMES_KEPT

    def frozen(self) -> Evidence:
        kept: i64 = min(self.count, KEPT)
        frames, psns = [self._frames[at] for at in range(kept)], [self._psns[at] for at in range(kept)]
        return Evidence(
            self.count,
            self.total,
            self.first_ns,
            self.last_ns,
            self.last_frame,
            tuple(frames),
            tuple(psns),
            self.example,
        )

    def add(self, frame: i64, time_ns: i64, psn: i64, amount: i64) -> i64:
        if self.count < KEPT:
            at: i64 = max(self.count, 0)
            self._frames[at] = frame
            self._psns[at] = psn & 0x7FFFFFFF
            if not self.count:
                self.first_ns = time_ns
        self.count += 1
        self.total += amount
        self.last_ns = time_ns
        self.last_frame = frame
        return 0


if not cython.compiled:
    add_to = Occurrences.add


class EventCounts:
    """The occurrences of each kind of event. A kind is a `Seen`, or another small number."""

    def __init__(self) -> None:
        self._kinds: list[Any] = _NOTHING

    def add(self, what: i64, frame: i64, time_ns: i64, psn: i64, amount: i64, example: i64) -> i64:
        if vacant(self._kinds, what):
            with cython.gil:
                self._open(what, example)
        cython.cast(Occurrences, borrowed(self._kinds, what)).add(frame, time_ns, psn, amount)
        return 0

    def note(self, what: i64, frame: i64, time_ns: i64, psn: i64, amount: i64 = 0, example: object = None) -> None:
        """`add`, for Python and for any kind of example."""
        if vacant(self._kinds, what):
            self._open(what, example)
        self.add(what, frame, time_ns, psn, amount, 0)

    def _open(self, what: i64, example: object) -> i64:
        self._kinds = self._kinds + [None] * (what + 1 - len(self._kinds))
        some: Occurrences = Occurrences()
        some.example = example
        self._kinds[what] = some
        return 0

    def retract(self, what: i64) -> None:
        if not vacant(self._kinds, what):
            self._kinds[what] = None

    def extend(self, what: i64, amount: i64) -> i64:
        """Adds to the total of something that has happened."""
        if not vacant(self._kinds, what):
            some: cython.p_void = borrowed(self._kinds, what)
            cython.cast(Occurrences, some).total = wrapped(cython.cast(Occurrences, some).total + amount)
        return 0

    def is_empty(self) -> cython.bint:
        return self._kinds is _NOTHING

    def frozen(self, kinds: Any = _SEEN) -> dict[Any, Evidence]:
        """Only what has happened, by `kinds[kind]`."""
        return {kinds[what]: some.frozen() for what, some in enumerate(self._kinds) if some is not None}
