"""Stages that run side by side. Each thread takes one item through them all, so it stays in that core's cache."""

import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rdmascope.threads import granted_threads, pipeline_threads

ITEMS_ALONE = 2  # so few are not worth starting a thread


class Stage(NamedTuple):
    name: str
    work: Callable[[Any], Any]  # from the result of the stage before to its own
    in_order: bool = True  # one item at a time, in the order in which they came


def run_pipeline(items: Iterable[Any], stages: Sequence[Stage]) -> None:
    """A failure of `items` is raised after all before it are through. That of a stage is raised at once."""
    remaining = iter(items)
    for item in islice(remaining, ITEMS_ALONE):
        for stage in stages:
            item = stage.work(item)
    _Pipeline(remaining, stages).run()


class _Pipeline:
    def __init__(self, items: Iterable[Any], stages: Sequence[Stage]) -> None:
        self._items, self._stages = iter(items), stages
        self._taking = threading.Lock()
        # A lock for each stage, which the latest item holds until it has left that stage.
        self._latest = [threading.Lock() for _ in stages]
        self._has_ended = False
        self._failure_of_items: Exception | None = None
        self._failure: BaseException | None = None

    def run(self) -> None:
        with granted_threads(pipeline_threads() - 1) as count:
            # Daemons, as one may be blocked on a pipe when another fails.
            others = [threading.Thread(target=self._work, name="pipeline", daemon=True) for _ in range(count)]
            try:
                self._work(others)
                for thread in others:
                    if thread.ident and not self._failure:
                        thread.join()
            finally:
                self._has_ended = True
        if failure := self._failure or self._failure_of_items:
            raise failure

    def _work(self, unstarted: Sequence[threading.Thread] = ()) -> None:
        held: list[threading.Lock] = []
        try:
            while taken := self._take():
                item, before, own = taken
                held, taken = own[::-1], None
                for thread in unstarted:
                    thread.start()
                unstarted = ()
                for stage, turn in zip(self._stages, before, strict=True):
                    if stage.in_order:
                        turn.acquire()
                    if self._failure:
                        return
                    item = stage.work(item)
                    held.pop().release()
        except BaseException as error:
            self._failure = self._failure or error
        finally:
            for lock in held:
                lock.release()

    def _take(self) -> tuple[Any, "list[threading.Lock]", "list[threading.Lock]"] | None:
        """The next item, with the locks of the one before it, and its own."""
        with self._taking:
            if self._has_ended or self._failure:
                return None
            try:
                item = next(self._items)
            except Exception as error:
                self._has_ended, self._failure_of_items = True, None if isinstance(error, StopIteration) else error
                return None
            before, self._latest = self._latest, [threading.Lock() for _ in self._stages]
            for lock in self._latest:
                lock.acquire()
            return item, before, self._latest
