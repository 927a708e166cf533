"""The flight recorder: the newest packets, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rdmascope.batch import Batch
from rdmascope.capture.recording import Kept
from rdmascope.decode.compact import copied
from rdmascope.errors import RdmascopeError
from rdmascope.kernel.rows import FRAME
from rdmascope.reading import Decoding, decode

BYTES_A_PACKET = FRAME.itemsize  # on top of its own
SMALLEST_PIECE = 1 << 15  # smaller batches are joined, or a slow link would fill memory with their overhead


@dataclass(frozen=True, slots=True)
class _Piece:
    batch: Batch  # its buffer holds these packets, end to end, and nothing else
    lost: int

    @property
    def size(self) -> int:
        return len(self.batch.data) + BYTES_A_PACKET * len(self.batch)


class Ring:
    """Ends up with the newest packets that fit in `size`, or the last one if none does."""

    def __init__(self, size: int) -> None:
        self._size, self._used, self._owed = size, 0, 0
        self._pieces: deque[_Piece] = deque()
        self.forgotten_drops = 0  # they lie before the oldest packet
        self._last_forgotten = 0  # a frame number

    def hold(self, arriving: Iterable[Kept], decoding: Decoding, for_lines: bool = False) -> Iterator[Kept]:
        """Gives nothing until `arriving` ends. If it fails, the packets come out before the failure does."""
        try:
            for kept in arriving:
                self._add(kept.packets(), kept.lost)
        except RdmascopeError:
            yield from self._release(decoding, for_lines)
            raise
        yield from self._release(decoding, for_lines)

    def outran(self, frame: int) -> bool:
        return frame <= self._last_forgotten

    def _add(self, batch: Batch, lost: int) -> None:
        self._owed += lost
        if not len(batch):
            return
        frames = batch.frames.copy()
        data = copied(batch.data, frames)
        piece, self._owed = _Piece(Batch(data, frames, batch.origin_ns), self._owed), 0
        self._used += piece.size
        if self._pieces and self._pieces[-1].size + piece.size <= SMALLEST_PIECE:
            piece = _joined(self._pieces.pop(), piece)
        self._pieces.append(piece)
        while len(self._pieces) > 1 and self._used - self._pieces[0].size >= self._size:
            self._evict()

    def _evict(self) -> None:
        oldest = self._pieces.popleft()
        self._used -= oldest.size
        self.forgotten_drops += oldest.lost
        self._last_forgotten = int(oldest.batch.frames["number"][-1])

    def _release(self, decoding: Decoding, for_lines: bool) -> Iterator[Kept]:
        if not self._pieces:
            return
        sizes = self._pieces[0].batch.frames["captured"] + np.int64(BYTES_A_PACKET)
        surplus = np.count_nonzero(np.cumsum(sizes) - sizes < self._used - self._size)
        skip = min(int(surplus), len(sizes) - (len(self._pieces) == 1))
        pieces = list(self._pieces)
        if skip:
            self._last_forgotten = int(pieces[0].batch.frames["number"][skip - 1])
        batches = [pieces[0].batch.take(np.arange(skip, len(sizes))), *(piece.batch for piece in pieces[1:])]
        if not len(batches[0]):
            self._evict()
            del pieces[0], batches[0]
        for piece, decoded in zip(pieces, decode(batches, decoding, None if for_lines else ()), strict=True):
            yield Kept(decoded.batch, None, piece.lost, decoded=decoded)


def _joined(first: _Piece, second: _Piece) -> _Piece:
    frames = np.empty(len(first.batch) + len(second.batch), FRAME)
    frames[: len(first.batch)], frames[len(first.batch) :] = first.batch.frames, second.batch.frames
    frames["offset"][len(first.batch) :] += len(first.batch.data)
    data = np.concatenate((first.batch.data, second.batch.data))
    return _Piece(Batch(data, frames, first.batch.origin_ns), first.lost + second.lost)
