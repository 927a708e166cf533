"""What holds for any cut, any mutation and any batch size."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import builders
from rdmascope.analysis.one_pass import analyze
from rdmascope.errors import CaptureError
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.formats.framer import Quirk
from rdmascope.present.export import Exporter
from rdmascope.present.lines import Lines
from rdmascope.reading import Decoding, decode
from support import CONSTRUCTED, LAB

REAL = [LAB / f"{name}.pcap" for name in ("cm_reject", "rping_v6", "ucmatose_vlan51_pcp_cm_wrong", "ib_saquery")]
REAL += [CONSTRUCTED / "omni_path_9b_and_16b.pcap", LAB / "rnr_retry_exceeded.pcap"]
FILES = [*builders.sample_files().values(), *(path.read_bytes()[:4000] for path in REAL)]
FILES += [compress(FILES[0]) for compress in builders.COMPRESSIONS.values()]


def read(path):
    source, found = FileSource([path]), []
    try:
        for batch in source.batches():
            found += map(batch.packet, range(len(batch)))
    except CaptureError as error:
        return found, str(error)
    return found, Quirk.CUT_OFF in source.quirks()


@pytest.mark.parametrize("pieces", builders.sample_layouts().values(), ids=builders.sample_layouts())
def test_any_cut_gives_its_whole_packets(tmp_path, pieces):
    path, raw = tmp_path / "input", b"".join(piece for piece, _ in pieces)
    ends = list(itertools.accumulate(len(piece) for piece, _ in pieces))
    path.write_bytes(raw)
    everything, _ = read(path)
    assert len(everything) == 4
    for cut in range(ends[0], len(raw)):
        path.write_bytes(raw[:cut])
        whole = sum(holds_packet for (_, holds_packet), end in zip(pieces, ends, strict=True) if end <= cut)
        assert read(path) == (everything[:whole], cut not in ends), cut


@pytest.mark.parametrize("compress", builders.COMPRESSIONS.values(), ids=builders.COMPRESSIONS)
def test_no_cut_of_compressed_data_passes_in_silence(tmp_path, compress):
    path, raw = tmp_path / "input", compress(FILES[0])
    for cut in range(len(raw)):
        path.write_bytes(raw[:cut])
        found, complaint = read(path)
        assert complaint, cut
        assert found == builders.sample_packets()[: len(found)]


@st.composite
def mutated(draw):
    raw = bytearray(draw(st.sampled_from(FILES)))
    chance = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 12))):
        at, size = chance.randrange(len(raw)), chance.choice((1, 1, 1, 2, 4))
        raw[at : at + size] = chance.choice((chance.randbytes(size), bytes(size), b"\xff" * size))
    return bytes(raw)


@pytest.mark.parametrize("command", ["dump -V -x", "dump -e ip.addr -e cm.req.private --format jsonl", "analyze"])
@settings(max_examples=40)
@given(raw=mutated())
def test_any_mutation_gives_a_result_or_one_message(cli, tmp_path, command, raw):
    (tmp_path / "input").write_bytes(raw)
    ran = cli(*command.split(), tmp_path / "input")
    errors = [line for line in ran.err.splitlines() if not line.startswith("rdmascope: warning: ")]
    assert (ran.status, len(errors)) in ((0, 0), (2, 1))


def printed(path, chunk_bytes):
    source, lines, text, failure = FileSource([path], chunk_bytes), Lines(), b"", None
    exporter, table = Exporter(["frame.time_relative", "frame.interface_id", "vlan.id", "mad.data"], "csv"), b""
    try:
        for decoded in decode(source.batches(), Decoding()):
            text += lines.summaries(decoded)
            table += exporter.lines(decoded)
    except CaptureError as error:
        failure = str(error)
    return text, table, failure, source.dropped(), source.quirks()


@given(raw=st.sampled_from(FILES) | mutated(), chunk_bytes=st.integers(1, 1500))
def test_results_do_not_depend_on_batch_size(tmp_path, raw, chunk_bytes):
    (tmp_path / "input").write_bytes(raw)
    assert printed(tmp_path / "input", chunk_bytes) == printed(tmp_path / "input", 1 << 20)


def analysed(path, chunk_bytes):
    try:
        return analyze(FileSource([path], chunk_bytes), Decoding(), Settings()).to_dict()
    except CaptureError as error:
        return str(error)


@given(raw=mutated(), chunk_bytes=st.integers(1, 1500))
def test_nor_does_the_analysis_of_a_damaged_file(tmp_path, raw, chunk_bytes):
    (tmp_path / "input").write_bytes(raw)
    assert analysed(tmp_path / "input", chunk_bytes) == analysed(tmp_path / "input", 1 << 20)
