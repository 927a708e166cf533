"""Threads change nothing but the time."""

import gzip
import json
import subprocess
import sys
import threading

import pytest

from rdmascope.analysis.one_pass import analyze
from rdmascope.batch import Batch
from rdmascope.errors import CaptureError
from rdmascope.facts.settings import Settings
from rdmascope.files import ahead
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding
from rdmascope.threads import in_parallel, limit_threads, read_ahead
from rdmascope.transports.bth import blocks
from rdmascope.transports.bth.pairing import registry
from support import CAPTURES, ROOT, run

DEMO = ROOT / "src/rdmascope/cli/demo.pcap"
LARGEST = sorted(CAPTURES.rglob("*.pcap*"), key=lambda path: (-path.stat().st_size, path))[:4]
SMALL_CHUNK = 5000  # so that small files make many batches


@pytest.fixture(autouse=True)
def unlimited_afterwards():
    yield
    limit_threads(None)


def report(path, threads):
    limit_threads(threads)
    found = analyze(FileSource([path], SMALL_CHUNK), Decoding(), Settings())
    return json.dumps(found.document(), default=list), str(found.damage)


def packets(path, threads):
    limit_threads(threads)
    read = []
    try:
        for batch in FileSource([path], SMALL_CHUNK).batches():
            read += map(Batch.packet, [batch] * len(batch), range(len(batch)))
    except CaptureError as error:
        read.append(str(error))
    return read


@pytest.mark.parametrize("path", [DEMO, *LARGEST], ids=lambda path: path.name)
def test_the_report_is_the_same_for_any_number_of_threads(path):
    alone = report(path, 1)
    for threads in (None, 2, 3, 5, 8, 64):
        assert report(path, threads) == alone


@pytest.mark.parametrize("window_slots", [64, registry.WINDOW_SLOTS])
def test_lanes_give_the_same_report_in_any_number_of_threads(tmp_path, monkeypatch, window_slots):
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 512)
    monkeypatch.setattr(registry, "WINDOW_SLOTS", window_slots)  # all lanes share them
    options = "--packets", "20000", "--flows", "40", "--loss", "0.01", (path := tmp_path / "hosts.pcap")
    truth = json.loads(subprocess.check_output([sys.executable, ROOT / "benchmarks/make_capture.py", *options]))
    alone = report(path, 1)
    totals = json.loads(alone[0])["totals"]
    assert (totals["connections"], totals["naks"]) == (truth["connections"], truth["naks"])
    for threads in (5, 7, 64):
        assert report(path, threads) == alone


@pytest.mark.parametrize("headroom", [16, ahead.HEADROOM])
@pytest.mark.parametrize(
    "change",
    [
        lambda raw: raw,
        lambda raw: raw[: 6 * SMALL_CHUNK],
        lambda raw: raw[:20_000] + b"\xff" * 6000 + raw[26_000:],
        gzip.compress,
        lambda raw: gzip.compress(raw)[:-3000],
        lambda raw: gzip.compress(raw) + b"rubbish",
    ],
    ids=["whole", "cut", "damaged", "gzip", "gzip cut", "gzip damaged"],
)
def test_readers_of_their_own_give_the_same_packets_and_the_same_failure(tmp_path, monkeypatch, change, headroom):
    monkeypatch.setattr(ahead, "HEADROOM", headroom)
    (path := tmp_path / "capture").write_bytes(change(DEMO.read_bytes()))
    assert path.stat().st_size > SMALL_CHUNK
    alone = packets(path, 1)
    assert len(alone) > 10
    assert packets(path, 64) == alone


@pytest.mark.parametrize("limit", [1, 2, 3, 6])
def test_stages_share_the_limit(limit):
    limit_threads(limit)
    seen = set()

    def noted(item):
        seen.add(threading.current_thread())
        return item

    stages = in_parallel(noted, read_ahead(map(noted, in_parallel(noted, range(500), 8))), 2)
    assert list(map(noted, stages)) == list(range(500))
    assert min(limit, 2) <= len(seen) <= limit


@pytest.mark.parametrize("command", [("analyze", "--json"), ("dump",)])
def test_the_option(command):
    one, many = (run(*command, DEMO, "--threads", threads) for threads in (1, 64))
    assert one.returncode == many.returncode == 0
    assert one.stdout == many.stdout != b""
