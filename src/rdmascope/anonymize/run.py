"""Anonymising a whole capture, and checking that the copy still shows what the original does."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from rdmascope.analysis.one_pass import Analysis
from rdmascope.analysis.report import Report
from rdmascope.anonymize.anonymizer import Anonymizer
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.batch import Batch
from rdmascope.errors import UntilDamage
from rdmascope.facts.settings import Settings
from rdmascope.files.destination import Destination
from rdmascope.files.source import FileSource
from rdmascope.files.writer import CaptureWriter
from rdmascope.reading import Decoding, decode
from rdmascope.threads import read_ahead


class Outcome(NamedTuple):
    packets: int
    changed: list[str]  # the codes of findings that the copy lacks, adds, or counts differently
    unrecorded_drops: int  # that the source reports, and the copy's format has no room for
    damage: Exception | None


def anonymize(source: FileSource, decoding: Decoding, pseudonyms: Pseudonyms, output: Destination) -> Outcome:
    anonymizer, original, anonymous = Anonymizer(pseudonyms), Analysis(Settings()), Analysis(Settings())
    batches = decode(source.batches(), decoding)
    first = list(islice(batches, 1))  # an unreadable input must not cost the user an existing output
    writer = CaptureWriter(output, int(first[0].batch.frames["link"][0])) if first else CaptureWriter(output)

    def copies() -> Iterator[Batch]:
        reported = 0
        for decoded, copy in anonymizer.copies(chain(first, batches)):
            original.feed(decoded)
            lost = max(0, (source.dropped() or 0) - reported)
            writer.write(copy, lost)
            reported += lost
            yield copy

    try:
        with UntilDamage(lambda: writer.packets_written) as reading:
            for decoded in decode(read_ahead(copies()), decoding):
                anonymous.feed(decoded)
    finally:
        writer.close(source.dropped())
    dropped, recorded = source.dropped(), writer.encoder.drops_recorded
    before = _gist(original.finish(dropped, source.quirks()))
    after = _gist(anonymous.finish(recorded or (None if dropped else dropped)))
    changed = sorted({code for code, _ in (before - after) + (after - before)})
    return Outcome(writer.packets_written, changed, max(0, (dropped or 0) - recorded), reading.damage)


def _gist(report: Report) -> Counter[tuple[str, object]]:
    return Counter((f.code, (f.severity, f.confidence, f.count, *f.frames)) for f in report.findings)
