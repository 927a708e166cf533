"""`-Y`, `--since` and `--until` on a command that judges: the capture that is left."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from rdmascope.analysis.selection import Selection, select
from rdmascope.batch import Batch
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import warn
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import CaptureError, RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.period import within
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


def narrowed_files(args: argparse.Namespace, settings: Settings) -> NarrowedFiles:
    wanted = optional_filter(args.filter)
    return NarrowedFiles(args, _selection(args, wanted, settings) if wanted else None)


def _selection(args: argparse.Namespace, wanted: Filter, settings: Settings) -> Selection:
    if any(path == "-" or (os.path.exists(path) and not os.path.isfile(path)) for path in args.files):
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
