"""A table that is built when it is first read."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Deferred(Mapping[_Key, _Value]):
    def __init__(self, build: Callable[[], Mapping[_Key, _Value]]) -> None:
        self._build = build

    @cached_property
    def _table(self) -> Mapping[_Key, _Value]:
        return self._build()

    def __getitem__(self, key: _Key) -> _Value:
        return self._table[key]

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)
