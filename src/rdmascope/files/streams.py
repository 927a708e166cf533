"""Bytes from a path or a pipe, decompressed if need be."""

import contextlib
import io
import os
import select
import stat
import sys

from rdmascope.errors import CaptureError
from rdmascope.files.compression import Expander, Undecodable, expander_for
from rdmascope.units import printable

FilePath = str | os.PathLike[str]

PIPE_BYTES = 1 << 20
COMPRESSED_READ_BYTES = 1 << 16
PATIENCE_MS = 2  # how long bytes in hand wait for a pipe to bring more


def name_of(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == "-" else printable(os.fsdecode(path))


class ByteStream:
    """`fill` gives what has arrived. A failure is raised only after every byte before it has been given."""

    def __init__(self, path: FilePath) -> None:
        piped = os.fspath(path) == "-"
        self.path, self.name = path, name_of(path)
        try:
            self._file = io.FileIO(0, closefd=False) if piped else io.FileIO(path)
            status = os.fstat(self._file.fileno())
        except OSError as error:
            raise CaptureError(f"{self.name}: {error.strerror}") from None
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.compression: str | None = None
        self.cut_short = False  # the compressed data ended early
        self._started = self._ended = False
        self._expander: Expander | None = None
        self._held = memoryview(b"")  # read or decompressed, and not yet given
        self._failure: CaptureError | None = None
        self._arrivals = select.poll()
        self._arrivals.register(self._file, select.POLLIN)
        if stat.S_ISFIFO(status.st_mode):
            _widen_pipe(self._file.fileno())

    def position(self) -> int | None:
        """How much of the file on disk has been read."""
        return None if self.size is None or self._file.closed else self._file.tell()

    def fill(self, view: memoryview) -> int:
        """Zero means the end. A pipe gives what it has at hand, so that live packets are not held back."""
        filled = 0
        try:
            if not self._started:
                self._start()
            while filled < len(view) and not self._failure:
                if not self._held and self._expander:
                    self._held = memoryview(self._expander.piece())
                if count := min(len(self._held), len(view) - filled):
                    view[filled : filled + count], self._held = self._held[:count], self._held[count:]
                    filled += count
                elif self._ended or (filled and self.size is None and not self._arrivals.poll(PATIENCE_MS)):
                    break
                elif self._expander:
                    self._expander.feed(self._read(COMPRESSED_READ_BYTES))
                    self.cut_short = self._ended and self._expander.inside_stream
                else:
                    filled += self._read_into(view[filled:])
        except (OSError, Undecodable) as error:
            self._failure = CaptureError(f"{self.name}: {getattr(error, 'strerror', None) or error}")
        if self._failure and not filled:
            raise self._failure
        return filled

    @property
    def is_plain_file(self) -> bool:
        """Whether, from here on, the file's bytes are the stream's, and may be read at any place."""
        return self.size is not None and self._started and not (self._expander or self._held or self._failure)

    def read_at(self, view: memoryview, place: int) -> int:
        """Of a plain file, from any thread. It gives less at the file's end, and before a failure."""
        try:
            return os.preadv(self._file.fileno(), [view], place)
        except OSError:
            return 0  # `fill` meets it again, and reports it

    def go_to(self, place: int) -> None:
        self._file.seek(place)

    def close(self) -> None:
        self._file.close()

    def _start(self) -> None:
        if self._file.isatty():
            raise CaptureError(f"{self.name} is a terminal; pipe a capture into it, or name a file")
        head = b""
        while len(head) < 4 and not self._ended:
            head += self._read(4 - len(head))
        self._started, self._expander = True, expander_for(head)
        if self._expander:
            self.compression, self.cut_short = self._expander.name, self._ended
            self._expander.feed(head)
        else:
            self._held = memoryview(head)

    def _read(self, most: int) -> bytes:
        room = memoryview(bytearray(most))
        return room[: self._read_into(room)].tobytes()

    def _read_into(self, view: memoryview) -> int:
        # A pipe that another program left non-blocking gives None, which is not its end.
        while (count := self._file.readinto(view)) is None:
            self._arrivals.poll()
        self._ended = not count
        return count


def _widen_pipe(descriptor: int) -> None:
    """The default of 64 KiB makes batches too small to be fast."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
