"""Capture files and pipes as a source of batches."""

import errno
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, pairwise, zip_longest

import numpy as np

from rdmascope.batch import Batch
from rdmascope.errors import CaptureError, NotACapture
from rdmascope.files import ahead, pieces
from rdmascope.files.pieces import Piece
from rdmascope.files.streams import ByteStream, FilePath, name_of
from rdmascope.formats import detect, index
from rdmascope.formats.framer import MAX_BATCH_PACKETS, Buffer, Damage, Framer, Quirk
from rdmascope.kernel.rows import Table
from rdmascope.threads import MOST_WORKERS, spare_cores

# Each batch costs a third of a millisecond of Python, as its packets drive the interpreter out of the cache.
CHUNK_BYTES = 4 << 20
SMALL_CHUNK_BYTES = 2 << 20  # where someone waits for each batch
STEP_BYTES = 1 << 18
HEAD_BYTES = 1 << 18
SNIFF_BYTES = 1 << 17  # two ERF records of the greatest size


class FileSource:
    """One file, or several that are pieces of one capture, in any order. "-" is standard input."""

    def __init__(self, paths: Sequence[FilePath], chunk_bytes: int = CHUNK_BYTES, *, may_overlap: bool = False) -> None:
        """`may_overlap` suits a reader that only lists packets, and draws no conclusion from their order."""
        self.paths, self._may_overlap = list(paths), may_overlap
        self._most_bytes = self._chunk_bytes = chunk_bytes
        self._framers: list[tuple[str, Framer]] = []
        self._stream: ByteStream | None = None
        self._finished_bytes = 0

    def batches(self) -> Iterator[Batch]:
        """Raises CaptureError at damage, after every packet before it; RdmascopeError if the files are no pieces."""
        count, origin_ns, order = 0, 0, self._pieces()
        for one, other in () if self._may_overlap else pairwise(order):
            pieces.refuse_same_packets(one, other)
        before: tuple[Piece, int] | None = None  # the latest piece with packets, and the time that it has reached
        for piece, following in zip_longest(order, order[1:]):
            self._stream = stream = ByteStream(piece.path)
            try:
                for number, (buffer, frames) in enumerate(self._frames(stream)):
                    if len(order) > 1 and not self._may_overlap:
                        if not number:
                            piece = piece._replace(first_ns=int(frames["time_ns"][0]))
                            if before:
                                pieces.refuse_overlap(*before, piece)
                        before = piece, pieces.reached_ns(frames)
                        if following:  # known already, unless it is a pipe: refuse before much is printed
                            pieces.refuse_overlap(*before, following)
                    if not count:
                        origin_ns = int(frames["time_ns"][0])
                    index.number(frames, count + 1)
                    count += len(frames)
                    self._fit_chunks(frames)
                    yield Batch(buffer, frames, origin_ns)
            finally:
                stream.close()
                self._finished_bytes += stream.size or 0

    def _fit_chunks(self, frames: Table) -> None:
        """To one batch each: threads keep in step only if their batches are alike. In steps, to reuse freed buffers."""
        offsets = frames["offset"]
        spacing = int(offsets[-1] - offsets[0]) // max(len(frames) - 1, 1) or self._most_bytes
        self._chunk_bytes = min(self._most_bytes, max(1, spacing * MAX_BATCH_PACKETS // STEP_BYTES) * STEP_BYTES)

    def _pieces(self) -> list[Piece]:
        """A pipe cannot be looked into beforehand, so with one the order stays as given."""
        if len(self.paths) > 1:
            for path in self.paths:
                if path != "-" and not os.path.exists(path):
                    raise CaptureError(f"{name_of(path)}: {os.strerror(errno.ENOENT)}")
            if all(path != "-" and os.path.isfile(path) for path in self.paths):
                return pieces.in_time_order([_look_into(path) for path in self.paths])
        return [Piece(path) for path in self.paths]

    def dropped(self) -> int | None:
        known = [framer.dropped for _, framer in self._framers if framer.dropped is not None]
        # A zero holds for the whole capture only if every piece says so.
        return sum(known) if any(known) or (known and len(known) == len(self._framers)) else None

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def ended_ns(self) -> int:
        """Until when the capture ran, by a file's statistics; 0 if none has any."""
        return max((framer.ended_ns for _, framer in self._framers), default=0)

    def quirks(self) -> Counter[Quirk]:
        return sum((framer.quirks for _, framer in self._framers), Counter())

    def warnings(self) -> list[str]:
        return [f"{name}: {quirk}" for name, framer in self._framers for quirk in framer.quirks if quirk.is_odd]

    def bytes_read(self) -> int:
        """Of the files as they lie on disk."""
        return self._finished_bytes + ((self._stream.position() or 0) if self._stream else 0)

    def _frames(self, stream: ByteStream) -> Iterator[tuple[Buffer, Table]]:
        framer, buffer = self._recognise(stream)
        if isinstance(framer, str):
            yield from self._text_frames(stream, framer, buffer)
            return
        self._framers.append((stream.name, framer))
        position = 0  # of the buffer's first byte in the file
        readers = min(spare_cores(), MOST_WORKERS) if (stream.size or 0) > self._chunk_bytes else 0
        chunks = ahead.chunks(stream, self._chunk_bytes, readers) if readers else iter(())
        try:
            while True:
                used = yield from framer.drain(buffer)
                position += used
                rest = buffer[used:]
                chunk = next(chunks, None)
                buffer = self._extended(stream, rest) if chunk is None else ahead.joined(rest, chunk)
                if len(buffer) == len(rest):
                    break
            framer.check_cut(buffer)
        except Damage as damage:
            where = f"byte {position + damage.offset:,}" + (" after decompression" if stream.compression else "")
            raise CaptureError(f"{stream.name}: at {where}: {damage.cause}") from None
        if not position:
            raise CaptureError(f"{stream.name}: the file ends inside its header, after {len(buffer)} bytes")
        if len(buffer) or stream.cut_short:
            framer.quirks[Quirk.CUT_OFF] += 1

    def _text_frames(self, stream: ByteStream, encoding: str, head: Buffer) -> Iterator[tuple[Buffer, Table]]:
        from rdmascope.formats.text.reader import TextDamage, TextReader

        reader = TextReader(encoding)
        self._framers.append((stream.name, reader))
        rest = iter(lambda: self._extended(stream, head[:0]).tobytes(), b"")
        try:
            yield from reader.read(chain([head.tobytes()], rest))
        except TextDamage as damage:
            where = f"line {damage.line:,}: " if damage.line else ""
            kind = CaptureError if reader.has_packets else NotACapture
            raise kind(f"{stream.name}: {where}{damage.cause}") from None
        if stream.cut_short:
            reader.quirks[Quirk.CUT_OFF] += 1

    def _recognise(self, stream: ByteStream) -> tuple[Framer | str, Buffer]:
        """The file's framer, or for text its encoding; and the bytes read so far."""
        buffer = self._at_least(stream, np.empty(0, np.uint8), 4)
        if not len(buffer):
            cause = f"its {stream.compression} data is cut off" if stream.cut_short else "the file is empty"
            raise NotACapture(f"{stream.name}: {cause}")
        if framer := detect.by_magic(buffer[:4].tobytes()):
            return framer, buffer
        # Text is tried first, on few bytes, so that a pipe from tcpdump starts at once. ERF never passes for it.
        buffer = self._at_least(stream, buffer, detect.TEXT_SNIFF_BYTES)
        if encoding := detect.text_encoding(buffer[: detect.TEXT_SNIFF_BYTES].tobytes()):
            return encoding, buffer
        buffer = self._at_least(stream, buffer, SNIFF_BYTES)
        if framer := detect.by_content(buffer[:SNIFF_BYTES].tobytes()):
            return framer, buffer
        start = buffer[:8].tobytes().hex(" ")
        raise NotACapture(f"{stream.name}: not a capture: it starts with {start}, and is not pcap, pcapng, ERF or text")

    def _at_least(self, stream: ByteStream, buffer: Buffer, size: int) -> Buffer:
        while len(buffer) < size and len(longer := self._extended(stream, buffer)) > len(buffer):
            buffer = longer
        return buffer

    def _extended(self, stream: ByteStream, rest: Buffer) -> Buffer:
        """A new buffer, as batches keep the old one. Only bytes that have really arrived make it grow."""
        buffer = np.empty(max(self._chunk_bytes, 2 * len(rest)), np.uint8)
        buffer[: len(rest)] = rest
        return buffer[: len(rest) + stream.fill(buffer[len(rest) :].data)]


def _look_into(path: FilePath) -> Piece:
    with suppress(CaptureError), closing(FileSource([path], HEAD_BYTES)) as source:
        for batch in source.batches():
            return Piece.opening_with(path, batch)
    return Piece(path)
