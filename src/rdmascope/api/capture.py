"""A capture on disk or in a pipe. Each method reads it from the start, along the same path as the commands."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from rdmascope import units
from rdmascope.api.evidence import evidence_of
from rdmascope.api.packet import Packet
from rdmascope.api.report import Report
from rdmascope.decode.catalog import Entry
from rdmascope.decode.compact import compacted
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import PassedOver, with_samples
from rdmascope.decode.upper.services import DecodeAs
from rdmascope.errors import CaptureError, RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.destination import is_pipe
from rdmascope.files.source import FileSource
from rdmascope.files.streams import FilePath
from rdmascope.filter.evaluate import Filter, optional_filter
from rdmascope.reading import Decoding, decode_ahead
from rdmascope.wire.numbers import ROCE_PORT

if TYPE_CHECKING:
    import pyarrow


class PartialReadError(CaptureError):
    """A capture is damaged. `partial` is the result for the packets before the damage."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


def open(
    path: FilePath | Iterable[FilePath], *, roce_port: int = ROCE_PORT, decode_as: Iterable[str] = ()
) -> "Capture":
    """A capture file, or a list of its pieces; "-" is standard input. No file is left open."""
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise CaptureError("the list of files is empty")
    _within("roce_port", roce_port, 1, 65535)
    rules = tuple(map(DecodeAs.parse, [decode_as] if isinstance(decode_as, str) else decode_as))
    if not is_pipe(paths[0]):  # so that a wrong name or a non-capture fails here
        with closing(FileSource(paths[:1], chunk_bytes=4096)) as source:
            next(source.batches(), None)
    return Capture(paths, Decoding(roce_port, rules))


class Capture:
    """Comes from `rdmascope.open`."""

    def __init__(self, paths: Sequence[FilePath], decoding: Decoding) -> None:
        self._paths, self._decoding = paths, decoding
        self._used_up = False

    def __repr__(self) -> str:
        return f"<Capture {', '.join(repr(os.fspath(path)) for path in self._paths)}>"

    def packets(self, filter: str | None = None) -> Iterator[Packet]:
        """The packets that match a display filter, one at a time."""
        matches = self._matches(optional_filter(filter), None)
        return (Packet(decoded, row) for decoded in matches for row in range(len(decoded)))

    def batches(self, fields: Iterable[str], filter: str | None = None) -> "pyarrow.RecordBatchReader":
        """Arrow record batches with a column for each field, read as they are asked for."""
        from rdmascope.api.arrow import ArrowColumns, pa

        columns = ArrowColumns(fields)
        matches = self._matches(optional_filter(filter), columns.entries)
        return pa.RecordBatchReader.from_batches(columns.schema, map(columns.batch, matches))

    def to_arrow(self, fields: Iterable[str], filter: str | None = None) -> "pyarrow.Table":
        """One Arrow table with a column for each field, and a row for each packet that matches."""
        from rdmascope.api.arrow import pa

        reader, batches = self.batches(fields, filter), []
        try:
            for batch in reader:
                batches.append(batch)
        except CaptureError as error:
            raise PartialReadError(str(error), pa.Table.from_batches(batches, reader.schema)) from None
        return pa.Table.from_batches(batches, reader.schema)

    def analyze(
        self,
        *,
        link_speed: int | str | None = None,
        expect_pcp: int | None = None,
        expect_dscp: int | None = None,
        pairs: FilePath | None = None,
        thresholds: Mapping[str, float | str] | None = None,
        evidence: FilePath | Iterable[FilePath] = (),
    ) -> Report:
        """What `rdmascope analyze` finds, by its options; `thresholds` is `--set`, `evidence` is `--with`."""
        from rdmascope.analysis import tuning
        from rdmascope.analysis.one_pass import analyze

        speed = units.parse_speed(link_speed) if isinstance(link_speed, str) else link_speed
        settings = Settings(
            _within("link_speed", speed, 1, 2**62),
            _within("expect_pcp", expect_pcp, 0, 7),
            _within("expect_dscp", expect_dscp, 0, 63),
            () if pairs is None else tuning.read_pairs(pairs),
            {name: tuning.threshold_value(name, value) for name, value in (thresholds or {}).items()},
            evidence=evidence_of(evidence, self._paths),
        )
        source = self._source()
        judged = analyze(source, self._decoding, settings)
        if judged.damage:
            raise PartialReadError(str(judged.damage), Report(judged))
        _warn(source)
        if unused := tuning.unused_pairs_warning(judged.unused_pairs):
            warnings.warn(unused, stacklevel=2)
        return Report(judged)

    def calls_table(self) -> "pyarrow.Table":
        """A row for each NVMe-oF command, RPC call and SMB2 call, with the keys of `calls --json` as columns."""
        from rdmascope.api.tables import calls_table
        from rdmascope.topics.calls.log import CallLog

        passed = PassedOver()
        with CallLog() as log:
            try:
                log.read(passed.counting(self._decoded(None, may_overlap=False)))
            except CaptureError as error:
                raise PartialReadError(str(error), calls_table(log.pages())) from None
            if log.facts.is_full:
                warnings.warn("too many connections: the calls of the later ones are missing", stacklevel=2)
            if passed.datagrams:
                warnings.warn(passed.words, stacklevel=2)
            return calls_table(log.pages())

    def _matches(self, wanted: Filter | None, fields: list[Entry] | None) -> Iterator[Decoded]:
        needed = None if fields is None else [*fields, *(wanted.fields() if wanted else ())]
        for decoded in map(with_samples, self._decoded(needed, may_overlap=True)):
            if wanted is None:
                yield decoded
            elif len(rows := np.flatnonzero(wanted(decoded))):
                # A caller who keeps a few packets of each batch must not keep the whole file.
                yield compacted(decoded, rows) if fields is None else decoded.take(rows)

    def _decoded(self, fields: list[Entry] | None, *, may_overlap: bool) -> Iterator[Decoded]:
        source = self._source(may_overlap=may_overlap)
        yield from decode_ahead(source.batches(), self._decoding, fields)
        _warn(source)

    def _source(self, *, may_overlap: bool = False) -> FileSource:
        if self._used_up:
            raise CaptureError("a pipe can be read only once; save it to a file first")
        self._used_up = any(map(is_pipe, self._paths))
        return FileSource(self._paths, may_overlap=may_overlap)


def _within(name: str, value: Any, lowest: int, highest: int) -> int | None:
    if value is not None and not (hasattr(value, "__int__") and lowest <= value <= highest and value % 1 == 0):
        raise RdmascopeError(f"{name} is {value!r}, and must be a whole number from {lowest} to {highest:,}")
    return None if value is None else int(value)


def _warn(source: FileSource) -> None:
    for warning in source.warnings():
        warnings.warn(warning, stacklevel=3)
