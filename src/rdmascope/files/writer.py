"""Writing capture files."""

import io
import os
from collections.abc import Iterable
from types import TracebackType
from typing import Self

from rdmascope.batch import Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.files.source import FilePath
from rdmascope.formats.encoders import Chunk, PcapEncoder, PcapngEncoder
from rdmascope.units import printable


def refuse_to_overwrite(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Catches links and redirections as well as equal names."""
    for path in inputs:
        try:
            read = os.fstat(0) if path == "-" else os.stat(path)
            written = os.fstat(1) if output == "-" else os.stat(output)
        except OSError:
            continue
        if os.path.samestat(read, written) and read.st_size:
            raise RdmascopeError(f"{printable(os.fsdecode(output))} is the input; write to another file")


class CaptureWriter:
    """pcapng if the name ends so, else pcap. "-" is standard output. Nothing is buffered between batches."""

    def __init__(self, path: FilePath, link: int = LinkType.ETHERNET) -> None:
        self.name = printable(os.fsdecode(path))
        self.bytes_written = 0
        self._encoder = PcapngEncoder(link) if self.name.lower().endswith(".pcapng") else PcapEncoder(link)
        try:
            self._file = io.FileIO(1, "w", closefd=False) if path == "-" else io.FileIO(path, "w")
        except OSError as error:
            raise RdmascopeError(f"cannot write {self.name}: {error.strerror}") from None
        if self._file.isatty():
            raise RdmascopeError("will not write a capture to a terminal; redirect it, or name a file")

    def write(self, batch: Batch, lost: int = 0) -> None:
        self._put(self._encoder.encode(batch, lost))

    def close(self, dropped: int | None = None) -> None:
        if not self._file.closed:
            with self._file:
                self._put(self._encoder.finish(dropped))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _put(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            view = memoryview(chunk)
            while view:
                try:
                    count = self._file.write(view)
                except BrokenPipeError:
                    raise
                except OSError as error:
                    raise RdmascopeError(f"cannot write {self.name}: {error.strerror}") from None
                self.bytes_written += count
                view = view[count:]
