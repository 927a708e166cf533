"""`-Y`, `--since` and `--until` on a command that judges: the capture that is left."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from rdmascope.analysis.confirming import confirmed
from rdmascope.analysis.one_pass import analyze
from rdmascope.analysis.report import Report
from rdmascope.analysis.selection import Selection, select
from rdmascope.batch import Batch
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import warn
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import CaptureError, RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.period import within
from rdmascope.files.source import FileSource
from rdmascope.filter.evaluate import Filter, optional_filter
from rdmascope.reading import decode
from rdmascope.threads import read_ahead
from rdmascope.units import counted


class NarrowedFiles(WatchedFiles):
    """Packets keep their frame numbers."""

    def __init__(self, args: argparse.Namespace, selection: Selection | None = None) -> None:
        super().__init__(args.files)
        self._args, self._selection = args, selection

    def batches(self) -> Iterator[Batch]:
        for batch in within(super().batches(), self._args.since, self._args.until):
            if self._selection:
                batch = batch.take(np.flatnonzero(self._selection.keeps(Decoded(batch, self._args.roce_port))))
            if len(batch):
                yield batch


class _FirstReading(NarrowedFiles):
    """It leaves warnings and damage for the second reading to report."""

    def batches(self) -> Iterator[Batch]:
        batches = super().batches()
        if (first := next(batches, None)) is not None:
            yield first
        with suppress(CaptureError):
            yield from batches

    def warnings(self) -> list[str]:
        return []


def analyze_narrowed(args: argparse.Namespace, settings: Settings) -> Report:
    wanted = optional_filter(args.filter)
    selection = _selection(args, wanted, settings) if wanted else None
    report = analyze(NarrowedFiles(args, selection), decoding_from(args), settings)
    if selection:
        report = Report(selection.with_whole_accounts(report.facts), report.damage)
    if (args.since or args.until) and not _has_pipe(args):
        report.findings = confirmed(report, lambda: analyze(FileSource(args.files), decoding_from(args), settings))
    return report


def _has_pipe(args: argparse.Namespace) -> bool:
    return any(path == "-" or (os.path.exists(path) and not os.path.isfile(path)) for path in args.files)


def _selection(args: argparse.Namespace, wanted: Filter, settings: Settings) -> Selection:
    if _has_pipe(args):
        raise RdmascopeError("-Y reads the capture twice, so it needs a file: rdmascope dump - -w run.pcapng saves one")
    found = select(read_ahead(decode(_FirstReading(args).batches(), decoding_from(args))), wanted, settings)
    if not found.matches:
        raise RdmascopeError("no packet matches the filter, so there is nothing to judge")
    if found.connections < found.of_connections:
        warn(
            f"judging only {found.connections:,} of {counted(found.of_connections, 'connection')}, whole: "
            f"the filter matches {counted(found.matches, 'packet')}"
        )
    return found
