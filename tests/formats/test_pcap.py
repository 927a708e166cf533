"""Classic pcap, by draft-ietf-opsawg-pcap."""

import pytest

from builders import pcap_header, pcap_record, sample_packets

FIRST, SECOND, *_ = sample_packets()
FACTS = "frame.time_epoch frame.cap_len frame.len bth.psn"


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("magic", "time"), [(0xA1B2C3D4, "4000000000.999999000"), (0xA1B23C4D, "4000000000.000999999")]
)
def test_both_byte_orders_and_resolutions(cells, order, magic, time):
    raw = pcap_header(1, order, magic) + pcap_record(SECOND[:54], 4_000_000_000, 999_999, order, wire=66)
    assert cells(raw, FACTS) == [[time, "54", "66", "1"]]


def test_the_fcs_bits_are_not_part_of_the_link_type(cells):
    raw = pcap_header(2 << 28 | 1 << 26 | 1) + pcap_record(SECOND + b"\1\2\3\4")
    assert cells(raw, "bth.psn invariant.crc.status") == [["1", "1"]]


def test_a_header_alone_is_a_capture_without_traffic(dump):
    ran = dump(pcap_header(), "--count")
    assert (ran.status, ran.out, ran.err) == (0, "0\n", "")


def test_files_joined_by_cat_read_as_one(cells):
    little, big = pcap_header() + pcap_record(FIRST), pcap_header(101, ">") + pcap_record(SECOND[14:], order=">")
    assert cells(little + big + little, "frame.number bth.psn") == [["1", "0"], ["2", "1"], ["3", "0"]]


def test_an_empty_record_with_a_time_is_a_packet(cells):
    raw = pcap_header() + pcap_record(b"", 5, 7) + pcap_record(SECOND, 6)
    assert cells(raw, FACTS) == [["5.000007000", "0", "0", ""], ["6.000000000", "66", "66", "1"]]


def test_a_record_longer_than_the_snap_length_is_read_whole(cells):
    assert cells(pcap_header(snaplen=20) + pcap_record(SECOND), "invariant.crc.status") == [["1"]]


@pytest.mark.parametrize("wire", [0, 62])
def test_a_wire_length_below_the_captured_one_is_mended_with_a_warning(dump, wire):
    ran = dump(pcap_header() + pcap_record(SECOND, wire=wire), "-e", "frame.len", "-e", "rdma.status")
    assert (ran.status, ran.out) == (0, "66\t0\n")
    assert "more bytes than their stated wire length" in ran.err


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (pcap_record(SECOND, captured=2**32 - 1), "4,294,967,295 bytes, over the limit of 262,144"),
        (pcap_record(SECOND, captured=5000), "5,000 bytes, and its wire length 66"),
        (pcap_record(SECOND, wire=2**31), "its wire length 2,147,483,648"),
        (pcap_record(SECOND, captured=70_000, wire=70_000), "70,000 bytes runs past the file's end"),
        (bytes(4096), "its length is zero"),
    ],
    ids=["huge", "over the wire length", "huge wire length", "past the end", "blank"],
)
def test_a_damaged_length_is_named_after_the_packets_before_it(dump, record, cause):
    ran = dump(pcap_header() + pcap_record(FIRST) + record, "-e", "bth.psn")
    assert (ran.status, ran.out) == (2, "0\n")
    assert f"at byte {24 + 16 + len(FIRST)}: damaged record" in ran.err
    assert cause in ran.err


@pytest.mark.parametrize(
    ("header", "cause"),
    [(pcap_header(105), "at byte 20: link type 105"), (pcap_header(version=(3, 0)), "at byte 4: pcap version 3.0")],
    ids=["link", "version"],
)
def test_an_unknown_header_is_refused(dump, header, cause):
    ran = dump(header + pcap_record(FIRST))
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err
