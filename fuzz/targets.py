"""What is fuzzed. A target takes any bytes, and raises only where rdmascope has a bug."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

import builders
import evidence
import iwarp_streams
import packets
import pause_frames
import samples_and_smb
import saved_reports
import seeds
import shortcuts
import stories
from anonymizing import anonymize_packets, anonymize_seeds
from rdmascope.analysis import one_pass as analysis
from rdmascope.analysis.monitor import Monitor
from rdmascope.batch import Batch
from rdmascope.capture.rules import read_rules
from rdmascope.cli import build_parser, many
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.upper.services import PROTOCOL_WORDS
from rdmascope.errors import CaptureError, FilterError, RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.filter.evaluate import Filter
from rdmascope.present.export import Exporter
from rdmascope.present.lines import Lines
from rdmascope.reading import Decoding
from rdmascope.runs.task import perform
from rdmascope.topics.calls import tracker as call_tracker
from rdmascope.topics.management import ledger
from rdmascope.transports.bth import blocks, parking
from support import LAB

PROTOCOLS = PROTOCOL_WORDS.split(", ")
_FOLDER = tempfile.TemporaryDirectory(prefix="rdmascope-fuzz-")
INPUT, OTHER, OUTPUT = (Path(_FOLDER.name, name) for name in ("input", "other", "output.pcapng"))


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


_parser = cache(lambda command: build_parser([command]))


def _command(line, last=INPUT):
    """Returns what it prints."""
    words = [*line.split(), str(last)]
    args, printed = _parser(words[0]).parse_args(words), io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        assert args.run(args) == 0
    return printed.buffer.getvalue()


def _run(capture, commands):
    INPUT.write_bytes(capture)
    for command in commands:
        _command(command)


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


def _one_tree(data):
    """Trees are slow, so only one packet gets its own."""
    return f"dump -V -Y frame.number=={len(data) % max(len(seeds.split(data)), 1) + 1}"


def follow_mads(data):
    _conversation(data)
    for command in ("dump", _one_tree(data), ("mads", "topology", "topology --dot", "analyze")[len(data) % 4]):
        _command(command)


def settle_mads(data):
    """With a tiny window transactions settle all the time, and a ring that wraps must give what a long one gives."""
    _conversation(data)
    with patch.multiple(ledger, WINDOW=2, STEP=1):
        listed = _command("mads --json")
        with patch.object(ledger, "_RING", 8):
            assert _command("mads --json") == listed


def sum_calls(data):
    _conversation(data)
    at_once = _report()
    with patch.object(call_tracker, "SUMMED_AT_ONCE", 1):
        assert _report(700) == at_once


def read_pauses(data):
    """Each part is a MAC control frame, after a byte that picks its link header and the time since the last."""
    parts, forms = seeds.split(data), pause_frames.OPENINGS
    links = [forms[part[0] % len(forms)][0] for part in parts]
    frames = [forms[part[0] % len(forms)][1] + part[1:] for part in parts]
    found, expected = pause_frames.both_readings(links, frames)
    assert found == expected
    times = accumulate(8 ** (part[0] >> 4) for part in parts)
    INPUT.write_bytes(packets.pcap([(next(times), forms[0][1] + part[1:]) for part in parts]))
    _command("analyze --json" + " --link-speed 1G" * (len(data) % 2))


def _pause_seeds():
    for form in range(len(pause_frames.OPENINGS)):
        yield seeds.SEPARATOR.join(bytes([80 + form]) + control for control in pause_frames.CONTROLS * 2)


def follow_calls(data):
    _conversation(data)
    for command in ("dump", _one_tree(data), ("calls", "analyze")[len(data) % 2]):
        _command(command)


def decode_as_chosen(data):
    """The input's length picks what every QP carries, as no seed's handshake names most of these protocols."""
    _conversation(data)
    protocol = PROTOCOLS[len(data) % len(PROTOCOLS)]
    queue_pairs = {int.from_bytes(part[6:9].ljust(3, b"\0")) for part in seeds.split(data)}
    options = "".join(f" --decode-as={number}={protocol}" for number in queue_pairs if number > 1)
    for command in ("dump", _one_tree(data), "calls"):
        _command(command + options)


def analyze(data):
    _conversation(data)
    _command(("analyze", "connections")[len(data) % 2])
    assert _report(1 << 16) == _report(1500)


def _report(chunk_bytes=1 << 20):
    return analysis.analyze(FileSource([INPUT], chunk_bytes), Decoding(), Settings()).to_dict()


def follow_story(data):
    INPUT.write_bytes(stories.capture(data))
    choice = sum(data) % 8
    if choice < 2:
        assert _report() == _report(9000)
    else:
        _command({2: "connections -V", 3: f"analyze --force --html {OTHER}"}.get(choice, "analyze --all"))


def park_story(data):
    """With tiny blocks, and no least number of flows, connections are parked and revived all the time."""
    INPUT.write_bytes(stories.capture(data))
    with patch.object(blocks, "BLOCK_RECORDS", 8):
        plain = _report()
        with patch.object(parking, "FEWEST_LIVE", 0):
            assert _report() == plain


def watch_story(data):
    """As `top` and the metrics do: idle connections are judged and forgotten while packets keep coming."""
    INPUT.write_bytes(stories.capture(data))
    monitor = Monitor(Settings(), Decoding(), idle_ns=10 ** (3 + len(data) % 7))
    for batch in FileSource([INPUT], 9000).batches():
        monitor.feed(batch)
        monitor.look(monitor.latest_ns)
    monitor.look(monitor.latest_ns, last=True)


def unwrap(data):
    snaplen = 40 + len(data) % 120 if len(data) % 3 == 0 else 65535
    _run(packets.pcap(seeds.split(data), snaplen=snaplen), ("dump", "analyze", f"anonymize --force -w {OUTPUT}"))


def _in_this_process(tasks, threads):
    """The fuzzer sees no branches of another."""
    return enumerate(map(perform, tasks))


def run_job(data):
    """The second capture point misses some packets, and its clock is off."""
    told = stories.records(data)
    seen = [(max(time + 10 ** (len(data) % 12), 0), raw) for at, (time, raw) in enumerate(told) if at % 23 != 7]
    INPUT.write_bytes(packets.pcap(told, link=197))
    OTHER.write_bytes(packets.pcap(seen, link=197))
    with contextlib.suppress(RdmascopeError), patch.object(many, "on_cores", _in_this_process):
        _command(f"{('job --all', 'job --json', 'compare', 'correlate')[sum(data) % 4]} {OTHER}")


@cache
def _saved(choice):
    command = ("analyze", "job", "analyze --each")[choice % 3]
    return _command(f"{command} --json", LAB / ("write_loss.a.pcap", "write_bw.pcap")[choice // 3])


def compare_reports(data):
    choice = data[0] if data else 0
    INPUT.write_text(saved_reports.edited(_saved(choice % 6), data[1:]))
    OTHER.write_bytes(_saved(choice // 6 % 6))
    page = f"--force --html {OUTPUT}.html" * (choice > 230)
    for first, second in ((INPUT, OTHER), (OTHER, INPUT)):
        with contextlib.suppress(RdmascopeError):
            assert b"\x1b" not in _command(f"compare --all {page} {first}", second)


def run_commands(data):
    INPUT.write_bytes(data)
    fields = "dump -e frame.time_relative -e ip.src -e grh.sgid -e payload"
    for command in ("dump", (fields, f"dump -w {OUTPUT}", "analyze --json")[len(data) % 3]):
        with contextlib.suppress(RdmascopeError):
            _command(command)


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
    "text": Target(read_file, seeds.texts),
    "layers": Target(walk_layers, seeds.layers, 1024),
    "filters": Target(run_filter, seeds.filters, 256),
    "commands": Target(run_commands, seeds.files),
    "rules": Target(read_rule_file, seeds.rules, 512),
    "mads": Target(follow_mads, seeds.mads),
    "ledger": Target(settle_mads, seeds.mads),
    "pauses": Target(read_pauses, _pause_seeds, 512),
    "summing": Target(sum_calls, seeds.calls),
    "upper": Target(follow_calls, seeds.calls),
    "decode-as": Target(decode_as_chosen, seeds.calls),
    "anonymize": Target(anonymize_packets, anonymize_seeds),
    "logs": Target(evidence.read_evidence, evidence.log_seeds),
    "counters": Target(evidence.read_evidence, evidence.table_seeds, 1024),
    "analysis": Target(analyze, seeds.transfers),
    "shortcut": Target(shortcuts.take_shortcut, shortcuts.shortcut_seeds, 256),
    "tracking": Target(follow_story, stories.story_seeds, 1024),
    "parking": Target(park_story, stories.story_seeds, 1024),
    "watching": Target(watch_story, stories.story_seeds, 1024),
    "job": Target(run_job, stories.story_seeds, 1024),
    "reports": Target(compare_reports, saved_reports.edit_seeds, 64),
    "wrappers": Target(unwrap, seeds.wrappers, 1024),
    "sflow": Target(lambda data: _run(*samples_and_smb.sflow(data)), samples_and_smb.sflow_seeds),
    "iwarp": Target(lambda data: _run(*iwarp_streams.segments(data)), iwarp_streams.segments_seeds),
    "smb": Target(lambda data: _run(*samples_and_smb.smb(data)), samples_and_smb.smb_seeds),
}
