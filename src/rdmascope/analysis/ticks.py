"""Kernel: keep the first frame of each tick of a clock. Ticks double in length whenever they get too many."""

import cython
import numpy as np
from cython import address

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, address, i64
    from rdmascope.kernel.rows import FrameRow, FrameTable


class Ticks:
    def __init__(self, most: int) -> None:
        self.kept = np.zeros((most + 1, 2), np.int64)
        self._kept: IntTable = self.kept
        self.filled = self._bits = 0

    def take(self, frames: FrameTable) -> None:
        row: i64 = 0
        with cython.nogil:
            while row < frames.shape[0]:
                row = self._fill(frames, row)
                while self.filled == self._kept.shape[0]:
                    self._thin()

    def _fill(self, frames: FrameTable, first: i64) -> i64:
        """Returns the next row, once the frames or the room have run out."""
        filled: i64 = self.filled
        bits: i64 = self._bits
        first_frame: FrameRow = address(frames[first])
        latest: i64 = self._kept[filled - 1, 1] if filled else ~first_frame.time_ns
        row: i64
        for row in range(first, frames.shape[0]):
            frame: FrameRow = address(frames[row])
            if (frame.time_ns ^ latest) >> bits:
                latest = frame.time_ns
                self._kept[filled, 0], self._kept[filled, 1] = frame.number, latest
                filled += 1
                if filled == self._kept.shape[0]:
                    break
        self.filled = filled
        return row + 1

    def _thin(self) -> i64:
        self._bits = min(self._bits + 1, 63)
        bits: i64 = self._bits
        filled: i64 = 1
        before_ns: i64 = self._kept[0, 1]
        at: i64
        for at in range(1, self._kept.shape[0] if bits < 63 else 1):  # without a branch, which could not be foreseen
            time_ns: i64 = self._kept[at, 1]
            self._kept[filled, 0], self._kept[filled, 1] = self._kept[at, 0], time_ns
            filled += (time_ns ^ before_ns) >> bits != 0
            before_ns = time_ns
        self.filled = filled
        return 0
