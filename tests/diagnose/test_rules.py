"""Each rule on the capture, set-up and transport: a case that fires it, and a near miss from its traps."""

import struct

import pytest

import packets as p
from analysed import codes, faults, finding, report_of
from conversation import (
    DREQ,
    MS,
    OTHER,
    OWN,
    PEER,
    PSN,
    REJ,
    RTU,
    SECOND,
    THEIR_DREQ,
    US,
    capture,
    damaged,
    exchanged,
    nak,
    rep,
    req,
    request,
    response,
    rnr,
)
from support import LAB

WAIT = 67 * MS
READ = request(0, p.READ_REQUEST, 0, p.reth(2500))
READ_AGAIN = request(1, p.READ_REQUEST, 0, p.reth(1476, 0x7F00_0000_1400))
READ_DATA = (
    response(0, p.READ_FIRST, size=1024),
    response(1, p.READ_MIDDLE, size=1024),
    response(2, p.READ_LAST, size=452),
)
LOSS = (*exchanged(0), request(1), request(2), nak(1), *exchanged(1, 2))
UNANSWERED = (request(1), WAIT, request(1), WAIT, request(1))
WRITE = request(0, p.WRITE_FIRST, 1024, p.reth(2100)), request(1, p.WRITE_MIDDLE, 1024), request(2, p.WRITE_LAST, 52)
UC = 0x20 | p.SEND_ONLY


def stuck(size, **options):
    return (request(1, size=size, **options), WAIT) * 3


# A code, packets that must fire it, and packets that must not.
CASES = [
    ("capture-no-rdma", [OTHER], [OTHER, request(0)]),
    ("capture-loss", exchanged(0, 2, 3), [*exchanged(0), request(2), nak(1), *exchanged(1, 2)]),
    ("capture-loss", [*exchanged(0), response(1)], [response(0), *exchanged(1)]),
    ("capture-loss", [READ, *READ_DATA[::2], *exchanged(3), WAIT, OTHER], [READ, request(3), *READ_DATA, response(3)]),
    ("capture-duplicate", [x for one in exchanged(0, 1, 2) for x in (one, -90 * US, one)], LOSS),
    ("capture-one-way", [request(0), request(1), request(2)], UNANSWERED),
    ("capture-one-way", [response(0), response(1)], exchanged(0, 1)),
    ("capture-clock", [request(0), -MS, response(0)], [request(0), -100 * US, response(0)]),
    ("packet-loss", LOSS, [*exchanged(0), request(1), request(2), rnr(1), nak(1), *exchanged(1, 2)]),
    ("packet-loss", LOSS, [*exchanged(0), damaged(request(1)), request(2), nak(1), *exchanged(1, 2)]),
    ("packet-loss", [request(0), request(2), request(1), request(2)], [request(0), request(2), request(1), request(3)]),
    ("retransmit-timeout", [request(0), WAIT, *exchanged(0)], [request(0), rnr(0, 26), WAIT, *exchanged(0)]),
    (
        "ack-lost",
        [*exchanged(0, 1), WAIT, *exchanged(1)],
        [*exchanged(0), request(1), WAIT, response(1), *exchanged(1)],
    ),
    (
        "retransmit-spurious",
        [request(0), WAIT, request(0), 10 * MS, response(0), WAIT, response(0)],
        [request(0), request(1), WAIT, request(0), request(1), response(1), response(1)],
    ),
    (
        "response-loss",
        [READ, *READ_DATA[::2], READ_AGAIN, *READ_DATA[1:]],
        [READ, READ_DATA[0], WAIT, READ_AGAIN, *READ_DATA[1:]],
    ),
    ("packet-duplicate", [*exchanged(0, 1), request(2), *exchanged(2, 3)], [request(0), WAIT, *exchanged(0, 1)]),
    ("psn-overlap", [READ, *READ_DATA, *exchanged(2)], [READ, *READ_DATA[::2], READ_AGAIN, *READ_DATA[1:]]),
    ("psn-overlap", [READ, request(2), *READ_DATA], [READ, request(3), *READ_DATA]),
    ("ack-out-of-window", [*exchanged(0), request(1), response(0xFFFFF)], [*exchanged(0), request(1), response(900)]),
    (
        "reordering",
        [*exchanged(0), request(2), request(1), response(2)],
        [*exchanged(0), request(2), nak(1), *exchanged(1, 2)],
    ),
    (
        "retransmit-livelock",
        [*exchanged(0), request(1), request(2), *(nak(1), request(1), request(2)) * 3],
        [*exchanged(0), request(1), *(rnr(1), request(1)) * 4],
    ),
    ("peer-silent", [*exchanged(0), *UNANSWERED], [*exchanged(0), *UNANSWERED, response(1)]),
    ("peer-silent", UNANSWERED, [request(0), *UNANSWERED, request(2)]),
    ("mtu-blackhole", [*exchanged(0), *stuck(4096)], [*exchanged(0, size=4096), *stuck(4096)]),
    ("mtu-blackhole", [*exchanged(0), *stuck(4096)], stuck(4096)),
    ("roce-address-mismatch", stuck(64, src="fe80::1", dst="2001:db8::2"), stuck(64, src="fe80::1", dst="fe80::2")),
    (
        "roce-address-mismatch",
        [*stuck(64), p.roce_v1(p.bth(p.SEND_ONLY, OWN, 7), f"::ffff:{p.B}", f"::ffff:{p.A}")],
        [*stuck(64), p.roce(p.bth(p.SEND_ONLY, OWN, 7), p.B, p.A)],
    ),
    ("rnr-nak", [request(0), rnr(0), *exchanged(0)], LOSS),
    ("rnr-exhausted", [req(), rep(1), RTU, *(request(0), rnr(0)) * 2], [req(), rep(7), RTU, *(request(0), rnr(0)) * 9]),
    ("rnr-exhausted", [request(0), rnr(0), SECOND, OTHER], [request(0), rnr(0, 0), 500 * MS, OTHER]),
    ("nak-invalid-request", [request(0), nak(0, 1)], LOSS),
    ("nak-remote-access", [*WRITE, nak(1, 2)], [*WRITE, nak(1, 3)]),
    ("nak-remote-operation", [request(0), nak(0, 3)], [request(0), nak(0, 2)]),
    ("opcode-sequence", [WRITE[0], request(1)], [WRITE[0], request(3)]),
    ("opcode-sequence", [request(0), WRITE[1]], WRITE[1:]),
    ("length-mismatch", [*WRITE[:2], request(2, p.WRITE_LAST, 48)], WRITE),
    ("length-mismatch", [WRITE[0], request(1, p.WRITE_MIDDLE, 512)], [WRITE[0], WRITE[2]]),
    ("uc-loss", [request(0, UC), request(2, UC)], [request(0, UC), request(2, UC), request(1, UC)]),
    ("icrc-bad", [damaged(request(0))], [request(0) + b"\xde\xad\xbe\xef"]),
    ("packet-trimmed", [WRITE[0], request(1, p.WRITE_MIDDLE, 1024, tos=42)[:128]], [WRITE[0], WRITE[1][:128]]),
    ("packet-trimmed", [WRITE[0], request(1, p.WRITE_MIDDLE, 64, tos=42)], [WRITE[0], request(1, 7, 1024, tos=42)]),
    ("packet-malformed", [p.roce(p.bth(p.WRITE_ONLY, PEER, PSN))], [request(0, p.WRITE_ONLY, 0, p.reth(0))]),
    ("ack-slow", [*exchanged(*range(20)), request(20), 2 * MS, response(20)], [request(0), 2 * MS, response(0)]),
    ("cm-rejected", [req(), REJ], [req(), rep(), RTU]),
    ("cm-retry", [req(), 4 * SECOND, req(), rep(), RTU], [req(3), 4 * SECOND, req(), rep(), RTU]),
    ("cm-retry", [req(), rep(), RTU, DREQ, 4 * SECOND, DREQ], [req(), rep(), RTU, DREQ, 4 * MS, THEIR_DREQ]),
    ("cm-unanswered", (req(cm_retries=1), 5 * SECOND) * 2, [req(), 90 * SECOND, OTHER]),
    ("cm-unanswered", (req(), 5 * SECOND) * 3, [*(req(), 5 * SECOND) * 3, RTU]),
    ("cm-rtu-missing", [req(), rep(), 5 * SECOND, rep()], [req(), rep(), *exchanged(0), 9 * SECOND, OTHER]),
]


@pytest.mark.parametrize(("code", "firing", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_fires_and_spares_its_near_miss(cli, tmp_path, code, firing, near_miss):
    (path := tmp_path / "firing.pcap").write_bytes(capture(*firing))
    found = finding(report_of(path), code)
    if found.frames:
        assert set(found.frames) <= set(map(int, cli("dump", path, "-Y", found.filter, "-e", "frame.number").lines))
    assert code not in codes(report_of(capture(*near_miss)))


def test_snapped_packets_are_a_note_and_keep_their_sizes():
    report = report_of(capture(*WRITE, response(2), snaplen=128))
    assert (codes(report), report.totals["payload_bytes"]) == ({"capture-truncated"}, 2100)
    assert codes(report_of(capture(*WRITE, response(2)))) == set()


def test_a_cut_off_file_is_a_quirk():
    whole = capture(*exchanged(0, 1))
    assert (codes(report_of(whole[:-3])), codes(report_of(whole))) == ({"capture-file-quirk"}, set())


def test_a_rate_above_the_link_is_the_clock():
    burst = p.pcap([request(step, size=1024) for step in range(200)], step_ns=10)
    assert "capture-clock" in codes(report_of(burst, link_speed=100 * 10**9))
    assert "capture-clock" not in codes(report_of(burst, link_speed=1000 * 10**9))


def test_roce_on_another_port_is_pointed_out():
    report = report_of(capture(*(request(step, dport=4792) for step in range(3))))
    assert "--roce-port 4792" in finding(report, "capture-no-rdma").advice


def test_a_gap_that_outlives_the_window_lowers_the_confidence():
    unanswered = [request(step, size=0) for step in range(2, 33_000)]
    report = report_of(p.pcap([*exchanged(0), *unanswered, request(1)], step_ns=100))
    assert finding(report, "capture-limit").confidence == "cannot-tell"


def test_a_refused_write_is_shown_with_the_invalidation_of_its_key():
    invalidation = request(-1, 0x17, 8, struct.pack(">I", 0x1234))
    found = finding(report_of(capture(invalidation, *WRITE, nak(1, 2))), "nak-remote-access")
    assert found.details == {"psn": PSN + 1, "r_key": 0x1234, "address": 0x7F00_0000_1000, "length": 2100}
    assert list(found.frames) == [1, 2, 3, 5]
    assert "Frame 1 had invalidated" in found.summary


def test_a_bad_icrc_that_the_peer_accepted_is_the_captures_doing():
    assert faults(report_of(capture(damaged(request(0)), response(0)))) == {}


def test_retries_are_called_exhausted_only_by_the_count_in_the_req():
    def summary(retries):
        silence = req(retries=retries), rep(), RTU, *exchanged(0), *UNANSWERED, SECOND, OTHER
        return finding(report_of(capture(*silence)), "peer-silent").summary

    assert "exhausted" in summary(2)
    assert "exhausted" not in summary(3)


def test_consequences_are_folded_under_their_cause():
    report = report_of(capture(*exchanged(0), *stuck(4096)))
    causes = {found.code: found.caused_by for found in report.findings if found.severity != "note"}
    assert causes == {"mtu-blackhole": None, "peer-silent": "mtu-blackhole", "retransmit-timeout": "mtu-blackhole"}


def test_a_threshold_can_be_set():
    silence = capture(*exchanged(0), *UNANSWERED)
    assert "peer-silent" not in codes(report_of(silence, thresholds={"peer-silent.sends": 4}))


def test_the_legs_of_a_retry_are_timed():
    legs = finding(report_of(capture(req(), 4 * SECOND, req(), rep(), RTU)), "cm-retry").details["legs"]
    assert [(leg["message"], leg["after_ns"] // MS) for leg in legs] == [
        ("REQ", 0),
        ("REQ", 4000),
        ("REP", 0),
        ("RTU", 0),
    ]


# What each recording's fault, in its truth file, must look like from the requester (a) and the responder (b).
@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("read_tail_loss.a", ["retransmit-timeout"]),
        ("read_tail_loss.b", ["ack-lost"]),
        ("write_narrow_link.a", ["mtu-blackhole"]),
        ("write_ack_delayed.a", ["retransmit-spurious"]),
        ("write_burst_loss.a", ["packet-loss"]),
        ("write_burst_loss.b", ["packet-loss"]),
        ("write_resend_lost.a", ["packet-loss", "retransmit-timeout"]),
        ("write_resend_lost.b", ["packet-loss", "retransmit-timeout"]),
        ("send_middle_ack_loss.a", []),
        ("send_middle_ack_loss.b", []),
        ("cm_rtu_lost.a", ["cm-retry"]),
        ("cm_rtu_lost.b", ["cm-retry"]),
    ],
)
def test_further_lab_faults(name, causes):
    report = report_of(LAB / f"{name}.pcap")
    assert [group[0].code for group in report.causes if group[0].severity != "note"] == causes


class TestConnections:
    @staticmethod
    def rows(*items, **settings):
        report = report_of(capture(*items), **settings)
        return [(row.ends[0].qpn, row.ends[1].qpn, row.paired_by, row.messages) for row in report.connections]

    def test_ports_pair_by_the_kernels_arithmetic(self):
        one, other = request(0, UC, qp=0x28, sport=50792), response(0, UC, qp=0x29, sport=50792)
        decoy = request(0, UC, qp=0x30, sport=50792)
        assert self.rows(one, decoy, other) == [(0x29, 0x28, "port", 2), (None, 0x30, None, 1)]

    def test_one_half_each_way_is_the_sole_candidate(self):
        assert self.rows(request(0, UC), response(0, UC)) == [(OWN, PEER, "sole", 2)]

    def test_a_tie_stays_unpaired_until_a_map_settles_it(self):
        tied = request(0), request(0, qp=28), response(0), response(0, qp=27)
        assert [row[2] for row in self.rows(*tied)] == [None] * 4
        assert faults(report_of(capture(*tied))) == {}
        assert self.rows(*tied, pairs=(((p.A, 27), (p.B, PEER)),)) == [(27, PEER, "map", 1), (OWN, 28, "psn", 1)]

    @pytest.mark.parametrize("name", ["write_bw_4qp", "send_bw_uc"])
    def test_perftests_text_pairs_them(self, name):
        assert {row.paired_by for row in report_of(LAB / f"{name}.pcap").connections} == {"tcp"}

    @pytest.mark.parametrize("first", [PSN + 3_000_000, PSN])
    def test_a_reused_qpn_starts_a_new_row(self, first):
        again = request(0, p.WRITE_ONLY, 8, p.reth(8), first=first), response(0, first=first)
        assert self.rows(*exchanged(0, 1), SECOND, *again) == [(OWN, PEER, "psn", 2), (OWN, PEER, "psn", 1)]
        assert faults(report_of(capture(*exchanged(0, 1), SECOND, *again))) == {}

    def test_only_the_requesters_qpn_may_be_reused(self):
        again = request(0, qp=40, first=900_000), response(0, first=900_000)
        assert self.rows(*exchanged(0), SECOND, *again) == [(OWN, PEER, "psn", 1), (OWN, 40, "psn", 1)]

    def test_a_half_that_paired_at_its_first_ack_is_no_candidate_again(self):
        theirs = p.roce(p.bth(p.SEND_ONLY, OWN, 70), p.B, p.A)
        stray = p.roce(p.bth(p.ACKNOWLEDGE, 99, 70, p.aeth()))
        assert self.rows(*exchanged(0), theirs, stray) == [(OWN, PEER, "psn", 2), (None, 99, None, 0)]

    def test_latency_is_timed_only_from_packets_that_were_sent_once(self):
        items = request(0), 400 * US, response(0), request(1), WAIT, *exchanged(1), request(2), response(2)
        latency = report_of(capture(*items)).connections[0].directions[0].ack_latency_ns
        assert (latency.samples, latency.min, latency.max) == (2, 100 * US, 500 * US)

    def test_quantiles_of_many_latencies_are_right_to_three_percent(self):
        items = [item for step in range(1000) for item in (request(step), step * US, response(step))]
        latency = report_of(capture(*items)).connections[0].directions[0].ack_latency_ns
        assert (latency.median, latency.p99) == pytest.approx((599 * US, 1089 * US), rel=0.032)

    def test_read_data_counts_for_the_direction_it_travels(self):
        answering, asking = report_of(capture(READ, *READ_DATA)).connections[0].directions
        assert (asking.payload_bytes, answering.payload_bytes, asking.message_bytes.max) == (0, 2500, 2500)
        assert (asking.read_first_latency_ns.max, asking.read_latency_ns.max) == (100 * US, 300 * US)
        assert answering.goodput_bps == 2500 * 8 * SECOND // (300 * US)
