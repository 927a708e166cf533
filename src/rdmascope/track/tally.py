"""Kernel: counts that stay exact while the memory behind them stays bounded."""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.native import Bytes, i64, le32, put_le32, whole

FRAMES_KEPT: i64 = cython.declare(i64, 12)
EXACT_SAMPLES: i64 = cython.declare(i64, 64)
# Sixteen buckets for each doubling, up to 2**40: a quantile is right to 3%.
BUCKETS: i64 = cython.declare(i64, 16 * 37)


class Evidence:
    """How often something happened, its first frames, the sum of some amount, and the first case in full."""

    def __init__(self) -> None:
        self.count = self.total = self.first_ns = self.last_ns = self.last_frame = 0
        self.frames: list[int] = []
        self.psns: list[int] = []  # of those frames; may be unwrapped
        self.example: Any = None

    def add(self, frame: i64, time_ns: i64, psn: i64, amount: i64) -> i64:
        if self.count < FRAMES_KEPT:
            self.frames.append(frame)
            self.psns.append(psn)
            if not self.count:
                self.first_ns = time_ns
        self.count += 1
        self.total += amount
        self.last_ns = time_ns
        self.last_frame = frame
        return 0


class Histogram:
    """Exact while it holds few values, or only equal ones."""

    def __init__(self) -> None:
        self.count = self.least = self.most = self.most_frame = 0
        self._samples: list[int] = []
        self._storage: object = None
        self._buckets = whole(b"")

    def add(self, value: i64, frame: i64) -> i64:
        value = max(value, 0)
        if not self.count:
            self.least = self.most = value
            self.most_frame = frame
        if self._storage is not None:
            self._count_in(value, 1)
        elif value != self.least or value != self.most:
            if self.count < EXACT_SAMPLES:
                self._samples += [self.least] * (self.count - len(self._samples)) + [value]
            else:
                self._storage = storage = np.zeros(4 * BUCKETS, np.uint8)
                self._buckets = whole(storage)
                self._count_in(self.least, self.count - len(self._samples))
                for sample in (*self._samples, value):
                    self._count_in(sample, 1)
                self._samples = []
        self.count += 1
        self.least = min(self.least, value)
        if value > self.most:
            self.most = value
            self.most_frame = frame
        return 0

    def _count_in(self, value: i64, times: i64) -> i64:
        doublings: i64 = 0
        while value >= 512:
            value >>= 4
            doublings += 4
        while value >= 32:
            value >>= 1
            doublings += 1
        at: i64 = 4 * min(16 * doublings + value, BUCKETS - 1)
        buckets: Bytes = self._buckets
        return put_le32(buckets, at, le32(buckets, at) + times)

    def counts(self) -> list[tuple[int, int]]:
        """Each value, or the middle of its bucket, with how often it came; from the least up."""
        if self._storage is None:
            return [(value, 1) for value in sorted(self._samples)] or [(self.least, self.count)][: self.count]
        counts = np.asarray(self._storage).view("<u4")
        found = []
        for bucket in np.flatnonzero(counts).tolist():
            doublings = max(bucket // 16 - 1, 0)
            middle = (2 * (bucket - 16 * doublings) + 1 << doublings) // 2
            found.append((min(max(middle, self.least), self.most), int(counts[bucket])))
        return found

    def quantiles(self, *shares: float) -> list[int]:
        """By nearest rank."""
        wanted, found, passed = list(shares), [], 0
        for value, times in self.counts():
            passed += times
            while wanted and passed >= wanted[0] * self.count:
                found.append(value)
                del wanted[0]
        return found
