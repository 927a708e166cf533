"""Reading files for a command: progress while it runs, and warnings when it ends. Both go to standard error."""

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence

from rdmascope.batch import Batch
from rdmascope.cli.streams import warn
from rdmascope.errors import RdmascopeError
from rdmascope.files.source import CHUNK_BYTES, FileSource
from rdmascope.files.streams import FilePath

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.2


# What a display filter or one of tcpdump's has, and a file's name hardly ever.
_FILTER_WORDS = r"==|!=|&&|\|\||^(?:udp|tcp|ip6?|vlan|host|port|not|src|dst|ether)(?: |$)| (?:and|or|in) "


class WatchedFiles(FileSource):
    """`progress=False` suits a command whose own output shows that it is running."""

    def __init__(
        self,
        paths: Sequence[FilePath],
        progress: bool = True,
        chunk_bytes: int = CHUNK_BYTES,
        *,
        may_overlap: bool = False,
    ) -> None:
        super().__init__(paths, chunk_bytes, may_overlap=may_overlap)
        for path in map(os.fsdecode, paths):
            if not os.path.exists(path) and re.search(_FILTER_WORDS, path):
                raise RdmascopeError(
                    f"no file is named {path!r}. A filter goes after -Y in `dump`, in Wireshark's syntax: "
                    "-Y 'udp.port == 4791'"
                )
        self._progress = progress and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def batches(self) -> Iterator[Batch]:
        yield from self._with_progress(super().batches()) if self._progress else super().batches()
        for warning in self.warnings():
            warn(warning)

    def _with_progress(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        total = sum(os.path.getsize(path) for path in self.paths if os.path.isfile(path))
        started = time.monotonic()
        next_draw, packets, drawn = started + QUIET_SECONDS, 0, False
        try:
            for batch in batches:
                packets += len(batch)
                if (now := time.monotonic()) >= next_draw:
                    next_draw, drawn = now + REDRAW_SECONDS, True
                    share = f"{min(self.bytes_read() / total, 1):.0%}  " if total else ""
                    sys.stderr.write(f"\r{share}{packets:,} packets, {packets / (now - started):,.0f} a second\x1b[K")
                    sys.stderr.flush()
                yield batch
        finally:
            if drawn:
                sys.stderr.write("\r\x1b[K")
                sys.stderr.flush()
