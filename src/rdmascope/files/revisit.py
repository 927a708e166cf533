"""A source whose batches can be had again, in any order, without keeping them in memory."""

import copy
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import BinaryIO

import numpy as np

from rdmascope.batch import Batch
from rdmascope.errors import CaptureError
from rdmascope.files.source import SMALL_CHUNK_BYTES, FileSource
from rdmascope.files.streams import ByteStream, FilePath
from rdmascope.formats import index
from rdmascope.formats.framer import Buffer, Damage, Framer
from rdmascope.kernel.rows import FRAME
from rdmascope.scratch import naming_scratch_failures
from rdmascope.units import printable


@dataclass
class _Chunk:
    """A stretch of a plain file that starts at a record, and the framer as it was there."""

    path: FilePath
    position: int
    size: int
    framer: Framer
    batches: int = 0  # handed out so far


class RevisitableFiles(FileSource):
    """Of a plain file it keeps only positions. Pipes, compressed files and text go to a temporary file."""

    def __init__(self, paths: Sequence[FilePath], chunk_bytes: int = SMALL_CHUNK_BYTES) -> None:
        super().__init__(paths, chunk_bytes)
        self._chunk: _Chunk | None = None

    def marked(self) -> Iterator[tuple[Batch, Callable[[], Batch]]]:
        """Each batch, with a function that any thread may call to read it again."""
        for batch in self.batches():
            if chunk := self._chunk:
                ends = batch.frames[[0, -1]]
                yield batch, partial(_reread, chunk, chunk.batches, len(batch), ends, batch.origin_ns)
                chunk.batches += 1
            else:
                yield batch, self._spooled(batch)

    @cached_property
    def _spool(self) -> BinaryIO:
        """It has no name, and goes when this object does."""
        return tempfile.TemporaryFile()

    def _recognise(self, stream: ByteStream) -> tuple[Framer | str, Buffer]:
        self._chunk, path = None, stream.path
        framer, buffer = super()._recognise(stream)
        if isinstance(framer, Framer) and stream.size is not None and not stream.compression and path != "-":
            self._chunk = _Chunk(path, 0, len(buffer), copy.deepcopy(framer))
        return framer, buffer

    def _extended(self, stream: ByteStream, rest: Buffer) -> Buffer:
        buffer = super()._extended(stream, rest)
        if last := self._chunk:
            position = last.position + last.size - len(rest)
            self._chunk = _Chunk(last.path, position, len(buffer), copy.deepcopy(self._framers[-1][1]))
        return buffer

    def _spooled(self, batch: Batch) -> Callable[[], Batch]:
        frames, origin_ns = batch.frames.copy(), batch.origin_ns
        start, end = int(frames["offset"].min()), int((frames["offset"] + frames["captured"]).max())
        frames["offset"] -= start
        with naming_scratch_failures():
            position = self._spool.tell()
            self._spool.writelines([frames.tobytes(), batch.data[start:end].data])
            self._spool.flush()
        table_bytes = frames.nbytes

        def again() -> Batch:
            raw = _read(self._spool.fileno(), position, table_bytes + end - start)
            return Batch(raw[table_bytes:], raw[:table_bytes].view(FRAME), origin_ns)

        return again


def _read(descriptor: int, position: int, size: int) -> Buffer:
    return np.frombuffer(bytearray(os.pread(descriptor, size, position)), np.uint8)


def _reread(chunk: _Chunk, ordinal: int, count: int, ends: np.ndarray, origin_ns: int) -> Batch:
    """`ends` are the batch's first and last frames, which show whether the file is still the same."""
    name = printable(os.fsdecode(chunk.path))
    try:
        with open(chunk.path, "rb", buffering=0) as file:
            buffer = _read(file.fileno(), chunk.position, chunk.size)
        for data, frames in islice(copy.deepcopy(chunk.framer).drain(buffer), ordinal, ordinal + 1):
            index.number(frames, int(ends["number"][0]))
            if len(frames) == count and frames[[0, -1]].tolist() == ends.tolist():
                return Batch(data, frames, origin_ns)
    except OSError as error:
        raise CaptureError(f"{name}: {error.strerror}") from None
    except (Damage, KeyError):  # KeyError: no longer the format that its first bytes showed
        pass
    raise CaptureError(f"{name}: the file has changed since it was opened")
