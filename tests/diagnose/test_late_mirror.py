"""A second mirror that is switched on long after the capture began makes no retransmissions."""

import pytest

import packets as p
from rdmascope.analysis.one_pass import Analysis
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings

MESSAGES, GAP_NS = 2500, 1000


def traffic(both_ways):
    """With both, each flow carries its own requests and its answers to the other's, whose PSNs are far apart."""
    ends = [((p.A, p.B), 17, 18, 100), ((p.B, p.A), 18, 17, 9_000_000)][: 1 + both_ways]
    for sent in range(MESSAGES):
        for hosts, qp, own_qp, first in ends:
            yield p.roce(p.bth(p.SEND_ONLY, qp, first + sent, payload=b"some", ack_request=True), *hosts)
            yield p.roce(p.bth(p.ACKNOWLEDGE, own_qp, first + sent, p.aeth(msn=sent + 1)), *hosts[::-1])


@pytest.mark.parametrize("lag_ns", [100, 2500, 21_500])
@pytest.mark.parametrize("both_ways", [False, True])
def test_its_copies_are_put_down_to_the_capture(both_ways, lag_ns):
    once = [(at * GAP_NS, raw) for at, raw in enumerate(traffic(both_ways))]
    times, raws = zip(*sorted(once + [(time + lag_ns, raw) for time, raw in once[len(once) // 2 :]]), strict=True)
    analysis = Analysis(Settings())
    analysis.feed(Decoded(Batch.of(raws, time_ns=times, number=range(10**6, 10**6 + len(raws)))))
    report = analysis.finish().to_dict()
    assert report["totals"]["messages"] == MESSAGES * (1 + both_ways)
    assert (report["totals"]["retransmitted_packets"], {found["code"] for found in report["findings"]}) == (
        0,
        {"capture-duplicate"},
    )
