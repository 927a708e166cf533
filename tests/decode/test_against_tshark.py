"""Every link, transport and CM field that tshark also has, on all the real captures."""

import subprocess

import pytest

from rdmascope.decode import catalog
from rdmascope.layout import Kind
from support import LAB, shared, tool, tshark_fields

FAMILIES = "eth vlan sll ip ipv6 udp lrh grh bth deth reth atomiceth aeth atomicacketh immdt ieth invariant variant cm"
NAMES = [
    name
    for name, entry in catalog.FIELDS.items()
    if name.partition(".")[0] in FAMILIES.split()
    and entry.kind <= Kind.IPV6
    and not name.endswith(("localgid", "remotegid"))
] + [f"mad.{name}" for name in ("baseversion", "mgmtclass", "classversion", "method", "status", "classspecific")]
NAMES += ["mad.transactionid", "mad.attributeid", "mad.attributemodifier", "frame.len", "frame.cap_len"]
# tshark 4.0 takes these from the wrong bits; test_cm.py has their right values.
MISREAD = {f"cm.req.{path}_{name}" for path in ("prim", "alt") for name in ("flowlabel", "pktrate")}
MISREAD.add("ip.version")  # it finds one in a WRITE whose payload starts like an EtherType
# It leaves these out after some MADs, and after a payload that it calls malformed.
SOMETIMES_MISSING = {"invariant.crc", "variant.crc"}
# It takes source port 69 for TFTP. What TCP carries is not the subject here.
OPTIONS = [word for protocol in ("tftp", "tcp") for word in ("--disable-protocol", protocol)]


@pytest.fixture(scope="module")
def their_names():
    listed = subprocess.run([tool("tshark"), "-G", "fields"], capture_output=True, text=True, check=True).stdout
    known = {line.split("\t")[2] for line in listed.splitlines() if line.startswith("F")}
    pairs = {name: spelt for name in NAMES for spelt in (name, f"infiniband.{name}") if spelt in known}
    return {name: spelt for name, spelt in pairs.items() if name not in MISREAD}


def values(cell, kind):
    if kind > Kind.HEX:
        return cell.split(",")
    return [str(int({"True": "1", "False": "0"}.get(text, text), 0)) if text else "" for text in cell.split(",")]


@pytest.mark.parametrize("folder", ["lab", "public"])
def test_fields_equal_tsharks(cli, tmp_path, their_names, folder):
    paths = sorted((LAB if folder == "lab" else shared("captures/public")).glob("*.pcap"))
    subprocess.run([tool("mergecap"), "-a", "-w", tmp_path / "all.pcapng", *paths], check=True)
    theirs = tshark_fields(tmp_path / "all.pcapng", their_names.values(), *OPTIONS)
    (joined := tmp_path / "joined.pcap").write_bytes(b"".join(path.read_bytes() for path in paths))
    ours = [line.split("\t") for line in cli("dump", joined, *(f"-e{name}" for name in their_names)).lines]
    assert len(ours) == len(theirs)

    differences, compared = {}, set()
    for name, our_cells, their_cells in zip(
        their_names, zip(*ours, strict=True), zip(*theirs, strict=True), strict=True
    ):
        kind = catalog.FIELDS[name].kind
        for our_cell, their_cell in set(zip(our_cells, their_cells, strict=True)):
            if their_cell:
                compared.add(name)
            elif name in SOMETIMES_MISSING:
                continue
            if sorted(our_cell.split(",")) != sorted(values(their_cell, kind)):
                differences.setdefault(name, []).append((our_cell, their_cell))
    assert not differences, "\n".join(f"{name}: {sorted(pairs)[:4]}" for name, pairs in differences.items())
    assert len(compared) > 150
