"""Work done ahead in other threads. The kernels release the GIL, so it overlaps with the caller's own."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(_CORES, 4)  # more would wait for the one that reads


def read_ahead(items: Iterable[_Item], spare: int = 1) -> Iterator[_Item]:
    """The same items and exceptions, made in a second thread."""
    return in_parallel(lambda item: item, items, 1, spare)


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = THREADS, spare: int = 1
) -> Iterator[_Result]:
    """As `map`, with up to `threads + spare` items under way or waiting.

    The thread that made an item also works on it, while the item is still in its core's cache.
    """
    remaining, turn = iter(items), threading.Lock()
    # One queue for each item, in order, which gets its result, or an exception, or None after the last item.
    promised: SimpleQueue[SimpleQueue[tuple[_Result] | BaseException | None]] = SimpleQueue()
    room: SimpleQueue[None] = SimpleQueue()
    stopped = False

    def produce() -> None:
        nonlocal stopped
        while True:
            room.get()
            outcome: SimpleQueue[tuple[_Result] | BaseException | None] = SimpleQueue()
            try:
                with turn:
                    if stopped:
                        return
                    promised.put(outcome)
                    item = next(remaining)
                outcome.put((work(item),))
                del item
            except BaseException as error:
                stopped = True
                outcome.put(None if isinstance(error, StopIteration) else error)

    for _ in range(threads + spare):
        room.put(None)
    for _ in range(threads):  # daemons, as one may be blocked on a pipe when the consumer stops
        threading.Thread(target=produce, name="read-ahead", daemon=True).start()
    try:
        while (message := promised.get().get()) is not None:
            if isinstance(message, BaseException):
                raise message
            room.put(None)
            yield message[0]
    finally:
        stopped = True
        for _ in range(threads):
            room.put(None)
