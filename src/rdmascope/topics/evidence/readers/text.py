"""A text file as blocks of whole lines, in flat memory."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain

import numpy as np

from rdmascope.errors import RdmascopeError
from rdmascope.files.streams import ByteStream
from rdmascope.formats.detect import text_encoding
from rdmascope.topics.evidence.readers import scan

BLOCK_BYTES = 1 << 19
LONGEST_LINE = 1 << 14

_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,32}[mK]")


class NotText(RdmascopeError):
    pass


def blocks(path: str) -> Iterator[bytes]:
    """UTF-8 without colour codes. Each block ends a line, unless that line is longer than `LONGEST_LINE`."""
    rest = b""
    for piece in _utf8(path):
        text = rest + piece
        if b"\r" in text and b"\n" not in text:  # progress bars, or an old Mac's line ends
            text = text[:-1].replace(b"\r", b"\n") + text[-1:]
        end = text.rfind(b"\n") + 1
        end = len(text) if len(text) - end > LONGEST_LINE else end
        rest = text[end:]
        if end:
            yield _plain(text[:end])
    if rest:
        yield _plain(rest + b"\n")


def _plain(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _utf8(path: str) -> Iterator[bytes]:
    pieces = _pieces(path)
    first = next(pieces, b"")
    if not (encoding := text_encoding(_plain(first[:4096])[:64])):  # further on, a crash may have left zeros
        raise NotText
    if encoding.startswith("utf-8"):
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from pieces
    else:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield from (decoder.decode(piece).encode() for piece in chain([first], pieces))


def _pieces(path: str) -> Iterator[bytes]:
    room = memoryview(bytearray(BLOCK_BYTES))
    with closing(ByteStream(path)) as stream:
        while count := stream.fill(room):
            yield room[:count].tobytes()
        if stream.cut_short:
            raise RdmascopeError(f"{stream.name}: its {stream.compression} data is cut short")


class Finder:
    """Finds the lines that hold any of some words, each of four bytes or more."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self._spelt, self._ends = b"".join(words), np.cumsum([0, *map(len, words)], dtype=np.int64)
        self._slots = np.zeros(scan.SLOTS, np.uint8)
        self._slots[[scan.slot_of(word) for word in words]] = 1

    def lines(self, block: bytes) -> Iterator[tuple[int, str]]:
        """Each with how many lines of the block precede it."""
        found = np.empty((len(block) // 5 + 1, 3), np.int64)
        for start, end, before in found[: scan.find(block, self._slots, self._spelt, self._ends, found)].tolist():
            yield before, block[start:end].decode(errors="replace")
