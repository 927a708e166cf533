"""Work in other threads reads like a plain `map`."""

import itertools
import threading
import time

import pytest

from rdmascope.threads import in_parallel


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order(threads):
    def unevenly(number):
        time.sleep(0.002 * (number % 3 == 0))
        return -number

    assert list(in_parallel(unevenly, range(30), threads)) == [-number for number in range(30)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("failing", ["items", "work"])
def test_a_failure_comes_after_all_that_went_before(threads, failing):
    def checked(number):
        if number == 7:
            raise ValueError("the seventh")
        return number

    work, items = (int, map(checked, range(20))) if failing == "items" else (checked, range(20))
    results = []
    with pytest.raises(ValueError, match="the seventh"):
        results.extend(in_parallel(work, items, threads))
    assert results == list(range(7))


def test_it_stays_a_few_items_ahead_and_stops_with_its_consumer():
    numbers, before = itertools.count(), set(threading.enumerate())
    results = in_parallel(int, numbers, 3)
    assert next(results) == 0
    workers = set(threading.enumerate()) - before
    results.close()
    for worker in workers:
        worker.join(10)
    assert len(workers) == 3 and not any(worker.is_alive() for worker in workers)
    assert next(numbers) <= 5
