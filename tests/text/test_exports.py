"""Wireshark's exports: those that hold the bytes are read, and the rest are refused for the true reason."""

import subprocess

import pytest

import rdmascope
from support import LAB, tool, tshark

ROCE, INFINIBAND = LAB / "rping_v4.pcap", LAB / "ib_smpquery.pcap"


def frames(path):
    return [bytes(packet) for packet in rdmascope.open(path).packets()]


@pytest.mark.parametrize("capture", [ROCE, INFINIBAND])
@pytest.mark.parametrize("form", ["json", "ek"])
def test_json_gives_the_same_report(cli, tmp_path, capture, form):
    (text := tmp_path / "export").write_text(tshark(capture, "-T", form, "-x"))
    assert frames(text) == frames(capture)
    assert cli("dump", text).out == cli("dump", capture).out


def test_json_that_is_cut_or_damaged_keeps_the_packets_before(cli, tmp_path):
    whole = tshark(ROCE, "-T", "json", "-x", "-c", "4")
    (text := tmp_path / "export").write_text(whole[:-200], encoding="utf-16")
    done = cli("dump", text, "--count")
    assert (done.status, done.out, "cut off" in done.err) == (0, "3\n", True)
    text.write_text(whole.replace('"frame.number": "2"', "?"))
    done = cli("dump", text, "--count")
    assert (done.status, done.out, "JSON of this packet is damaged" in done.err) == (2, "1\n", True)


def test_k12(cli, tmp_path):
    subprocess.run([tool("editcap"), "-F", "k12text", ROCE, text := tmp_path / "export"], check=True)
    assert frames(text) == frames(ROCE)
    assert cli("dump", text).out == cli("dump", ROCE).out


@pytest.mark.parametrize("capture", [ROCE, INFINIBAND, LAB / "send_bw.pcap"])
@pytest.mark.parametrize(
    ("options", "kind"), [("-V", "packet details"), ("-n", "summary lines"), ("-Tjson", "JSON"), ("-Tpdml", "XML")]
)
def test_exports_without_the_bytes(cli, tmp_path, capture, options, kind):
    (text := tmp_path / "export").write_text(tshark(capture, options, "-c", "60"))
    done = cli("analyze", text)
    assert (done.status, kind in done.err, "tshark -x" in done.err) == (2, True, True)
