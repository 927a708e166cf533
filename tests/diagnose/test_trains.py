"""Requests that are taken as a train must leave the state that they leave one by one."""

import json
import subprocess
import sys

import numpy as np
import pytest

from rdmascope.analysis.one_pass import Analysis
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.transports.bth import blocks
from rdmascope.transports.bth.pairing import registry
from rdmascope.wire.opcodes import Transport
from support import ROOT


def report(path, missed):
    analysis, chance = Analysis(Settings()), np.random.default_rng(3)
    for batch in FileSource([path]).batches():
        analysis.feed(Decoded(batch.take(np.flatnonzero(chance.random(len(batch)) >= missed))))
    return json.dumps(analysis.finish().to_dict(), indent=0).replace("XRC", "RC").splitlines()


@pytest.mark.parametrize("window_slots", [300, registry.WINDOW_SLOTS])
@pytest.mark.parametrize(("loss", "missed"), [(0, 0), (0.01, 0), (0, 0.004), (0.003, 0.05)])
def test_a_train_leaves_what_its_packets_leave_one_by_one(tmp_path, monkeypatch, loss, missed, window_slots):
    """XRC is followed as RC is, but never in trains."""
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 1024)
    monkeypatch.setattr(registry, "WINDOW_SLOTS", window_slots)
    options = "--packets=20000", "--flows=6", f"--loss={loss}", (path := tmp_path / "a.pcap")
    subprocess.run([sys.executable, ROOT / "benchmarks/make_capture.py", *options], check=True)
    in_trains, add = report(path, missed), blocks.Block

    def as_xrc(records, *others):
        records["opcode"] |= Transport.XRC.value << 5
        return add(records, *others)

    monkeypatch.setattr(blocks, "Block", as_xrc)
    assert report(path, missed) == in_trains
