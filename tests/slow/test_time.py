"""Where the time went, against the log of a modelled sender."""

import random
import subprocess
import sys

import pytest

import packets as p
import rdmascope
from paced import US, Sender, main_direction, report_of, timed_frames
from rdmascope.analysis.clock import FrameClock
from rdmascope.analysis.one_pass import Analysis
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.facts.settings import Settings
from support import LAB, ROOT


def limited(limit, seed=0, messages=12):
    draw = random.Random(seed)
    sender = Sender(draw.choice([10, 25, 40, 100, 200, 400]), draw.choice([1024, 4096]), psn=draw.randrange(1 << 24))
    count, trip_ns = draw.randint(18, 30), draw.randint(4, 12) * US
    packet_ns = sender.mtu * 8 / sender.gbps
    for message in range(messages):
        long_ns = max(count * packet_ns * 3, 10 * trip_ns) * draw.uniform(1, 1.5)
        if limit == "congestion" and message:
            sender.cnp()
            sender.write(count, lambda: sender.wait("congestion", packet_ns * draw.uniform(2, 5)))
        else:
            sender.write(count)
        if limit == "recovery":
            sender.wait("recovery", 5000 * US)
            sender.psn -= count
            sender.write(count, part="recovery")
        sender.ack(long_ns if limit == "window" else trip_ns)
        if message < messages - 1:
            if limit == "pause":
                sender.pause(min(long_ns, 80 * US))
            elif limit in ("sender", "window", "receiver"):
                sender.wait(limit, long_ns)
                if limit == "receiver":
                    sender.clear_to_send()
                sender.wait(limit, draw.uniform(300, 2000))
    return sender


LIMITS = ("link", "sender", "receiver", "window", "congestion", "pause", "recovery")


@pytest.mark.parametrize("limit", LIMITS)
def test_each_part_agrees_with_the_model(limit):
    for seed in range(12):
        sender = limited(limit, seed)
        frames = timed_frames(sender)
        way = main_direction(report_of(frames))
        data = [time_ns for time_ns, frame in frames if len(frame) > sender.mtu]
        assert sum(way["time_ns"].values()) == data[-1] - data[0]
        assert way["link_bps"] == sender.gbps * 10**9
        assert way["limited_by"] == sender.spent.most_common(1)[0][0], seed
        for part, time_ns in way["time_ns"].items():
            assert abs(time_ns - sender.spent[part]) <= 0.03 * (data[-1] - data[0]), (seed, part)


def test_the_rate_is_that_while_sending():
    sender = limited("window")
    on_the_wire = sender.mtu + 58 + 24
    way = main_direction(report_of(timed_frames(sender)))
    assert way["rate_bps"] == pytest.approx(sender.gbps * 1e9 * sender.mtu / on_the_wire, rel=0.01)
    assert way["goodput_bps"] < way["rate_bps"] / 3


def test_batches_do_not_matter():
    frames = timed_frames(limited("pause"))
    assert report_of(frames, 7) == report_of(frames)


def test_connections_that_fill_a_port_together_are_limited_by_the_link():
    senders = [Sender(qp=100 + 2 * at, psn=1000 * at) for at in range(4)]
    slot_ns = (1024 + 58 + 24) * 8 / 100
    for at, sender in enumerate(senders):
        sender.wait("link", at * slot_ns)
        sender.write(100, lambda sender=sender: sender.wait("link", 3 * slot_ns))
        sender.ack(5 * US)
    assert [row["limited_by"] for row in report_of(timed_frames(*senders))["connections"]] == ["link"] * 4


@pytest.mark.parametrize(("flows", "seed"), [(1500, 7), (5000, 5)])
def test_hosts_that_share_a_busy_link_are_not_given_a_slower_one(tmp_path, flows, seed):
    """The generator's link has 100G, and with so many connections hardly a host sends back to back."""
    options = f"--packets=70000 --flows={flows} --seed={seed}".split()
    subprocess.run([sys.executable, ROOT / "benchmarks/make_capture.py", *options, tmp_path / "a.pcap"], check=True)
    rows = rdmascope.open(tmp_path / "a.pcap").analyze().to_dict()["connections"]
    assert {way["link_bps"] for row in rows for way in row["directions"]} <= {None, 100 * 10**9}


def test_time_stamps_in_bunches_still_show_a_full_link():
    sender = Sender(25)
    sender.write(3000)
    frames = [(time_ns // (4 * US) * 4 * US, frame) for time_ns, frame in timed_frames(sender)]
    way = main_direction(report_of(frames))
    assert (way["limited_by"], way["link_bps"]) == ("link", 25 * 10**9)


@pytest.mark.parametrize("settings", [{}, {"link_speed": 100 * 10**9}])
def test_gaps_that_the_capture_made_blame_nobody(settings):
    sender, draw = Sender(), random.Random(1)
    for _ in range(40):
        sender.write(32)
        sender.ack(5 * US)
    parts = main_direction(report_of([f for f in timed_frames(sender) if draw.random() < 0.3], **settings))["time_ns"]
    assert {part for part, time_ns in parts.items() if time_ns} <= {"link", "unknown"}


def test_without_acks_an_idle_sender_is_not_blamed():
    sender = limited("window")
    frames = [frame for frame in timed_frames(sender) if len(frame[1]) > sender.mtu]
    assert main_direction(report_of(frames))["limited_by"] == "unknown"


def test_pauses_of_the_other_direction_stop_nothing():
    sender, other = Sender(), Sender()
    sender.write(8)
    sender.write(300, lambda: sender.wait("congestion", 400))
    for _ in range(4):
        other.pause(30 * US)
        other.wait("link", 5 * US)
    assert main_direction(report_of(timed_frames(sender, other)))["time_ns"]["pause"] == 0


def test_reads_one_at_a_time_are_limited_by_the_window():
    responder = Sender(source=p.B, destination=p.A)
    for psn in range(0, 160, 16):
        responder.back(p.READ_REQUEST, psn, p.reth(16 * 1024))
        responder.wait("window", 50 * US)
        for at in range(16):
            opcode = {0: p.READ_FIRST, 15: p.READ_LAST}.get(at, p.READ_MIDDLE)
            headers = b"" if opcode == p.READ_MIDDLE else p.aeth()
            responder.forth(p.bth(opcode, responder.qp, psn + at, headers, bytes(1024)))
        responder.wait("window", US)
    report = report_of(timed_frames(responder))
    assert [way["limited_by"] for way in report["connections"][0]["directions"]] == ["window", "window"]
    assert "READs in flight" in report["slowness"]["advice"]


def test_too_little_traffic_has_no_limit():
    sender = Sender()
    sender.write(3)
    report = report_of(timed_frames(sender))
    assert (main_direction(report)["limited_by"], report["slowness"]) == (None, None)


@pytest.mark.parametrize(("name", "limit"), [("rnr_nak", "receiver"), ("write_tail_loss.a", "recovery")])
def test_the_faults_that_the_lab_injected(cli, name, limit):
    assert main_direction(cli("analyze", LAB / f"{name}.pcap", "--json").json)["limited_by"] == limit


def test_the_report_says_it_even_when_nothing_is_wrong(cli, tmp_path):
    sender = Sender(100, 4096)
    for _ in range(20):
        sender.write(16)
        sender.wait("window", 200 * US)
        sender.ack()
        sender.wait("window", US)
    (path := tmp_path / "window.pcap").write_bytes(p.pcap(timed_frames(sender)))
    text = " ".join(cli("analyze", path).out.split())
    assert text.startswith("No fault found")
    assert f"{p.A} sent to {p.B} at 2.67 Gb/s on a 100G link. For 97% of the time it waited for an ACK" in text
    assert cli("connections", path).lines[1].endswith("window")


def test_an_endless_capture_gives_the_accounts_of_idle_flows_to_new_ones():
    analysis, number = Analysis(Settings(endless=True)), 1
    for turn, limit in enumerate(("window", "sender", "receiver")):
        times, packets = zip(*timed_frames(limited(limit)), strict=True)
        times = [p.START_NS + time_ns + turn * 10**10 for time_ns in times]
        analysis.feed(Decoded(Batch.of(packets, time_ns=times, number=range(number, number + len(times)))))
        number += len(times)
        spent = analysis.snapshot().connections.transports[0].spent
        busiest = spent[spent["data_packets"].argmax()]
        assert len(spent) <= 2
        assert max(LIMITS, key=lambda part: busiest[part]) == limit
        analysis.forget_idle(times[-1] + 1)


@pytest.mark.parametrize("batch_packets", [3, 500])
def test_the_clock_of_frames_stays_close_as_it_thins_out(monkeypatch, batch_packets):
    monkeypatch.setattr("rdmascope.analysis.clock.MOST_KEPT", 128)
    clock, times = FrameClock(), sorted(random.Random(2).sample(range(10**9), 1000))
    for at in range(0, 1000, batch_packets):
        some = times[at : at + batch_packets]
        clock.observe(
            Decoded(Batch.of([bytes(60)] * len(some), time_ns=some, number=range(at + 1, at + 1 + len(some))))
        )
    known = clock.freeze(final=True)
    assert len(known.frames) <= 128
    assert all(0 <= time_ns - known.time_of(at + 1) <= 2 * 10**9 / 128 for at, time_ns in enumerate(times))
