"""Kernel: what became of each transaction."""

import cython
import numpy as np
from cython import address

from rdmascope.topics.management.tables import Judged
from rdmascope.wire.mad.names import Method

if not cython.compiled:
    from rdmascope.kernel.native import IntTable, address, i64, prefetch_onward, wrapped
    from rdmascope.topics.management.tables import Outcome, TransactionRow, TransactionTable

SEND: i64 = cython.declare(i64, Method.SEND)


def judge(
    ring: TransactionTable, first: i64, count: i64, oldest: i64, window: i64, end_ns: i64, timeout_ns: cython.double
) -> Judged:
    """Of `count` transactions from number `first`. Those before `oldest` have left the window."""
    columns = np.empty((len(Judged._fields), count), np.int64)
    out: IntTable = columns
    last_slot: i64 = ring.shape[0] - 1
    at: i64
    with cython.nogil:
        for at in range(count):
            known: TransactionRow = address(ring[first + at & last_slot])
            prefetch_onward(known)
            prefetch_onward(address(ring[first + at + 1 & last_slot]))
            left_window: cython.bint = first + at < oldest
            watched_until: i64 = end_ns
            if left_window and not known.response_frame:
                watched_until = ring[first + at + window & last_slot].request_ns
            out[0, at] = _outcome(known, wrapped(watched_until - known.request_ns) >= timeout_ns, left_window)
            both: cython.bint = known.request_frame > 0 and known.response_frame > 0
            out[1, at] = max(wrapped(known.response_ns - known.request_ns), 0) if both else -1
            out[2, at] = known.attribute << 8 | known.method
            out[3, at], out[4, at], out[5, at] = known.status, known.stop, known.retries
            out[6, at], out[7, at], out[8, at] = known.requester, known.target, known.response_frame
    return Judged(*columns)


@cython.cfunc
@cython.nogil
@cython.inline
def _outcome(known: TransactionRow, timed_out: cython.bint, left_window: cython.bint) -> i64:
    if known.stop_frame:
        return Outcome.ABORTED
    if not known.request_frame:
        return Outcome.RESPONSE_ONLY
    if known.response_frame or known.method == SEND:
        if 0 < known.segments != known.last_segment:
            return Outcome.INCOMPLETE
        return Outcome.ANSWERED if known.response_frame else Outcome.SENT
    if known.retry_answer_frame:
        return Outcome.ASKED_AGAIN
    if timed_out or known.retries > 1:
        return Outcome.UNANSWERED
    return Outcome.FORGOTTEN if left_window else Outcome.CAPTURE_ENDED
