"""No command destroys or exposes a file, or loses a result to a closed pipe."""

import gzip
import os
import shutil
import stat
import subprocess

import pytest

import packets as p
from rdmascope.batch import Batch
from rdmascope.capture.output import Output, Rotation
from rdmascope.cli.live import claimer
from rdmascope.files.destination import Destination, Existing
from rdmascope.formats.encoders import Style
from support import COMMAND, LAB, run, tool, tshark_fields

A, B = LAB / "write_loss.a.pcap", LAB / "write_loss.b.pcap"
WRITERS = {
    "dump": ["dump", A, "-w"],
    "export": ["dump", A, "-e", "bth.psn", "-w"],
    "parquet": ["dump", A, "-e", "bth.psn", "--format", "parquet", "-w"],
    "capture": ["capture", "-r", A, "-w"],
    "analyze": ["analyze", A, "--html"],
    "demo": ["demo", "--html"],
    "correlate": ["correlate", A, B, "--html"],
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_a_file_is_replaced_only_by_force(cli, tmp_path, command):
    (out := tmp_path / "notes").write_text("precious")
    refused = cli(*command, "notes")
    assert (refused.status, refused.out, out.read_text()) == (2, "", "precious")
    assert "notes exists" in refused.err
    assert "--force" in refused.err
    assert cli(*command, "notes", "--force").status == 0
    assert b"precious" not in out.read_bytes()
    out.write_text("")
    assert cli(*command, "notes").status == cli(*command, os.devnull).status == 0
    assert out.stat().st_size


def test_force_never_replaces_an_input(cli, tmp_path):
    shutil.copy(A, "a.pcap")
    os.symlink("a.pcap", "link")
    (pairs := tmp_path / "pairs").write_text("192.0.2.1 1 192.0.2.2 2\n")
    for command in (
        ["dump", "a.pcap", "-w", "link"],
        ["capture", "-r", "a.pcap", "-w", "link"],
        ["analyze", "a.pcap", "--html", "link"],
        ["analyze", "a.pcap", "--pairs", "pairs", "--html", "pairs"],
        ["correlate", B, "a.pcap", "--html", "a.pcap"],
    ):
        done = cli(*command, "--force")
        assert (done.status, "is the input" in done.err) == (2, True)
    assert ((tmp_path / "a.pcap").read_bytes(), pairs.read_text()[:9]) == (A.read_bytes(), "192.0.2.1")


def test_a_page_of_ours_is_renewed_and_no_other(cli, tmp_path):
    assert cli("correlate", A, B, "--html", "r.html").status == cli("analyze", B, "--html", "r.html").status == 0
    assert "<title>write_loss.b.pcap" in (tmp_path / "r.html").read_text()
    (tmp_path / "r.html").write_text("<!doctype html>\n<title>my thesis</title>\n")
    assert cli("analyze", B, "--html", "r.html").status == 2


@pytest.mark.parametrize(
    "command", [["dump", "junk", "-w"], ["analyze", "junk", "--html"], ["capture", "-rjunk", "-w"]]
)
def test_a_failed_command_leaves_the_output_as_it_was(cli, tmp_path, command):
    (tmp_path / "junk").write_bytes(bytes(100))
    (old := tmp_path / "old").write_text("precious")
    assert cli(*command, "new").status == cli(*command, "old", "--force").status == 2
    assert (sorted(os.listdir()), old.read_text()) == (["junk", "old"], "precious")


@pytest.mark.parametrize(("command", "stem"), [("ibdump", "sniffer"), ("opapacketcapture", "packetDump")])
def test_a_drop_in_moves_the_old_file_aside(cli, tmp_path, command, stem):
    for number in (1, 2):
        (tmp_path / f"{stem}.pcap").write_text(f"run {number}")
        done = cli(command, "--from", LAB / "ib_smpquery.pcap")
        assert (done.status, f"to {stem}.{number}.pcap" in done.err) == (0, True)
    assert [(tmp_path / f"{stem}.{number}.pcap").read_text() for number in (1, 2)] == ["run 1", "run 2"]


def test_a_file_that_is_being_written_is_refused_even_by_force(cli):
    with Destination("busy.pcap"):
        done = cli("capture", "-r", A, "-w", "busy.pcap", "--force")
    assert (done.status, "is writing busy.pcap" in done.err) == (2, True)


def test_two_runs_that_rotate_in_one_folder_keep_their_own_files(tmp_path):
    runs = [Output("run.pcap", claimer(None, Existing.REFUSE), Style(), Rotation(size=1, files=2)) for _ in range(2)]
    for psn in range(5):
        for qp, output in enumerate(runs):
            output.write(Batch.of([p.roce(p.bth(p.SEND_ONLY, qp, psn))]), 0, False)
    for output in runs:
        output.close(None)
    kept = {raw for file in tmp_path.iterdir() for _, raw, _ in p.read_pcap(file.read_bytes())[1]}
    assert kept == {p.roce(p.bth(p.SEND_ONLY, qp, psn)) for qp in (0, 1) for psn in (3, 4)}


def test_rotation_leaves_a_file_that_took_the_name_of_ours(tmp_path):
    output = Output("run.pcap", claimer(None, Existing.REFUSE), Style(), Rotation(size=1, files=2))
    packets = Batch.of([p.roce(p.bth(p.SEND_ONLY, 1, 1))] * 2)
    output.write(packets, 0, False)
    os.rename("run_00001.pcap", "saved")
    (theirs := tmp_path / "run_00001.pcap").write_text("another run's")
    output.write(packets, 0, False)
    output.close(None)
    assert theirs.read_text() == "another run's"


def test_a_live_capture_is_for_its_owner_and_so_is_what_is_made_from_it(cli, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "4321")
    with claimer(None, Existing.REFUSE)("live.pcap") as live:
        live.write(A.read_bytes())
    assert (
        cli("dump", "live.pcap", "-w", "copy.pcap").status == cli("analyze", "live.pcap", "--html", "page").status == 0
    )
    for status in map(os.stat, ("live.pcap", "copy.pcap", "page")):
        assert stat.S_IMODE(status.st_mode) == 0o600
        assert (status.st_uid, status.st_gid) == ((os.getuid(), os.getgid()) if os.geteuid() else (1234, 4321))


@pytest.mark.parametrize(("ending", "program"), [("gz", "gzip"), ("zst", "zstd"), ("xz", "xz"), ("lz4", "lz4")])
@pytest.mark.parametrize("form", ["pcap", "pcapng"])
@pytest.mark.parametrize("command", [["dump", A], ["capture", "-r", A]])
def test_a_capture_is_written_as_its_name_says(cli, tmp_path, ending, program, form, command):
    assert cli(*command, "-w", f"x.{form}.{ending}").status == cli(*command, "-w", f"x.{form}").status == 0
    assert (
        subprocess.check_output([tool(program), "-dc", f"x.{form}.{ending}"]) == (tmp_path / f"x.{form}").read_bytes()
    )
    assert cli("dump", f"x.{form}.{ending}").out == cli("dump", A).out


def test_other_names(cli, tmp_path):
    assert cli("capture", "-r", A, "-w", "run.pcapng.gz", "--rotate-size", "1M").status == 0
    assert tshark_fields("run_00001.pcapng.gz", ["frame.len"]) == tshark_fields(A, ["frame.len"])
    assert cli("dump", A, "-c1", "-eframe.number", "-eframe.len", "-w", "x.csv.gz").status == 0
    assert gzip.decompress((tmp_path / "x.csv.gz").read_bytes()).split() == [b"frame.number,frame.len", b"1,74"]
    assert "cannot write .bz2" in cli("dump", A, "-w", "x.pcap.bz2").err


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["analyze", A, "--fail-on", "warning"], 1),
        (["analyze", A, "--json", "--fail-on", "warning"], 1),
        (["analyze", "--each", A, "absent.pcap"], 2),
        (["priorities", A, "--expect-dscp", "7", "--fail-on", "warning"], 1),
        (["correlate", A, B, "--html", "page.html"], 0),
    ],
)
def test_a_closed_pipe_costs_no_status_and_no_page(command, status):
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run([*COMMAND, *map(str, command)], stdout=writing, stderr=writing).returncode == status
    os.close(writing)
    assert "--html" not in command or os.path.getsize("page.html") > 1000


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_a_full_disk_is_named(cli, command):
    done = cli(*command, "/dev/full")
    assert (done.status, "cannot write /dev/full: No space left" in done.err) == (2, True)


def test_a_full_standard_output_is_named():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "analyze", A], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"rdmascope: cannot write standard output: No space left on device\n")


def test_extcap_says_where_it_could_not_install(tmp_path):
    (tmp_path / "file").touch()
    done = run("extcap", "--install", "file/extcap")
    assert (done.returncode, b"cannot install into file/extcap" in done.stderr) == (2, True)
