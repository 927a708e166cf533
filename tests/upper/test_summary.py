"""What is kept of many calls, against sorting them all."""

import numpy as np

from rdmascope.topics.calls import summary
from rdmascope.topics.calls.records import CALL


def summed(count):
    chance, calls = np.random.default_rng(3), np.zeros(count, CALL)
    calls["request_frame"] = calls["response_frame"] = np.arange(1, count + 1)
    calls["flow"], calls["operation"] = chance.integers(1, 4, (2, count))
    calls["response_ns"], calls["status"] = chance.integers(0, 200, count), chance.integers(0, 2, count)
    found = summary.Summary()
    for part in np.split(calls, 10):
        found.add(part)
    return found, calls[["flow", "operation", "response_ns", "request_frame", "status"]].tolist()


def test_the_slowest_and_the_failed_of_each_flow_and_operation():
    found, calls = summed(2000)
    slowest = []
    for key in {call[:2] for call in calls}:
        own = [call for call in calls if call[:2] == key]
        slowest += [call[3] for call in sorted(own, key=lambda call: -call[2])[: summary.SLOWEST_KEPT]]
        failed, failure = [call[3] for call in own if call[4]], found.failures[*key, 1]
        assert (failure.count, failure.frames[::2]) == (len(failed), failed[: summary.FAILURE_EXAMPLES])
    assert sorted(found.slowest["request_frame"]) == sorted(slowest)


def test_the_slowest_are_bounded_however_many_operations_there_are(monkeypatch):
    monkeypatch.setattr(summary, "MAX_SLOWEST", 20)
    found, calls = summed(500)
    assert sorted(found.slowest["response_ns"]) == sorted(call[2] for call in calls)[-20:]
