"""What iWARP shares with RoCE: scopes, CE marks, link speeds and the chart of sequence numbers."""

import json
import random
import re
import struct

import pytest

from iwarp.peers import ATOMIC_REQUEST, ATOMIC_RESPONSE, SEND, WRITE, Link, fpdu, tagged, untagged
from rdmascope.transports.iwarp import traces
from support import CAPTURES, tshark_fields

ONE = fpdu(tagged(WRITE, bytes(1000)))
ON_THE_WIRE = 8 * (14 + 20 + 20 + len(ONE) + 24)  # bits, with Ethernet's preamble, FCS and gap


@pytest.fixture
def analysed(cli, tmp_path):
    return lambda link, *options: cli("analyze", link.saved(tmp_path / "in.pcap"), "--json", *options).json


def in_vlans(link, client, server):
    link.client.vlan, link.server.vlan = client, server
    return link


@pytest.mark.parametrize("greets", [True, False])
def test_two_tenants_with_the_same_addresses_and_ports_are_two_connections(analysed, tmp_path, greets):
    first = in_vlans(Link(), 10, 10)
    links = first, in_vlans(Link(seq=2**31, beside=first), 20, 20)
    for link in links if greets else ():
        link.greet()
    for link in links * 5 + links[1:] * 2:
        link.client.send(ONE)
        link.server.send()
    report = analysed(first)
    assert [(row["scope"], row["messages"]) for row in report["connections"]] == [("vlan 10", 5), ("vlan 20", 7)]
    assert not [finding for finding in report["findings"] if finding["severity"] != "note"]
    for row in report["connections"]:
        assert len(tshark_fields(tmp_path / "in.pcap", ["frame.number"], "-Y", row["filter"])) == row["packets"]


@pytest.mark.parametrize(("client", "server"), [([10], [None]), ([10, 20], [20, 10])])
def test_a_connection_that_is_tagged_one_way_or_seen_on_two_hops_stays_one(analysed, client, server):
    link = Link().greet()
    for _ in range(6):
        for end, vlans, payload in ((link.client, client, ONE), (link.server, server, b"")):
            frame = end.frame(payload)
            for vlan in vlans:
                link.put(frame[:12] + (b"" if vlan is None else struct.pack(">HH", 0x8100, vlan)) + frame[12:], 2000)
    report = analysed(link)
    assert [(row["scope"], row["messages"], row["retransmitted_packets"]) for row in report["connections"]] == [
        (None, 6, 0)
    ]


@pytest.mark.parametrize("marked", [0, 3])
def test_ce_marks_are_counted_with_their_priority(analysed, tmp_path, marked):
    link = Link()
    link.client.tos = link.server.tos = 26 << 2 | 2
    link.greet()
    for number in range(10):
        link.client.tos = 26 << 2 | (3 if number < marked else 2)
        link.client.send(ONE)
        link.server.send()
    report = analysed(link, "--html", page := tmp_path / "out.html")
    assert [(it["code"], it["count"]) for it in report["findings"]] == [("ecn-congestion", marked)] * bool(marked)
    assert sum(sum(series["values"]) for series in report["congestion"]["series"] if series["kind"] == "ce") == marked
    assert ("CE, DSCP 26" in page.read_text()) == bool(marked)


@pytest.mark.parametrize(("gigabits", "inferred"), [(25, 25), (100, 100), (17, None), (None, None)])
def test_a_full_port_shows_its_speed(analysed, gigabits, inferred):
    """Two connections take turns on it. With no rate, the gaps are random."""
    first, dice = Link().greet(), random.Random(1)
    links = first, Link(40001, beside=first).greet()
    for number in range(600):
        links[number % 2].client.send(ONE, after=round(ON_THE_WIRE / gigabits) if gigabits else dice.randrange(1500))
        if number % 50 > 47:
            links[number % 2].server.send(after=0)
    for row in analysed(first)["connections"]:
        assert row["directions"][0]["link_bps"] == (inferred and inferred * 10**9)
        assert (row["limited_by"] == "link") == bool(inferred)


def charted(page):
    charts = re.findall('data-chart="sequence"><script[^>]*>(.*?)</script>', page.read_text())
    return [
        [(chart["names"][kind], frame, seq % 2**32) for kind, frame, seq in points]
        for chart in map(json.loads, charts)
        for points in [zip(chart["kinds"], chart["frames"], chart["psns"], strict=True)]
    ]


def test_the_chart_has_the_retransmissions_and_sacks_that_tshark_finds(cli, tmp_path):
    cli("analyze", capture := CAPTURES / "iwarp/read_loss.a.pcap", "--html", page := tmp_path / "out.html")
    points = charted(page)[0]
    theirs = tshark_fields(capture, ["frame.number", "tcp.seq_raw"], "-Y", "tcp.srcport == 7471 and tcp.len > 0")
    assert [[str(frame), str(seq)] for kind, frame, seq in points if kind in ("request", "resent")] == theirs
    sacks = "tcp.options.sack_le and not tcp.options.sack.dsack"
    theirs = tshark_fields(capture, ["frame.number", "tcp.ack_raw"], "-Y", sacks)
    assert [[str(frame), str(seq)] for kind, frame, seq in points if kind == "nak"] == theirs != []
    assert sum(kind == "resent" for kind, *_ in points) == 2  # the lab dropped two segments


def test_a_sampled_chart_keeps_one_retransmission_and_its_neighbours(analysed, tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "QUOTA", 8)
    link = Link().greet()
    for number in range(1000):
        link.client.send(ONE)
        if number == 500:
            link.client.send(ONE, seq=link.client.seq - len(ONE), after=250_000_000)
            resent = len(link.records)
        link.server.send()
    analysed(link, "--html", page := tmp_path / "out.html")
    (points,) = charted(page)
    frames = [frame for _, frame, _ in points]
    assert [frame for kind, frame, _ in points if kind == "resent"] == [resent] and len(points) < 400
    assert {1, *range(resent - 20, resent + 20), len(link.records)} <= set(frames)


def test_padding_and_atomics_are_as_tshark_reads_them(cli, tmp_path):
    link = Link().greet()
    for msn, opcode in enumerate((0, 2), 1):
        operands = struct.pack(">IIIQQQQQ", opcode, 40 + msn, 0x1234, 2**40 + 8, 5, 6, 7 * opcode, 8)
        link.client.send(fpdu(untagged(ATOMIC_REQUEST, operands, msn)))
        link.server.send(fpdu(untagged(ATOMIC_RESPONSE, struct.pack(">IQ", 40 + msn, 2**63 + msn), msn)))
    link.client.send(b"".join(fpdu(untagged(SEND, b"x" * size, size)) for size in range(1, 6)))
    members = (
        "opcode request_identifier remote_stag remote_tagged_offset add_data add_mask swap_data swap_mask compare_data "
        "compare_mask original_request_identifier original_remote_data_value"
    )
    names = ["iwarp_mpa.pad", *(f"iwarp_rdma.atomic.{member}" for member in members.split())]
    theirs = tshark_fields(path := link.saved(tmp_path / "in.pcap"), names, "-o", "tcp.try_heuristic_first:TRUE")
    ours = cli("dump", path, "-T", "fields", *(f"-e{name}" for name in names)).lines
    assert [line.split("\t") for line in ours] == theirs and all(map(any, zip(*theirs, strict=True)))
