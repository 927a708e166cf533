"""Kernel: the recent requests of one requester, in PSN order. A gap is a PSN that no entry covers."""

from enum import IntEnum
from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.rows import Table, struct_type

if not cython.compiled:
    from rdmascope.native import address, i64

    SentTable: TypeAlias = Table
    SentRow: TypeAlias = Any

SENT = struct_type(__file__, "Sent")


class State(IntEnum):
    DAMAGED = 1  # its last copy had a bad ICRC, or was cut short
    SKIPPED = 2  # the latest resend passed over it
    DISORDERED = 4  # it came late, or overtook one that did
    UNWATCHED = 8  # responses to it may have passed unmatched
    ASKS_FOR_ACK = 16


class Allowance:
    """The slots that all windows together may still add."""

    def __init__(self, slots: i64) -> None:
        self.slots = slots


class Window:
    """Positions run from `head` up to `tail`, and stay the same as older entries leave."""

    def __init__(self) -> None:
        self.head = self.tail = 0
        self.size = 8
        self._slots = np.empty(self.size, SENT)

    def at(self, position: i64) -> SentRow:
        return address(self._slots[position & self.size - 1])

    def find(self, psn: i64) -> i64:
        """The position of the last entry that starts at or before this PSN; `head - 1` if none does."""
        low: i64 = self.head
        high: i64 = self.tail
        while low < high:
            middle: i64 = low + high >> 1
            if Window.at(self, middle).psn <= psn:
                low = middle + 1
            else:
                high = middle
        return low - 1

    def insert(self, position: i64) -> SentRow:
        """Room for an entry, whose members the caller sets. The window must not be full."""
        mask: i64 = self.size - 1
        moved: i64
        for moved in range(self.tail, position, -1):
            self._slots[moved & mask] = self._slots[moved - 1 & mask]
        self.tail += 1
        return address(self._slots[position & mask])

    def grow(self) -> i64:
        # Each position finds its entry in one half or the other.
        self._slots = np.tile(np.asarray(self._slots), 2)
        self.size *= 2
        return 0
