import pytest

import packets as p
from rdmascope.batch import Batch
from rdmascope.files.destination import Destination
from rdmascope.files.writer import CaptureWriter
from rdmascope.formats.encoders import Comments, Style
from support import CONSTRUCTED, LAB, run, tshark, tshark_fields

LOSS = LAB / "write_loss.a.pcap"


@pytest.mark.parametrize("path", [LOSS, LAB / "retry_exceeded.a.pcap", CONSTRUCTED / "directed_route_times_out.pcap"])
def test_tshark_shows_each_finding_on_its_frames_and_the_same_packets(cli, tmp_path, path):
    out = tmp_path / "out.pcapng"
    report = cli("analyze", path, "--json", "--annotate", out).json
    shown = tshark_fields(out, ["frame.number", "frame.comment"], "-E", "aggregator=\x01", "-Y", "frame.comment")
    codes = sorted((int(frame), one.split()[0]) for frame, comments in shown for one in comments.split("\x01"))
    assert codes and codes == sorted((frame, f["code"]) for f in report["findings"] for frame in f["frames"])
    assert report["verdict"].encode() in out.read_bytes()[:200]
    assert cli("dump", out, "-x").out == cli("dump", path, "-x").out


def test_a_comment_too_long_for_pcapng_is_cut_between_characters(tmp_path):
    style = Style(pcapng=True, comments=Comments("", {2: ["é" * 40_000]}))
    with CaptureWriter(Destination(tmp_path / "out"), style=style) as writer:
        writer.write(Batch.of([p.roce(p.bth(p.SEND_ONLY, 9, psn)) for psn in range(3)], time_ns=p.START_NS))
    assert len(tshark(tmp_path / "out").splitlines()) == 3
    assert ("é" * 32_767).encode() + b"\0\0" in (tmp_path / "out").read_bytes()


def test_packets_before_damage_are_annotated(cli, tmp_path):
    (tmp_path / "in").write_bytes(LOSS.read_bytes() + b"\xff" * 40)
    ran = cli("analyze", tmp_path / "in", "--annotate", tmp_path / "out.pcapng")
    assert ran.status == 2 and b"packet-loss" in (tmp_path / "out.pcapng").read_bytes()
    assert cli("dump", tmp_path / "out.pcapng", "--count").out == cli("dump", LOSS, "--count").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in --annotate in --force", "is the input"),
        ("in --annotate taken", "exists"),
        ("in --annotate out.pcap", "only pcapng"),
        ("- --annotate out.pcapng", "needs a file"),
        ("in --annotate out --html out", "file of their own"),
        ("in --each --annotate out", "one capture"),
    ],
)
def test_a_bad_name_is_refused_before_the_analysis(tmp_path, words, message):
    (tmp_path / "in").write_bytes(LOSS.read_bytes())
    (tmp_path / "taken").write_text("mine")
    done = run("analyze", *words.split(), stdin=b"", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, b"") and message.encode() in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "taken"]
