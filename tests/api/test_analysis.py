import json
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import packets as p
import rdmascope
from support import LAB, ROOT, tshark_fields

LOSS = LAB / "write_loss.b.pcap"


def plain(table):
    """Rows with times as integers, as JSON has them."""
    columns = [column.cast(pa.int64()) if pa.types.is_temporal(column.type) else column for column in table.columns]
    return pa.table(columns, table.column_names).to_pylist()


def test_a_report_is_the_commands(cli):
    report = rdmascope.open(LOSS).analyze()
    assert report.to_dict() == cli("analyze", LOSS, "--json").json
    naks = tshark_fields(LOSS, ["frame.number"], "-Y", "infiniband.aeth.syndrome.opcode == 3")
    assert report.totals["naks"] == report.connections[0].naks == len(naks) > 0
    assert report.findings[0].code == "packet-loss" and "packet loss" in repr(report)


def test_arguments_are_the_commands_options(cli):
    report = rdmascope.open(LOSS).analyze(expect_dscp=26, link_speed="100G", thresholds={"mad-unanswered.wait": "2s"})
    options = ["--expect-dscp", "26", "--link-speed", "100G", "--set", "mad-unanswered.wait=2s"]
    assert report.to_dict() == cli("analyze", LOSS, "--json", *options).json != rdmascope.open(LOSS).analyze().to_dict()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"expect_pcp": 8}, "from 0 to 7"),
        ({"expect_dscp": "26"}, "whole number"),
        ({"link_speed": 0}, "link_speed"),
        ({"link_speed": "fast"}, "100G"),
        ({"thresholds": {"mad-unanswered.wiat": 1}}, "try mad-unanswered.wait"),
        ({"pairs": "absent.txt"}, "No such file"),
    ],
)
def test_a_bad_argument_names_its_cause(arguments, cause):
    with pytest.raises(rdmascope.RdmascopeError, match=cause):
        rdmascope.open(LOSS).analyze(**arguments)


def test_damage_keeps_the_results_so_far(tmp_path):
    (tmp_path / "a").write_bytes((LAB / "nvme_of.pcap").read_bytes() + b"\xff" * 40)
    whole, damaged = rdmascope.open(LAB / "nvme_of.pcap"), rdmascope.open(tmp_path / "a")
    with pytest.raises(rdmascope.PartialReadError, match="damaged record") as raised:
        damaged.analyze()
    assert raised.value.partial.totals == whole.analyze().totals
    with pytest.raises(rdmascope.PartialReadError, match="damaged record") as raised:
        damaged.calls_table()
    assert raised.value.partial == whole.calls_table()


def test_tables_hold_every_key_of_the_json():
    report = rdmascope.open(LOSS).analyze()
    (connection,), (row,) = report.to_dict()["connections"], plain(report.connections_table().drop(["directions"]))
    ends = connection.pop("ends")
    assert ends == [{key: row.pop(f"{key}_{side}") for key in ends[0]} for side in "ab"]
    direction = report.connections_table().schema.field("directions").type.value_type
    assert {member.name for member in direction} == set(connection.pop("directions")[0])
    assert row == connection
    findings = [row | {"details": json.loads(row["details"])} for row in plain(report.findings_table())]
    assert findings == report.to_dict()["findings"]


@pytest.mark.parametrize("name", ["nvme_of", "nfs_rdma", "rping_v4"])
def test_calls_are_the_commands(cli, name):
    table = rdmascope.open(LAB / f"{name}.pcap").calls_table()
    assert plain(table) == cli("calls", LAB / f"{name}.pcap", "--json").json["calls"]
    assert len(pl.from_arrow(table)) == len(table.to_pandas()) == len(table)


def test_findings_join_connections():
    report = rdmascope.open(LOSS).analyze()
    database = duckdb.connect()
    database.register("findings", report.findings_table())
    database.register("connections", report.connections_table())
    query = "select naks from findings join connections on connection = id where code = 'packet-loss'"
    assert database.sql(query).fetchall() == [(report.totals["naks"],)]
    assert str(report.connections_table().to_pandas()["qpn_a"].dtype) == "UInt32"
    assert pl.from_arrow(report.connections_table())["start_ns"].dtype == pl.Datetime("ns", "UTC")


def test_decode_as(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap([p.roce(p.bth(p.SEND_ONLY, 360, 0, payload=bytes(64)))]))
    assert not list(rdmascope.open(tmp_path / "a").packets("rdma.protocol == nvme"))
    assert list(rdmascope.open(tmp_path / "a", decode_as=["360=nvme"]).packets("rdma.protocol == nvme"))


def test_the_package_declares_its_types():
    assert Path(rdmascope.__file__).with_name("py.typed").exists()


def test_the_stored_export_opens_and_is_what_we_write_today():
    """Version 0.1.0 wrote it from ethernet.pcap beside it. Never write it anew."""
    stored = pq.read_table(ROOT / "tests/stored/ethernet.parquet")
    assert [(row["frame.time_epoch"], row["frame.len"], row["bth.psn"]) for row in plain(stored)] == [
        (p.START_NS + 250_000_001 * psn, length, psn) for psn, length in enumerate([58, 66, 70, 74])
    ]
    assert stored.equals(rdmascope.open(ROOT / "tests/stored/ethernet.pcap").to_arrow(stored.column_names))
