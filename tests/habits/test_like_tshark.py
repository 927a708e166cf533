"""What a user of tshark types gives what tshark gives."""

import json
import subprocess
import time

import pytest

from analysed import report_of
from rdmascope.decode import catalog
from rdmascope.layout import Kind
from rdmascope.present.tshark import hex_digits
from support import CAPTURES, CONSTRUCTED, LAB, tool, tshark

LOSS = LAB / "write_loss.a.pcap"
HEADERS = ("frame.number", "frame.time_", "frame.len", "eth.src", "vlan.", "ip.", "ipv6.", "udp.", "macc.opcode")
TRANSPORT = (
    "lrh.",
    "bth.",
    "reth.",
    "aeth.",
    "deth.",
    "atomiceth.",
    "mad.m",
    "mad.t",
    "mad.attr",
    "cm.re",
    "nodeinfo.",
)
# Wireshark 4.0 reads the first two from the wrong bits of a REQ, and gives its GIDs other types.
WIRESHARK_DIFFERS = ("_flowlabel", "_pktrate", "_localgid", "_remotegid")


@pytest.fixture(scope="module")
def wiresharks_fields():
    listed = subprocess.run([tool("tshark"), "-G", "fields"], capture_output=True, text=True, check=True).stdout
    return {row[2]: row for row in (line.split("\t") for line in listed.splitlines()) if row[0] == "F"}


def test_the_table_of_hexadecimal_fields_is_wiresharks(wiresharks_fields):
    wrong = {}
    for name, (_, _, _, kind, _, base, *_) in wiresharks_fields.items():
        entry = catalog.find(name)
        if entry and entry.kind <= Kind.HEX and kind.startswith("FT_UINT") and name.islower():
            digits = int(kind[7:]) // 4 if base.startswith("BASE_HEX") else 0
            wrong |= {name: digits} if hex_digits(entry) != digits else {}
    assert wrong == {}, "run scripts/tshark_hex.py"


@pytest.mark.parametrize("capture", ["rping_v6", "ucmatose_vlan51_pcp", "atomic_bw"])
def test_fields_are_printed_alike(cli, wiresharks_fields, capture):
    names = [name for name in catalog.FIELDS if name.startswith(HEADERS)]
    names += [f"infiniband.{name}" for name in catalog.FIELDS if name.startswith(TRANSPORT)]
    names = [name for name in names if name in wiresharks_fields and catalog.resolve(name).kind != Kind.BYTES]
    names = [name for name in names if not name.endswith(WIRESHARK_DIFFERS)]
    words = ["-Y", "infiniband", "-T", "fields", *(f"-e{name}" for name in names)]
    ours, theirs = cli("dump", "-n", "-r", LAB / f"{capture}.pcap", *words).out, tshark(LAB / f"{capture}.pcap", *words)
    cells = zip(*([line.split("\t") for line in text.splitlines()] for text in (ours, theirs)), strict=True)
    differing = {name: (a, b) for rows in cells for name, a, b in zip(names, *rows, strict=True) if a != b}
    assert differing == {} and len(names) > 100


@pytest.mark.parametrize(
    "options",
    [
        "header=y separator=, quote=d",
        "header=y separator=/s aggregator=; quote=s bom=y",
        "occurrence=f header=n quote=n",
        "occurrence=l separator=| aggregator=/s",
    ],
)
def test_print_options(cli, options):
    fields = ("frame.number", "ip.addr", "udp.port", "infiniband.bth.destqp", "infiniband.reth.va", "frame.time_epoch")
    words = ["-Tfields", *(f"-e{name}" for name in fields), *(f"-E{option}" for option in options.split())]
    assert cli("dump", "-nr", LOSS, *words).out == tshark(LOSS, *words)


@pytest.fixture
def zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("clock", ["r", "e", "d", "dd", "a", "ad", "adoy", "u", "ud", "udoy"])
def test_times_are_tsharks(cli, zone, clock, monkeypatch):
    monkeypatch.setattr("rdmascope.cli.dump.CHUNK_BYTES", 16384)
    path, words = CONSTRUCTED / "congestion_answered.pcap", ("-t", clock, "-Y", "infiniband.bth.opcode == 17")
    theirs = tshark(path, *words, "-o", 'gui.column.format:"No","%m","Time","%t"').splitlines()
    ours = cli("dump", "-r", path, *words).lines
    assert len(ours) > 3
    for one, other in zip(ours, theirs, strict=True):
        assert " ".join(one.split()).startswith(" ".join(other.split()))  # ours always have nine decimals


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-T fields", "needs -e"),
        ("-T text -e ip.src", "does not go with -e"),
        ("-e ip.src -E header=y", "needs -T fields"),
        ("-T fields -e ip.src -E quote=x", "quote takes d, s, n"),
        ("-T fields -e ip.src -E colour=y", "none of bom"),
        ("-T fields -e ip.src --format csv", "does not go with --format"),
    ],
)
def test_a_mistake_is_named(cli, words, cause):
    ran = cli("dump", LOSS, *words.split())
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


def filters_of(path):
    """Without those for which Wireshark has no fields."""
    report = report_of(path)
    rows = [row for row in report.connections[:4] if "16" not in row.fabric]
    return sorted({found.filter for found in (*report.findings, *rows)} - {"", "opa.snc.rhf.errors != 0"})


def test_wireshark_accepts_the_filter_of_every_finding_and_connection():
    filters = sorted({text for path in CAPTURES.glob("*/*.pcap") for text in filters_of(path)})
    requests = "".join(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": "check", "params": {"filter": text}}) + "\n"
        for number, text in enumerate(filters, 1)
    )
    printed = subprocess.run([tool("sharkd"), "-"], input=requests, capture_output=True, text=True, check=True).stdout
    replies = zip(filters, map(json.loads, printed.splitlines()), strict=True)
    assert [text for text, reply in replies if "result" not in reply] == [] and len(filters) > 200


@pytest.mark.parametrize(
    "path",
    [LOSS, LAB / "rping_v6.pcap", LAB / "udaddy.pcap"]
    + [CONSTRUCTED / f"{name}.pcap" for name in ("roce_v1_unanswered", "pause_storm", "omni_path_9b_and_16b")],
    ids=lambda path: path.name,
)
def test_those_filters_select_the_same_frames_in_tshark(cli, path):
    words = ("-Y", " or ".join(f"({text})" for text in filters_of(path) if "frame." not in text), "-Tfields")
    ours = cli("dump", "-r", path, *words, "-eframe.number").out
    assert ours and ours == tshark(path, *words, "-eframe.number")
