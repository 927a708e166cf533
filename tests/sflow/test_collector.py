"""`-i sflow:PORT`, fed over loopback."""

import socket
import subprocess
from contextlib import closing

import pytest

import packets as p
from rdmascope.analysis.monitor import Monitor
from rdmascope.batch import Batch
from rdmascope.capture.sources import open_device
from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding
from sflow.agent import SWITCH, Agent, answer, frame, write
from support import COMMAND, tshark_fields


@pytest.fixture
def sender():
    with socket.socket(type=socket.SOCK_DGRAM) as made:
        yield made


@pytest.fixture
def port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_saved_capture_keeps_rates_drops_and_damage(cli, tmp_path, sender, port):
    agent, out = Agent(), tmp_path / "live.pcap"
    command = [*COMMAND, "capture", "-i", f"sflow:{port}", "-c", "3", "--duration", "20s", "-w", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as capture:
        assert any(line.startswith("capturing on") for line in capture.stderr)
        for datagram in (
            agent.datagram(agent.sample(write(1))),
            b"noise",
            agent.datagram(agent.discard(write(2), 259)),
        ):
            sender.sendto(datagram, ("127.0.0.1", port))
        assert "none of the packets was RDMA" not in capture.stderr.read()
    found = {finding["code"]: finding["details"] for finding in cli("analyze", out, "--json").json["findings"]}
    assert (found["capture-sampled"]["sampling_rate"], found["capture-sampled"]["damaged_datagrams"]) == (100, 1)
    assert found["switch-discards"]["discards"][0]["reason"] == "no buffer space"
    fields = ["sflow_245.agent", "ip.checksum.status"]
    assert tshark_fields(out, fields, "-o", "ip.check_checksum:TRUE", "-E", "occurrence=f")[0] == [SWITCH, "1"]


def test_without_a_host_it_listens_on_loopback_only(sender, port):
    with closing(open_device(f"sflow:{port}")) as device:
        sender.sendto(b"datagram", ("127.0.0.1", port))
        batch = next(iter(device.batches()))  # before any stop, as Linux may stamp a socket's first datagram late
    assert batch.packet(0)[16:20] == socket.inet_aton("127.0.0.1")  # the address that it is bound to
    assert "sflow:0.0.0.0:" in device.warnings[0]


@pytest.mark.parametrize("name", ["sflow:", "sflow:70000", "sflow:0", "sflow:127.0.0.1:port"])
def test_a_bad_address_is_explained(cli, name):
    ran = cli("capture", "-i", name)
    assert (ran.status, "write it like sflow:6343" in ran.err) == (2, True)


def test_a_port_in_use_is_explained(cli, sender):
    sender.bind(("127.0.0.1", 0))
    ran = cli("capture", "-i", f"sflow:{sender.getsockname()[1]}")
    assert (ran.status, "another collector has it" in ran.err) == (2, True)


def test_top_forgets_idle_flows_and_counts_the_others_once():
    agent, monitor, looks = Agent(), Monitor(Settings(), Decoding(), 5 * 10**9), []
    for second, packets in ((1, [write(1, qp=7), write(1), answer(p.NAK)]), (20, [write(2)]), (21, [write(3)])):
        monitor.feed(Batch.of([frame(agent.datagram(*map(agent.sample, packets)))], time_ns=second * 10**9))
        looks.append(monitor.look(second * 10**9))
    assert [look.recent["packets"] for look in looks] == [300, 100, 100]
    assert (looks[-1].connections, looks[-1].evicted) == (1, 2)
    assert "sampled-naks" in [event.finding.code for event in looks[-1].events]
