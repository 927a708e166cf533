"""Writing capture files."""

from types import TracebackType
from typing import Self

import numpy as np

from rdmascope.batch import Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.files.compression import format_ending
from rdmascope.files.destination import Destination
from rdmascope.formats.encoders import Chunk, PcapEncoder, PcapngEncoder, Style
from rdmascope.units import counted


def is_named_pcapng(path: str) -> bool:
    return format_ending(path) == "pcapng"


def refuse_terminal(destination: Destination) -> None:
    if destination.isatty():
        raise RdmascopeError("will not write a capture to a terminal; redirect it, or name a file")


class CaptureWriter:
    """Without a `style`: pcapng if the name says so, else pcap. It closes its destination.

    Nothing is buffered between batches, and a write that fails leaves a file that ends with a whole record.
    """

    def __init__(self, destination: Destination, link: int = LinkType.ETHERNET, style: Style | None = None) -> None:
        self.packets_written = 0
        style = style or Style(pcapng=is_named_pcapng(destination.path))
        self.encoder = PcapngEncoder(link, style) if style.pcapng else PcapEncoder(link, style)
        self._file = destination
        destination.begin()
        refuse_terminal(destination)

    @property
    def bytes_written(self) -> int:
        """Before compression."""
        return self._file.tell()

    def start(self) -> None:
        """Writes the header now, for a reader that is waiting. It would otherwise go with the first packet."""
        self._put([self.encoder.start()])

    def write(self, batch: Batch, lost: int = 0) -> None:
        if chunks := self.encoder.encode(batch, lost):
            self._put(chunks[:-1])
            self._put(chunks[-1:], batch)

    def close(self, dropped: int | None = None, ended_ns: int = 0) -> None:
        if not self._file.closed:
            with self._file:
                self._put(self.encoder.finish(dropped, ended_ns))
                editable = not (self._file.is_pipe or self._file.is_compressed)
                if editable and isinstance(self.encoder, PcapEncoder) and (fix := self.encoder.amendment(dropped or 0)):
                    self._file.amend(*fix)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _put(self, chunks: list[Chunk], records_of: Batch | None = None) -> None:
        for chunk in chunks:
            start = self._file.size
            try:
                self._file.write(chunk)
            except BrokenPipeError:
                self._file.close()
                raise
            except RdmascopeError as error:
                self._abandon(start, records_of)
                kept = f"; it keeps {counted(self.packets_written, 'whole packet')}" if self.packets_written else ""
                raise RdmascopeError(f"{error}{kept}") from None
        self.packets_written += len(records_of or ())

    def _abandon(self, start: int, records_of: Batch | None) -> None:
        """Cuts off the part of a record that a failed write left after byte `start`."""
        ends = start + np.cumsum(self.encoder.record_sizes(records_of.frames)) if records_of else np.empty(0, np.int64)
        whole = int(np.searchsorted(ends, self._file.size, "right"))
        self.packets_written += whole
        with self._file:
            self._file.cut_back(int(ends[whole - 1]) if whole else start)
