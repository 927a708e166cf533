"""Writing capture files."""

import contextlib
import errno
import io
import os
import select
from collections.abc import Iterable
from types import TracebackType
from typing import Self

import numpy as np

from rdmascope.batch import Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.files.source import FilePath
from rdmascope.formats.encoders import Chunk, PcapEncoder, PcapngEncoder, Style
from rdmascope.units import counted, printable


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


def check_writable(path: FilePath) -> None:
    """Raises what opening it would, and leaves a file that is already there as it is."""
    if path == "-":
        _refuse_terminal(1)
        return
    try:
        if not os.path.exists(path):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
            os.unlink(os.path.realpath(path))
        elif os.path.isfile(path) or os.path.isdir(path):
            os.close(os.open(path, os.O_WRONLY))
        elif not os.access(path, os.W_OK):  # a named pipe's reader would take a trial for the end
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise RdmascopeError(f"cannot write {printable(os.fsdecode(path))}: {error.strerror}") from None


def is_named_pcapng(path: FilePath) -> bool:
    return os.fsdecode(path).lower().endswith(".pcapng")


def _refuse_terminal(descriptor: int) -> None:
    if os.isatty(descriptor):
        raise RdmascopeError("will not write a capture to a terminal; redirect it, or name a file")


class CaptureWriter:
    """Without a `style`: pcapng if the name ends so, else pcap. "-" is standard output.

    Nothing is buffered between batches, and a write that fails leaves a file that ends with a whole record.
    """

    def __init__(self, path: FilePath, link: int = LinkType.ETHERNET, style: Style | None = None) -> None:
        self.name = "standard output" if path == "-" else printable(os.fsdecode(path))
        self.bytes_written = self.packets_written = 0
        style = style or Style(pcapng=is_named_pcapng(path))
        self.encoder = PcapngEncoder(link, style) if style.pcapng else PcapEncoder(link, style)
        try:
            self._file = io.FileIO(1, "w", closefd=False) if path == "-" else io.FileIO(path, "w")
        except OSError as error:
            raise RdmascopeError(f"cannot write {self.name}: {error.strerror}") from None
        self._editable = path != "-" and os.path.isfile(path)
        _refuse_terminal(self._file.fileno())

    def start(self) -> None:
        """Writes the header now, for a reader that is waiting. It would otherwise go with the first packet."""
        self._put([self.encoder.start()])

    def write(self, batch: Batch, lost: int = 0) -> None:
        if chunks := self.encoder.encode(batch, lost):
            self._put(chunks[:-1])
            self._put(chunks[-1:], batch)

    def close(self, dropped: int | None = None) -> None:
        if not self._file.closed:
            with self._file:
                self._put(self.encoder.finish(dropped))
                amendable = self.encoder if self._editable and isinstance(self.encoder, PcapEncoder) else None
                if amendable and (change := amendable.amendment(dropped or 0)):
                    os.pwrite(self._file.fileno(), change[1], self.bytes_written - change[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _put(self, chunks: list[Chunk], records_of: Batch | None = None) -> None:
        for chunk in chunks:
            view, start = memoryview(chunk), self.bytes_written
            try:
                while view:
                    count = self._file.write(view)
                    if count is None:  # another program made the pipe non-blocking
                        select.select([], [self._file], [])
                        continue
                    self.bytes_written += count
                    view = view[count:]
            except BrokenPipeError:
                self._file.close()
                raise
            except OSError as error:
                self._abandon(start, records_of)
                kept = f"; it keeps {counted(self.packets_written, 'whole packet')}" if self.packets_written else ""
                raise RdmascopeError(f"cannot write {self.name}: {error.strerror}{kept}") from None
        self.packets_written += len(records_of or ())

    def _abandon(self, start: int, records_of: Batch | None) -> None:
        """Cuts off the part of a record that a failed write left after byte `start`."""
        ends = start + np.cumsum(self.encoder.record_sizes(records_of.frames)) if records_of else np.empty(0, np.int64)
        whole = int(np.searchsorted(ends, self.bytes_written, "right"))
        self.packets_written += whole
        self.bytes_written = int(ends[whole - 1]) if whole else start
        with self._file, contextlib.suppress(OSError):
            if self._editable:
                self._file.truncate(self.bytes_written)
