"""Where a capture goes: one file, a pipe, or a series of files."""

import contextlib
import os
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.files.compression import split_name
from rdmascope.files.destination import Destination, Taken, is_pipe
from rdmascope.files.writer import CaptureWriter, refuse_terminal
from rdmascope.formats.encoders import Style


@dataclass(frozen=True)
class Rotation:
    size: int | None = None
    duration_ns: int | None = None  # from a file's first packet, by the packets' own times
    files: int | None = None  # older ones of this run are deleted


class _Finished(NamedTuple):
    packets: int
    identity: tuple[int, int, int] | None


class Output:
    """Claims its first file at once, and changes no existing one until `start` or the first packet."""

    def __init__(
        self,
        path: str,
        claim: Callable[[str], Destination],
        style: Style,
        rotation: Rotation | None = None,
        link: int = LinkType.ETHERNET,
    ):
        self._path, self._claim, self._style, self._rotation, self._link = path, claim, style, rotation, link
        self.is_pipe = is_pipe(path)
        if rotation and self.is_pipe:
            raise RdmascopeError("only files can be rotated: name one with -w")
        self._number = self._highest_number() if rotation else 0
        self._claimed: Destination | None = self._claim_next()
        refuse_terminal(self._claimed)
        self.paths: deque[str] = deque()
        self.drops_unrecorded = 0
        self._writer: CaptureWriter | None = None
        self._finished: deque[_Finished] = deque()  # for each of `paths` but the one in hand
        self._first_time_ns = 0
        self._lost_in_file = self._lost_before_file = 0
        self._knows_loss = False

    @property
    def packets(self) -> int:
        return sum(file.packets for file in self._finished) + (self._writer.packets_written if self._writer else 0)

    def start(self, link: int) -> CaptureWriter:
        self._link = link
        while self._rotation and self._rotation.files and len(self.paths) >= self._rotation.files:
            path, file = self.paths.popleft(), self._finished.popleft()
            with contextlib.suppress(FileNotFoundError):
                if _identity(path) == file.identity:  # else someone moved ours away, and the name is another's now
                    os.unlink(path)
        destination, self._claimed = self._claimed or self._claim_next(), None
        self._writer = CaptureWriter(destination, link, self._style)
        self.paths.append(destination.path)
        self._writer.start()
        return self._writer

    def release(self) -> None:
        """Gives up a name that was claimed and not used."""
        if self._claimed:
            self._claimed.close()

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

    def close(self, dropped: int | None, create: bool = True, ended_ns: int = 0) -> None:
        """`dropped` covers all files. Without `create`, no file is made if no packet came."""
        self._knows_loss = dropped is not None
        self._lost_in_file = max(self._lost_in_file, (dropped or 0) - self._lost_before_file)
        if self._writer or (create and not self.paths):
            self._finish_file(self._writer or self.start(self._link), ended_ns)

    def _finish_file(self, writer: CaptureWriter, ended_ns: int = 0) -> None:
        self._writer = None
        try:
            writer.close(self._lost_in_file if self._knows_loss else None, ended_ns)
        finally:
            self._finished.append(_Finished(writer.packets_written, _identity(self.paths[-1])))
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

    def _claim_next(self) -> Destination:
        if not self._rotation:
            return self._claim(self._path)
        stem, endings = split_name(self._path)
        while True:  # another run may be numbering its files in the same folder
            self._number += 1
            if not os.path.lexists(path := f"{stem}_{self._number:05}{endings}"):
                with contextlib.suppress(Taken):
                    return self._claim(path)

    def _highest_number(self) -> int:
        """A new run goes on after the files of an earlier one."""
        path = Path(self._path)
        stem, endings = map(re.escape, split_name(path.name))
        piece = re.compile(rf"{stem}_([0-9]{{5,}}){endings}")
        return max(
            (int(found[1]) for other in path.parent.glob("*") if (found := piece.fullmatch(other.name))), default=0
        )


def _identity(path: str) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
