"""`-Y`, `--since` and `--until` on a command that judges: the capture that is left."""

import argparse
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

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
from rdmascope.reading import Decoding, decode
from rdmascope.scratch import naming_scratch_failures
from rdmascope.threads import read_ahead
from rdmascope.units import counted


class NarrowedFiles(WatchedFiles):
    """Packets keep their frame numbers."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args.files)
        self._args = args
        self.selection: Selection | None = None

    def batches(self) -> Iterator[Batch]:
        for batch in self._in_range():
            if self.selection:
                batch = batch.take(np.flatnonzero(self.selection.keeps(Decoded(batch, self._args.roce_port))))
            if len(batch):
                yield batch

    def _in_range(self) -> Iterator[Batch]:
        return within(super().batches(), self._args.since, self._args.until)


class _QuietFiles(NarrowedFiles):
    """It leaves its warnings for the second reading."""

    def warnings(self) -> list[str]:
        return []


class _SpooledPipe(NarrowedFiles):
    """It can be read a second time, from a temporary file."""

    def __init__(self, args: argparse.Namespace, spool: BinaryIO) -> None:
        super().__init__(args)
        self._spool, self._batches = spool, 0
        self._damage: CaptureError | None = None

    def _in_range(self) -> Iterator[Batch]:
        return self._replayed() if self._batches else self._spooled(super()._in_range())

    def _spooled(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        try:
            for batch in batches:
                with naming_scratch_failures():
                    pickle.dump(batch, self._spool, pickle.HIGHEST_PROTOCOL)
                    self._spool.flush()
                self._batches += 1
                yield batch
        except CaptureError as damage:
            self._damage = damage
            raise

    def _replayed(self) -> Iterator[Batch]:
        self._spool.seek(0)
        yield from (pickle.load(self._spool) for _ in range(self._batches))
        if self._damage:
            raise self._damage


def analyze_narrowed(args: argparse.Namespace, settings: Settings) -> Report:
    if not (wanted := optional_filter(args.filter)):
        report = analyze(NarrowedFiles(args), decoding_from(args), settings)
    elif not _has_pipe(args):
        report = _filtered(_QuietFiles(args), NarrowedFiles(args), wanted, decoding_from(args), settings)
    else:
        with tempfile.TemporaryFile() as spool:
            pipe = _SpooledPipe(args, spool)
            report = _filtered(pipe, pipe, wanted, decoding_from(args), settings)
    if (args.since or args.until) and not _has_pipe(args):
        report.findings = confirmed(report, lambda: analyze(FileSource(args.files), decoding_from(args), settings))
    return report


def _has_pipe(args: argparse.Namespace) -> bool:
    return any(path == "-" or (os.path.exists(path) and not os.path.isfile(path)) for path in args.files)


def _filtered(
    first: FileSource, second: NarrowedFiles, wanted: Filter, decoding: Decoding, settings: Settings
) -> Report:
    selection = second.selection = _selection(first, wanted, decoding, settings)
    report = analyze(second, decoding, settings)
    return Report(selection.with_whole_accounts(selection.with_chosen_samples(report.facts)), report.damage)


def _until_damage(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The second reading reports it."""
    yield from islice(batches, 1)
    with suppress(CaptureError):
        yield from batches


def _selection(source: FileSource, wanted: Filter, decoding: Decoding, settings: Settings) -> Selection:
    found = select(read_ahead(decode(_until_damage(source.batches()), decoding)), wanted, settings)
    if not found.matches:
        raise RdmascopeError("no packet matches the filter, so there is nothing to judge")
    if found.connections < found.of_connections:
        warn(
            f"judging only {found.connections:,} of {counted(found.of_connections, 'connection')}, whole: "
            f"the filter matches {counted(found.matches, 'packet')}"
        )
    return found
