"""What must hold for every capture of the project, and for other people's where they are at hand."""

import ipaddress
import re

import numpy as np
import pytest

import builders
import packets as p
from rdmascope.anonymize.anonymizer import Anonymizer
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.anonymize.run import anonymize
from rdmascope.batch import Batch
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import with_samples
from rdmascope.files.destination import Destination
from rdmascope.files.source import FileSource
from rdmascope.files.writer import CaptureWriter
from rdmascope.layout import Is, Kind
from rdmascope.reading import Decoding, decode
from support import CAPTURES, SHARED, tshark_fields

KEY = b"a key for the tests"
OURS = sorted(CAPTURES.rglob("*.pcap*"))
OTHERS = [
    path
    for name in ("public/i", "adapters/", "iwarp-public/")
    for path in sorted(SHARED.glob(f"captures/{name}*.pcap*"))
]
ADDRESSES = [
    entry
    for entry in catalog.FIELDS.values()
    if (entry.kind in (Kind.MAC, Kind.IPV4, Kind.IPV6) or entry.name.endswith("guid")) and entry.sources
]
# Those that mean the same on every network.
WELL_KNOWN = re.compile(
    rb"\0*|\xff*|\x7f\0\0\x01|\0{10}\xff\xff\0{4}|\xfe\x80\0*|\x01\x80\xc2\0\0.|\xff.\x40\x1b..\0{6}\xff{4}", re.S
)
TEXT = re.compile(rb"[A-Za-z][a-z]{3}[A-Za-z0-9 ._/-]{2,}")


def addresses_in(decoded):
    """But not those of a query or an empty table, which hold whatever was in the sender's buffer."""
    asks = decoded.meets(Is("mad.method", [0x01, 0x12])) & ~decoded.meets(Is("mad.mgmtclass", [7]))
    asks |= decoded.meets(Is("mad.method", [0x92])) & decoded.meets(Is("sa.attributeoffset", [0]))
    for entry in ADDRESSES:
        column = decoded.column(entry)
        filled = column.valid & ~(asks if column.rows is None else asks[column.rows])
        values = np.unique(column.values[filled]).tolist()
        if entry.kind == Kind.IPV6:
            yield from (decoded.batch.data[at : at + 16].tobytes() for at in values)
        else:
            yield from (value.to_bytes(entry.bits // 8) for value in values)


def copies(path):
    return list(Anonymizer(Pseudonyms(KEY)).copies(decode(FileSource([path]).batches(), Decoding())))


@pytest.mark.parametrize("path", OURS + OTHERS, ids=lambda path: path.name)
def test_no_address_name_or_payload_is_left_and_the_findings_are_the_same(path, tmp_path):
    outcome = anonymize(FileSource([path]), Decoding(), Pseudonyms(KEY), Destination(tmp_path / "out.pcapng"))
    assert set(outcome.changed) <= {"capture-file-quirk"}  # the copy is a sound file
    written = (tmp_path / "out.pcapng").read_bytes()
    for decoded, copy in copies(path):
        secrets = {raw for raw in addresses_in(with_samples(decoded)) if not WELL_KNOWN.fullmatch(raw)}
        secrets |= {raw[8:] for raw in secrets if len(raw) == 16 and raw[0] != 0xFF and len(set(raw[8:])) > 4}
        secrets |= {raw[::-1] for raw in secrets if len(set(raw)) > 3} | {raw.hex().encode() for raw in secrets}
        assert [raw.hex() for raw in secrets if len(set(raw)) > 2 and raw in written] == []
        texts = set(TEXT.findall(re.sub(rb"MPA ID Re[qp] Frame", b"", copy.data.tobytes())))
        original = decoded.batch.data.tobytes()
        assert [text for text in texts if text in original and text.strip(b"0123456789abcdef")] == []

        layers, plain = decoded.layers, decoded.layers["mad"] < 0
        if decoded.upper:
            plain &= (decoded.upper.rows["part"] == 0) & (decoded.upper.rows["service"] != 2)  # RPC's long calls
        rows = np.flatnonzero(plain & (layers["bth"] >= 0) & (layers["payload"] >= 0))
        starts, ends = (copy.frames["offset"][rows] + layers[name][rows] for name in ("payload", "limit"))
        filled = np.concatenate([[0], np.cumsum(copy.data != 0)])
        assert (filled[ends] == filled[np.minimum(starts, ends)]).all()

        again = Decoded(copy)
        assert (again.layers == Decoded(decoded.batch).layers).all()
        assert (again.icrc == decoded.icrc).all() and (again.vcrc == decoded.vcrc).all()


def test_tshark_finds_no_old_address_and_each_checksum_as_it_was(tmp_path):
    pairs = [(decoded.batch, copy) for path in OURS if ".b." not in path.name for decoded, copy in copies(path)[:1]]
    odd = Decoded(Batch.of(list(builders.varied_frames()), time_ns=p.START_NS))
    pairs.append((odd.batch, Anonymizer(Pseudonyms(KEY)).copy(odd)))
    for side, name in enumerate("ab"):
        with CaptureWriter(Destination(tmp_path / f"{name}.pcapng")) as writer:
            for pair in pairs:
                writer.write(pair[side].take(np.arange(min(len(pair[side]), 100 if pair is pairs[-1] else 25))))
    checks = [f"{name}.checksum.status" for name in ("ip", "udp", "tcp")]
    kept = ["frame.time_epoch", "frame.len", "frame.cap_len", "vlan.id", "infiniband.bth.psn", *checks]
    named = ["ip.addr", "ipv6.addr", "eth.src", "arp.src.proto_ipv4", "infiniband.grh.sgid"]
    named += ["infiniband.nodeinfo.nodeguid", "infiniband.nodedescription.nodestring", "infiniband.cm.req.localcaguid"]
    options = [word for name in ("ip", "udp", "tcp") for word in ("-o", f"{name}.check_checksum:TRUE")]
    before, after = (tshark_fields(tmp_path / f"{name}.pcapng", kept + named, *options) for name in "ab")
    # A checksum of bytes that were not captured becomes zero, which in UDP means that there is none.
    whole = [at for at, row in enumerate(before) if row[1] == row[2]]
    assert [after[at][: len(kept)] for at in whole] == [before[at][: len(kept)] for at in whole]
    old, new = (
        {one for row in rows for cell in row[len(kept) :] for one in cell.split(",")} for rows in (before, after)
    )
    assert len(old) > 100 and len(new) > 100
    assert old & new <= {"", "::", "0.0.0.0", "00:00:00:00:00:00", "0x0000000000000000"}


@pytest.mark.parametrize("seed", range(4))
def test_a_packet_cut_anywhere_or_damaged_keeps_no_address(seed):
    rng, hosts = np.random.default_rng(seed), {"src": "203.0.113.77", "dst": "198.51.100.93"}
    frame = p.roce(p.bth(p.WRITE_ONLY, 9, 1, p.reth(16), b"top secret words"), **hosts)
    erspan = builders.gre(0x88BE, bytes(4) + b"\x10" + bytes(7) + frame, 0x10)
    frames = [raw[:size] for raw in (frame, builders.vxlan(frame), erspan) for size in range(len(raw) + 1)]
    for raw in frames[::3]:
        damaged = bytearray(raw or b"\0")
        damaged[rng.integers(len(damaged))] = 0xFF
        frames.append(bytes(damaged))
    written = Anonymizer(Pseudonyms(KEY)).copy(Decoded(Batch.of(frames, wire=200))).data.tobytes()
    secrets = [ipaddress.ip_address(host).packed[:3] for host in hosts.values()] + [b"secret", b"\x7f\0\0\0\x10"]
    assert [raw for raw in secrets if raw in written] == []
