import io
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import packets as p
import rdmascope
from rdmascope.decode import catalog
from support import CONSTRUCTED, LAB, run, tshark_fields

VA = 0xFFFF_88C2_423A_3001  # no float holds it
FIELDS = ["frame.time_epoch", "frame.time_relative", "bth.psn", "reth.va", "ip.src", "ipv6.src", "vlan.id", "payload"]
OPTIONS = [word for name in FIELDS for word in ("-e", name)]
MIXED = [
    (1, p.roce(p.bth(p.WRITE_ONLY, 17, 0xFFFFFF, p.reth(3, va=VA), b"abc"), vlan=51)),
    (124, p.roce(p.bth(p.ACKNOWLEDGE, 18, 7, p.aeth()), "2001:db8::1", "2001:db8::2")),
]


@pytest.fixture
def mixed(tmp_path):
    (tmp_path / "mixed.pcap").write_bytes(p.pcap(MIXED))
    return tmp_path / "mixed.pcap"


@pytest.fixture(params=["arrow", "parquet"])
def exported(request, mixed, cli):
    if request.param == "arrow":
        return rdmascope.open(mixed).to_arrow(FIELDS)
    assert cli("dump", mixed, *OPTIONS, "--format", "parquet", "-w", mixed.with_name("out")).status == 0
    return str(mixed.with_name("out"))


def test_types_and_nulls(exported):
    table = pq.read_table(exported) if isinstance(exported, str) else exported
    times = [pa.timestamp("ns", "UTC"), pa.duration("ns")]
    others = [pa.uint32(), pa.uint64(), pa.string(), pa.string(), pa.list_(pa.uint16()), pa.binary()]
    assert table.schema.types == times + others
    assert table[0].cast(pa.int64()).to_pylist() == [p.START_NS + 1, p.START_NS + 124]
    assert table[1].cast(pa.int64()).to_pylist() == [0, 123]
    assert [list(row.values()) for row in table.select(FIELDS[2:]).to_pylist()] == [
        [0xFFFFFF, VA, p.A, None, [51], b"abc"],
        [7, None, None, "2001:db8::1", None, None],
    ]


def test_pandas_keeps_64_bits_beside_a_null(exported):
    frame = pd.read_parquet(exported) if isinstance(exported, str) else exported.to_pandas()
    assert frame["reth.va"].dtype == "UInt64"
    assert frame["reth.va"].tolist() == [VA, pd.NA]
    assert frame["frame.time_epoch"][1] == pd.Timestamp(p.START_NS + 124, tz="UTC")
    assert frame["ip.src"][0] == p.A


def test_polars(exported):
    frame = pl.read_parquet(exported) if isinstance(exported, str) else pl.DataFrame(exported)
    assert frame["reth.va"].to_list() == [VA, None]
    assert frame["frame.time_epoch"].dt.epoch("ns").to_list() == [p.START_NS + 1, p.START_NS + 124]


def test_duckdb(exported):
    table = duckdb.read_parquet(exported) if isinstance(exported, str) else duckdb.from_arrow(exported)
    rows = table.select('"reth.va", "vlan.id", epoch_ns("frame.time_epoch")').fetchall()
    assert rows == [(VA, [51], p.START_NS + 1), (None, None, p.START_NS + 124)]


def test_columns_equal_tsharks():
    path, fields = LAB / "nvme_of.pcap", ["frame.len", "eth.src", "ip.dst", "infiniband.bth.psn", "infiniband.aeth.msn"]
    rows = rdmascope.open(path).to_arrow(fields).to_pylist()
    assert [["" if cell is None else str(cell) for cell in row.values()] for row in rows] == tshark_fields(path, fields)


@pytest.mark.parametrize(
    "path", [LAB / "ib_smpquery.pcap", LAB / "rping_v6.pcap", CONSTRUCTED / "omni_path_9b_and_16b.pcap"]
)
def test_every_field_is_a_valid_column_that_agrees_with_the_packets(path):
    names = [name for name in catalog.FIELDS if catalog.FIELDS[name].kind.name != "TIME"]
    table = rdmascope.open(path).to_arrow(names)
    table.validate(full=True)
    packets = list(rdmascope.open(path).packets())
    for row in range(0, len(packets), 7):
        assert table.slice(row, 1).to_pylist() == [{name: packets[row][name] for name in names}]


def test_no_match_keeps_the_schema(mixed):
    table = rdmascope.open(mixed).to_arrow(FIELDS, filter="bth.psn == 99")
    assert (len(table), table.schema) == (0, rdmascope.open(mixed).to_arrow(FIELDS).schema)


def test_batches_stream_a_large_file(tmp_path):
    (tmp_path / "a").write_bytes(p.pcap(p.roce(p.bth(p.SEND_ONLY, 9, psn, payload=bytes(4096))) for psn in range(3000)))
    capture = rdmascope.open(tmp_path / "a")
    sizes = [len(batch) for batch in capture.batches(["bth.psn"])]
    assert sum(sizes) == 3000 and len(sizes) > 2
    reader = capture.batches(["bth.psn"], filter="bth.psn < 1000")
    assert duckdb.from_arrow(reader).sum('"bth.psn"').fetchall() == [(sum(range(1000)),)]


def test_parquet_goes_down_a_pipe(mixed):
    done = run("dump", mixed, "-e", "bth.psn", "-c", "1", "--format", "parquet")
    assert pq.read_table(io.BytesIO(done.stdout)).to_pydict() == {"bth.psn": [0xFFFFFF]}


def test_parquet_holds_the_rows_before_damage(mixed, cli, tmp_path):
    mixed.write_bytes(p.pcap(MIXED) + b"\xff" * 40)
    ran = cli("dump", mixed, "-e", "bth.psn", "-w", tmp_path / "out.parquet")
    assert ran.status == 2 and "damaged record" in ran.err
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"bth.psn": [0xFFFFFF, 7]}


def test_the_outputs_name_chooses_the_format(mixed, cli, tmp_path):
    assert cli("dump", mixed, "-e", "bth.psn", "-w", tmp_path / "out.csv").status == 0
    assert (tmp_path / "out.csv").read_text() == "bth.psn\n16777215\n7\n"
    assert "not a capture" in cli("dump", mixed, "-e", "bth.psn", "-w", tmp_path / "out.pcap").err


def test_an_export_spares_its_input_and_an_existing_output(mixed, cli, tmp_path):
    source, out = mixed.rename(tmp_path / "in"), tmp_path / "out.parquet"
    assert "is the input" in cli("dump", source, "-e", "bth.psn", "-w", source).err
    out.write_text("earlier")
    assert cli("dump", tmp_path / "absent", "-e", "bth.psn", "-w", out).status == 2
    assert (source.read_bytes(), out.read_text()) == (p.pcap(MIXED), "earlier")


@pytest.mark.parametrize(
    ("call", "status", "opening"),
    [
        ("sys.exit(main(['dump', path, '-e', 'bth.psn', '--format', 'parquet']))", 2, "rdmascope: "),
        ("rdmascope.open(path).to_arrow(['bth.psn'])", 1, "Traceback"),
    ],
)
def test_a_missing_pyarrow_names_its_install_command(mixed, call, status, opening):
    code = "import sys, rdmascope; from rdmascope.cli import main; sys.modules['pyarrow'] = None; path = sys.argv[1]; "
    done = subprocess.run([sys.executable, "-c", code + call, mixed], capture_output=True, text=True)
    assert done.returncode == status
    assert done.stderr.startswith(opening) and done.stderr.endswith("run: pip install pyarrow\n")
