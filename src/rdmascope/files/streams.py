"""Bytes from a path or a pipe, decompressed if need be."""

import contextlib
import io
import os
import select
import stat
import sys
from collections.abc import Callable
from typing import Any

from rdmascope.errors import CaptureError
from rdmascope.units import printable

PIPE_BYTES = 1 << 20


def _gzip(stream: Any) -> Any:
    from zlib_ng import gzip_ng

    return gzip_ng.GzipNGFile(fileobj=stream, mode="rb")  # type: ignore[no-untyped-call]


def _zstd(stream: Any) -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(stream)


def _xz(stream: Any) -> Any:
    import lzma

    return lzma.LZMAFile(stream)


def _lz4(stream: Any) -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameFile(stream)  # type: ignore[no-untyped-call]


_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"\x1f\x8b\x08": ("gzip", _gzip),
    b"\x28\xb5\x2f\xfd": ("zstd", _zstd),
    b"\x50\x2a\x4d\x18": ("zstd", _zstd),  # pzstd opens with a skippable frame
    b"\xfd7zX": ("xz", _xz),
    b"\x04\x22\x4d\x18": ("lz4", _lz4),
}


class _Replayed(io.RawIOBase):
    """A stream with the bytes that were read to identify it put back in front."""

    def __init__(self, head: bytes, rest: io.FileIO) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, view: Any) -> int:
        if not self._head:
            return self._rest.readinto(view)
        count = min(len(view), len(self._head))
        view[:count], self._head = self._head[:count], self._head[count:]
        return count


class ByteStream:
    """`fill` gives what has arrived. A failure is raised only after every byte before it has been given."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        piped = os.fspath(path) == "-"
        self.name = "standard input" if piped else printable(os.fsdecode(path))
        try:
            self._file = io.FileIO(0, closefd=False) if piped else io.FileIO(path)
            status = os.fstat(self._file.fileno())
        except OSError as error:
            raise CaptureError(f"{self.name}: {error.strerror}") from None
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.compression: str | None = None
        self.cut_short = False  # the compressed data ended early
        self._read: Callable[[memoryview], int] | None = None
        self._failure: CaptureError | None = None
        if stat.S_ISFIFO(status.st_mode):
            _widen_pipe(self._file.fileno())

    def position(self) -> int | None:
        """How much of the file on disk has been read."""
        return None if self.size is None or self._file.closed else self._file.tell()

    def fill(self, view: memoryview) -> int:
        """Zero means the end. A pipe gives what it has at hand, so that live packets are not held back."""
        if self._failure:
            raise self._failure
        filled = 0
        try:
            read = self._read or self._start()
            while filled < len(view) and not self.cut_short and (count := read(view[filled:])):
                filled += count
                if self.size is None and not select.select([self._file], [], [], 0.002)[0]:
                    break
        except EOFError:
            self.cut_short = True
        except CaptureError:
            raise
        except Exception as error:  # each decompressor has exception types of its own
            if not (self.compression or isinstance(error, OSError)):
                raise
            cause = getattr(error, "strerror", None) or f"damaged {self.compression} data ({error})"
            self._failure = CaptureError(f"{self.name}: {cause}")
            if not filled:
                raise self._failure from None
        return filled

    def close(self) -> None:
        self._file.close()

    def _start(self) -> Callable[[memoryview], int]:
        if self._file.isatty():
            raise CaptureError(f"{self.name} is a terminal; pipe a capture into it, or name a file")
        head = b""
        while len(head) < 4 and (more := self._file.read(4 - len(head))):
            head += more
        replayed = _Replayed(head, self._file)
        self._read = replayed.readinto
        for magic, (name, decompressor) in _COMPRESSIONS.items():
            if head.startswith(magic):
                self.compression, self._read = name, decompressor(replayed).readinto1
        return self._read


def _widen_pipe(descriptor: int) -> None:
    """The default of 64 KiB makes batches too small to be fast."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
