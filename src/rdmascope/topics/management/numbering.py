"""Small numbers for 64-bit keys, so that arrays can stand in for dictionaries."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.found import Ints
from rdmascope.topics.management import keep

_Array = TypeVar("_Array", bound=NDArray[Any])


class Numbering:
    """Keys get 0, 1, 2... as they first appear. Past `limit` of them, a new key gets -1."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._table = np.zeros((1, 2), np.int64)
        self.keys: list[int] = []
        self.overflowed = False

    def number(self, keys: Ints) -> tuple[Ints, Ints]:
        """Each key's number, and where each new key first stands."""
        most = min(len(self.keys) + len(keys), self._limit)
        if 2 * most > len(self._table):
            self._table = np.zeros((2 << most.bit_length(), 2), np.int64)
            self._enter(np.array(self.keys, np.int64), 0)
        numbers, firsts = self._enter(np.ascontiguousarray(keys), len(self.keys))
        self.keys += keys[firsts].tolist()
        self.overflowed |= len(self.keys) == self._limit and bool((numbers < 0).any())
        return numbers, firsts

    def _enter(self, keys: Ints, known: int) -> tuple[Ints, Ints]:
        numbers, firsts = np.empty((2, len(keys)), np.int64)
        return numbers, firsts[: keep.number(keys, self._table, known, self._limit, numbers, firsts) - known]


def with_room(array: _Array, rows: int) -> _Array:
    """The array itself, or a longer one that opens with it and ends in zeros."""
    if rows <= len(array):
        return array
    longer = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[return-value]
