import gc
import signal
import subprocess
import sys

import numpy as np
import pytest

import mad_packets as m
import packets as p
import rdmascope
from capture import rigs
from rdmascope.analysis import monitor as monitoring
from rdmascope.analysis.monitor import Monitor
from rdmascope.batch import Batch
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.present.live import screen_lines
from rdmascope.present.terminal import Terminal
from rdmascope.reading import Decoding
from rdmascope.topics.priority import bursts
from rdmascope.transports.bth import blocks
from rdmascope.transports.bth.flow import FlowState
from support import COMMAND, LAB, missing, tshark_fields
from terminals import on_terminal

LOSS, SECOND = LAB / "write_loss.b.pcap", 10**9


def monitor(idle_ns=60 * SECOND):
    return Monitor(Settings(), Decoding(), idle_ns)


def feed(watcher, packets, second, link=1):
    numbers = watcher.packets + 1 + np.arange(len(packets))
    times = p.START_NS + second * SECOND + 1000 * np.arange(len(packets))
    watcher.feed(Batch.of(packets, link, number=numbers, time_ns=times))


def look(watcher, second):
    return watcher.look(p.START_NS + second * SECOND)


def sends(qp, psns, size=1000, **hosts):
    data = [p.roce(p.bth(p.SEND_ONLY, qp, psn, payload=bytes(size), ack_request=True), **hosts) for psn in psns]
    back = {"src": hosts.get("dst", p.B), "dst": hosts.get("src", p.A)}
    return [*data, p.roce(p.bth(p.ACKNOWLEDGE, qp + 1, psns[-1], p.aeth()), **back)]


def test_rates_are_of_the_last_interval_and_the_fastest_comes_first():
    watcher = monitor()
    feed(watcher, sends(10, range(100)) + sends(20, range(9000, 9010)), 0)
    assert [(a.row.ends[1].qpn, a.recent["payload_bytes"]) for a in look(watcher, 1).activities] == [
        (10, 100_000),
        (20, 10_000),
    ]
    feed(watcher, sends(20, range(9010, 9060)), 1)
    lines = screen_lines(look(watcher, 3), "eth0", [], Terminal(80), 24)
    assert lines[4].split()[1:4] == [f"{p.B}/20", "200", "kb/s"] and lines[5].split()[1:4] == [f"{p.B}/10", "0", "b/s"]


@pytest.mark.parametrize("name", ["write_loss.b", "retry_exceeded.a", "rnr_nak", "write_bw_4qp", "nvme_of", "rping_v4"])
def test_frequent_looks_find_what_analyze_finds_and_eviction_keeps_it(name):
    watcher, report = monitor(), rdmascope.open(LAB / f"{name}.pcap").analyze()
    for batch in FileSource([LAB / f"{name}.pcap"], 8192).batches():
        watcher.feed(batch)
        watcher.look(watcher.latest_ns)
    watcher.look(watcher.latest_ns + 61 * SECOND)
    last = watcher.look(watcher.latest_ns + 62 * SECOND)
    assert (last.activities, last.evicted) == ([], len(report.connections))
    for figure in ("payload_bytes", "retransmitted_packets", "naks", "rnr_naks"):
        assert last.totals[figure] == report.totals[figure]
    assert {event.finding.code for event in last.events if event.finding.severity != "note"} == {
        finding.code for finding in report.findings if finding.severity != "note"
    }


def churn(watcher, second):
    """Ten new connections to new hosts, and a look."""
    qps = range(100 + 20 * second, 120 + 20 * second, 2)
    feed(watcher, [raw for qp in qps for raw in sends(qp, [qp * 5000], 8, dst=f"10.0.{qp >> 8}.{qp & 255}")], second)
    return look(watcher, second + 1)


def flows_alive():
    gc.collect()
    return sum(type(thing) is FlowState for thing in gc.get_objects())


def test_evicted_connections_leave_memory():
    watcher, before = monitor(2 * SECOND), flows_alive()
    looks = [churn(watcher, second) for second in range(40)]
    assert looks[-1].totals["payload_bytes"] == 400 * 8 and max(len(one.activities) for one in looks) <= 30
    assert looks[-1].evicted >= 370 and flows_alive() - before <= 60


@pytest.mark.parametrize("one_instant", [False, True])
def test_endless_new_connections_are_bounded_when_nobody_looks(monkeypatch, one_instant):
    monkeypatch.setattr(monitoring, "MOST_HELD", 200)
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 16)  # packets count only once their block is followed
    watcher, loads, before = monitor(10**6 * SECOND), [], flows_alive()
    for turn in range(60):
        qps = range(100 + 50 * turn, 150 + 50 * turn, 2)
        packets = [raw for qp in qps for raw in sends(qp, [qp * 5000], 8, dst=f"10.0.{qp >> 8}.{qp & 255}")]
        if one_instant:
            watcher.feed(Batch.of(packets, number=watcher.packets + 1 + np.arange(len(packets)), time_ns=p.START_NS))
        else:
            feed(watcher, packets, turn)
        loads.append(watcher.load)
    assert 100 <= max(loads) <= 200 and flows_alive() - before <= 200
    last = look(watcher, 61)
    assert (last.totals["packets"], last.totals["payload_bytes"]) == (2 * 1500, 8 * 1500)
    assert last.evicted + last.connections == 1500


def test_steady_mads_pauses_and_calls_take_no_more_memory():
    watcher, held = monitor(), []
    pause = p.ethernet(0x8808, bytes.fromhex("0101 0008" + "ffff" * 8))
    mads = [m.smp(m.GET | bit, m.NODE_INFO, tid=tid) for tid in range(20) for bit in (0, m.RESPONSE)]
    calls = [raw for _, raw, _ in p.read_pcap((LAB / "nvme_of.pcap").read_bytes())[1]]
    for turn in range(24):
        second = 1000 * turn
        feed(watcher, [*calls, *[pause] * 200], second)
        feed(watcher, mads * 5, second + 1, 247)
        look(watcher, second + 100)
        if turn in (7, 23):
            gc.collect()
            held.append(sys.getallocatedblocks())
    # One object for each MAD or pause would be 3,200. Each NVMe connection leaves a few, until the analysis is renewed.
    assert held[1] - held[0] < 1600


def test_a_full_tracker_starts_afresh(monkeypatch):
    monkeypatch.setattr(bursts, "MAX_BURSTS", 3)
    watcher, cut = monitor(), sends(10, [0])[0]
    for second in range(4):
        number, time_ns = watcher.packets + 1, p.START_NS + second * SECOND
        watcher.feed(Batch.of([cut[:44]], wire=len(cut), number=number, time_ns=time_ns))
    look(watcher, 4)
    feed(watcher, sends(10, range(5)), 5)
    last = look(watcher, 6)
    assert (last.packets, last.activities[0].row.first_frame) == (10, 1)


def test_the_screen_fits_and_shows_drops():
    watcher = monitor()
    hosts = {"src": "2001:db8:1111:2222:3333:4444:5555:1", "dst": "2001:db8:1111:2222:3333:4444:5555:2"}
    feed(watcher, [raw for qp in range(10, 110, 2) for raw in sends(qp, [qp * 5000], **hosts)], 0)
    lines = screen_lines(watcher.look(p.START_NS + SECOND, 1234), "eth\x1b0", [], Terminal(79), 24)
    assert len(lines) <= 24 and max(map(len, lines)) <= 79 and lines[3].endswith("CNPs")
    assert r"dropped: 1,234  eth\x1b0" in lines[0] and "WARNING capture-loss" in "".join(lines)


def test_findings_show_while_the_pipe_is_open_and_a_signal_restores_the_terminal():
    naks = tshark_fields(LOSS, ["frame.number"], "-Y", "infiniband.aeth.syndrome.opcode == 3")
    with on_terminal([*COMMAND, "top", "-r", "-", "--interval", "50ms"], stdin=subprocess.PIPE) as session:
        session.process.stdin.write(LOSS.read_bytes())
        session.process.stdin.flush()
        session.expect(f"packet-loss x{len(naks)}")
        session.process.send_signal(signal.SIGINT)
        assert session.finish() == 0
        assert f"NAKs {len(naks)}".encode() in session.raw.partition(b"\x1b[?1049l")[2]


def test_an_interface_is_watched_until_q():
    with rigs.veth_pair() as enter:
        if not enter:
            missing("a network namespace")
        send = (
            f"import socket, rdmascope; s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW);"
            f"s.bind(({rigs.SENDER!r}, 0));"
            f"[s.send(bytes(packet)) for packet in rdmascope.open({str(LOSS)!r}).packets()]"
        )
        with on_terminal([*enter, *COMMAND, "top", "-i", rigs.TAP, "--interval", "50ms"]) as session:
            session.expect("0 packets")
            subprocess.run([*enter, COMMAND[0], "-c", send], check=True)
            session.expect("152 packets, dropped: 0")
            session.expect("packet-loss x2")
            session.type("q")
            assert session.finish() == 0


def test_damage_comes_after_the_last_screen(cli, tmp_path):
    (tmp_path / "a").write_bytes(LOSS.read_bytes() + b"\xff" * 40)
    ran = cli("top", "-r", tmp_path / "a")
    assert ran.status == 2 and "152 packets" in ran.out and "damaged record" in ran.err
    assert cli("top", "-r", tmp_path / "absent").out == ""
    assert "cannot be zero" in cli("top", "-r", LOSS, "--interval", "0").err
