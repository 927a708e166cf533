"""Finding FPDUs, however TCP and the capture cut, repeat, reorder or miss the bytes."""

import itertools
import random

import pytest

import packets
from iwarp.peers import ACK, CRC, MARKERS, SEND, SYN, WRITE, Link, crc32c, fpdu, tagged, untagged
from rdmascope.analysis.one_pass import analyze
from rdmascope.decode.iwarp import reassembly
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding, decode
from rdmascope.wire.iwarp import Termination


def report_of(path, chunk_bytes=1 << 20):
    return analyze(FileSource([path], chunk_bytes), Decoding(), Settings())


def codes(report):
    return {finding.code for finding in report.findings}


def values(path, name, chunk_bytes=1 << 20):
    """Of each FPDU: its frame, and a field."""
    found = []
    for decoded in decode(FileSource([path], chunk_bytes).batches(), Decoding()):
        if (column := decoded.column(name)).valid.any():
            frames = decoded.batch.frames["number"][column.rows[column.valid]]
            found += zip(frames.tolist(), column.values[column.valid].tolist(), strict=True)
    return found


def transfer(chance, count, *, crc=False, markers=False, longest=3000):
    """The payload sizes of random WRITEs and Sends, and their stream."""
    sizes, raw = [chance.choice((0, 1, 61, 490, chance.randrange(longest))) for _ in range(count)], b""
    for msn, size in enumerate(sizes, 1):
        payload = chance.randbytes(size)
        segment = tagged(WRITE, payload, 4096 * msn) if chance.random() < 0.6 else untagged(SEND, payload, msn)
        raw += fpdu(segment, crc=crc, position=len(raw) if markers else None)
    return sizes, raw


def test_the_crc_of_the_tests_is_that_of_iscsi():
    assert crc32c(bytes(32)) == bytes.fromhex("aa36918a")  # RFC 3720, B.4


@pytest.mark.parametrize("seed", range(24))
def test_any_cutting_order_and_repeats_give_the_same_fpdus(tmp_path, seed):
    chance, crc, markers = random.Random(seed), seed & 1, seed & 2
    link = Link(hosts=("fd00::1", "fd00::2") if seed & 4 else (packets.A, packets.B))
    link.greet(CRC * bool(crc) | MARKERS * bool(markers))
    sizes, raw = transfer(chance, 30, crc=crc, markers=markers)
    frames = link.client.stream(raw, (chance.choice((1, 3, 17, 536, 1448, 9000)) for _ in itertools.count()))
    frames += chance.choices(frames, k=3)
    for _, frame in sorted(enumerate(frames), key=lambda pair: pair[0] + chance.choice((0, 0, 0, 6))):
        link.put(frame)
    link.server.send()
    report = report_of(path := link.saved(tmp_path / "cut.pcap"))
    assert (report.totals["fpdus"], report.totals["messages"], report.totals["payload_bytes"]) == (30, 30, sum(sizes))
    assert not codes(report) & {"icrc-bad", "iwarp-unframed", "capture-loss"}
    checks = values(path, "iwarp_mpa.crc.status")
    assert [check for _, check in checks] == [crc] * 30
    assert values(path, "iwarp_mpa.crc.status", 2000) == checks
    assert report_of(path, 2000).to_dict() == report.to_dict()


@pytest.mark.parametrize("seed", range(10))
def test_a_capture_that_starts_in_mid_stream_counts_the_fpdus_that_start_in_it(tmp_path, seed):
    chance, link = random.Random(seed), Link()
    each = [fpdu(tagged(WRITE, chance.randbytes(2001), 2001 * at), crc=seed & 1) for at in range(20)]
    for frame in link.client.stream(b"".join(each)[chance.randrange(1, 2000) :], itertools.repeat(1448)):
        link.put(frame)
    report = report_of(link.saved(tmp_path / "late.pcap"))
    assert (report.totals["fpdus"], report.totals["payload_bytes"]) == (19, 19 * 2001)
    assert not codes(report) & {"icrc-bad", "iwarp-unframed"}


@pytest.mark.parametrize(("missed", "fpdus"), [(2, 10), (3, 9)])
def test_the_walk_goes_on_after_a_segment_that_the_capture_missed(tmp_path, missed, fpdus):
    """Each FPDU takes three segments, so the fourth holds a header and the third does not."""
    chance, link = random.Random(1), Link().greet(CRC)
    raw = b"".join(fpdu(tagged(WRITE, chance.randbytes(2980), 2980 * at), crc=True) for at in range(10))
    for place, frame in enumerate(link.client.stream(raw, itertools.repeat(1000))):
        if place != missed:
            link.put(frame)
    link.server.send()
    report = report_of(link.saved(tmp_path / "gap.pcap"))
    assert (report.totals["fpdus"], codes(report)) == (fpdus, {"capture-loss"})


def test_headers_that_a_snap_length_hides_are_reported(tmp_path):
    link = Link().greet()
    for _ in range(10):
        link.client.send(fpdu(tagged(WRITE, bytes(200))) * 6)
    report = report_of(link.saved(tmp_path / "snapped.pcap", 128))
    (finding,) = (finding for finding in report.findings if finding.code == "iwarp-unframed")
    assert (report.totals["fpdus"], finding.severity, finding.details["bytes"]) == (10, "warning", 10 * 5 * 220)


def test_a_hole_that_never_fills_holds_only_so_much(tmp_path, monkeypatch):
    monkeypatch.setattr(reassembly, "MOST_EARLY_BYTES_EACH", 20_000)
    link = Link().greet()
    link.client.frame(one := fpdu(tagged(WRITE, bytes(1000))))
    for _ in range(100):
        link.client.send(one)
    batches = decode(FileSource([link.saved(tmp_path / "hole.pcap")], 5000).batches(), Decoding())
    assert next(int(decoded.iwarp.numbers[-1]) for decoded in batches if decoded.iwarp.found.rows["payload"].any()) < 30


def test_other_tcp_is_never_iwarp(tmp_path):
    chance, first = random.Random(3), Link()
    header = fpdu(untagged(SEND, bytes(64)))
    contents = [
        lambda: chance.randbytes(1448),
        lambda: bytes(1448),
        lambda: header[:20] + chance.randbytes(1428),  # headers, but never where the one before says
        lambda: b"GET /MPA ID Req Frame HTTP/1.1\r\n",
        lambda: chance.randbytes(70) + header * 2 + chance.randbytes(70),  # a capture file that is being copied
    ]
    for port, content in enumerate(contents, 40001):
        link = Link(port, beside=first)
        for _ in range(150):
            link.client.send(content())
    assert codes(report_of(first.saved(tmp_path / "tcp.pcap"))) == {"capture-no-rdma"}


@pytest.mark.parametrize("first_syn", [True, False])
def test_ports_that_are_used_again_are_a_new_connection_or_none(tmp_path, first_syn):
    first = Link().greet()
    first.client.send(fpdu(untagged(SEND, b"one")))
    for seq, is_iwarp in ((5_000_000, True), (9_000_000, False)):
        link = Link(seq=seq, beside=first)
        if first_syn or not is_iwarp:
            link.client.send(seq=seq - 1, flags=SYN)
            link.server.send(seq=76, flags=SYN | ACK)
        link.greet().client.send(fpdu(untagged(SEND, b"three"))) if is_iwarp else link.client.send(b"hello" * 50)
    report = report_of(first.saved(tmp_path / "again.pcap"))
    assert ([row.payload_bytes for row in report.connections], codes(report)) == ([3, 5], set())


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        (0x0100E000, (0, 1, 0, False)),
        (0x10000700, (0, 1, 0, True)),
        (0x1202C000, (1, 2, 2, False)),
        (0x21020300, (1, 2, 2, True)),
        (0x20020000, (2, 0, 2, False)),
        (0x02020000, (2, 0, 2, True)),
        (0x20070000, (2, 0, 7, False)),
    ],
)
def test_both_orders_of_a_terminate(word, meant):
    assert Termination.of(word) == meant
