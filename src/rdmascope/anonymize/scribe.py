"""Kernel: the only ways in which bytes get from a packet into its copy: kept as they are, or replaced.

Each stops quietly where the captured bytes end. An address or a key that is cut off stays zero.
"""

import cython
import numpy as np
from cython import address

from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.batch import Batch

if not cython.compiled:
    from rdmascope.anonymize.pseudonyms import Replaced
    from rdmascope.kernel.native import (
        Bytes,
        address,
        be16,
        be32,
        be64,
        i64,
        le32,
        part,
        put_be16,
        put_bytes,
        put_le32,
        put_le64,
        size_of,
        spread,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow

CACHED: i64 = cython.declare(i64, 1 << 16)
ENTRY: i64 = cython.declare(i64, 40)  # bytes: the original's two words, its kind, and the pseudonym
ROUNDS: i64 = cython.declare(i64, 8)


def scramble(secret: i64, word: i64) -> i64:
    """A Feistel permutation of 32 bits. Keys are too many to hash each, and die with their QP or their region."""
    left: i64 = word >> 16 & 0xFFFF
    right: i64 = word & 0xFFFF
    turn: i64
    for turn in range(ROUNDS):
        mixed: i64 = spread(secret ^ (turn << 16 | right))
        left, right = right, left ^ spread(mixed ^ mixed >> 31) >> 40 & 0xFFFF
    return left << 16 | right


class Scribe:
    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms = pseudonyms
        self._storage = np.zeros(CACHED * ENTRY, np.uint8)
        self._cache = whole(self._storage)
        self._key_secret, self._shift_secret = pseudonyms.secret("keys"), pseudonyms.secret("regions")
        self.crc_secret = pseudonyms.secret("CRCs")

    def begin(self, batch: Batch) -> Batch:
        """Returns the batch's copy, all zeros so far."""
        frames = batch.frames.copy()
        frames["offset"] = np.cumsum(frames["captured"], dtype=np.int64) - frames["captured"]
        copy = Batch(np.zeros(int(frames["captured"].sum(dtype=np.int64)), np.uint8), frames, batch.origin_ns)
        self._batch, self._copy, self._frames, self._places = batch, copy, batch.frames, frames
        self._data, self._out = whole(batch.data), whole(copy.data)
        return copy

    def open(self, row: i64, limit: i64) -> i64:
        """Turns to a packet, of which no more than `limit` bytes will be looked at."""
        frame: FrameRow = address(self._frames[row])
        place: FrameRow = address(self._places[row])
        size: i64 = max(0, min(limit, frame.captured))
        self.packet, self.out = part(self._data, frame.offset, size), part(self._out, place.offset, size)
        return 0

    def keep(self, at: i64, count: i64) -> i64:
        count = min(count, size_of(self.packet) - at)
        return put_bytes(self.out, at, self.packet, at, count) if at >= 0 and count > 0 else 0

    def address(self, kind: i64, at: i64, size: i64) -> i64:
        """Of 4, 6, 8 or 16 bytes."""
        if at < 0 or at + size > size_of(self.packet):
            return 0
        high: i64 = be64(self.packet, at) if size >= 8 else be32(self.packet, at)
        low: i64 = be64(self.packet, at + 8) if size == 16 else be16(self.packet, at + size - 2)
        entry: Bytes = part(self._cache, ENTRY * (spread(spread(high) ^ low ^ kind << 20) >> 40 & CACHED - 1), ENTRY)
        if be32(entry, 16) != kind << 24 or _word(entry, 0) != high or _word(entry, 8) != low:
            self._learn(entry, kind, at, size)
            put_le32(entry, put_le64(entry, put_le64(entry, 0, high), low), kind)
        return put_bytes(self.out, at, entry, 24, size)

    def _learn(self, entry: Bytes, kind: i64, at: i64, size: i64) -> i64:
        new: bytes = self._pseudonyms.of(kind, _bytes(self.packet, at, size))
        return put_bytes(entry, 24, whole(new), 0, size)

    def name(self, at: i64, size: i64) -> i64:
        size = min(size, size_of(self.packet) - at)
        if at < 0 or size <= 0:
            return 0
        new: bytes = self._pseudonyms.of(Replaced.NAME, _bytes(self.packet, at, size).partition(b"\0")[0])
        return put_bytes(self.out, at, whole(new), 0, min(size, len(new)))

    def new_key(self, key: i64) -> i64:
        """Zero is no key, and stays zero."""
        return scramble(self._key_secret, key) ^ scramble(self._key_secret, 0)

    def shift(self, key: i64) -> i64:
        """What is added to the addresses of this key's region: whole pages, so offsets and alignment stay."""
        return scramble(self._shift_secret, key) + 1 << 12

    def key(self, at: i64, is_queue_key: cython.bint) -> i64:
        if at < 0 or at + 4 > size_of(self.packet):
            return 0
        key: i64 = be32(self.packet, at)
        # Management's Q_Key, and the small ones of IPoIB, are no secret. A trap has a P_Key in the same field.
        if is_queue_key and key >> 16 in (0, 0x8001):
            return self.keep(at, 4)
        return _put_be32(self.out, at, self.new_key(key))

    def region(self, at: i64, key_at: i64, big: cython.bint) -> i64:
        if min(at, key_at) < 0 or max(at + 8, key_at + 4) > size_of(self.packet):
            return 0
        key: i64 = be32(self.packet, key_at) if big else le32(self.packet, key_at)
        start: i64 = be64(self.packet, at) if big else _word(self.packet, at)
        if key or start >> 32:  # or it is an offset into the message
            start = wrapped(start + self.shift(key))
        if big:
            _put_be32(self.out, _put_be32(self.out, at, start >> 32), start)
            return _put_be32(self.out, key_at, self.new_key(key))
        put_le64(self.out, at, start)
        return put_le32(self.out, key_at, self.new_key(key))


@cython.cfunc
@cython.inline
def _word(data: Bytes, at: i64) -> i64:
    return wrapped(le32(data, at + 4) << 32 | le32(data, at))


@cython.cfunc
@cython.inline
def _put_be32(out: Bytes, at: i64, value: i64) -> i64:
    return put_be16(out, put_be16(out, at, value >> 16), value)


@cython.cfunc
def _bytes(data: Bytes, at: i64, size: i64) -> bytes:
    return bytes([u8(data, at + index) for index in range(size)])
