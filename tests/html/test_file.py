"""The command's file, and what thinning keeps."""

import json
import re
import subprocess
import sys

import pytest

import marked
import packets as p
from rdmascope.transports.bth import traces
from support import LAB, ROOT, run

LOSSY = LAB / "write_loss.a.pcap"


def charts(page, kind):
    return list(map(json.loads, re.findall(f'data-chart="{kind}"><script[^>]*>(.*?)</script>', page.read_text())))


def test_a_bad_output_is_refused_before_any_reading(cli, tmp_path):
    (capture := tmp_path / "in.pcap").write_bytes(LOSSY.read_bytes())
    (link := tmp_path / "link.html").symlink_to(capture)
    for args, message in (
        (["absent.pcap", "--html", tmp_path / "no/report.html"], "cannot write"),
        ([capture, "--html", link], "is the input"),
        (["--html", capture, LOSSY], "in.pcap exists"),
        ([capture, "--html", "-"], "name of a file"),
        ([capture, "--each", "--html", tmp_path / "out.html"], "does not go with --each"),
    ):
        ran = cli("analyze", *args)
        assert (ran.status, ran.out) == (2, "")
        assert message in ran.err
    assert capture.read_bytes() == LOSSY.read_bytes()


def test_a_damaged_pipe_still_gets_its_page(tmp_path):
    assert run("analyze", "-", "--html", tmp_path / "out.html", stdin=LOSSY.read_bytes() + b"\xff" * 64).returncode == 2
    assert "Reading stopped early" in (tmp_path / "out.html").read_text()


def test_the_uncompiled_kernel_makes_the_same_page(cli, tmp_path):
    cli("demo", "--html", tmp_path / "compiled.html")
    subprocess.run(
        [sys.executable, ROOT / "tests/uncompiled.py", "demo", "--html", tmp_path / "plain.html"], check=True
    )
    assert (tmp_path / "plain.html").read_text() == (tmp_path / "compiled.html").read_text()


def test_a_plain_analysis_loads_none_of_this():
    code = "import sys, rdmascope.cli as c; c.main(['demo']); sys.exit(any(name in sys.modules for name in sys.argv))"
    assert subprocess.run([sys.executable, "-c", code, "jinja2", "rdmascope.transports.bth.traces"]).returncode == 0


@pytest.mark.parametrize(("first", "pool_points"), [(1, 500), (2**24 - 1000, traces.POOL_POINTS)])
def test_one_loss_among_many_packets_survives_thinning(cli, tmp_path, monkeypatch, first, pool_points):
    monkeypatch.setattr(traces, "POOL_POINTS", pool_points)
    psns = [(first + step) % 2**24 for step in range(5000)]
    lost = [marked.forth(marked.send(psn)) for psn in psns[3001:3003]]
    frames = [*marked.sends(psns[:3001]), *lost, marked.back(marked.ack(psns[3001], p.NAK)), *marked.sends(psns[3001:])]
    (tmp_path / "in.pcap").write_bytes(p.pcap(frames))
    cli("analyze", tmp_path / "in.pcap", "--html", out := tmp_path / "out.html")
    (chart,), (rates,) = charts(out, "sequence"), charts(out, "throughput")
    points = [(chart["names"][kind], psn - first) for kind, psn in zip(chart["kinds"], chart["psns"], strict=True)]
    assert len(points) < min(len(frames) / 4, 2 * pool_points)
    assert [one for one in points if one[0] in ("nak", "resent")] == [("nak", 3001), ("resent", 3001), ("resent", 3002)]
    assert (points[0], points[-1]) == (("request", 0), ("ack", 4999))
    assert (sum(rates["new"]), sum(rates["resent"])) == (5000 * 64, 2 * 64)
