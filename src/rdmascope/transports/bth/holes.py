"""Kernel: the PSNs that a flow's READ and atomic responses have passed over."""

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, i64

MAX_HOLES: i64 = cython.declare(i64, 256)


class Holes:
    """Rows of a first PSN and an end, in order. The oldest are forgotten past the limit."""

    def __init__(self) -> None:
        self._rows: IntTable = np.zeros((4, 2), np.int64)
        self._count = self.forgotten_end = 0

    def add(self, first: i64, end: i64) -> i64:
        return self._insert(self._count, first, end)

    def fill(self, psn: i64) -> cython.bint:
        """Returns whether it was in a hole."""
        at: i64 = self._count - 1
        while at >= 0 and psn < self._rows[at, 0]:
            at -= 1
        if at < 0 or psn >= self._rows[at, 1]:
            return False
        end: i64 = self._rows[at, 1]
        if psn > self._rows[at, 0]:
            self._rows[at, 1] = psn
            if psn + 1 < end:
                self._insert(at + 1, psn + 1, end)
        elif psn + 1 < end:
            self._rows[at, 0] = psn + 1
        else:
            self._remove(at)
        return True

    def _insert(self, at: i64, first: i64, end: i64) -> i64:
        if self._count >= MAX_HOLES:
            self.forgotten_end = self._rows[0, 1]
            self._remove(0)
            at -= 1
        elif self._count == self._rows.shape[0]:
            with cython.gil:
                self._rows = np.concatenate([self._rows, self._rows])
        row: i64
        for row in range(self._count, at, -1):
            self._move(row - 1, row)
        self._rows[at, 0] = first
        self._rows[at, 1] = end
        self._count += 1
        return 0

    def _remove(self, at: i64) -> i64:
        self._count -= 1
        row: i64
        for row in range(at, self._count):
            self._move(row + 1, row)
        return 0

    def _move(self, row: i64, to: i64) -> i64:
        self._rows[to, 0] = self._rows[row, 0]
        self._rows[to, 1] = self._rows[row, 1]
        return 0
