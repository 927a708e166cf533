"""Each command looks inside datagrams, or says that it does not."""

import pytest

import packets as p
import rdmascope
from sflow.agent import Agent, answer, frame, save, write
from support import CAPTURES, LAB

CLEAN, LOSS = (CAPTURES / f"sflow/{name}.pcap.gz" for name in ("sflow_clean", "pmacct_write_loss_1in1"))
C, D = "2001:db8::3", "2001:db8::4"


@pytest.mark.parametrize("command", [["calls"], ["calls", "--json"], ["mads"], ["topology"]])
def test_a_command_that_needs_every_packet_says_what_it_passed_over(cli, command):
    assert "the samples in 43 sFlow datagrams were not read" in cli(*command, CLEAN).err
    assert "sFlow" not in cli(*command, LAB / "nvme_of.pcap").err


def test_priorities_gives_those_of_the_ports_and_passes_no_audit(cli):
    ran = cli("priorities", CLEAN)
    assert ran.out.startswith("Cannot tell") and "on DSCP 0" in " ".join(ran.out.split())
    ran = cli("priorities", CLEAN, "--expect-dscp", "26", "--fail-on", "warning")
    assert ran.status == 2 and "not checked" in ran.err


def test_a_fault_is_not_gone_because_samples_cannot_show_it(cli):
    found = cli("compare", LAB / "write_tail_loss.a.pcap", CLEAN, "--json").json
    assert not found["gone"] and {change["figure"] for change in found["changes"]} <= {"goodput_bps"}
    assert "samples miss most faults" in cli("compare", CLEAN, CLEAN, "--json").json["verdict"]


def test_a_capture_of_rdma_with_some_datagrams_is_compared_in_full(cli, tmp_path):
    records = [(at - p.START_NS, raw) for at, raw, _ in p.read_pcap((LAB / "write_bw.pcap").read_bytes())[1]]
    agent = Agent()
    records.append((records[-1][0], frame(agent.datagram(agent.sample(write(1))))))
    (both := tmp_path / "both.pcap").write_bytes(p.pcap(records))
    gone = cli("compare", LAB / "write_tail_loss.a.pcap", both, "--json").json["gone"]
    assert "retransmit-timeout" in [finding["code"] for finding in gone]


def test_metrics_claim_no_zero_for_retransmissions(cli, tmp_path):
    cli("analyze", CLEAN, "--prometheus", out := tmp_path / "out.prom")
    assert "sent_packets" in out.read_text() and "sent_retransmitted" not in out.read_text()


def test_python_sees_the_samples_that_dump_sees(cli):
    psns = list(map(int, cli("dump", LOSS, "-Y", "bth", "-e", "bth.psn").lines))
    assert [packet["bth.psn"] for packet in rdmascope.open(LOSS).packets("bth")] == psns != []
    assert rdmascope.open(LOSS).to_arrow(["bth.psn"], "bth").column(0).to_pylist() == psns
    with pytest.warns(UserWarning, match="sFlow"):
        rdmascope.open(LOSS).calls_table()


@pytest.mark.parametrize(
    ("wanted", "hosts", "samples", "faults"),
    [
        (f"ip.src == {p.A}", {p.A, p.B}, 4, ["sampled-naks"]),  # the NAK is of the way back
        ("bth.destqp == 99", {C, D}, 2, ["switch-discards"]),
        ("bth", {p.A, p.B, C, D}, 6, ["sampled-naks", "switch-discards"]),
    ],
)
def test_a_filter_keeps_the_samples_between_the_hosts_that_match(cli, tmp_path, wanted, hosts, samples, faults):
    agent, other = Agent(), write(1, qp=99, src=C, dst=D)
    mixed = [agent.sample(packet) for packet in (write(1), other, write(2), answer(0x60), other, write(3))]
    path = save(tmp_path, agent.datagram(*mixed, agent.discard(other, 259)))
    report = cli("analyze", path, "-Y", wanted, "--json").json
    assert {end["address"] for row in report["connections"] for end in row["ends"]} == hosts
    assert (report["capture"]["rdma_packets"], report["capture"]["coverage"]) == (samples, 1 / 100)
    assert sorted(it["code"] for it in report["findings"] if it["severity"] != "note") == faults
    assert cli("analyze", path, "-Y", "bth.destqp == 5").status == 2
