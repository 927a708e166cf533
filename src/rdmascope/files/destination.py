"""Where output goes. Every file that rdmascope writes is opened here, so that none is lost or exposed."""

import contextlib
import errno
import fcntl
import io
import os
import select
import stat
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from itertools import count
from typing import Any

from rdmascope.errors import RdmascopeError
from rdmascope.files.compression import compressor_for, split_name
from rdmascope.files.streams import FilePath
from rdmascope.units import printable

OWNER_ONLY, EVERYONE = 0o600, 0o666


class Existing(Enum):
    """What to do about a file that already holds something."""

    REFUSE = auto()
    REPLACE = auto()
    SET_ASIDE = auto()  # move it to a numbered name


class Taken(RdmascopeError):
    """The name belongs to a file that must stay."""


def is_pipe(path: FilePath) -> bool:
    """Or a device: anything that holds no data of its own."""
    return os.fspath(path) == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


class Destination(io.RawIOBase):
    """Claims its name at once, but changes an existing file only at `begin`: an early failure costs nothing.

    "-" is standard output. The file is no more readable than any of `inputs`, and a `private` one only by its owner.
    If the name says so, each `write` is one compressed stream, so the file is whole after every write.
    """

    def __init__(
        self,
        path: FilePath,
        inputs: Iterable[FilePath] = (),
        existing: Existing = Existing.REFUSE,
        *,
        private: bool = False,
        remedy: str = "add --force to replace it",
        say: Callable[[str], None] = print,
    ) -> None:
        self._file: io.FileIO | None = None
        self._created = self._begun = False
        self.path = os.fspath(path)
        self.name = "standard output" if self.path == "-" else printable(self.path)
        self.is_pipe = is_pipe(path)
        self.size = 0  # of what was stored, after compression
        self._given = 0
        self._existing, self._remedy, self._say = existing, remedy, say
        self._compress = compressor_for(self.path)
        sources = list(_statuses(inputs, 0))
        self._mode = OWNER_ONLY if private else EVERYONE
        for source in sources:
            self._mode &= source.st_mode | OWNER_ONLY
        for own in _statuses([path], 1):
            if stat.S_ISREG(own.st_mode) and any(os.path.samestat(own, source) for source in sources):
                raise RdmascopeError(f"{self.name} is the input; write to another file")
        with self._naming_failures():
            self._prepare()

    @property
    def is_compressed(self) -> bool:
        return self._compress is not None

    def begin(self) -> None:
        if self._begun:
            return
        with self._naming_failures():
            if self.is_pipe:
                self._file = self._file or io.FileIO(self.path, "w")
            else:
                if not self._file:
                    self._set_aside()
                self._empty()
        self._begun = True

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._file and self._file.isatty())

    def tell(self) -> int:
        return self._given

    def write(self, plain: Any) -> int:
        """Writes all of it. A compressed file keeps nothing of a write that fails."""
        self.begin()
        assert self._file
        given, start = memoryview(plain).cast("B"), self.size
        view = memoryview(self._compress(given)) if self._compress and given else given
        try:
            while view:
                if (written := self._file.write(view)) is None:  # another program made the pipe non-blocking
                    select.select([], [self._file], [])
                    continue
                self.size, view = self.size + written, view[written:]
        except BrokenPipeError:
            raise
        except OSError as error:
            if self._compress:
                self.cut_back(start)
            raise self._failure(error) from None
        self._given += len(given)
        return len(given)

    def cut_back(self, size: int) -> None:
        self.size = size
        if self._file and not self.is_pipe:
            with contextlib.suppress(OSError):
                self._file.truncate(size)

    def amend(self, distance: int, patch: bytes) -> None:
        """Overwrites bytes that far before the end of a plain file."""
        assert self._file
        with self._naming_failures():
            os.pwrite(self._file.fileno(), patch, self.size - distance)

    def close(self) -> None:
        file, self._file = self._file, None
        super().close()
        if file:
            with self._naming_failures(), file:  # a network file system may report a full disk only now
                if self._created and not self._begun and _is_named(file, self.path):
                    os.unlink(os.path.realpath(self.path))

    def _prepare(self) -> None:
        if self.path == "-":
            self._file = io.FileIO(1, "w", closefd=False)
        elif self.is_pipe:  # its reader would take a trial for the end
            _require_access(self.path)
        elif self._existing == Existing.SET_ASIDE and os.path.isfile(self.path):
            _require_access(os.path.dirname(self.path) or ".")
        else:
            self._claim()

    def _claim(self) -> None:
        existed = os.path.exists(self.path)
        if existed and self._existing == Existing.REFUSE and os.path.isfile(self.path) and os.path.getsize(self.path):
            raise Taken(f"{self.name} exists; {self._remedy}, or write to another file")
        file = io.FileIO(os.open(self.path, os.O_WRONLY | os.O_CREAT, self._mode), "w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise Taken(f"another program is writing {self.name}; write to another file") from None
        except OSError:  # Lustre and some NFS mounts have no locks
            pass
        if self._existing == Existing.REFUSE and os.fstat(file.fileno()).st_size:  # filled since the test above
            file.close()
            raise Taken(f"{self.name} exists; {self._remedy}, or write to another file")
        self._file, self._created = file, not existed

    def _set_aside(self) -> None:
        """Also an empty file, unless it is free: another capture may have only just claimed it."""
        self._existing = Existing.REFUSE
        with contextlib.suppress(Taken):
            return self._claim()
        stem, endings = split_name(self.path)
        for number in count(1):
            with contextlib.suppress(FileExistsError), open(aside := f"{stem}.{number}{endings}", "x"):
                break
        os.replace(self.path, aside)
        self._say(f"moved the earlier {self.name} to {printable(aside)}")
        return self._claim()

    def _empty(self) -> None:
        assert self._file
        descriptor, user, group = self._file.fileno(), os.environ.get("SUDO_UID"), os.environ.get("SUDO_GID")
        if os.fstat(descriptor).st_size:  # ext4 writes a truncated file to the disk when it is closed, in our time
            self._file.truncate(0)
        with contextlib.suppress(OSError):  # some file systems have neither modes nor owners
            os.fchmod(descriptor, os.fstat(descriptor).st_mode & self._mode)
            if user and group and not os.geteuid() and (self._created or self._mode == OWNER_ONLY):
                os.fchown(descriptor, int(user), int(group))

    def _failure(self, error: OSError) -> RdmascopeError:
        return RdmascopeError(f"cannot write {self.name}: {error.strerror}")

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error) from None


def _statuses(paths: Iterable[FilePath], descriptor_of_dash: int) -> Iterator[os.stat_result]:
    """By these, links and redirections are caught as well as equal names."""
    for path in paths:
        with contextlib.suppress(OSError):
            yield os.stat(descriptor_of_dash if path == "-" else path)


def _is_named(file: io.FileIO, path: str) -> bool:
    return any(os.path.samestat(os.fstat(file.fileno()), named) for named in _statuses([path], 1))


def _require_access(path: str) -> None:
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
