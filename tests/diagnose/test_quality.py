"""The capture's own figures, however its packets fall into batches and into blocks of vector code."""

import random

import numpy as np
import pytest

import packets as p
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.capture.quality import QualityTracker
from rdmascope.wire.fabric import Fabric


@pytest.mark.parametrize("size", [5, 128, 300, 700])
def test_each_kind_of_packet_is_counted(size):
    transport = p.bth(p.SEND_ONLY, 17, 5, payload=bytes(32))
    good = p.roce(transport)
    frames = {"good": good, "bad": good[:-9] + b"x" + good[-8:], "snapped": good[:-8], "other": bytes(len(good))}
    kinds = random.Random(1).choices(list(frames), k=699)
    raws = [*(frames[kind] for kind in kinds), p.roce_v1(transport)]
    batch, tracker = Batch.of(raws, wire=[max(len(raw), len(good)) for raw in raws]), QualityTracker()
    for first in range(0, 700, size):
        tracker.observe(Decoded(batch.take(np.arange(first, min(first + size, 700)))))
    facts = tracker.freeze(None, [])
    snapped = [number for number, kind in enumerate(kinds, 1) if kind == "snapped"]
    assert (facts.good_icrcs, facts.bad_icrcs) == (kinds.count("good") + 1, kinds.count("bad"))
    assert facts.rdma_packets == 700 - kinds.count("other")
    assert list(facts.fabrics) == [Fabric.ROCE_V1, Fabric.ROCE_V2]
    assert (facts.snapped.count, facts.snapped.last_frame) == (len(snapped), snapped[-1])
    assert list(facts.snapped.frames) == snapped[:FRAMES_KEPT]
