"""Compression by a file's name, and decompression a piece at a time by its content.

The libraries' file classes will not do: gzip's drops what it had decoded when the data is cut off, and xz's takes a
damaged second stream for the end of the file.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from rdmascope.errors import RdmascopeError

MAX_WINDOW_BYTES = 128 << 20  # the zstd tool's own limit, and twice what `xz -9` needs

_SMALLEST_PIECE, _LARGEST_PIECE = 512, 256 << 10


def _gzip() -> Any:
    from zlib_ng import zlib_ng  # ISA-L is no faster here, and loses more of what comes before damage

    return zlib_ng.decompressobj(wbits=31)


def _zstd_library() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _zstd() -> Any:
    zstd = _zstd_library()
    return zstd.ZstdDecompressor(
        options={zstd.DecompressionParameter.window_log_max: MAX_WINDOW_BYTES.bit_length() - 1}
    )


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_WINDOW_BYTES)


def _lz4() -> Any:
    import lz4.frame

    return lz4.frame.LZ4FrameDecompressor()  # type: ignore[no-untyped-call]


_BY_MAGIC = {
    b"\x1f\x8b\x08": ("gzip", _gzip),
    b"\x28\xb5\x2f\xfd": ("zstd", _zstd),
    b"\x50\x2a\x4d\x18": ("zstd", _zstd),  # pzstd opens with a skippable frame
    b"\xfd7zX": ("xz", _xz),
    b"\x04\x22\x4d\x18": ("lz4", _lz4),
}


# The fastest settings, as a live capture waits for them. Wireshark needs lz4's blocks to be independent.
_BY_ENDING: dict[str, Callable[[memoryview], bytes]] = {
    ".gz": lambda plain: import_module("zlib_ng.zlib_ng").compress(plain, 2, 31),
    ".zst": lambda plain: _zstd_library().compress(plain, 1),
    ".zstd": lambda plain: _zstd_library().compress(plain, 1),
    ".xz": lambda plain: import_module("lzma").compress(plain, preset=0),
    ".lz4": lambda plain: import_module("lz4.frame").compress(plain, block_linked=False),
}
_NOT_WRITTEN = (".bz2", ".zip", ".7z", ".lzma", ".tgz")


def compressor_for(name: str) -> Callable[[memoryview], bytes] | None:
    if (ending := os.path.splitext(name)[1].lower()) in _NOT_WRITTEN:
        raise RdmascopeError(f"cannot write {ending} files; end the name in .gz, .zst, .xz or .lz4")
    return _BY_ENDING.get(ending)


def split_name(name: str) -> tuple[str, str]:
    """`run` and `.pcapng.gz`."""
    stem, ending = os.path.splitext(name)
    stem, inner = os.path.splitext(stem) if ending.lower() in _BY_ENDING else (stem, "")
    return stem, inner + ending


def format_ending(name: str) -> str:
    """`pcapng` of `run.pcapng.gz`."""
    return split_name(name)[1].lower().removeprefix(".").partition(".")[0]


class Undecodable(Exception):
    """The text is the cause."""


class Expander:
    """Compressed bytes in, plain bytes out, through any number of streams in a row."""

    def __init__(self, name: str, new_decompressor: Callable[[], Any]) -> None:
        self.name = name
        self._new_decompressor = new_decompressor
        self._decompressor: Any = None  # between two streams
        self._input = b""
        self._given = 0

    @property
    def inside_stream(self) -> bool:
        return self._decompressor is not None

    def feed(self, compressed: bytes) -> None:
        self._input += compressed

    def piece(self) -> bytes:
        """Empty when it needs to be fed."""
        while True:
            if not self.inside_stream:
                self._input = self._input.lstrip(b"\0")  # gzip and xz allow padding
                if not self._input:
                    return b""
                self._decompressor = self._new_decompressor()
            if (plain := self._step()) or self.inside_stream:
                return plain

    def _step(self) -> bytes:
        # A call that meets damage loses its whole output, so ask for little beside what is already safe.
        most = min(max(self._given // 16, _SMALLEST_PIECE), _LARGEST_PIECE)
        try:
            plain: bytes = self._decompressor.decompress(self._input, most)
        except Exception as error:  # each library has exception types of its own
            if "memory" in str(error).lower():
                limit = f"{MAX_WINDOW_BYTES >> 20} MiB"
                raise Undecodable(f"its {self.name} data needs a window over {limit}; decompress it first") from None
            raise Undecodable(f"after {self._given:,} good bytes: damaged {self.name} data ({error})") from None
        self._given += len(plain)
        if self._decompressor.eof:
            self._input, self._decompressor = self._decompressor.unused_data or b"", None
        else:
            self._input = getattr(self._decompressor, "unconsumed_tail", b"")  # the others keep it themselves
        return plain


def expander_for(head: bytes) -> Expander | None:
    """Needs the first four bytes."""
    return next((Expander(*known) for magic, known in _BY_MAGIC.items() if head.startswith(magic)), None)
