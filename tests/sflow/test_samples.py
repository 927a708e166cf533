"""What a capture of sFlow datagrams gives, and what it must not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import packets as p
from sflow.agent import SWITCH, Agent, answer, frame, save, tagged, words, write
from support import CAPTURES, LAB, tshark_fields

RECORDED = CAPTURES / "sflow"
NO_BUFFER, UNKNOWN, SPANNING_TREE = 259, 256, 266


def analysed(cli, path):
    report = cli("analyze", path, "--json").json
    return report, {finding["code"]: finding for finding in report["findings"]}


def estimated(report):
    return sum(way["estimated_bytes"] for connection in report["connections"] for way in connection["directions"])


def test_a_real_agents_samples_estimate_what_was_sent(cli):
    """ib_write_bw sent 400 messages of 4,096 bytes; sflowtool finds 177 RoCE samples, at 1 in 8."""
    report, found = analysed(cli, RECORDED / "sflow_clean.pcap.gz")
    assert (report["capture"]["rdma_packets"], report["capture"]["coverage"]) == (177, 1 / 8)
    assert estimated(report) == pytest.approx(400 * 4096, rel=0.15)
    assert {code: finding["severity"] for code, finding in found.items()} == {"capture-sampled": "note"}
    assert "sampled" in report["verdict"]


def test_only_the_drops_that_tc_made_are_loss(cli):
    """The agent reported 7 of them, and 350 packets that Soft-RoCE freed after use."""
    finding = analysed(cli, RECORDED / "sflow_drops.pcap.gz")[1]["switch-discards"]
    assert (finding["severity"], finding["count"]) == ("warning", 7)
    assert [(one["count"], one["loss"]) for one in finding["details"]["discards"]] == [(350, False), (7, True)]


def test_sampled_packets_are_as_tshark_reads_them(cli):
    path = RECORDED / "pmacct_write_loss_1in1.pcap.gz"
    rows = tshark_fields(path, ["frame.number", "infiniband.bth.psn"], "-Y", "infiniband.bth")
    theirs = [f"{number}\t{psn}" for number, psns in rows for psn in psns.split(",")]
    assert len(theirs) == 109
    assert cli("dump", path, "-Y", "bth", "-e", "frame.number", "-e", "bth.psn").lines == theirs


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 20), st.sampled_from([0, 256, 1024])), min_size=1))
def test_no_order_of_psns_or_opcodes_is_a_fault(cli, tmp_path, packets):
    agent = Agent()
    samples = [agent.sample(p.roce(p.bth(opcode, 17, psn, bytes(20 + size)))) for opcode, psn, size in packets]
    report, found = analysed(cli, save(tmp_path, *map(agent.datagram, samples)))
    assert list(found) == ["capture-sampled"]
    assert (report["capture"]["rdma_packets"], report["totals"]["retransmitted_packets"]) == (len(packets), 0)


@pytest.mark.parametrize("address", [SWITCH, "2001:db8::7"])
@pytest.mark.parametrize("expanded", [False, True])
@pytest.mark.parametrize("port", [6343, 9995])
def test_every_form_gives_the_port_and_the_priority(cli, tmp_path, address, expanded, port):
    agent, unknown = Agent(address), tagged(4413 << 12 | 1, words(1, 2, 3))
    packets = [write(psn, tos=26 << 2 | 2, vlan=5, pcp=3) for psn in (1, 90)]
    samples = [agent.sample(packet, 41, expanded=expanded, before=[unknown]) for packet in packets]
    found = analysed(cli, save(tmp_path, agent.datagram(unknown, *samples), port=port))[1]
    assert found["capture-sampled"]["details"]["ports"] == [
        {"switch": address, "port": 41, "count": 2, "pcp": 3, "dscp": 26, "sl": None, "estimated_packets": 200,
         "estimated_bytes": 204_800}
    ]  # fmt: skip


@pytest.mark.parametrize(("protocol", "wrap"), [(11, p.roce_ip), (18, p.infiniband)])
def test_headers_that_are_not_ethernet(cli, tmp_path, protocol, wrap):
    agent = Agent()
    sample = agent.sample(wrap(p.bth(p.SEND_ONLY, 17, 1, payload=bytes(500))), protocol=protocol)
    assert estimated(analysed(cli, save(tmp_path, agent.datagram(sample)))[0]) == 50_000


def test_two_switches_on_one_path_do_not_double_the_estimate(cli, tmp_path):
    leaf, spine = Agent(rate=100), Agent("198.51.100.8", rate=200)
    at_leaf = leaf.datagram(*(leaf.sample(write(psn)) for psn in range(4)))
    at_spine = spine.datagram(*(spine.sample(write(psn)) for psn in range(2)))
    assert estimated(analysed(cli, save(tmp_path, at_leaf, at_spine))[0]) == 400 * 1024


def test_copies_count_once_and_lost_samples_are_told(cli, tmp_path):
    agent = Agent()
    first, _, second, third = (agent.datagram(agent.sample(write(psn))) for psn in range(4))
    details = analysed(cli, save(tmp_path, first, first, third, second))[1]["capture-sampled"]["details"]
    assert [details[name] for name in ("rdma_samples", "repeated_samples", "lost_samples")] == [3, 1, 1]


@pytest.mark.parametrize(
    ("syndrome", "severity", "words"),
    [(p.NAK, "warning", f"from {p.A} to {p.B} were lost"), (p.RNR_NAK | 12, "warning", f"{p.B} had no receive buffer"),
     (p.NAK | 2, "error", "remote access error")],
)  # fmt: skip
def test_one_sampled_nak_is_proof(cli, tmp_path, syndrome, severity, words):
    agent = Agent()
    datagrams = [agent.datagram(agent.sample(answer(kind), 12)) for kind in (p.ACK, syndrome)]
    finding = analysed(cli, save(tmp_path, *datagrams))[1]["sampled-naks"]
    assert (finding["severity"], finding["count"], finding["frames"]) == (severity, 1, [2])
    assert words in finding["summary"]
    assert f"{SWITCH} ifIndex 12" in finding["summary"]


def test_marks_and_cnps_name_the_congested_host(cli, tmp_path):
    agent, cnp = Agent(), p.roce(p.bth(p.CNP, 18, 0, bytes(16), becn=True), p.B, p.A)
    packets = [write(1, tos=26 << 2 | 3), write(9, tos=26 << 2 | 3), write(30), cnp]
    report, found = analysed(cli, save(tmp_path, agent.datagram(*map(agent.sample, packets))))
    assert sorted(found) == ["capture-sampled", "sampled-congestion"]
    assert found["sampled-congestion"]["summary"].startswith(f"Traffic to {p.B} is congested")
    assert [found["sampled-congestion"]["details"][name] for name in ("marks", "cnps")] == [2, 1]
    assert report["totals"]["cnps"] == 1


@pytest.mark.parametrize(("reason", "severity"), [(NO_BUFFER, "warning"), (UNKNOWN, "note"), (SPANNING_TREE, "note")])
def test_drop_reports_are_neither_scaled_nor_traffic(cli, tmp_path, reason, severity):
    agent, other = Agent(), p.ethernet(0x0800, p.ip(17, p.udp(b"", 1, 53)))
    reports = [agent.discard(packet, reason, 5, 7) for packet in (write(2), write(3), other)]
    path = save(tmp_path, agent.datagram(agent.sample(write(1))), agent.datagram(*reports))
    report, found = analysed(cli, path)
    finding = found["switch-discards"]
    assert (finding["severity"], finding["count"], report["capture"]["rdma_packets"]) == (severity, 2, 1)
    assert f"{SWITCH} ifIndex 5 towards ifIndex 7" in finding["summary"]
    assert f"{p.A} > {p.B} qp=17 psn=2,3" in cli("dump", path, "-Y", finding["filter"]).out


@pytest.mark.parametrize("expanded", [False, True])
def test_a_sample_may_say_that_its_packet_was_dropped(cli, tmp_path, expanded):
    agent = Agent()
    path = save(tmp_path, agent.datagram(agent.sample(write(1), output=1 << 30 | NO_BUFFER, expanded=expanded)))
    assert "no buffer space" in analysed(cli, path)[1]["switch-discards"]["summary"]


def test_a_damaged_datagram_is_counted_and_skipped(cli, tmp_path):
    agent = Agent()
    good, bad, last = (agent.datagram(agent.sample(write(1)), agent.sample(answer(kind))) for kind in (31, p.NAK, 30))
    found = analysed(cli, save(tmp_path, good, bad[:-8], last))[1]
    assert list(found) == ["capture-sampled"]
    details = found["capture-sampled"]["details"]
    assert (details["damaged_datagrams"], details["rdma_samples"], found["capture-sampled"]["frames"]) == (1, 4, [2])


def test_a_snap_length_keeps_the_samples_before_it_and_warns(cli, tmp_path):
    agent = Agent()
    path = save(tmp_path, agent.datagram(*(agent.sample(write(psn)) for psn in range(3))), snaplen=300)
    report, found = analysed(cli, path)
    assert (report["capture"]["rdma_packets"], found["capture-sampled"]["severity"]) == (1, "warning")


@settings(max_examples=25)
@given(st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_no_damage_harms_the_next_datagram(cli, tmp_path, at, noise):
    agent, other = Agent(), Agent("198.51.100.8")
    first = agent.datagram(agent.sample(write(1), expanded=True), agent.discard(write(2), NO_BUFFER))
    path = save(tmp_path, first[:at] + noise + first[at + len(noise) :], other.datagram(other.sample(write(5, qp=99))))
    assert any(row["ends"][1]["qpn"] == 99 for row in analysed(cli, path)[0]["connections"])
    assert "qp=99" in cli("dump", path).lines[-1]


def test_other_udp_is_not_sflow(cli, tmp_path):
    assert list(analysed(cli, save(tmp_path, words(5, 1) + b"\xff" * 64, port=9995))[1]) == ["capture-no-rdma"]


@pytest.mark.parametrize("sflow_first", [False, True])
def test_rdma_beside_its_own_samples_reads_as_it_does_alone(cli, tmp_path, sflow_first):
    real = [packet for _, packet, _ in p.read_pcap((LAB / "write_loss.a.pcap").read_bytes())[1]]
    agent = Agent(rate=1)
    extra = [frame(agent.datagram(agent.sample(packet))) for packet in real]
    extra.append(frame(agent.datagram(agent.discard(write(5), NO_BUFFER))))
    (tmp_path / "alone.pcap").write_bytes(p.pcap(real))
    (tmp_path / "both.pcap").write_bytes(p.pcap(extra + real if sflow_first else real + extra))
    (alone, its_findings), (both, findings) = (analysed(cli, tmp_path / name) for name in ("alone.pcap", "both.pcap"))
    assert both["totals"] == alone["totals"]
    assert [both["capture"][name] for name in ("rdma_packets", "coverage")] == [
        alone["capture"][name] for name in ("rdma_packets", "coverage")
    ]
    assert findings.keys() == its_findings.keys() | {"capture-sampled", "switch-discards"}
    assert cli("dump", tmp_path / "both.pcap", "-Y", "bth", "--count").lines == [str(alone["capture"]["rdma_packets"])]


@pytest.mark.parametrize("command", [["dump"], ["capture", "-r"]])
def test_a_filter_saves_the_datagrams_of_its_samples(cli, tmp_path, command):
    agent, out = Agent(), tmp_path / "naks.pcap"
    datagrams = [agent.datagram(agent.sample(write(1)), agent.sample(answer(kind))) for kind in (p.ACK, p.NAK)]
    assert cli(*command, save(tmp_path, *datagrams), "-Y", "aeth.syndrome == 0x60", "-w", out).status == 0
    assert [packet for _, packet, _ in p.read_pcap(out.read_bytes())[1]] == [frame(datagrams[1])]
