"""Work done ahead in other threads. The kernels release the GIL, so it overlaps with the caller's own."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MOST_WORKERS = 4  # more would wait for the stage that takes their results in order


class _Budget:
    """The threads that may run beside the main one. The stage nearest to the consumer asks first."""

    def __init__(self, limit: int | None) -> None:
        self.cores = limit or _CORES
        self.crew = min(max(0, self.cores - 3) // 2, MOST_WORKERS - 1)
        self._left = threading.Semaphore(limit - 1 - self.crew if limit else 1 << 30)

    def take(self, wanted: int) -> int:
        return sum(self._left.acquire(blocking=False) for _ in range(wanted))

    def give_back(self, count: int) -> None:
        self._left.release(count)


_budget = _Budget(None)


def limit_threads(limit: int | None) -> None:
    """For all that starts from now on, the main thread included. None plans by the number of cores."""
    global _budget
    _budget = _Budget(limit)


def workers() -> int:
    """How many threads should share a stage that needs no order."""
    return min(_budget.cores, MOST_WORKERS)


def spare_cores() -> int:
    """Those that are left when `workers` decode, and three more threads and the crew label, record and follow."""
    return max(0, _budget.cores - MOST_WORKERS - 3 - _budget.crew)


class Crew:
    """Threads that share one step of the main thread's work. They end when it is dropped."""

    def __init__(self) -> None:
        self.size = 1 + _budget.crew  # with the caller's own
        self._pool: Executor | None = None

    def run(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.size - 1, "crew")
        others = [self._pool.submit(task) for task in tasks[1:]]
        try:
            return [tasks[0](), *[other.result() for other in others]]
        finally:
            for other in others:  # none may go on while the caller deals with an exception
                other.exception()


def read_ahead(items: Iterable[_Item], spare: int = 1) -> Iterator[_Item]:
    """The same items and exceptions, made in a second thread."""
    return in_parallel(lambda item: item, items, 1, spare)


def in_parallel(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None = None, spare: int = 1
) -> Iterator[_Result]:
    """As `map`, with up to `threads + spare` items under way or waiting. With no thread to be had, it is `map`."""
    budget = _budget
    if not (granted := budget.take(threads or workers())):
        yield from map(work, items)
        return
    try:
        yield from _in_threads(work, items, granted, spare)
    finally:
        budget.give_back(granted)


def _in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, spare: int
) -> Iterator[_Result]:
    """The thread that made an item also works on it, while the item is still in its core's cache."""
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
