"""A pipeline does what a plain loop over its stages does, in any number of threads."""

import itertools
import random
import threading
import time

import pytest

from rdmascope.pipeline import Stage, run_pipeline
from rdmascope.threads import limit_threads


@pytest.fixture(params=[1, 2, 4, 64], autouse=True)
def threads(request):
    limit_threads(request.param)
    yield request.param
    limit_threads(None)


def unevenly(seen):
    chance = random.Random(len(seen))

    def work(item):
        time.sleep(0.002 * (chance.random() < 0.3))
        seen.append(item)
        return item + 100

    return work


def failing_at(bad, error):
    def work(item):
        if item == bad:
            raise error
        return item

    return work


def test_each_ordered_stage_sees_the_results_of_the_one_before_in_order():
    first, anyhow, last = [], [], []
    stages = [Stage("a", unevenly(first)), Stage("b", unevenly(anyhow), in_order=False), Stage("c", unevenly(last))]
    run_pipeline(range(40), stages)
    assert (first, sorted(anyhow), last) == tuple(list(range(start, start + 40)) for start in (0, 100, 200))


def test_it_uses_the_threads_that_it_may(threads):
    seen = []
    run_pipeline(
        range(60), [Stage("a", unevenly([]), in_order=False), Stage("b", lambda _: seen.append(threading.get_ident()))]
    )
    assert min(threads, 2) <= len(set(seen)) <= threads


@pytest.mark.parametrize("bad", [0, 1, 2, 17])
def test_a_failure_of_the_items_comes_after_all_that_went_before(bad):
    seen = []
    with pytest.raises(ValueError, match="damaged"):
        run_pipeline(map(failing_at(bad, ValueError("damaged")), range(30)), [Stage("a", unevenly(seen))])
    assert seen == list(range(bad))


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_of_a_stage_ends_every_thread(error):
    seen, before = [], set(threading.enumerate())
    with pytest.raises(error):
        run_pipeline(itertools.count(), [Stage("a", failing_at(9, error)), Stage("b", unevenly(seen))])
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    assert seen == list(range(len(seen))) and len(seen) <= 9
