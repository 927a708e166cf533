"""What is fuzzed. A target takes any bytes, and raises only where rdmascope has a bug."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import builders
import packets
import seeds
from rdmascope.batch import Batch
from rdmascope.capture.rules import read_rules
from rdmascope.cli import main
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import CaptureError, FilterError, RdmascopeError
from rdmascope.files.source import FileSource
from rdmascope.filter.evaluate import Filter
from rdmascope.present.export import Exporter
from rdmascope.present.lines import Lines
from rdmascope.track.upper.services import PROTOCOL_WORDS

PROTOCOLS = PROTOCOL_WORDS.split(", ")
_FOLDER = tempfile.TemporaryDirectory(prefix="rdmascope-fuzz-")
INPUT, OUTPUT = Path(_FOLDER.name, "input"), Path(_FOLDER.name, "output.pcapng")


def _read(chunk_bytes):
    """Everything that a reader tells of the input."""
    source, found, failure = FileSource([INPUT], chunk_bytes), [], None
    try:
        for batch in source.batches():
            assert (batch.frames["offset"] + batch.frames["captured"] <= len(batch.data)).all()
            assert (batch.frames["captured"] <= batch.frames["wire"]).all()
            facts = batch.frames[["number", "time_ns", "wire", "link", "interface"]].tolist()
            found += zip(facts, map(batch.packet, range(len(batch))), strict=True)
    except CaptureError as error:
        failure = str(error)
    return found, failure, source.dropped(), source.quirks()


def read_file(data):
    INPUT.write_bytes(data)
    assert _read(1 << 16) == _read(97)


def walk_layers(data):
    parts = seeds.split(data)
    links = [seeds.LINKS[(part[0] & 15) % len(seeds.LINKS)] for part in parts]
    wires = [len(part) - 1 + 100 * (part[0] >> 7) for part in parts]
    decoded = Decoded(Batch.of([part[1:] for part in parts], links, wire=wires))
    assert (decoded.layers["limit"] <= decoded.batch.frames["captured"]).all()
    trees = list(Lines().expanded(decoded, None, tree=True, octets=False))
    assert len(trees) == len(parts)
    some = list(catalog.FIELDS)[len(data) % 97 :: 97]
    assert Exporter(some, "jsonl").lines(decoded).tobytes().count(b"\n") == len(parts)


@cache
def _sample():
    return Decoded(Batch.of(builders.varied_frames()))


def run_filter(data):
    text = data.decode("utf-8", "surrogateescape")
    try:
        assert Filter(text)(_sample()).shape == (len(_sample()),)
    except FilterError as error:
        assert 0 <= error.position <= len(text)
        assert str(error).count("\n") == 2


def _command(*words, statuses=(0,)):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    assert status in statuses, err.getvalue()
    assert status == 0 or "rdmascope: " in err.getvalue()


def _conversation(data):
    """Writes each part as a packet with right lengths and CRCs, so that the trackers believe it."""
    records, elapsed_ns = [], 0
    for part in seeds.split(data):
        choice, transport = part[0], part[1:].ljust(12, b"\0")
        transport += bytes(-len(transport) % 4)
        elapsed_ns += 8 ** (choice >> 4 & 15) % 10**11
        if choice & 2:
            raw, kind = packets.infiniband(transport, *((2, 1) if choice & 1 else (1, 2))), 21
        else:
            raw, kind = packets.roce(transport, *((packets.B, packets.A) if choice & 1 else (packets.A, packets.B))), 2
        records.append((elapsed_ns, packets.erf(raw, packets.START_NS + elapsed_ns, kind)))
    INPUT.write_bytes(packets.pcap(records, link=197))


def _commands_on_conversation(*commands):
    def target(data):
        _conversation(data)
        for command in commands:
            _command(*command.split(), INPUT)

    return target


def decode_as_chosen(data):
    """The input's length picks what every QP carries, as no handshake names most of these protocols."""
    _conversation(data)
    protocol = PROTOCOLS[len(data) % len(PROTOCOLS)]
    queue_pairs = {int.from_bytes(part[6:9].ljust(3, b"\0")) for part in seeds.split(data)}
    for command in (["dump", "-V"], ["calls"]):
        _command(*command, INPUT, *(f"--decode-as={number}={protocol}" for number in queue_pairs if number > 1))


def run_commands(data):
    INPUT.write_bytes(data)
    for command in ("dump", "dump -e frame.time_relative -e ip.src -e grh.sgid -e payload", f"dump -w {OUTPUT}"):
        _command(*command.split(), INPUT, statuses=(0, 2))


def read_rule_file(data):
    INPUT.write_bytes(data)
    try:
        rules = read_rules(str(INPUT))
    except RdmascopeError as error:
        assert str(error).isprintable()
    else:
        rules.driver_filter()
        for text in (rules.as_filter(), rules.as_trigger()):
            Filter(text)(_sample())


@dataclass(frozen=True)
class Target:
    run: Callable[[bytes], None]
    seeds: Callable[[], Iterable[bytes]]
    longest: int = 4096


TARGETS = {
    "files": Target(read_file, seeds.files),
    "layers": Target(walk_layers, seeds.layers, 1024),
    "filters": Target(run_filter, seeds.filters, 256),
    "commands": Target(run_commands, seeds.files),
    "rules": Target(read_rule_file, seeds.rules, 512),
    "mads": Target(
        _commands_on_conversation("dump -V", "mads", "topology --dot"),
        lambda: seeds.conversations("ib_*", "cm_*", "common_attributes", "directed_*", packets_each=6),
    ),
    "upper": Target(
        _commands_on_conversation("dump -V", "calls"), lambda: seeds.conversations("nvme_of", "nfs_rdma", stretches=60)
    ),
    "decode-as": Target(decode_as_chosen, lambda: seeds.conversations("nvme_of", "nfs_rdma", packets_each=3)),
}
