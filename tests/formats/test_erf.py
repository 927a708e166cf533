"""ERF as a file and inside pcap, with the quirks of ibdump's and opapacketcapture's files."""

import struct

import pytest

import packets
from builders import erf_record, pcap_header, pcap_record, sample_packets
from rdmascope.files.source import FileSource
from support import tshark_fields

NATIVE, ROCE = sample_packets(packets.infiniband), sample_packets()
SECONDS = 1_700_000_000
TYPES = {21: NATIVE[1], 2: ROCE[1], 16: ROCE[1], 22: ROCE[1][14:]}
CHECKED = "bth.psn frame.len invariant.crc.status"


def in_pcap(*records, **options):
    return pcap_header(197) + b"".join(pcap_record(record, **options) for record in records)


@pytest.mark.parametrize("wrap", [lambda record: record, in_pcap], ids=["raw", "in pcap"])
@pytest.mark.parametrize("extensions", [0, 1, 3])
@pytest.mark.parametrize(("kind", "raw"), TYPES.items(), ids=TYPES)
def test_types_with_extension_headers_and_padding(cells, wrap, extensions, kind, raw):
    assert cells(wrap(erf_record(raw, kind, extensions=extensions, pad=6)), CHECKED) == [["1", str(len(raw)), "1"]]


def test_a_raw_file_reads_as_in_tshark(cells, tmp_path):
    fractions = (0, 1, 0x12345678, 0xFFFFFFFF)
    records = [
        erf_record(raw, 21, (SECONDS + at << 32) + fractions[at], extensions=at % 2, pad=-len(raw) % 8)
        for at, raw in enumerate(NATIVE)
    ]
    fields = "frame.time_epoch frame.len infiniband.bth.psn infiniband.lrh.slid"
    assert cells(b"".join(records), fields) == tshark_fields(tmp_path / "input", fields.split())


def test_padding_records_are_not_packets(cells):
    padding = erf_record(bytes(48), 48, 0, wlen=0)
    assert cells(padding + erf_record(NATIVE[0]) + padding + erf_record(NATIVE[1]), "bth.psn") == [["0"], ["1"]]


def test_a_fixed_length_record_snaps_or_pads_its_packet(cells):
    records = (erf_record(raw[:32].ljust(32), flags=0, wlen=len(raw)) for raw in NATIVE[:2])
    assert cells(b"".join(records), "frame.cap_len frame.len") == [["26", "26"], ["32", "34"]]


def test_the_ports_three_bits_are_the_interface(cells):
    raw = erf_record(NATIVE[0], flags=0x07) + erf_record(NATIVE[0], flags=0x45)
    assert cells(raw, "frame.interface_id") == [["3"], ["5"]]


@pytest.mark.parametrize(("kind", "lost", "dropped"), [(21, 0, None), (21, 3, 6), (2, 3, 6), (11, 3, None)])
def test_loss_counters_add_up_but_zero_and_colours_tell_nothing(tmp_path, kind, lost, dropped):
    (tmp_path / "input").write_bytes(2 * erf_record((NATIVE if kind == 21 else ROCE)[0], kind, lost=lost))
    source = FileSource([tmp_path / "input"])
    list(source.batches())
    assert source.dropped() == dropped


@pytest.mark.parametrize("rlen", [8, 60_000])
def test_a_damaged_length_in_a_raw_file_is_named(dump, rlen):
    ran = dump(2 * erf_record(NATIVE[0]) + erf_record(NATIVE[1], rlen=rlen), "--count")
    assert (ran.status, ran.out) == (2, "2\n")
    assert "at byte 84: damaged ERF record" in ran.err


def test_inside_pcap_the_record_length_is_not_trusted(cells):
    assert cells(in_pcap(erf_record(NATIVE[1], rlen=56)), CHECKED) == [["1", "34", "1"]]


def test_ibdumps_time_is_the_pcap_one_as_its_erf_time_overshoots(cells):
    raw = in_pcap(erf_record(NATIVE[0], stamp=(SECONDS << 32) + 500_000 * 4295), fraction=500_000)
    assert cells(raw, "frame.time_epoch") == [["1700000000.500000000"]]


def test_a_big_endian_ibdump_writes_a_big_endian_time(cells):
    record = struct.pack(">II", SECONDS, 1 << 31) + erf_record(NATIVE[0])[8:]
    raw = pcap_header(197, ">") + pcap_record(record, SECONDS, 500_000, ">")
    assert cells(raw, "frame.time_epoch") == [["1700000000.500000000"]]


def test_ethernet_that_ibdump_labels_as_infiniband(dump):
    ran = dump(in_pcap(erf_record(ROCE[1], 21)), "-e", "ip.src", "-e", "bth.psn")
    assert (ran.status, ran.out) == (0, "192.0.2.1\t1\n")
    assert "ibdump --erf 1" in ran.err


@pytest.mark.parametrize(("stored", "length"), [(NATIVE[0], 42), (NATIVE[3], 26)], ids=["longer", "shorter"])
def test_a_slipped_ibdump_slot_is_told_and_not_blamed_on_the_wire(dump, stored, length):
    ran = dump(in_pcap(erf_record(stored[:length].ljust(length))))
    assert "slips a slot" in ran.err
    assert (ran.status, "[" in ran.out) == (0, False)


OMNI_PATH = b"\1\2" + bytes(14) + NATIVE[1][:-2]


def test_opapacketcapture_swaps_pcaps_time_fields(cells):
    record = pcap_record(erf_record(OMNI_PATH, 28, SECONDS << 32 | 1 << 30), 250_000_000, SECONDS)
    raw = pcap_header(197, magic=0xA1B23C4D) + record
    assert cells(raw, "frame.time_epoch opa.bth.psn") == [["1700000000.250000000", "1"]]


def test_old_opapacketcapture_has_its_own_type_length_and_time_unit(dump):
    record = erf_record(OMNI_PATH, 26, SECONDS << 32 | 250_000_000, rlen=len(OMNI_PATH))
    ran = dump(in_pcap(record, seconds=250_000_000, fraction=SECONDS), "-e", "frame.time_epoch", "-e", "opa.bth.psn")
    assert (ran.status, ran.out) == (0, "1700000000.250000000\t1\n")
    assert "old opapacketcapture" in ran.err
