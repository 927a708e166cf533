"""Payload, retransmissions and CE marks over time, for the chart of throughput."""

import numpy as np

from rdmascope.decode.iwarp.framing import Framing
from rdmascope.facts.priority import Priority
from rdmascope.facts.traces import PEAK_RUN_NS, PEAK_RUN_PACKETS, Signal, Sum, TimeSums
from rdmascope.kernel.rows import Table
from rdmascope.transports.iwarp.sent import CE, Sent

MOST_SIGNALS = 24  # with a priority of their own


def marked(segments: Table, outcomes: Table) -> Table:
    """The rows with a CE mark."""
    rows = np.flatnonzero(segments["ecn"] == CE)
    return rows.compress(outcomes[rows] != Sent.COPY)


def with_marks(sums: TimeSums, times: Table, priorities: Table) -> TimeSums:
    for packed in set(priorities.tolist()):
        signal, own = Signal("CE", Priority.unpack(packed)._replace(tagged=None)), times[priorities == packed]
        signal = signal if signal in sums.signals or len(sums.signals) < MOST_SIGNALS else Signal("CE", None)
        sums = sums.covering(int(own.min()), int(own.max())).counting(signal)
        sums.column(signal)[:] += np.bincount((own - sums.start_ns) // sums.step_ns, minlength=len(sums.rows))
    return sums


def with_batch(sums: TimeSums, times: Table, framing: Framing, outcomes: Table) -> TimeSums:
    """New bytes count when their segment passes, with their FPDUs' headers: an FPDU may take long to end."""
    rows = np.flatnonzero(~np.isin(outcomes, (Sent.PROBE, Sent.COPY)))
    if not len(rows):
        return sums
    times, lengths, again = times[rows], framing.segments["length"][rows], outcomes[rows] == Sent.AGAIN
    sums = sums.covering(int(times.min()), int(times.max()))
    steps, new = (times - sums.start_ns) // sums.step_ns, lengths * ~again
    for column, amounts in ((Sum.NEW_BYTES, new), (Sum.RESENT_BYTES, lengths * again), (Sum.RESENT, again)):
        sums.rows[:, column] += np.bincount(steps, amounts, len(sums.rows)).astype(np.int64)
    sums.rows[:, Sum.PACKETS] += np.bincount(steps, minlength=len(sums.rows))
    times, sent = np.maximum.accumulate(times), np.cumsum(new)
    lasts = np.maximum(times.searchsorted(times + PEAK_RUN_NS), np.arange(len(times)) + PEAK_RUN_PACKETS)
    firsts = np.flatnonzero(lasts < len(times))  # of the runs that end in this batch
    lasts = lasts[firsts]
    rates = (sent[lasts] - sent[firsts]) * 8e9 / (times[lasts] - times[firsts])
    np.maximum.at(sums.rows[:, Sum.PEAK_BPS], steps[lasts], rates.astype(np.int64))
    return sums
