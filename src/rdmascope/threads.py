"""Work done ahead in other threads. The kernels release the GIL, so it overlaps with the caller's own."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MOST_WORKERS = 4  # more would wait for the stage that takes their results in order
MOST_IN_A_PIPELINE = 7  # more would wait for its slowest stage


class _Budget:
    """The threads that may run beside the main one. The stage nearest to the consumer asks first."""

    def __init__(self, limit: int | None) -> None:
        self.cores = limit or _CORES
        self.crew = min(max(0, self.cores - 3) // 2, MOST_WORKERS - 1)
        self._left = threading.Semaphore(limit - 1 - self.crew if limit else 1 << 30)

    def take(self, wanted: int) -> int:
        return sum(self._left.acquire(blocking=False) for _ in range(wanted))

    def give_back(self, count: int) -> None:
        for _ in range(count):
            self._left.release()


_budget = _Budget(None)


def limit_threads(limit: int | None) -> None:
    """For all that starts from now on, the main thread included. None plans by the number of cores."""
    global _budget
    _budget = _Budget(limit)


@contextmanager
def granted_threads(wanted: int) -> Iterator[int]:
    """How many of them may run, for as long as the block lasts."""
    budget = _budget
    granted = budget.take(wanted)
    try:
        yield granted
    finally:
        budget.give_back(granted)


def workers() -> int:
    """How many threads should share a stage that needs no order."""
    return min(_budget.cores, MOST_WORKERS)


def pipeline_threads() -> int:
    return min(_budget.cores - _budget.crew, MOST_IN_A_PIPELINE)


def spare_cores() -> int:
    """Those that a pipeline and the crew leave."""
    return _budget.cores - _budget.crew - pipeline_threads()


class Crew:
    """Threads that share one step of another's work. They end when it is dropped."""

    def __init__(self) -> None:
        self.size = 1 + _budget.crew  # with the caller's own
        self._pool: Executor | None = None

    def run(self, tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
        if len(tasks) == 1:
            return [tasks[0]()]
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
    with granted_threads(threads or workers()) as granted:
        yield from _in_threads(work, items, granted, spare) if granted else map(work, items)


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
