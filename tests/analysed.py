"""Analyses in this process, of files or of bytes."""

import tempfile
from collections import Counter
from pathlib import Path

from rdmascope.analysis.one_pass import analyze
from rdmascope.facts.settings import Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding


def report_of(capture, chunk_bytes=1 << 20, **settings):
    if not isinstance(capture, bytes):
        return analyze(FileSource([capture], chunk_bytes), Decoding(), Settings(**settings))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "test.pcap")).write_bytes(capture)
        return report_of(path, chunk_bytes, **settings)


def faults(report):
    """The count of each warning and error."""
    counts = Counter()
    for finding in report.findings:
        if finding.severity != "note":
            counts[finding.code] += finding.count
    return dict(counts)


def finding(report, code):
    (found,) = (found for found in report.findings if found.code == code)
    return found


def codes(report):
    return {found.code for found in report.findings}
