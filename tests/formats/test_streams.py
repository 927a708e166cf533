"""Paths, pipes and compression, and input that is no capture."""

import os
import random
import subprocess
import threading

import pytest

import packets
from builders import COMPRESSIONS, pcap_header, pcap_record, sample_files, sample_packets
from support import COMMAND, LAB, run, tool

PCAP = sample_files()["pcap"]
PSNS = [["0"], ["1"], ["2"], ["3"]]
each_compression = pytest.mark.parametrize("compress", COMPRESSIONS.values(), ids=COMPRESSIONS)


def incompressible(count):
    noise = random.Random(1)
    return packets.pcap(packets.roce(packets.bth(4, 17, psn, payload=noise.randbytes(1000))) for psn in range(count))


@each_compression
@pytest.mark.parametrize("raw", sample_files().values(), ids=sample_files())
def test_each_format_in_each_compression(cells, raw, compress):
    has_a_simple_block = raw == sample_files()["pcapng"]
    assert cells(compress(raw), "bth.psn", warning="no time" * has_a_simple_block) == PSNS


@pytest.mark.parametrize("program", ["gzip", "zstd", "xz", "lz4"])
def test_what_the_real_programs_write(cells, program):
    raw = (LAB / "write_bw.pcap").read_bytes()
    packed = subprocess.run([tool(program), "-c"], input=raw, capture_output=True, check=True).stdout
    assert cells(packed, "frame") == cells(raw, "frame")


@each_compression
def test_streams_in_a_row_are_one_file(cells, compress):
    assert cells(compress(PCAP[:99]) + compress(b"") + compress(PCAP[99:]) + bytes(8), "bth.psn") == PSNS


@each_compression
def test_a_cut_stream_gives_its_packets_and_one_warning(dump, compress):
    packed = compress(incompressible(400))
    ran = dump(packed[: len(packed) * 3 // 4], "--count")
    assert (ran.status, ran.err.count("\n"), "cut off" in ran.err) == (0, 1, True)
    assert 200 < int(ran.out) <= 305  # zstd gives only whole blocks of 128 KiB


@each_compression
def test_a_damaged_stream_is_never_taken_for_the_end(dump, compress):
    second = bytearray(compress(PCAP[24:]))
    second[len(second) // 2] ^= 0x55
    ran = dump(compress(PCAP) + second, "--count")
    assert (ran.status, ran.out) == (2, "4\n")
    assert f"after {len(PCAP)} good bytes: damaged" in ran.err


@pytest.mark.parametrize("raw", [PCAP, sample_files()["ERF"], COMPRESSIONS["zstd"](sample_files()["pcapng"])], ids=len)
def test_a_named_pipe_that_brings_one_byte_at_a_time(cli, tmp_path, raw):
    def drip():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            for byte in raw:
                pipe.write(bytes([byte]))

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=drip, daemon=True).start()
    assert cli("dump", tmp_path / "pipe", "-e", "bth.psn").lines == ["0", "1", "2", "3"]


@pytest.mark.parametrize("compress", [bytes, COMPRESSIONS["gzip"]], ids=["plain", "gzip"])
def test_a_packet_is_printed_while_the_pipe_is_still_open(compress):
    command = [*COMMAND, "dump", "-", "-e", "bth.psn"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        process.stdin.write(compress(pcap_header() + pcap_record(sample_packets()[2])))
        line = process.stdout.readline()
        watchdog.cancel()
    assert (line, process.returncode) == (b"2\n", 0)


def test_a_closed_output_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "dump", LAB / "write_bw.pcap"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_pieces_of_one_capture_are_numbered_through(cli, tmp_path):
    (tmp_path / "a.txt").write_bytes(PCAP)
    (tmp_path / "b.pcap").write_bytes(COMPRESSIONS["xz"](sample_files()["ERF"]))
    ran = cli("dump", tmp_path / "a.txt", tmp_path / "b.pcap", "-e", "frame.number", "-Y", "bth.psn == 1")
    assert ran.lines == ["2", "6"]


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "the file is empty"),
        (COMPRESSIONS["gzip"](b""), "the file is empty"),
        (COMPRESSIONS["xz"](PCAP)[:20], "its xz data is cut off"),
        (PCAP[:10], "ends inside its header"),
        (b"\x7fELF" + bytes(200), "not a capture"),
        (bytes(5000), "not a capture"),
        (b"Dear reader, this is prose.\n" * 9000, "not a capture"),
        (random.Random(2).randbytes(300_000), "not a capture"),
    ],
    ids=lambda value: len(value),
)
def test_what_is_no_capture_gets_one_message(dump, raw, cause):
    ran = dump(raw)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err


@pytest.mark.parametrize(("name", "cause"), [("gone\x1b[2J", "gone\\x1b[2J: No such file"), (".", "Is a directory")])
def test_a_path_that_cannot_be_read(cli, tmp_path, name, cause):
    ran = cli("dump", tmp_path / name)
    assert ran.status == 2
    assert cause in ran.err


def test_empty_standard_input():
    done = run("dump", "-", stdin=b"")
    assert (done.returncode, done.stderr) == (2, b"rdmascope: standard input: the file is empty\n")
