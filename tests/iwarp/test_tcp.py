"""What TCP shows of an iWARP connection. Each case has a near miss that must stay quiet."""

import pytest

import packets
from iwarp.peers import ACK, READ_REQUEST, READ_RESPONSE, RST, WRITE, Link, fpdu, greeting, tagged, untagged
from rdmascope.analysis.monitor import Monitor
from rdmascope.analysis.one_pass import Analysis, analyze
from rdmascope.facts.settings import Settings
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.files.source import FileSource
from rdmascope.present.browser.index import Index
from rdmascope.present.html import throughput
from rdmascope.present.lines import Lines
from rdmascope.reading import Decoding, decode
from rdmascope.tally.seen import Seen
from support import CAPTURES, tshark_fields

ONE = fpdu(tagged(WRITE, bytes(1000)))
MS = 1_000_000


@pytest.fixture
def judged(cli, tmp_path):
    def judge(link, *options):
        report = cli("analyze", link.saved(tmp_path / "tcp.pcap"), "--json", *options).json
        return report, {finding["code"]: finding for finding in report["findings"]}

    return judge


def started():
    link = Link().greet()
    link.client.send(ONE)
    link.server.send()
    return link, link.client, link.server


@pytest.mark.parametrize(("passes", "place"), [(True, "after_tap"), (False, "before_tap")])
def test_loss_is_placed_by_whether_the_first_copy_passed(judged, passes, place):
    link, client, server = started()
    lost, first = client.seq, client.frame(ONE)
    if passes:
        link.put(first)
    client.send(ONE)
    server.send(ack=lost, sack=(lost + len(ONE), client.seq))
    client.send(ONE, seq=lost)
    server.send()
    report, found = judged(link)
    assert list(found) == ["packet-loss"] and found["packet-loss"]["details"][place] == 1
    assert (report["totals"]["payload_bytes"], report["totals"]["retransmitted_packets"]) == (3000, 1)


@pytest.mark.parametrize(
    ("silence", "dsack", "expected"),
    [(250 * MS, False, ["retransmit-timeout"]), (250 * MS, True, ["retransmit-spurious"]), (5 * MS, True, [])],
)
def test_a_dsack_tells_a_needless_retransmission(judged, silence, dsack, expected):
    link, client, server = started()
    client.send(ONE)
    client.send(ONE, seq=client.seq - len(ONE), after=silence)
    server.send()
    if dsack:
        server.send(sack=(client.seq - len(ONE), client.seq))
    assert list(judged(link)[1]) == expected


def test_a_keep_alive_is_no_retransmission(judged):
    link, client, server = started()
    for _ in range(5):
        client.send(b"\0", seq=client.seq - 1, after=1000 * MS)
        server.send()
    report, found = judged(link)
    assert (found, report["totals"]["retransmitted_packets"]) == ({}, 0)


@pytest.mark.parametrize(("closed", "severity"), [(400 * MS, "warning"), (MS, "note")])
def test_a_zero_window_is_the_receivers_time(judged, closed, severity):
    link, client, server = started()
    for _ in range(10):
        client.send(ONE)
    server.send(window=0)
    server.send(after=closed)
    client.send(ONE)
    server.send()
    report, found = judged(link)
    finding = found.pop("iwarp-zero-window")
    assert (found, finding["severity"], finding["culprit"]) == ({}, severity, packets.B)
    assert finding["details"]["time_lost_ns"] == closed
    assert report["connections"][0]["directions"][0]["limited_by"] == "receiver"


@pytest.mark.parametrize(("ack_after", "next_after", "limit"), [(MS, 10_000, "window"), (10_000, MS, "sender")])
def test_a_wait_before_the_ack_is_the_windows_and_after_it_the_senders(judged, ack_after, next_after, limit):
    link, client, server = started()
    for _ in range(20):
        client.send(ONE, after=next_after)
        server.send(after=ack_after)
    way = judged(link)[0]["connections"][0]["directions"][0]
    assert way["limited_by"] == limit
    assert sum(way["time_ns"].values()) == link.records[-2][0] - link.records[0][0]


def test_a_sender_at_the_given_link_speed_is_limited_by_the_link(judged):
    link, client, _ = started()
    for _ in range(100):
        client.send(ONE, after=879)  # 1,098 bytes on the wire at 10 Gb/s
    assert judged(link, "--link-speed", "10G")[0]["connections"][0]["directions"][0]["limited_by"] == "link"


@pytest.mark.parametrize(("flags", "expected"), [(RST, ["iwarp-reset"]), (RST | ACK, [])])
def test_a_reset_matters_only_with_data_in_flight(judged, flags, expected):
    link, client, server = started()
    client.send(ONE)
    server.send(flags=flags, window=0)
    assert list(judged(link)[1]) == expected


@pytest.mark.parametrize(("waited", "expected"), [(9000 * MS, ["cm-unanswered"]), (MS, [])])
def test_an_mpa_request_without_a_reply(judged, waited, expected):
    link = Link()
    link.client.send(greeting(b"Req"))
    link.server.send()
    link.put(packets.ethernet(0x0806, bytes(28)), waited)
    assert list(judged(link)[1]) == expected


def test_a_mirror_that_doubles_packets_is_no_fault(judged):
    link, client, server = started()
    for _ in range(20):
        client.send(ONE)
        server.send()
    link.records[:] = [(time + delay, frame) for time, frame in link.records for delay in (0, 900)]
    report, found = judged(link)
    assert (list(found), report["totals"]["fpdus"]) == (["capture-duplicate"], 21)


def test_one_direction_alone_is_no_fault(judged):
    link = Link()
    for _ in range(20):
        link.client.send(ONE)
    assert list(judged(link)[1]) == ["capture-one-way"]


@pytest.mark.parametrize(("tos", "expected"), [(104, set()), (0, {"priority-asymmetric", "priority-unexpected"})])
def test_priorities_are_audited(judged, tos, expected):
    link = Link()
    link.client.tos, link.server.tos = 104, tos
    link.greet().client.send(ONE)
    link.server.send(ONE)
    assert set(judged(link, "--expect-dscp", 26)[1]) == expected


def test_the_chart_has_the_bytes_of_tcp_and_its_retransmissions():
    facts = analyze(FileSource([CAPTURES / "iwarp/read_loss.a.pcap"], 9000), Decoding(), Settings(charts=True)).facts
    lengths = [int(length or 0) for (length,) in tshark_fields(CAPTURES / "iwarp/read_loss.a.pcap", ["tcp.len"])]
    drawn = throughput.chart(facts)
    assert sum(drawn["new"]) + sum(drawn["resent"]) == sum(lengths)
    assert [sum(row["counts"]) for row in drawn["events"]] == [2]


def test_a_read_is_timed_to_its_first_and_last_byte(judged):
    link = Link().greet()
    link.client.send(fpdu(untagged(READ_REQUEST, bytes.fromhex("00001234" + "00" * 8 + "000007d0") + bytes(12))))
    link.server.send(fpdu(tagged(READ_RESPONSE, bytes(1000), last=False)), after=30_000)
    link.server.send(fpdu(tagged(READ_RESPONSE, bytes(1000), 1000)), after=5_000)
    (way,) = (way for way in judged(link)[0]["connections"][0]["directions"] if way["source"] == packets.A)
    figures = [way[name]["max"] for name in ("message_bytes", "read_first_latency_ns", "read_latency_ns")]
    assert figures == [2000, 30_000, 35_000]


def test_late_segments_that_split_a_hole_leave_few_holes_open(tmp_path):
    link, client, _ = started()
    start = client.seq
    client.send(b"far", seq=start + 10**6)
    for step in range(1, 1001):
        client.send(b"ab", seq=start + 4 * step, after=1)
    analysis = Analysis(Settings())
    for decoded in decode(FileSource([link.saved(tmp_path / "tcp.pcap")]).batches(), Decoding()):
        analysis.feed(decoded)
    judged = (own.troubles for own in analysis.snapshot().connections.transports)
    (missed,) = (trouble.request_events[Seen.PROBABLY_MISSED] for troubles in judged for trouble in troubles.values())
    assert missed.count == 1001 - 256


def test_top_sees_the_loss_and_then_forgets_the_connection():
    monitor = Monitor(Settings(endless=True), Decoding(), 10**9)
    for batch in FileSource([CAPTURES / "iwarp/read_loss.a.pcap"], 4000).batches():
        monitor.feed(batch)
    look = monitor.look(monitor.latest_ns + 10**10)
    assert [(event.finding.code, event.finding.count) for event in look.events] == [("packet-loss", 2)]
    assert (look.totals["payload_bytes"], monitor.load) == (81920, 0)


def test_the_browser_shows_the_lines_of_dump_in_any_order(cli):
    path = CAPTURES / "iwarp/nvme_of.pcap"
    index = Index(RevisitableFiles([path], 20_000), Decoding(), Settings())
    index.build()
    pages = [Lines().summaries(index.page(page)).tobytes() for page in reversed(range(len(index.starts) - 1))]
    assert len(pages) > 3 and b"".join(reversed(pages)).decode() == cli("dump", path).out
