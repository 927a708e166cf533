"""The options of `dump`, and `fields`."""

import csv
import io
import ipaddress
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packets as p
from builders import varied_frames
from rdmascope.decode import catalog
from support import LAB

VARIED = p.pcap(varied_frames())
TAGGED = p.pcap([varied_frames()[12], varied_frames()[-1]], step_ns=1)
FIELDS = [f"-e{name}" for name in ("frame.time_epoch", "eth.src", "ip.src", "vlan.id", "reth.r_key", "reth")]
RETH = p.reth(8).hex()


def test_tsv_has_no_heading_and_empty_cells_for_nulls(dump):
    assert dump(TAGGED, *FIELDS).lines == [
        f"1700000000.000000000\t02:00:00:00:02:02\t192.0.2.2\t7,51\t4660\t{RETH}",
        "1700000000.000000001\t02:00:00:00:02:01\t\t\t\t",
    ]


def test_csv_has_a_heading_and_quotes_arrays(dump):
    heading, first, second = csv.reader(io.StringIO(dump(TAGGED, *FIELDS, "--format", "csv").out))
    assert heading == [option[2:] for option in FIELDS]
    assert (first[3:], second[3:]) == (["7,51", "4660", RETH], ["", "", ""])


def test_json_lines_have_numbers_lists_and_nulls(dump):
    first, second = (list(json.loads(line).values()) for line in dump(TAGGED, *FIELDS, "--format", "jsonl").lines)
    assert (first[2:], second[2:]) == (["192.0.2.2", [7, 51], 4660, RETH], [None] * 4)


@given(
    groups=st.lists(st.sampled_from([0, 0, 0, 1, 0xAB, 0xFFFF]), min_size=8, max_size=8), va=st.integers(0, 2**64 - 1)
)
def test_any_address_and_number_is_written_as_python_writes_it(cells, groups, va):
    address = ipaddress.IPv6Address(":".join(f"{group:x}" for group in groups))
    raw = p.roce(p.bth(p.READ_REQUEST, 2, 2, p.reth(0, va)), str(address), "::1")
    text = f"::ffff:{address.ipv4_mapped}" if address.ipv4_mapped else str(address)
    assert cells(p.pcap([raw]), "ipv6.src reth.va") == [[text, str(va)]]


def test_the_limit_counts_matches(dump):
    assert dump(VARIED, "-Y", "aeth", "-c", 2, "-e", "frame.number").lines == ["4", "5"]
    assert dump(VARIED, "-Y", "aeth", "-c", 2, "--count").lines == ["2"]


def test_the_tree_names_fields_as_filters_do_and_the_bytes_follow(dump):
    lines = [line.strip() for line in dump(VARIED, "-Y", "frame.number == 6", "-V", "-x").lines]
    assert {"bth.opcode: RC_ACKNOWLEDGE (17)", "aeth.syndrome.timer: 640 us (12)", "ip.dst: 10.5.0.9"} <= set(lines)
    assert bytes.fromhex("".join(line[6:53] for line in lines if line.startswith("00"))) == varied_frames()[5]


def test_every_field_can_be_exported(cli):
    ran = cli("dump", LAB / "rping_v6.pcap", "-c", 3, "--format", "jsonl", *(f"-e{name}" for name in catalog.FIELDS))
    assert [list(json.loads(line)) for line in ran.lines] == [list(catalog.FIELDS)] * 3


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["-e", "bth.pns"], "the nearest are bth.psn"),
        (["-e", "bth.psn", "-V"], "does not go with"),
        (["--format", "csv"], "--format needs fields"),
        (["-c", "0"], "below 1"),
        (["--roce-port", "70000"], "over 65535"),
    ],
)
def test_bad_usage(dump, args, cause):
    ran = dump(VARIED, *args)
    assert (ran.status, ran.out, cause in ran.err) == (2, "", True)


def test_fields_lists_every_name_once(cli):
    assert [line.split()[0] for line in cli("fields").lines] == sorted(catalog.FIELDS)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("Infiniband.AETH", "aeth.msn"),
        ("cm.*.startpsn", "cm.rep.startpsn"),
        ("solicited", "bth.se"),
        ("opa.bth.psn", "bth.psn"),
        ("bth.opcode", "RC_SEND_ONLY"),
    ],
)
def test_fields_finds_by_name_glob_or_meaning(cli, pattern, name):
    assert name in cli("fields", pattern).out.split()


def test_fields_offers_the_nearest_names(cli):
    ran = cli("fields", "bth.destpq")
    assert (ran.status, "bth.destqp" in ran.err) == (2, True)
