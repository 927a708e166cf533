"""pcapng, by draft-ietf-opsawg-pcapng."""

import pytest

import packets
from builders import Pcapng, erf_record, sample_files, sample_packets
from rdmascope.errors import CaptureError
from rdmascope.files.source import FileSource
from support import tshark_fields

FRAMES = sample_packets()
NG = Pcapng()
START = NG.section() + NG.interface()
NAME, RESOLUTION, OFFSET = 2, 9, 14
EPB_DROPS, IF_DROPS, FILTER_ACCEPTED, OS_DROPS = 4, 5, 6, 7


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("resolution", "ticks", "time"),
    [
        (None, 1_700_000_000_123_456, "1700000000.123456000"),
        (0, 1_700_000_000, "1700000000.000000000"),
        (3, 1_700_000_000_123, "1700000000.123000000"),
        (9, 1_700_000_000_123_456_789, "1700000000.123456789"),
        (10, 17_000_000_001_234_567_891, "1700000000.123456789"),
        (12, 5_123_456_789_999, "5.123456789"),
        (19, 15 * 10**18, "1.500000000"),
        (0x80 | 10, (1_700_000_000 << 10) + 1, "1700000000.000976562"),
        (0x80 | 32, (4_000_000_000 << 32) + (3 << 30), "4000000000.750000000"),
        (0x80 | 63, 3 << 62, "1.500000000"),
    ],
)
def test_any_time_resolution(cells, order, resolution, ticks, time):
    ng = Pcapng(order)
    options = None if resolution is None else {NAME: b"eth10", RESOLUTION: bytes([resolution])}
    raw = ng.section() + ng.interface(1, options) + ng.packet(FRAMES[0], ticks)
    assert cells(raw, "frame.time_epoch") == [[time]]


def test_each_interface_has_its_own_link_type_and_clock(cells):
    raw = START + NG.interface(101, {RESOLUTION: b"\3", OFFSET: NG.pack("q", -2)}) + NG.interface(247)
    raw += NG.packet(FRAMES[0][14:], 5000, 1) + NG.packet(FRAMES[1], 5000)
    raw += NG.packet(sample_packets(packets.infiniband)[2], 1, 2) + NG.packet(FRAMES[3][14:], 6000, 1)
    assert cells(raw, "frame.interface_id frame.time_epoch bth.psn") == [
        ["1", "3.000000000", "0"],
        ["0", "0.005000000", "1"],
        ["2", "0.000001000", "2"],
        ["1", "4.000000000", "3"],
    ]


def test_sections_in_both_byte_orders_with_all_three_packet_blocks(cells):
    assert cells(sample_files()["pcapng"], "frame.interface_id bth.psn invariant.crc.status", warning="no time") == [
        ["0", "0", "1"],
        ["0", "1", "1"],
        ["1", "2", "1"],
        ["2", "3", "1"],
    ]


def test_times_and_lengths_are_tsharks(cells, tmp_path):
    raw = START + NG.interface(1, {RESOLUTION: b"\x94"}) + NG.packet(FRAMES[1][:57], 2**50 + 12345, 1, wire=66)
    raw += NG.section() + NG.interface(197) + NG.packet(erf_record(FRAMES[2], 2, 77 << 32 | 1 << 31), 77_500_000)
    fields = "frame.time_epoch frame.len frame.cap_len infiniband.bth.psn"
    assert cells(raw, fields) == tshark_fields(tmp_path / "input", fields.split())


def test_a_simple_packet_is_cut_to_the_snap_length_and_not_to_its_padding(cells):
    raw = NG.section() + NG.interface(snaplen=57) + NG.simple_packet(FRAMES[3][:57], wire=74)
    assert cells(raw, "frame.cap_len frame.len", warning="no time") == [["57", "74"]]


def test_simple_packets_have_no_time_and_say_so(cli, tmp_path):
    (tmp_path / "simple").write_bytes(START + NG.packet(FRAMES[0], 5) + NG.simple_packet(FRAMES[1]))
    (tmp_path / "enhanced").write_bytes(START + NG.packet(FRAMES[0], 0))
    assert "some packets have no time" in cli("analyze", tmp_path / "simple").err
    assert cli("analyze", tmp_path / "enhanced").err == ""


def test_packets_that_are_refused_draw_no_warning(tmp_path):
    blocks = NG.interface(0, {RESOLUTION: b"\x09"}) + NG.packet(FRAMES[0], 2**63) + NG.simple_packet(FRAMES[1])
    (tmp_path / "input").write_bytes(NG.section() + blocks)
    source = FileSource([tmp_path / "input"])
    with pytest.raises(CaptureError, match="link type 0"):
        list(source.batches())
    assert source.warnings() == []


def test_blocks_of_other_kinds_are_stepped_over(cells):
    others = b"".join(NG.block(kind, bytes(20)) for kind in (4, 9, 10, 0xBAD, 0x40000BAD, 0x80000001))
    assert cells(START + others + NG.packet(FRAMES[1]) + others, "frame.number bth.psn") == [["1", "1"]]


def _packet_after_drops(count):
    return NG.packet(FRAMES[0], options={1: b"a comment", EPB_DROPS: NG.pack("Q", count)})


@pytest.mark.parametrize(
    ("blocks", "dropped"),
    [
        ([NG.packet(FRAMES[0])], None),
        ([NG.statistics({FILTER_ACCEPTED: 9})], None),
        ([NG.statistics({IF_DROPS: 2**64 - 1})], None),
        ([NG.statistics({IF_DROPS: 0})], 0),
        ([NG.statistics({IF_DROPS: 3, OS_DROPS: 4})], 7),
        ([NG.statistics({IF_DROPS: 3}), NG.statistics({IF_DROPS: 5})], 5),  # each counts from the start
        ([NG.interface(), NG.statistics({IF_DROPS: 3}), NG.statistics({IF_DROPS: 5}, 1)], 8),
        ([NG.statistics({IF_DROPS: 3}), START, NG.statistics({IF_DROPS: 5})], 8),
        ([_packet_after_drops(2), _packet_after_drops(3)], 5),
        ([_packet_after_drops(2), NG.statistics({IF_DROPS: 2})], 2),
        ([NG.obsolete_packet(FRAMES[0], drops=6), NG.obsolete_packet(FRAMES[0])], 6),
        ([NG.interface(1, {NAME: b"mlx5_0"}), NG.statistics({IF_DROPS: 0}, 1)], None),  # libpcap's constant zero
    ],
)
def test_drop_counts(tmp_path, blocks, dropped):
    (tmp_path / "input").write_bytes(START + b"".join(blocks))
    source = FileSource([tmp_path / "input"])
    list(source.batches())
    assert source.dropped() == dropped


def test_an_unknown_link_type_beside_a_known_one_is_only_a_warning(dump):
    ran = dump(START + NG.interface(105) + NG.packet(FRAMES[0], 0, 1) + NG.packet(FRAMES[1]), "-e", "bth.psn")
    assert (ran.status, ran.lines) == (0, ["", "1"])
    assert "cannot decode" in ran.err


def test_an_unknown_link_type_alone_is_refused(dump):
    ran = dump(NG.section() + NG.interface(105) + NG.packet(FRAMES[0]))
    assert ran.status == 2
    assert "link type 105" in ran.err


def _with_word(block, at, value):
    return block[:at] + NG.pack("I", value) + block[at + 4 :]


BLOCK = NG.packet(FRAMES[1])
DAMAGED = {
    "its length is 4,294,967,292 bytes": _with_word(BLOCK, 4, 2**32 - 4),
    "its length is 101 bytes": _with_word(BLOCK, 4, 101),
    "its length is 0 bytes": bytes(64),
    "the lengths at its two ends differ": _with_word(BLOCK, 4, 96),
    "1,000,000 bytes runs past the file's end": _with_word(BLOCK, 4, 10**6),
    "2,000,000 bytes runs past the file's end": _with_word(BLOCK, 4, 2 * 10**6) + BLOCK,
    "a length of 69 bytes": _with_word(BLOCK, 20, 69),
    "over the limit of 262,144": NG.packet(bytes(262_145)),
    "it names interface 1": NG.packet(FRAMES[1], interface=1),
    "it names interface 7": NG.statistics({}, 7),
    "version 2 is unknown": NG.section(major=2),
    "no byte-order mark": _with_word(NG.section(), 8, 0),
    "time resolution or offset is out of range": NG.interface(1, {RESOLUTION: b"\x14"}),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named_after_the_packets_before_it(dump, cause):
    before = START + NG.packet(FRAMES[0])
    ran = dump(before + DAMAGED[cause], "-e", "bth.psn")
    assert (ran.status, ran.out) == (2, "0\n")
    assert f"at byte {len(before) + 8 * ('mark' in cause)}: damaged pcapng" in ran.err
    assert cause in ran.err
