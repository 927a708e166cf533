"""The path that every source shares, fed from files and pipes."""

import os
import pty
import resource
import signal
import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
import support
from capture import rigs
from rdmascope.batch import Batch
from rdmascope.capture.device import Device
from rdmascope.capture.recording import Plan, Recording
from rdmascope.capture.ring import Ring
from rdmascope.files.destination import Destination
from rdmascope.files.source import FileSource
from rdmascope.files.writer import CaptureWriter
from rdmascope.filter.evaluate import Filter

NAK = "aeth.syndrome.opcode == NAK"


class Scripted(Device):
    def __init__(self, batches):
        super().__init__("scripted", 1)
        self.script = iter(batches)

    def _read(self):
        frames = next(self.script, None)
        self.ended = frames is None
        return frames and ((batch := Batch.of(frames)).data, batch.frames)

    def _wait(self):
        pass

    def _stop_arrivals(self):
        pass


def dropped_by(*paths):
    source = FileSource(paths)
    assert all(len(batch) for batch in source.batches())
    return source.dropped()


@given(
    st.lists(st.tuples(st.integers(2, 5), st.integers(0, 4000), st.booleans()), max_size=60),
    st.none() | st.integers(1, 30),
    st.integers(0, 30),
    st.integers(1, 90_000),
)
def test_any_batching_gives_what_a_packet_at_a_time_does(script, count, lag, size):
    batches, expected, matched, left = [[]], [], 0, None
    for psn, (qp, length, ends_batch) in enumerate(script):
        batches[-1].append(frame := p.roce(p.bth(p.SEND_ONLY, qp, psn, payload=bytes(length))))
        batches += [[]] * ends_batch
        if matched == count or left == 0:
            continue
        left = left - 1 if left else lag if qp == 2 else None
        if qp > 3:
            expected, matched = [*expected, frame], matched + 1
        while len(expected) > 1 and sum(len(kept) + 40 for kept in expected) > size:
            del expected[0]
    plan = Plan(Filter("bth.destqp > 3"), Filter("bth.destqp == 2"), lag, count)
    held = Ring(size).hold(Recording(Scripted(filter(None, batches)), plan).kept(), plan.decoding)
    assert [batch.packet(row) for kept in held for batch in [kept.packets()] for row in range(len(batch))] == expected


@pytest.mark.parametrize(("per_batch", "batches"), [(1, 1500), (500, 60)])
def test_the_ring_is_bounded_on_slow_and_fast_links(traffic, per_batch, batches):
    plan = Plan()
    arriving = Recording(Scripted([traffic[100:101] * per_batch] * batches), plan).kept()
    next(arriving)
    tracemalloc.start()
    next(Ring(100_000).hold(arriving, plan.decoding))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600_000


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ([], slice(None)),
        (["-c", "7"], slice(7)),
        (["-Y", "bth.destqp == 17", "-c", "4"], slice(0, 12, 3)),
        (["--duration", "1ms"], slice(10)),
        (["--trigger", NAK], slice(111)),
        (["--trigger", NAK, "--trigger-lag", "0", "--ring", "1M"], slice(101)),
        (["--trigger", NAK, "--ring", "1M", "-Y", "bth.destqp == 17"], slice(0, 111, 3)),
        (["--trigger", "mad", "--ring", "1M"], slice(None)),
    ],
)
def test_what_is_kept(cli, traffic, saved, tmp_path, options, kept):
    ran = cli("capture", "-r", source := saved(traffic), "-w", out := tmp_path / "out.pcap", *options)
    assert p.read_pcap(out.read_bytes())[1] == p.read_pcap(source.read_bytes())[1][kept]
    assert (ran.status, ran.out) == (0, "")
    assert "dropped: unknown" in ran.err


def test_lines_are_those_of_dump(cli):
    path, wanted = support.LAB / "cm_reject.pcap", "frame.number == 2"
    assert cli("capture", "-r", path, "-Y", wanted).lines == cli("dump", path, "-Y", wanted).lines != []
    assert cli("capture", "-r", path, "--ring", "1M").lines == cli("dump", path).lines


def test_a_trigger_that_left_the_ring_is_warned_of(cli, traffic, saved):
    assert "pushed it out" in cli("capture", "-r", saved(traffic), "--ring", "2K", "--trigger", NAK).err
    assert "pushed it out" not in cli("capture", "-r", saved(traffic), "--ring", "20K", "--trigger", NAK).err


@pytest.mark.parametrize("suffix", ["pcap", "pcapng"])
def test_rotation_by_size_loses_and_overfills_nothing(cli, traffic, saved, tmp_path, suffix):
    cli("capture", "-r", saved(traffic), "-w", tmp_path / f"run.{suffix}", "--rotate-size", "20K")
    files = sorted(tmp_path.glob("run_*"))
    assert all(19_000 < path.stat().st_size <= 20_480 for path in files[:-1])
    assert cli("dump", *files, "-e", "bth.psn").lines == [str(psn) for psn in range(300)]


def test_rotation_by_time_keeps_the_newest_and_spares_an_earlier_run(cli, traffic, saved, stored, tmp_path):
    (tmp_path / "run_00004.pcap").write_text("precious")
    cli("capture", "-r", saved(traffic), "-w", tmp_path / "run.pcap", "--rotate-time", "7ms", "--max-files", "2")
    old, *files = sorted(tmp_path.glob("run_*"))
    assert old.read_text() == "precious"
    assert {path.name: stored(path) for path in files} == {
        "run_00008.pcap": traffic[210:280],
        "run_00009.pcap": traffic[280:],
    }


@pytest.fixture
def lossy(saved):
    losses = {3: 60_000, 5: 60_000, 8: 7}
    frames = [p.erf(p.infiniband(p.bth(p.SEND_ONLY, 5, psn)), lost=losses.get(psn, 0)) for psn in range(10)]
    return saved(frames, link=197)


@pytest.mark.parametrize("name", ["out.pcap", "out.pcapng"])
@pytest.mark.parametrize("options", [[], ["--ring", "1M"], ["-Y", "bth.psn < 2"]])
def test_loss_reaches_the_file(cli, lossy, tmp_path, name, options):
    ran = cli("capture", "-r", lossy, "-w", tmp_path / name, *options)
    assert "dropped: 120,007" in ran.err
    assert sum(int(row[0]) for row in support.tshark_fields(tmp_path / name, ["erf.lctr"])) == 120_007
    assert dropped_by(tmp_path / name) == 120_007


@pytest.mark.parametrize(("link", "recorded"), [(247, 9), (1, None)])
def test_loss_after_the_last_packet_is_recorded_or_warned_of(cli, traffic, tmp_path, link, recorded):
    writer = CaptureWriter(Destination(source := tmp_path / "in.pcapng"))
    writer.write(Batch.of(traffic if link == 1 else [p.infiniband(p.bth(p.SEND_ONLY, 5, 1))] * 3, link))
    writer.close(9)
    ran = cli("capture", "-r", source, "-w", out := tmp_path / "out.pcap")
    assert dropped_by(out) == recorded
    assert ("no place to tell of 9 dropped packets" in ran.err) == (recorded is None)


def test_unknown_loss_is_not_written_as_zero(cli, traffic, saved, tmp_path):
    cli("capture", "-r", saved(traffic), "-w", out := tmp_path / "out.pcapng")
    assert dropped_by(out) is None


def test_a_short_snap_length_leaves_room_for_erf(cli, tmp_path):
    cli("capture", "-r", support.LAB / "ib_saquery.pcap", "-s", "40", "-w", out := tmp_path / "out.pcap")
    assert int.from_bytes(out.read_bytes()[16:20], "little") >= 56
    assert {(len(raw), wire) for _, raw, wire in p.read_pcap(out.read_bytes())[1]} == {(56, 306)}


@pytest.mark.parametrize("name", ["out.pcap", "out.pcapng"])
def test_a_full_disk_is_an_error_and_leaves_whole_records(traffic, saved, tmp_path, name):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = support.run("capture", "-r", saved(traffic), "-w", tmp_path / name, preexec_fn=small_disk)
    whole = len(support.tshark_fields(tmp_path / name, ["frame.number"]))  # tshark fails on a cut record
    assert 49_000 < (tmp_path / name).stat().st_size <= 50_000
    assert done.returncode == 2
    assert f"File too large; it keeps {whole} whole packets" in done.stderr.decode()


def test_damage_still_writes_the_ring(cli, traffic, saved, stored, tmp_path):
    (source := saved(traffic)).write_bytes(source.read_bytes() + b"\xff" * 40)
    assert cli("capture", "-r", source, "--ring", "1M", "-w", out := tmp_path / "out.pcap").status == 2
    assert stored(out) == traffic


def test_a_pipe_goes_through_while_it_is_open(traffic):
    command = [*support.COMMAND, "capture", "-r", "-", "-w", "-"]
    with rigs.capturing(command, "", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(raw := p.pcap(traffic[:5]))
        copy = b""
        while len(copy) < len(raw):
            copy += process.stdout.read(len(raw)) or pytest.fail("it ended")
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert p.read_pcap(copy) == p.read_pcap(raw)


def test_a_terminal_shows_packets_rate_and_drops(traffic, stored, tmp_path):
    screen, terminal = pty.openpty()
    command = [*support.COMMAND, "capture", "-r", "-", "--ring", "1M", "-w", out := tmp_path / "out.pcap"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        process.stdin.write(p.pcap(traffic))
        process.stdin.flush()
        while b"300 packets" not in (shown := os.read(screen, 1000)):
            pass
        os.close(screen)  # as in a hang-up: nothing more can be said
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 0
    assert b" a second" in shown
    assert b"dropped: unknown" in shown
    assert stored(out) == traffic


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-i", "nowhere0", "-w", "missing/out.pcap"], "cannot write missing/out.pcap"),
        (["-i", "nowhere0", "-w", "."], "Is a directory"),
        (["-i", "nowhere0", "-w", "out.pcap"], "no interface or RDMA device is named 'nowhere0'"),
        (["-r", "absent.pcap", "-w", "out.pcap"], "absent.pcap"),
        (["-r", "in.pcap", "-w", "./in.pcap"], "is the input"),
        (["-r", "in.pcap", "-w", "/dev/full"], "No space left"),
        (["-r", "in.pcap", "--trigger", "bth.psn =="], "bad filter"),
        (["-r", "in.pcap", "--trigger-lag", "0"], "--trigger-lag needs --trigger"),
        (["-r", "in.pcap", "-w", "out.pcap", "--max-files", "2"], "--max-files needs"),
        (["-r", "in.pcap", "-w", "-", "--rotate-size", "1M"], "only files can be rotated"),
        (["-r", "in.pcap", "--ring", "0"], "--ring cannot be zero"),
    ],
)
def test_bad_usage_names_its_cause_and_leaves_nothing(cli, traffic, saved, tmp_path, monkeypatch, options, cause):
    before = saved(traffic).read_bytes()
    monkeypatch.chdir(tmp_path)
    ran = cli("capture", *options)
    assert ran.status == 2
    assert cause in ran.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"in.pcap": before}
