"""Kernel: sort rows into groups by their keys."""

from typing import Any

import cython
import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.kernel.rows import NDArray

if not cython.compiled:
    from rdmascope.kernel.native import IntArray, IntTable, bit_length, i64, spread, wrapped


def groups(*keys: NDArray[Any]) -> list[Ints]:
    """The rows that agree in every key, ascending. Groups come in the order of their first rows."""
    columns: IntTable = np.array(keys, np.int64)
    count: i64 = columns.shape[1]
    slots: IntArray = np.zeros(1 << len(keys[0]).bit_length() + 1, np.int64)  # the first row of a group, plus one
    work = np.zeros((3, count + 1), np.int64)
    numbers: IntArray = work[0]
    ends: IntArray = work[1]
    order: IntArray = work[2]
    found: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(count):
            first: i64 = _first_like(columns, row, slots)
            numbers[row] = found if first == row else numbers[first]
            found += first == row
            ends[numbers[row] + 1] += 1
        for row in range(1, found):
            ends[row] += ends[row - 1]
        for row in range(count):  # each group's start moves on to its end
            order[ends[numbers[row]]] = row
            ends[numbers[row]] += 1
    ordered = work[2]
    return [ordered[ends[row - 1] if row else 0 : ends[row]] for row in range(found)]


@cython.cfunc
@cython.nogil
@cython.inline
def _first_like(columns: IntTable, row: i64, slots: IntArray) -> i64:
    hashed: i64 = 0
    key: i64
    for key in range(columns.shape[0]):
        hashed = spread(wrapped((hashed ^ hashed >> 32) + columns[key, row]))
    slot: i64 = hashed >> 65 - bit_length(slots.shape[0]) & slots.shape[0] - 1
    while slots[slot]:
        differences: i64 = 0
        for key in range(columns.shape[0]):
            differences |= columns[key, row] ^ columns[key, slots[slot] - 1]
        if not differences:
            break
        slot = slot + 1 & slots.shape[0] - 1
    slots[slot] = slots[slot] or row + 1
    return cython.cast(i64, slots[slot] - 1)
