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
        latest: i64 = self._kept[max(self.filled - 1, 0), 1]
        row: i64
        with cython.nogil:
            for row in range(frames.shape[0]):
                frame: FrameRow = address(frames[row])
                if (frame.time_ns ^ latest) >> self._bits or not self.filled:
                    latest = frame.time_ns
                    self._keep(frame.number, latest)

    def _keep(self, number: i64, time_ns: i64) -> i64:
        self._kept[self.filled, 0] = number
        self._kept[self.filled, 1] = time_ns
        self.filled += 1
        while self.filled == self._kept.shape[0]:
            self._bits = min(self._bits + 1, 63)
            self.filled = 1
            at: i64
            for at in range(1, self._kept.shape[0] if self._bits < 63 else 1):
                if (self._kept[at, 1] ^ self._kept[self.filled - 1, 1]) >> self._bits:
                    self._kept[self.filled, 0] = self._kept[at, 0]
                    self._kept[self.filled, 1] = self._kept[at, 1]
                    self.filled += 1
        return 0
