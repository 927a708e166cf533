"""Several files make one capture only if they are its pieces."""

import shutil
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
import rdmascope
from support import LAB

A, B = LAB / "write_loss.a.pcap", LAB / "write_loss.b.pcap"
LINK, RECORDS = p.read_pcap(A.read_bytes())


def saved(path, records, shift_ns=0):
    path.write_bytes(p.pcap([(time_ns - p.START_NS + shift_ns, raw) for time_ns, raw, _ in records], LINK))
    return path


@given(st.sets(st.integers(1, len(RECORDS) - 1), max_size=6), st.randoms())
def test_pieces_in_any_order_give_the_report_of_the_whole(tmp_path_factory, cuts, chance):
    folder, bounds = tmp_path_factory.mktemp("pieces"), pairwise([0, *sorted(cuts), len(RECORDS)])
    files = [saved(folder / f"run.pcap{start}", RECORDS[start:end]) for start, end in bounds]
    chance.shuffle(files)
    assert rdmascope.open(files).analyze().to_dict() == rdmascope.open(A).analyze().to_dict()


@pytest.mark.parametrize("command", ["analyze", "connections", "calls", "mads", "topology", "priorities", "dump -w -"])
def test_two_taps_are_refused_before_anything_is_printed(cli, command):
    done = cli(*command.split(), A, B)
    assert (done.status, done.out) == (2, "")
    assert "correlate" in done.err
    assert "--each" in done.err


def test_taps_are_refused_whatever_their_clocks_say(cli, tmp_path):
    late = saved(tmp_path / "late.pcap", p.read_pcap(B.read_bytes())[1], 3600 * 10**9)
    assert "hold the same packets" in cli("analyze", A, late).err


def test_other_traffic_of_the_same_time_is_refused(cli, tmp_path):
    other = [(time_ns, p.roce(p.bth(p.SEND_ONLY, 5, psn)), 0) for psn, (time_ns, _, _) in enumerate(RECORDS)]
    assert "overlap in time" in cli("analyze", A, saved(tmp_path / "other.pcap", other, 1000)).err


def test_a_little_disorder_where_two_pieces_meet_is_no_overlap(cli, tmp_path):
    first, second = (
        saved(tmp_path / "1", RECORDS[:40]),
        saved(tmp_path / "2", RECORDS[40:], RECORDS[36][0] - RECORDS[40][0]),
    )
    assert cli("analyze", first, second, "--json").json["capture"]["packets"] == len(RECORDS)


def test_a_filter_in_a_files_place_is_refused_first(cli):
    done = cli("dump", A, "udp port 4791", "--count")
    assert (done.status, done.out, "-Y" in done.err) == (2, "", True)
    assert cli("dump", A, "absent.pcap", "--count").out == ""


def test_each_passes_over_logs_but_not_over_damaged_captures(cli, tmp_path):
    shutil.copy(A, tmp_path)
    for name, text in {"nccl.log": "NCCL INFO Ring 00\n", "truth.json": '{"a": 1}', "err": "", "x.png": "\0\1"}.items():
        (tmp_path / name).write_text(text)
    fleet = cli("analyze", "--each", tmp_path, "--json").json["fleet"]
    assert (fleet["files"], fleet["unreadable"], len(fleet["skipped"])) == (1, [], 4)
    assert cli("analyze", "--each", A, tmp_path / "nccl.log").status == 2
    (tmp_path / "node2.pcap").write_text("")
    assert cli("analyze", "--each", tmp_path).status == 2
