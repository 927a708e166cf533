"""`dump -w`."""

import os
import subprocess

import pytest

import packets
from builders import Pcapng, pcap_header, pcap_record, sample_files, sample_packets
from rdmascope.files.source import FileSource
from support import COMMAND, CONSTRUCTED, LAB, run, tshark_fields

EVERYTHING = "frame.time_epoch frame.len frame"
INPUTS = {
    **{name: (LAB / f"{name}.pcap").read_bytes() for name in ("write_bw_snap128", "rping_sll2", "ib_smpquery")},
    "Omni-Path": (CONSTRUCTED / "omni_path_9b_and_16b.pcap").read_bytes(),
    "link type 247": packets.pcap(sample_packets(packets.infiniband), 247, step_ns=333_333_333),
    "raw IP": packets.pcap(sample_packets(packets.roce_ip), 101, step_ns=1),
    "ERF of unknown types": packets.pcap((packets.erf(b"data", kind=kind) for kind in (0, 1, 127)), 197),
    "raw ERF": sample_files()["ERF"],
    "ERF Ethernet": b"".join(packets.erf(raw, packets.START_NS + 999_999_999, 2) for raw in sample_packets()),
}
each_format = pytest.mark.parametrize("name", ["out.pcap", "out.pcapng"])


@each_format
@pytest.mark.parametrize("raw", INPUTS.values(), ids=INPUTS)
def test_bytes_and_times_are_unchanged(dump, cells, tmp_path, raw, name):
    assert dump(raw, "-w", tmp_path / name).status == 0
    assert cells((tmp_path / name).read_bytes(), EVERYTHING) == cells(raw, EVERYTHING)


@each_format
def test_tshark_reads_link_type_247_as_erf_type_21(dump, tmp_path, name):
    dump(INPUTS["link type 247"], "-Y", "bth.psn >= 2", "-w", tmp_path / name)
    assert tshark_fields(
        tmp_path / name, ["frame.time_epoch", "erf.types.type", "frame.len", "infiniband.bth.psn"]
    ) == [
        ["1700000000.666666666", "21", "38", "2"],
        ["1700000000.999999999", "21", "42", "3"],
    ]


def test_tshark_reads_several_link_types_in_one_pcapng(cli, tmp_path):
    paths, out = (
        [LAB / f"{name}.pcap" for name in ("write_bw_snap128", "ib_smpquery", "rping_sll2")],
        tmp_path / "o.pcapng",
    )
    fields = ["frame.time_epoch", "frame.len", "frame.cap_len", "infiniband.bth.psn"]
    cli("dump", *paths, "-w", out)
    ours = cli("dump", *paths, *(f"-e{field}" for field in fields))
    assert tshark_fields(out, fields) == [line.split("\t") for line in ours.lines]


def test_pcap_refuses_several_link_types(dump, tmp_path):
    ran = dump(sample_files()["pcapng"], "-w", tmp_path / "out.pcap")
    assert (ran.status, "name the file .pcapng" in ran.err) == (2, True)


@pytest.mark.parametrize(("name", "kind"), [("out.pcapng", "pcapng"), ("out.pcap", "big-endian pcap of ERF")])
def test_the_count_of_drops_is_kept(dump, tmp_path, name, kind):
    dump(sample_files()[kind], "-w", tmp_path / name)
    sources = FileSource([tmp_path / "input"]), FileSource([tmp_path / name])
    assert [(list(source.batches()), source.dropped())[1] for source in sources] == [4 if name == "out.pcap" else 3] * 2


@each_format
def test_no_match_gives_a_capture_without_packets(dump, cells, tmp_path, name):
    assert dump(sample_files()["ERF"], "-Y", "tcp", "-w", tmp_path / name).status == 0
    assert cells((tmp_path / name).read_bytes(), "frame") == []


def test_the_packets_before_damage_are_written(dump, tmp_path):
    ran = dump(sample_files()["pcap"] + bytes(32), "-w", tmp_path / "out.pcap")
    assert ran.status == 2
    assert [raw for _, raw, _ in packets.read_pcap((tmp_path / "out.pcap").read_bytes())[1]] == sample_packets()


def test_from_a_pipe_to_a_pipe():
    done = run("dump", "-", "-w", "-", "-c", "1", stdin=pcap_header() + pcap_record(b"abc", 7, 8, wire=9) * 2)
    assert packets.read_pcap(done.stdout) == (1, [(7_000_008_000, b"abc", 9)])


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_it_refuses_to_overwrite_its_input(cli, tmp_path, link):
    path = other = tmp_path / "in.pcap"
    path.write_bytes(sample_files()["pcap"])
    if link:
        link(path, other := tmp_path / "other.pcap")
    ran = cli("dump", LAB / "rping_v4.pcap", path, "-w", other)
    assert (ran.status, "is the input" in ran.err, path.read_bytes()) == (2, True, sample_files()["pcap"])


def test_it_refuses_to_overwrite_redirected_input(tmp_path):
    (path := tmp_path / "in.pcap").write_bytes(sample_files()["pcap"])
    with path.open("rb") as stdin:
        done = subprocess.run([*COMMAND, "dump", "-", "-w", path], stdin=stdin, capture_output=True)
    assert (done.returncode, path.read_bytes()) == (2, sample_files()["pcap"])


@pytest.mark.parametrize(
    ("raw", "args"), [(b"\0\1\2", ()), (sample_files()["pcap"], ("-Y", "(("))], ids=["input", "filter"]
)
def test_a_mistake_does_not_cost_an_existing_output(dump, tmp_path, raw, args):
    (tmp_path / "out.pcap").write_bytes(b"precious")
    assert dump(raw, *args, "-w", tmp_path / "out.pcap").status == 2
    assert (tmp_path / "out.pcap").read_bytes() == b"precious"


def test_an_output_that_cannot_be_written(dump, tmp_path):
    ran = dump(sample_files()["pcap"], "-w", tmp_path / "no/such.pcap")
    assert (ran.status, "cannot write" in ran.err, "No such file" in ran.err) == (2, True, True)


@pytest.mark.parametrize("offset", [-10, 2**32])
def test_pcap_refuses_a_time_that_it_cannot_hold(dump, tmp_path, offset):
    ng = Pcapng()
    raw = ng.section() + ng.interface(1, {14: ng.pack("q", offset)}) + ng.packet(sample_packets()[0])
    ran = dump(raw, "-w", tmp_path / "out.pcap")
    assert (ran.status, "1970 to 2106" in ran.err) == (2, True)
