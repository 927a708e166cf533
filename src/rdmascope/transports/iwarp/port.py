"""Kernel: one host's port, and the link speed that its packets show.

A port that has data sends it back to back, so each stretch of packets votes for the standard speed that it ran at.
Hardware time stamps show it in short stretches; those of software, which come in bunches, only in long ones.
"""

from bisect import bisect

import cython

if not cython.compiled:
    from rdmascope.kernel.native import i64, wrapped

SPEEDS = tuple(gigabits * 10**9 for gigabits in (10, 25, 40, 50, 100, 200, 400, 800))  # of Ethernet
_EDGES = tuple(speed * share for speed in SPEEDS for share in (0.95, 1.06))

FRAMING_BYTES: i64 = cython.declare(i64, 24)  # Ethernet's preamble, FCS and gap
SMALLEST: i64 = cython.declare(i64, 512)  # smaller packets pass too quickly for a time stamp
FEWEST_VOTES: i64 = cython.declare(i64, 4)
ALWAYS_COUNTED: i64 = cython.declare(i64, 1024)  # stretches; speeds do not change, so later only a few vote
THEN_EVERY: i64 = cython.declare(i64, 64)


class Poll:
    """The votes of the stretches of one length."""

    def __init__(self, length: i64) -> None:
        self.speed = self._start_ns = self._bytes = self._packets = self._stretches = 0
        self._length = length
        self._votes: list[int] = []  # by band: odd at a standard speed, and even between two

    def add(self, wire: i64, time_ns: i64) -> i64:
        if self._packets == self._length:
            self._stretches += 1
            if self._stretches <= ALWAYS_COUNTED or not self._stretches % THEN_EVERY:
                self._vote(8e9 * self._bytes / max(wrapped(time_ns - self._start_ns), 1))
            self._packets = self._bytes = 0
        if not self._packets:
            self._start_ns = time_ns
        self._packets += 1
        self._bytes += wire
        return 0

    def _vote(self, bps: cython.double) -> i64:
        """The speed is the one that the port often reaches and seldom passes."""
        votes = self._votes = self._votes or [0] * (len(_EDGES) + 1)
        votes[bisect(_EDGES, bps)] += 1
        if not self._stretches % FEWEST_VOTES:
            least, self.speed = max(FEWEST_VOTES, sum(votes) // 4), 0
            for number, speed in enumerate(SPEEDS):
                if votes[2 * number + 1] >= max(least, 8 * sum(votes[2 * number + 2 :])):
                    self.speed = speed
        return 0


class Port:
    def __init__(self, given_bps: i64) -> None:
        self.sent = 0  # bytes of data segments, with what the wire adds
        self._given_bps, self._short, self._long = given_bps, Poll(4), Poll(256)

    def send(self, wire: i64, time_ns: i64) -> i64:
        self.sent += wire + FRAMING_BYTES
        if wire >= SMALLEST:
            self._short.add(wire + FRAMING_BYTES, time_ns)
            self._long.add(wire + FRAMING_BYTES, time_ns)
        return 0

    def measured_bps(self) -> i64:
        return self._short.speed or self._long.speed

    def link_bps(self) -> i64:
        """Zero while it is unknown."""
        return max(self._given_bps, self.measured_bps())
