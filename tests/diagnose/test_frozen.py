"""Facts are plain data, and neither a look at them nor parking changes the report."""

import io
import pickle
import runpy
import struct
import sys
from unittest import mock

import pytest

import packets
from analysed import report_of
from rdmascope.analysis.one_pass import Analysis
from rdmascope.analysis.report import Report
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding, decode
from rdmascope.transports.bth import blocks, follower, parking
from support import CAPTURES, ROOT

EVERY = sorted(CAPTURES.glob("*/*.pcap"))
SOME = [path for path in EVERY if ".b." not in path.name]


def name(path):
    return path.name


@pytest.mark.parametrize("path", SOME, ids=name)
def test_facts_pickle_and_give_the_same_report(path):
    report = report_of(path, charts=True)
    assert Report(pickle.loads(pickle.dumps(report.facts))).to_dict() == report.to_dict()


def finished(path, look):
    analysis = Analysis(Settings())
    for decoded in decode(FileSource([path], max(4096, path.stat().st_size // 4)).batches(), Decoding()):
        analysis.feed(decoded)
        look(analysis)
    return analysis.finish().to_dict()


@pytest.mark.parametrize("path", SOME, ids=name)
def test_a_snapshot_leaves_the_final_report_unchanged(path):
    looked = finished(path, lambda analysis: Report(analysis.snapshot()).to_dict())
    assert looked == finished(path, lambda analysis: None)


def shaped(shape, count, flows):
    with mock.patch.object(sys, "path", [str(ROOT / "benchmarks"), *sys.path]):
        runpy.run_path(str(ROOT / "benchmarks/shapes.py"))["generate"](shape, count, out := io.BytesIO(), flows)
    return out.getvalue()


def in_turn(*captures):
    """The packets of each after those of the one before, a microsecond apart."""
    records = [record for capture in captures for record in packets.read_pcap(capture)[1]]
    stamped = (struct.pack("<4I", 1, 1000 * at, len(raw), wire) + raw for at, (_, raw, wire) in enumerate(records))
    return packets.pcap([]) + b"".join(stamped)


@pytest.fixture
def with_and_without_parking(monkeypatch):
    """Both reports, and how often a connection was parked and revived."""
    counts = {"parked": 0, "revived": 0}

    class Counted:
        def __init__(self, registry):
            self.registry, self.parking = registry, parking.Parking(registry)
            registry.revive = self.revive

        def revive(self, ticket):
            counts["revived"] += 1
            self.parking.revive(ticket)

        def after(self, records):
            live = len(self.registry.live)
            self.parking.after(records)
            counts["parked"] += (live - len(self.registry.live)) // 2

    def run(capture, block_records):
        monkeypatch.setattr(blocks, "BLOCK_RECORDS", block_records)
        monkeypatch.setattr(follower, "Parking", Counted)
        monkeypatch.setattr(parking, "FEWEST_LIVE", 1 << 30)
        without = report_of(capture).to_dict()
        assert counts == {"parked": 0, "revived": 0}
        monkeypatch.setattr(parking, "FEWEST_LIVE", 0)
        return report_of(capture).to_dict(), without, counts

    return run


@pytest.mark.parametrize("shape", ["short", "cm"])
def test_parked_connections_are_reported_like_live_ones(with_and_without_parking, shape):
    parked, live, counts = with_and_without_parking(shaped(shape, 1000, 1), 32)
    assert parked == live and counts["parked"] > 100


@pytest.mark.parametrize("shape", ["plain", "reads", "atomics", "nvme"])
def test_a_revived_connection_goes_on_as_if_never_parked(with_and_without_parking, shape):
    parked, live, counts = with_and_without_parking(shaped(shape, 1500, 60), 16)
    assert parked == live and counts["revived"] > 30


@pytest.mark.parametrize(("first", "then"), [("short", "loss10"), ("short", "rnr"), ("cm", "cm"), ("cm", "timeouts")])
def test_trouble_and_reused_qpns_after_parking(with_and_without_parking, first, then):
    parked, live, counts = with_and_without_parking(in_turn(shaped(first, 500, 1), shaped(then, 700, 40)), 32)
    assert parked == live and counts["parked"] > 30
