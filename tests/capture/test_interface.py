"""Real capture through Linux's packet sockets, on a veth pair."""

import re
import resource
import signal
import subprocess
import sys
import time

import pytest

import packets as p
import support
from capture import rigs
from capture.rigs import SENDER, TAP, finish, wait_until


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    return rigs.build_replay(tmp_path_factory.mktemp("replay"))


class Link:
    def __init__(self, enter, replay, saved):
        self.enter, self.replay, self.saved = enter, replay, saved

    def run(self, *command, **options):
        return subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True, timeout=60, **options)

    def send(self, frames, total=None, on=SENDER):
        self.run(self.replay, on, self.saved(frames, name="sent.pcap"), total or len(frames), check=True)

    def capture(self, *args, on=TAP, **options):
        return rigs.capturing([*self.enter, *support.COMMAND, "capture", "-i", on, *args], **options)


@pytest.fixture
def link(replay, saved, sysfs):
    for name in ("unshare", "nsenter", "ip"):
        support.tool(name)
    with rigs.veth_pair() as enter:
        yield Link(enter or support.missing("a network namespace"), replay, saved)


def test_frames_arrive_unchanged_with_their_tags_and_times(link, traffic, tmp_path):
    send = p.bth(p.SEND_ONLY, 5, 1, payload=bytes(4096))
    tagged = [p.roce(send, vlan=51, pcp=5), p.roce(send, vlan=0, pcp=0)]
    frames = [*traffic, *tagged, tagged[0][:12] + bytes.fromhex("88a8 6007") + tagged[0][12:]]
    before = time.time_ns()
    with link.capture("-w", out := tmp_path / "out.pcap") as process:
        assert "promiscuity 1" in link.run("ip", "-d", "link", "show", "dev", TAP).stdout
        link.send(frames)
        said = finish(process, signal.SIGINT)
    kind, records = p.read_pcap(out.read_bytes())
    assert (kind, [record[1:] for record in records]) == (1, [(frame, len(frame)) for frame in frames])
    times = [record[0] for record in records]
    assert before < min(times) < max(times) < time.time_ns()
    assert any(nanoseconds % 1000 for nanoseconds in times)
    assert "303 packets read" in said
    assert "dropped: 0" in said


def test_batches_own_their_bytes_while_the_ring_turns(link, traffic):
    script = """
import sys
from rdmascope.capture.sources import Tuning, open_device
device = open_device("tap", tuning=Tuning(buffer_bytes=2 << 20))
print("ready", file=sys.stderr)
batches = []
for batch in device.batches():
    batches.append(batch)
    print(device.delivered, flush=True)
    if device.delivered == 6:
        device.stop()
print(b"".join(batch.packet(row) for batch in batches for row in range(len(batch))).hex())
"""
    with rigs.capturing([*link.enter, sys.executable, "-c", script], "ready", stdout=subprocess.PIPE) as process:
        for frame in traffic[:6]:
            link.send([frame])
            process.stdout.readline()
        assert bytes.fromhex(process.stdout.read().decode()) == b"".join(traffic[:6])


def test_after_an_overflow_received_plus_dropped_is_sent(link, cli, traffic, tmp_path):
    with link.capture("-B", "1M", "-w", out := tmp_path / "out.pcapng") as process:
        process.send_signal(signal.SIGSTOP)
        link.send(traffic, 20_000)
        process.send_signal(signal.SIGCONT)
        said = finish(process, signal.SIGTERM)
    received = len(support.tshark_fields(out, ["frame.number"]))
    dropped = int(re.search(r"dropped: ([\d,]+)", said)[1].replace(",", ""))
    assert min(received, dropped) > 0
    assert received + dropped == 20_000
    assert out.read_bytes()[-20:-8] == b"\x05\x00\x08\x00" + dropped.to_bytes(8, "little")  # isb_ifdrop
    assert cli("analyze", out, "--json").json["capture"]["dropped"] == dropped


def test_an_overflow_after_the_last_wanted_packet_is_not_its_loss(link, traffic, tmp_path):
    with link.capture("-B", "4M", "-c", "10", "-w", tmp_path / "out.pcapng") as process:
        process.send_signal(signal.SIGSTOP)
        link.send(traffic, 20_000)
        assert "10 packets read" in (said := finish(process, signal.SIGCONT))
    assert "dropped: 0" in said


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_every_stop_signal_writes_the_ring(link, traffic, stored, tmp_path, stop):
    with link.capture("--ring", "1M", "-w", out := tmp_path / "out.pcap") as process:
        link.send(traffic)
        finish(process, stop)
    assert stored(out) == traffic


def test_a_killed_capture_opens(link, traffic, stored, tmp_path):
    with link.capture("-w", out := tmp_path / "out.pcap"):
        assert stored(out) == []
        link.send(traffic)
        wait_until(lambda: out.stat().st_size == len(p.pcap(traffic)))
    assert stored(out) == traffic


def test_the_snap_length_counts_the_tag_and_a_filter_sees_past_it(link, tmp_path):
    frame = p.roce(p.bth(p.SEND_ONLY, 5, 77, payload=bytes(500)), vlan=51, pcp=3)
    with (
        link.capture("-s", "30", "-c", "1", "-w", tmp_path / "0.pcap") as plain,
        link.capture("-s", "30", "-c", "1", "-Y", "bth.psn == 77", "-w", tmp_path / "1.pcap") as filtered,
    ):
        link.send([frame])
        for number, process in enumerate((plain, filtered)):
            finish(process)
            assert p.read_pcap((tmp_path / f"{number}.pcap").read_bytes())[1][0][1:] == (frame[:30], len(frame))


def test_any_is_cooked_and_shows_loopback_once(link, tmp_path):
    with link.capture("-w", out := tmp_path / "out.pcap", on="any") as process:
        link.send([p.roce(p.bth(p.SEND_ONLY, 5, 1))], on="lo")
        link.send([p.roce(p.bth(p.SEND_ONLY, 5, 2), vlan=51, pcp=3)])
        finish(process, signal.SIGINT)
    rows = support.tshark_fields(out, ["sll.hatype", "vlan.priority", "infiniband.bth.psn"])
    assert [rows[0], rows[-1], len(rows)] == [["772", "", "1"], ["1", "3", "2"], 3]


def test_a_duration_ends_an_idle_capture(link, stored, tmp_path):
    with link.capture("--duration", "100ms", "-w", out := tmp_path / "out.pcap") as process:
        assert "0 packets read" in finish(process)
    assert stored(out) == []


def test_an_interface_that_goes_away_costs_no_packet(link, traffic, stored, tmp_path):
    with link.capture("--ring", "1M", "-w", out := tmp_path / "out.pcap") as process:
        link.send(traffic)
        link.run("ip", "link", "delete", "dev", TAP, check=True)
        assert f"{TAP} has disappeared" in finish(process, status=2)
    assert stored(out) == traffic


def test_obstacles_come_with_their_remedy_and_spare_an_old_file(link, tmp_path):
    (out := tmp_path / "out.pcap").write_text("precious")
    capture = [*support.COMMAND, "capture", "--force", "-w", out, "-i", TAP]
    assert "setcap cap_net_raw" in link.run(support.tool("setpriv"), "--bounding-set=-net_raw", *capture).stderr
    link.run("ip", "link", "set", "dev", TAP, "down", check=True)
    assert f"ip link set {TAP} up" in link.run(*capture).stderr
    assert out.read_text() == "precious"


def test_offloaded_traffic_is_warned_of_and_soft_roce_is_not(link, sysfs):
    sysfs("rocep1s0", "mlx5_core", "Ethernet", netdev=TAP)
    sysfs("rxe0", None, "Ethernet", netdev=SENDER)
    with link.capture() as offloaded, link.capture(on="rxe0") as software:
        assert "will not be seen on tap; use -i rocep1s0:1" in offloaded.opening
        assert software.opening.startswith(f"capturing on {SENDER}")


def test_wireshark_captures_through_the_installed_extcap(link, cli, traffic, tmp_path):
    assert cli("extcap", "--install", tmp_path).status == 0
    script, name = tmp_path / "rdmascope-extcap", f"rdmascope-{TAP}"
    assert f"interface {{value={name}}}" in link.run(script, "--extcap-interfaces", "--extcap-version=4.0").stdout
    assert "{number=1}" in link.run(script, "--extcap-dlts", "--extcap-interface", name).stdout
    assert "bth.psn" in link.run(script, "--extcap-interface", name, "--extcap-capture-filter", "bth.psm").stdout
    # Wireshark 4.0 has one extcap folder for root, so ours is mounted over it, for this one process.
    folder = re.findall(r"(?i)extcap path:\s*(.+)", link.run(support.tool("tshark"), "-G", "folders").stdout)[-1]
    mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', tmp_path, folder]
    tshark = ["tshark", "-i", name, "-f", "aeth", "-c", "1", "-T", "fields", "-e", "infiniband.bth.psn"]
    with rigs.capturing([*link.enter, *mounted, *tshark], "Capturing on", stdout=subprocess.PIPE) as process:
        wait_until(lambda: link.send(traffic) or process.poll() is not None)
        assert process.stdout.read() == b"100\n"


@pytest.mark.parametrize(("on", "snaplen"), [(TAP, 0), (TAP, 100), ("any", 0)])
def test_the_straight_path_writes_what_the_general_one_does(link, traffic, tmp_path, on, snaplen):
    tagged = p.roce(p.bth(p.SEND_ONLY, 5, 1, payload=bytes(4096)), vlan=51, pcp=5)
    frames = [*traffic, *[tagged] * 300]  # several blocks
    with (
        link.capture("-s", snaplen, "-w", tmp_path / "0.pcap", on=on) as straight,
        link.capture("-s", snaplen, "-c", 10**6, "-w", tmp_path / "1.pcap", on=on) as general,
    ):
        link.send(frames)
        said = [finish(process, signal.SIGINT) for process in (straight, general)]
    assert said[0] == said[1].replace("1.pcap", "0.pcap")
    files = [(tmp_path / f"{number}.pcap").read_bytes() for number in range(2)]
    ours, theirs = (p.read_pcap(file)[1] for file in files)
    assert files[0][:24] == files[1][:24]
    assert [record[1:] for record in ours] == [record[1:] for record in theirs]
    assert all(abs(one[0] - other[0]) < 10**9 for one, other in zip(ours, theirs, strict=True))
    assert on == "any" or [record[1:] for record in ours] == [(raw[: snaplen or None], len(raw)) for raw in frames]


def test_the_straight_path_loads_no_numpy_and_counts_its_drops(link, traffic, tmp_path):
    program = "import sys; from rdmascope.cli import main; main(); sys.exit('numpy' in sys.modules)"
    capture = ["capture", "-i", TAP, "-s", "0", "-B", "1M", "-w", out := tmp_path / "out.pcap"]
    with rigs.capturing([*link.enter, sys.executable, "-c", program, *capture]) as process:
        process.send_signal(signal.SIGSTOP)
        link.send(traffic, 20_000)
        process.send_signal(signal.SIGCONT)
        said = finish(process, signal.SIGTERM)
    dropped = 20_000 - len(p.read_pcap(out.read_bytes())[1])
    assert f"dropped: {dropped:,}" in said and f"no place to tell of {dropped:,} dropped" in said


def test_the_straight_path_tells_rdma_in_any_form_from_other_traffic(link, tmp_path):
    frame = p.roce(p.bth(p.SEND_ONLY, 5, 1), vlan=51)
    two_tags, other_port = frame[:12] + bytes.fromhex("88a8 6007") + frame[12:], frame[:40] + b"\0\7" + frame[42:]
    for sent, is_warned in ((two_tags, False), (other_port, True)):
        with link.capture("-s", "0", "--force", "-w", tmp_path / "out.pcap") as process:
            link.send([sent])
            assert ("none of the packets was RDMA" in finish(process, signal.SIGINT)) == is_warned


def test_a_full_disk_leaves_whole_records_on_the_straight_path(link, traffic, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with link.capture("-s", "0", "-w", out := tmp_path / "out.pcap", preexec_fn=small_disk) as process:
        link.send(traffic)
        said = finish(process, status=2)
    whole = len(support.tshark_fields(out, ["frame.number"]))  # tshark fails on a cut record
    assert 49_000 < out.stat().st_size <= 50_000
    assert f"File too large; it keeps {whole} whole packets" in said
