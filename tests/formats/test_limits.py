"""The stated limits, each in a process whose memory and processor time are capped."""

import json
import os
import resource
import struct
import subprocess

import pytest

import builders
import packets
from builders import COMPRESSIONS, Pcapng, pcap_header, pcap_record
from support import COMMAND

MEMORY_BYTES, CPU_SECONDS = 300 << 20, 30
FRAME = builders.sample_packets()[1]
NG = Pcapng()
START = NG.section() + NG.interface()


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture
def capped(tmp_path):
    def run(raw, *args, command=("dump", "--count")):
        (tmp_path / "input").write_bytes(raw)
        words = [*COMMAND, *command, tmp_path / "input", *args]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(words, capture_output=True, text=True, preexec_fn=_cap, env=environment, timeout=300)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_a_file_that_expands_a_thousandfold_to_more_than_the_cap(capped, name):
    piece, repeats = pcap_record(FRAME.ljust(262_144, b"\0")) * 64, 20
    packed = COMPRESSIONS[name](piece)
    assert len(piece) > (800 if name == "gzip" else 1000) * len(packed)  # deflate's own ceiling is 1,032
    assert len(piece) * repeats > MEMORY_BYTES
    raw = COMPRESSIONS[name](pcap_header()) + packed * repeats
    assert capped(raw, "-Y", "bth.psn == 1") == (0, f"{64 * repeats}\n", "")


def test_millions_of_tiny_packets_in_a_small_file(capped):
    raw = COMPRESSIONS["zstd"](pcap_header() + pcap_record(b"x") * 3_000_000)
    assert len(raw) < 17 * 3000
    assert capped(raw, "-Y", "not rdma") == (0, "3000000\n", "")
    status, out, _ = capped(raw, command=("analyze", "--json"))
    assert (status, json.loads(out)["capture"]["packets"]) == (0, 3_000_000)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (pcap_header() + pcap_record(b"", captured=2**31 - 1, wire=2**31 - 1), "over the limit of 262,144"),
        (START + NG.pack("II", 6, 2**31), "its length is 2,147,483,648 bytes"),
        (START + NG.pack("II", 0xBAD, 16 << 20), "the lengths at its two ends differ"),
        (b"", "not a capture"),
    ],
    ids=["record", "block", "largest block", "blank"],
)
def test_a_length_field_never_decides_how_much_memory_is_taken(capped, head, cause):
    status, _, err = capped(COMPRESSIONS["zstd"](head) + COMPRESSIONS["zstd"](bytes(16 << 20)) * 256)
    assert (status, err.count("\n"), cause in err) == (2, 1, True), err


def test_a_compression_window_of_two_gigabytes_is_refused(capped):
    status, _, err = capped(b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + struct.pack("<I", 24 << 3)[:3] + pcap_header())
    assert (status, "needs a window over 128 MiB" in err) == (2, True), err


def test_the_largest_block_is_read_and_a_larger_one_refused(capped):
    largest, larger = (NG.block(0xBAD, bytes((16 << 20) - 12 + more)) + NG.packet(FRAME) for more in (0, 4))
    status, out, err = capped(START + largest + larger)
    assert (status, out, "its length is 16,777,220 bytes, over the limit" in err) == (2, "1\n", True), err


def test_the_most_interfaces_are_read_and_one_more_refused(capped):
    used = b"".join(NG.packet(FRAME, interface=number) for number in range(0, 65_536, 4))
    status, out, err = capped(NG.section() + NG.interface() * 65_536 + used + NG.interface())
    assert (status, out, "more than 65,536 interfaces" in err) == (2, "16384\n", True), err


def test_tunnels_as_deep_as_a_record_allows(capped):
    wrapper = builders.gre(0x6558, b"")
    raw = packets.pcap([wrapper * ((262_144 - len(FRAME)) // len(wrapper)) + FRAME] * 20, snaplen=262_144)
    assert capped(raw, "-Y", "bth.psn == 1 and invariant.crc.status == GOOD") == (0, "20\n", "")


def test_two_repeated_fields_are_compared_without_trying_every_pair(capped):
    frame = builders.stacked(FRAME, *((0x8100, 0, vlan) for vlan in range(100, 4000)))
    assert capped(packets.pcap([frame] * 100), "-Y", "vlan.id > vlan.priority") == (0, "100\n", "")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("(" * 64 + "bth" + ")" * 64, "1000"),
        ("(" * 30_000 + "bth" + ")" * 30_000, "nested more than 64 deep"),
        ("!" * 60_000 + "bth", "nested more than 64 deep"),
        ("||".join(["bth.psn==7"] * 5400), "0"),
        (f"bth.psn in {{{','.join(map(str, range(1, 12_000)))}}}", "1000"),
        ("bth or " * 10_000 + "bth", "longer than 65,536 characters"),
    ],
    ids=["deepest", "too deep", "too many nots", "longest", "largest set", "too long"],
)
def test_filter_length_and_nesting(capped, text, outcome):
    status, out, err = capped(packets.pcap([FRAME] * 1000), "-Y", text)
    assert (status, out) == (0, f"{outcome}\n") if outcome.isdigit() else (status, outcome in err) == (2, True), err
