"""Kernel: the recent requests of one requester, in PSN order. A gap is a PSN that no entry covers."""

from typing import Any, TypeAlias

import cython
import numpy as np

from rdmascope.kernel.rows import struct_type

if not cython.compiled:
    from rdmascope.kernel.native import address, i64

    SentRow: TypeAlias = Any

    def entries_in(storage: bytearray) -> Any:
        return np.frombuffer(storage, SENT)

    def entry_at(window: "Window", position: int) -> SentRow:
        return address(window._slots[position & window._mask])


SENT = struct_type(__file__, "Sent")
FIRST_SIZE = 8
_NO_ENTRIES = bytearray(SENT.itemsize)  # where every position of a window of size 0 leads


class WindowBudget:
    """The slots that all windows together may still add. The `reserve` is only for packets in flight."""

    def __init__(self, slots: i64) -> None:
        self.slots = slots
        self.reserve = slots // 2


class Window:
    """Positions run from `head` up to `tail`, and stay the same as older entries leave."""

    def __init__(self) -> None:
        self.head = self.tail = self.size = self._mask = 0
        self._storage: bytearray = _NO_ENTRIES
        self._slots: SentRow = entries_in(self._storage)

    def find(self, psn: i64) -> i64:
        """The position of the last entry that starts at or before this PSN; `head - 1` if none does."""
        low: i64 = self.head
        high: i64 = self.tail
        if low < high and entry_at(self, high - 1).psn <= psn:
            return high - 1
        while low < high:
            middle: i64 = low + high >> 1
            if entry_at(self, middle).psn <= psn:
                low = middle + 1
            else:
                high = middle
        return low - 1

    def covering(self, psn: i64) -> i64:
        """The position of the entry that uses this PSN, or -1."""
        position: i64 = self.find(psn)
        entry: SentRow = entry_at(self, position)
        return position if position >= self.head and psn < entry.psn + entry.span else -1

    def shift_from(self, position: i64) -> i64:
        """Frees that position for an entry, whose members the caller sets. The window must not be full."""
        moved: i64
        for moved in range(self.tail, position, -1):
            self._slots[moved & self._mask] = self._slots[moved - 1 & self._mask]
        return 0

    def mark(self, first: i64, end: i64, state: i64) -> i64:
        """The entries in this range of PSNs."""
        position: i64
        if first < end:
            for position in range(self.find(first - 1) + 1, self.find(end - 1) + 1):
                entry: SentRow = entry_at(self, position)
                entry.state |= state
        return 0

    def hold_one(self) -> None:
        """Gives a window of size 0 an entry of its own, to keep a copy in."""
        self._storage = bytearray(SENT.itemsize)
        self._slots = entries_in(self._storage)

    def grow(self) -> i64:
        # With two copies side by side, each position finds its entry in one or the other.
        self._storage = self._storage * 2 if self.size else bytearray(FIRST_SIZE * SENT.itemsize)
        self._slots = entries_in(self._storage)
        self.size = 2 * self.size or FIRST_SIZE
        self._mask = self.size - 1
        return 0
