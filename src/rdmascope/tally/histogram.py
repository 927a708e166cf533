"""Kernel: a distribution in bounded memory."""

import math
from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.kernel.native import be16, bit_length, i64, le32, prefetch_bytes, put_be16, put_le32, size_of, whole

EXACT_SAMPLES: i64 = cython.declare(i64, 64)
# Sixteen buckets for each doubling, up to 2**40: a quantile is right to 3%.
BUCKETS: i64 = cython.declare(i64, 16 * 37)
SPARE_BUCKETS: i64 = cython.declare(i64, 8)
NARROW_COUNTS: i64 = cython.declare(i64, 0xFFF0)  # with fewer values than this, 16 bits serve each bucket


@cython.cfunc
@cython.nogil
@cython.inline
def _bucket_of(value: i64) -> i64:
    doublings: i64 = bit_length(value | 16) - 5
    return min(16 * doublings + (value >> doublings), BUCKETS - 1)


class Histogram:
    """Exact while it holds few values, or only equal ones."""

    def __init__(self) -> None:
        self.count = self.least = self.most = self.most_frame = 0
        self._storage: Any = None
        self._bucketed = self._wide = False
        self._waiting_count = self._first = self._end = 0
        if not cython.compiled:
            self._words, self._waiting = whole(b""), [0] * 8

    def add(self, value: i64, frame: i64) -> i64:
        value = max(value, 0)
        if not self.count:
            self.least = self.most = value
            self.most_frame = frame
        if not self._bucketed and (value != self.least or value != self.most):
            if 4 * self.count >= size_of(self._words) or value >> 32:
                self._widen(value)
            if not self._bucketed:
                put_le32(self._words, 4 * self.count, value)
        if self._bucketed:
            # The buckets are seldom in the cache, so several are fetched together.
            self._waiting[self._waiting_count & 7] = _bucket_of(value)
            self._waiting_count += 1
            if self._waiting_count == 8:
                self._count_waiting()
        self.count += 1
        self.least = min(self.least, value)
        if value > self.most:
            self.most = value
            self.most_frame = frame
        return 0

    def _widen(self, value: i64) -> i64:
        at: i64
        if self.count < EXACT_SAMPLES and not (value | self.most) >> 32:
            equal: cython.bint = not size_of(self._words)
            self._keep((self._storage or bytearray()).ljust(4 * min(EXACT_SAMPLES, 2 * self.count + 6), b"\0"))
            for at in range(self.count if equal else 0):
                put_le32(self._words, 4 * at, self.least)
            return 0
        earlier = self.counts()
        self._bucketed, self._first = True, _bucket_of(self.least)
        self._end = _bucket_of(self.most) + 1
        self._keep(bytearray(2 * (self._end - self._first)))
        for sample, times in earlier:
            self._count_in(_bucket_of(sample), times)
        return 0

    def _keep(self, storage: bytearray) -> i64:
        self._storage = storage
        self._words = whole(storage)
        return 0

    def _count_waiting(self) -> i64:
        at: i64
        for at in range(self._waiting_count):
            prefetch_bytes(self._words, (self._waiting[at & 7] - self._first) * (4 if self._wide else 2) - 32)
        for at in range(self._waiting_count):
            self._count_in(self._waiting[at & 7], 1)
        self._waiting_count = 0
        return 0

    def _count_in(self, bucket: i64, times: i64) -> i64:
        if not self._first <= bucket < self._end or (self.count >= NARROW_COUNTS and not self._wide):
            self._make_room_for(bucket)
        total: i64 = self._held_in(bucket) + times
        at: i64 = bucket - self._first
        return put_le32(self._words, 4 * at, total) if self._wide else put_be16(self._words, 2 * at, total)

    def _held_in(self, bucket: i64) -> i64:
        at: i64 = bucket - self._first
        return le32(self._words, 4 * at) if self._wide else be16(self._words, 2 * at)

    def _make_room_for(self, bucket: i64) -> i64:
        if self.count >= NARROW_COUNTS and not self._wide:
            self._wide = True
            self._keep(bytearray(np.frombuffer(self._storage, ">u2").astype("<u4").tobytes()))
        width: i64 = 4 if self._wide else 2
        before: i64 = self._first - bucket + SPARE_BUCKETS if bucket < self._first else 0
        after: i64 = bucket + 1 - self._end + SPARE_BUCKETS if bucket >= self._end else 0
        self._first -= before
        self._end += after
        return self._keep(bytearray(width * before) + self._storage + bytes(width * after))

    def counts(self) -> list[tuple[int, int]]:
        """Each value, or the middle of its bucket, with how often it came; from the least up."""
        if self._storage is None:
            return [(self.least, self.count)] if self.count else []
        if not self._bucketed:
            return sorted([(le32(self._words, 4 * at), 1) for at in range(self.count)])
        self._count_waiting()
        return [(self._middle_of(at), self._held_in(at)) for at in range(self._first, self._end) if self._held_in(at)]

    def _middle_of(self, bucket: i64) -> i64:
        doublings: i64 = max(bucket // 16 - 1, 0)
        return min(max((2 * (bucket - 16 * doublings) + 1 << doublings) // 2, self.least), self.most)

    def quantiles(self, *shares: float) -> list[int]:
        """By nearest rank."""
        ranks = [max(1, math.ceil(share * self.count)) for share in shares]
        if self._bucketed:
            self._count_waiting()
            return [self._middle_of(self._bucket_at(rank)) for rank in ranks]
        if self._storage is None:
            return [self.least] * len(ranks) if self.count else []
        values = sorted([le32(self._words, 4 * at) for at in range(self.count)])
        return [values[rank - 1] for rank in ranks]

    def _bucket_at(self, rank: i64) -> i64:
        bucket: i64 = self._first
        while bucket + 1 < self._end and rank > self._held_in(bucket):
            rank -= self._held_in(bucket)
            bucket += 1
        return bucket


EMPTY = Histogram()  # stands in for those that are not needed yet; nothing is ever added to it
