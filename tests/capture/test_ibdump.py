"""The ibdump drop-in, and the vendor's ibdump as a source."""

import os
import signal
import struct
import subprocess
import sys

import pytest

import packets as p
import support
from capture import rigs

PACKETS = [p.infiniband(p.bth(p.SEND_ONLY, 5, psn, payload=bytes(100)), dlid=0x302) for psn in range(10)]
SIZE = 126


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_file_layout(cli, saved, tmp_path):
    assert cli("ibdump", "--from", saved([(1_500_000_000, PACKETS[0])], link=247)).status == 0
    assert (tmp_path / "sniffer.pcap").read_bytes() == (
        struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 197)
        + struct.pack("<IIIIII", 1_700_000_001, 500_000, 16 + SIZE, 16 + SIZE, 2**31, 1_700_000_001)
        + struct.pack(">BBHHH", 21, 4, 16 + SIZE, 0, SIZE)
        + PACKETS[0]
    )


def test_ethernet_is_plain_unless_erf_is_asked_for(cli, traffic, saved, tmp_path):
    cli("ibdump", "--from", saved(traffic), "-o", "plain.pcap")
    cli("ibdump", "--from", saved(traffic), "--erf=1", "--write=erf.pcap")
    assert p.read_pcap((tmp_path / "plain.pcap").read_bytes()) == p.read_pcap(p.pcap(traffic))
    assert support.tshark_fields("erf.pcap", ["erf.types.type", "infiniband.bth.psn"])[7] == ["2", "7"]


@pytest.mark.parametrize(("memory", "records"), [("316", 2), ("317", 3), ("0x13d", 3), ("0474", 2), ("99999", 10)])
def test_memory_mode_stops_once_records_reach_the_size(cli, saved, stored, tmp_path, memory, records):
    cli("ibdump", "--from", saved(PACKETS, link=247), "-M", memory)
    assert [raw[16:] for raw in stored(tmp_path / "sniffer.pcap")] == PACKETS[:records]


def test_decap_unwraps_only_mirrored_packets(cli, saved, stored, tmp_path):
    mirrored = struct.pack(">BBHHHHH", 0, 0, 0x302, 36, 1, 0, 0x1123) + bytes(4) + PACKETS[0] + b"\xaa\xbb"
    cli("ibdump", "--from", saved([mirrored, PACKETS[1]], link=247), "-E")
    assert [(raw[9], raw[16:]) for raw in stored(tmp_path / "sniffer.pcap")] == [(5, PACKETS[0]), (4, PACKETS[1])]


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        (["-T"], 0, "--conti"),
        (["-p", "4096"], 0, "--writer-thread"),
        (["-m", "mt4099"], 0, "--mst-dev"),
        (["-b", "0"], 0, "--max-burst"),
        (["-d", "mlx5_0"], 0, "--ib-dev"),
        (["-I", "tx"], 2, "--direction"),
        (["-q", "1,2"], 2, "--src_qp"),
        (["--a0-mode"], 2, "--a0-mode"),
        (["--erf", "0"], 2, "--erf 0"),
        (["-M", "1", "-p", "1"], 2, "--mem-mode"),
        (["-M", "1k"], 2, "1k"),
        (["stray"], 2, "stray"),
    ],
)
def test_no_flag_is_silently_ignored(cli, saved, flags, status, named):
    ran = cli("ibdump", "--from", saved(PACKETS, link=247), *flags)
    assert ran.status == status
    assert named in ran.err


@pytest.fixture
def programs(tmp_path, monkeypatch, sysfs):
    """The PATH holds rdmascope under ibdump's name, and then the folder that this gives."""
    sysfs("ibp1s0", "mlx5_core", "InfiniBand", cap_mask="0x2651e84a")
    for name in ("ours", "vendor"):
        (tmp_path / name).mkdir()
    script = tmp_path / "ours/rdmascope"
    script.write_text(f"#!{sys.executable}\nimport sys\nfrom rdmascope.cli import main\nsys.exit(main())\n")
    script.chmod(0o755)
    (tmp_path / "ours/ibdump").symlink_to(script)
    monkeypatch.setenv("PATH", f"{tmp_path / 'ours'}{os.pathsep}{tmp_path / 'vendor'}")

    def install_vendor(body):
        (tmp_path / "vendor/ibdump").write_text(f"#!{sys.executable}\nimport os, signal, sys\n{body}")
        (tmp_path / "vendor/ibdump").chmod(0o755)

    return install_vendor


def test_a_symlink_runs_the_vendors_tool_and_lets_it_detach(programs, saved, stored, tmp_path):
    saved([p.erf(packet) for packet in PACKETS], link=197)
    programs("""
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
raw = open("in.pcap", "rb").read()
os.write(1, raw[:500])
signal.sigwait({signal.SIGINT})
os.write(1, raw[500:])
open("detached", "w").write(" ".join(sys.argv[1:]))
""")
    with rigs.capturing(["ibdump", "-b", "13", "-j"]) as process:
        rigs.wait_until(lambda: stored(tmp_path / "sniffer.pcap"))
        assert "dropped: unknown" in rigs.finish(process, signal.SIGTERM)
    assert "a subnet manager runs on ibp1s0:1" in process.opening
    assert [raw[16:] for raw in stored(tmp_path / "sniffer.pcap")] == PACKETS
    assert (tmp_path / "detached").read_text() == "-d ibp1s0 -i 1 --max-burst=13 --jumbo-mtu -w -"


def test_the_vendors_tool_gets_the_buffers_size_and_no_flag_that_it_would_ignore(programs, cli):
    programs("sys.exit(' '.join(sys.argv[1:]))")
    assert "--max-burst=15 " in cli("capture", "-i", "ibp1s0", "-B", "256M").err
    for flag in ("-Itx", "-q5"):
        assert "cannot apply" in cli("ibdump", flag).err


def test_the_vendors_failure_is_passed_on(programs, cli):
    programs("sys.exit('Unsupported HW device id (0)')")
    ran = cli("capture", "-i", "ibp1s0")
    assert ran.status == 2
    assert "status 1: Unsupported HW device id (0)" in ran.err


def test_our_own_symlink_is_not_taken_for_the_vendors_tool(programs):
    done = subprocess.run(["ibdump"], capture_output=True, text=True, timeout=30)
    assert done.returncode == 2
    assert "needs a firmware command that verbs lack" in done.stderr
