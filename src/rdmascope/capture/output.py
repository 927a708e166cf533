"""Where a capture goes: one file, a pipe, or a series of files."""

import contextlib
import os
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rdmascope.batch import Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.files.writer import CaptureWriter, check_writable
from rdmascope.formats.encoders import Style


@dataclass(frozen=True)
class Rotation:
    size: int | None = None
    duration_ns: int | None = None  # from a file's first packet, by the packets' own times
    files: int | None = None  # older ones of this run are deleted


class Output:
    """Checks at once that it can write, and touches no existing file until `start` or the first packet."""

    def __init__(self, path: str, style: Style, rotation: Rotation | None = None, link: int = LinkType.ETHERNET):
        self._path, self._style, self._rotation, self._link = path, style, rotation, link
        self.is_pipe = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
        if rotation and self.is_pipe:
            raise RdmascopeError("only files can be rotated: name one with -w")
        self._number = self._highest_number() if rotation else 0
        check_writable(self._next_path())
        self.paths: deque[str] = deque()
        self.drops_unrecorded = 0
        self._writer: CaptureWriter | None = None
        self._packets: deque[int] = deque()  # in each finished file of `paths`
        self._first_time_ns = 0
        self._lost_in_file = self._lost_before_file = 0
        self._knows_loss = False

    @property
    def packets(self) -> int:
        return sum(self._packets) + (self._writer.packets_written if self._writer else 0)

    def start(self, link: int) -> CaptureWriter:
        self._link = link
        while self._rotation and self._rotation.files and len(self.paths) >= self._rotation.files:
            self._packets.popleft()
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.paths.popleft())
        self._writer = CaptureWriter(self._next_path(), link, self._style)
        self.paths.append(self._next_path())
        self._number += 1
        self._writer.start()
        return self._writer

    def write(self, batch: Batch, lost: int, knows_loss: bool) -> None:
        self._knows_loss = knows_loss
        self._lost_in_file += lost
        if self._writer and not len(batch):
            self._writer.write(batch, lost)
        while len(batch):
            if not (writer := self._writer):
                writer, lost = self.start(int(batch.frames["link"][0])), self._lost_in_file
            if not writer.packets_written:
                self._first_time_ns = int(batch.frames["time_ns"][0])
            if (room := self._room(writer, batch, lost)) == len(batch):
                writer.write(batch, lost)
                return
            writer.write(Batch(batch.data, batch.frames[:room], batch.origin_ns), lost)
            batch, lost = Batch(batch.data, batch.frames[room:], batch.origin_ns), 0
            self._finish_file(writer)

    def close(self, dropped: int | None, create: bool = True) -> None:
        """`dropped` covers all files. Without `create`, no file is made if no packet came."""
        self._knows_loss = dropped is not None
        self._lost_in_file = max(self._lost_in_file, (dropped or 0) - self._lost_before_file)
        if self._writer or (create and not self.paths):
            self._finish_file(self._writer or self.start(self._link))

    def _finish_file(self, writer: CaptureWriter) -> None:
        self._writer = None
        self._packets.append(writer.packets_written)
        writer.close(self._lost_in_file if self._knows_loss else None)
        self.drops_unrecorded += self._lost_in_file - writer.encoder.drops_recorded
        self._lost_before_file += self._lost_in_file
        self._lost_in_file = 0

    def _room(self, writer: CaptureWriter, batch: Batch, lost: int) -> int:
        """How many of the packets belong in this file. An empty one takes a packet of any size."""
        if not self._rotation:
            return len(batch)
        fits = np.ones(len(batch) + 1, np.bool_)
        fits[-1] = False
        if self._rotation.size:
            used = writer.bytes_written + writer.encoder.closing_bytes * (2 if lost else 1)
            fits[:-1] &= np.cumsum(writer.encoder.record_sizes(batch.frames)) <= self._rotation.size - used
        if self._rotation.duration_ns:
            fits[:-1] &= batch.frames["time_ns"] - self._first_time_ns < self._rotation.duration_ns
        return max(int(fits.argmin()), 0 if writer.packets_written else 1)

    def _next_path(self) -> str:
        stem, suffix = os.path.splitext(self._path)
        return f"{stem}_{self._number + 1:05}{suffix}" if self._rotation else self._path

    def _highest_number(self) -> int:
        """A new run goes on after the files of an earlier one, and so never overwrites them."""
        path = Path(self._path)
        piece = re.compile(rf"{re.escape(path.stem)}_([0-9]{{5,}}){re.escape(path.suffix)}")
        return max(
            (int(found[1]) for other in path.parent.glob("*") if (found := piece.fullmatch(other.name))), default=0
        )
