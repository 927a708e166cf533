"""Kernel: tallies as a few bytes, for the many flows that nobody will ask about."""

import cython

from rdmascope.tally.evidence import FRAMES_KEPT, Evidence
from rdmascope.tally.histogram import EMPTY

if not cython.compiled:
    from rdmascope.kernel.native import (
        Bytes,
        bit_length,
        i64,
        part,
        put8,
        put_bytes,
        put_le64,
        size_of,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.tally.events import Occurrences
    from rdmascope.tally.histogram import Histogram

    def inside(packed: bytes) -> Bytes:
        return memoryview(packed)

    def copy_of(b: Bytes) -> bytes:
        return bytes(b)


KEPT: i64 = cython.declare(i64, FRAMES_KEPT)


class Packer:
    def __init__(self) -> None:
        self._storage = bytearray(256)
        self._out, self._at = whole(self._storage), 0

    def number(self, value: i64) -> i64:
        """Its length, and then as few bytes as it needs."""
        self._make_room(9)
        size: i64 = 8 if value < 0 else bit_length(value) + 7 >> 3 if value else 0
        put_le64(self._out, put8(self._out, self._at, size), value)
        self._at += 1 + size
        return 0

    def fixed(self, value: i64, size: i64) -> i64:
        """As `struct` packs it, little-endian, in so many bytes."""
        self._make_room(8)
        put_le64(self._out, self._at, value)
        self._at += size
        return 0

    def raw(self, source: Bytes) -> i64:
        self._make_room(size_of(source))
        self._at = put_bytes(self._out, self._at, source, 0, size_of(source))
        return 0

    def occurrences(self, some: Occurrences) -> i64:
        """Its example must be a number."""
        self.number(some.count)
        self.number(some.total)
        self.number(some.first_ns)
        self.number(wrapped(some.last_ns - some.first_ns))
        self.number(some.last_frame)
        at: i64
        for at in range(min(some.count, KEPT)):
            self.number(some.last_frame - some._frames[at])
            self.number(some._psns[at])
        return self.number(some.example)

    def histogram(self, values: Histogram) -> i64:
        self.number(values.count)
        if not values.count:
            return 0
        values._count_waiting()
        size: i64 = size_of(values._words) if values._bucketed else min(size_of(values._words), 4 * values.count)
        self.number(values.least)
        self.number(values.most - values.least)
        self.number(values.most_frame)
        self.number(values._bucketed + 2 * values._wide)
        self.number(values._first)
        self.number(values._end)
        self.number(size)
        self._make_room(size)
        self._at = put_bytes(self._out, self._at, values._words, 0, size)
        return 0

    def take(self) -> bytes:
        packed, self._at = copy_of(part(self._out, 0, self._at)), 0
        return packed

    def _make_room(self, count: i64) -> i64:
        if self._at + count > size_of(self._out):
            self._storage = self._storage.ljust(2 * (self._at + count), b"\0")
            self._out = whole(self._storage)
        return 0


class Unpacker:
    """Gives back what a `Packer` took, in the same order."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self._at = packed, 0
        self._in = whole(packed)

    def number(self) -> i64:
        size: i64 = u8(self._in, self._at)
        value: i64 = 0
        at: i64
        for at in range(size):
            value |= u8(self._in, self._at + 1 + at) << 8 * at
        self._at += 1 + size
        return wrapped(value)

    def evidence(self) -> Evidence:
        count, total, first_ns = self.number(), self.number(), self.number()
        last_ns, last_frame = wrapped(first_ns + self.number()), self.number()
        frames, psns = [], []
        for _ in range(min(count, KEPT)):
            frames.append(last_frame - self.number())
            psns.append(self.number())
        return Evidence(count, total, first_ns, last_ns, last_frame, tuple(frames), tuple(psns), self.number())

    def histogram(self) -> Histogram:
        count: i64 = self.number()
        if not count:
            return EMPTY
        values: Histogram = Histogram()
        values.count, values.least = count, self.number()
        values.most = values.least + self.number()
        values.most_frame = self.number()
        form: i64 = self.number()
        values._bucketed, values._wide = form & 1 > 0, form & 2 > 0
        values._first = self.number()
        values._end = self.number()
        size: i64 = self.number()
        if size:
            values._keep(bytearray(self._packed[self._at : self._at + size]))
        self._at += size
        return values
