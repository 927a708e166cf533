"""Every number that tshark shows in a MAD, on real traffic and on random bytes under each attribute."""

import random
import subprocess
from collections import defaultdict
from functools import cache
from xml.etree import ElementTree

import pytest

import packets
from rdmascope.decode import catalog
from support import CONSTRUCTED, LAB, shared, tool, tshark

# Errors of tshark 4.0. test_attributes.py holds the right values.
KNOWN_ERRORS = {
    "smpdirected.smpstatus",  # includes the direction bit
    "smpdirected.d",  # always 0
    "multicastforwardingtable.portmask",  # stops after 16 of the 32
}


@cache
def integer_fields():
    listing = subprocess.run([tool("tshark"), "-G", "fields"], capture_output=True, text=True, check=True).stdout
    rows = [line.split("\t") for line in listing.splitlines() if line.startswith("F\t")]
    return {row[2] for row in rows if row[2].startswith("infiniband.") and row[3].startswith("FT_UINT")}


def shown_by_tshark(path):
    """For each packet, the values of each integer field."""
    for packet in ElementTree.fromstring(tshark(path, "-T", "pdml")):
        values = defaultdict(list)
        for field in packet.iter("field"):
            if field.get("name") in integer_fields():
                values[field.get("name").removeprefix("infiniband.")].append(int(field.get("show"), 0))
        yield values


def differences(cli, path):
    theirs = list(shown_by_tshark(path))
    names = sorted({name for values in theirs for name in values} - KNOWN_ERRORS)
    assert len(names) > 20
    assert [name for name in names if not catalog.find(name)] == []
    ours = cli("dump", path, *(word for name in names for word in ("-e", name))).lines
    return {
        (name, number): (cell, values[name])
        for number, (values, line) in enumerate(zip(theirs, ours, strict=True), 1)
        for name, cell in zip(names, line.split("\t"), strict=True)
        if name in values and cell != ",".join(map(str, values[name]))
    }


@pytest.mark.parametrize(
    "path", [*sorted(LAB.glob("ib_*.pcap")), CONSTRUCTED / "directed_route_times_out.pcap"], ids=lambda path: path.stem
)
def test_real_management_traffic(cli, path):
    assert differences(cli, path) == {}


def test_traffic_from_hardware(cli, tmp_path):
    mads = tmp_path / "mads.pcap"
    cli("dump", shared("captures/public/ib-wireshark-sample.pcap"), "-Y", "mad.mgmtclass != CM", "-w", mads)
    assert differences(cli, mads) == {}


def test_random_bytes_under_each_attribute(cli, tmp_path):
    noise = random.Random(4).randbytes
    smps = [0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1A, 0x1B, 0x20, 0x31]
    records = [
        0x01,
        0x03,
        0x11,
        0x12,
        0x13,
        0x14,
        0x15,
        0x16,
        0x17,
        0x18,
        0x20,
        0x30,
        0x31,
        0x33,
        0x35,
        0x36,
        0x38,
        0x39,
        0x3A,
        0xF3,
    ]
    traps = [64, 128, 129, 130, 131, 144, 145, 256, 257, 258, 259]
    mads = [packets.mad(0x01, 0x81, attribute, noise(232)) for attribute in smps]
    mads += [packets.mad(0x03, 0x81, attribute, bytes(12) + noise(220)) for attribute in records]
    mads += [packets.mad(0x04, 0x81, attribute, noise(232)) for attribute in (0x01, 0x12, 0x1D)]
    mads += [packets.mad(0x01, 0x05, 2, noise(40) + b"\x81\0\0\2" + trap.to_bytes(2) + noise(58)) for trap in traps]
    path = tmp_path / "noise.pcap"
    path.write_bytes(packets.pcap([packets.erf(packets.infiniband(mad)) for mad in mads], 197))
    assert differences(cli, path) == {}
