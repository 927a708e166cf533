"""A text file as a format: its bytes in, batches of packets out."""

import binascii
import codecs
import contextlib
import io
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Batch, LinkType
from rdmascope.formats.framer import Buffer, Damage, Framer, Quirk
from rdmascope.formats.text import exports, links, tidy
from rdmascope.formats.text.dumps import Dump, Gatherer
from rdmascope.formats.text.found import Stamp, Tidy
from rdmascope.formats.text.heading import Clock
from rdmascope.kernel.rows import FRAME, Table

MAX_LINE_CHARACTERS = 1 << 20  # the longest packet fits, with a space after each byte
SHORTEST_RUN = 2  # a single packet is read as fast line by line

_INVISIBLE = {0xFEFF: None, 0x200B: None, 0xFFFD: " "}  # the last is mostly Latin-1's no-break space
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")
_DIGEST_BYTES = (20, 32)  # commit IDs and checksums stand alone on a line, too
_RDMA_WORDS = ("4791", "0x8915", "RoCE", "InfiniBand")


class TextDamage(Exception):
    """Line 0 stands for the whole text."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause, line)
        self.cause, self.line = cause, line


class TextReader(Framer):
    """Its packets are not in the file's own bytes, so it has `read` in place of `take`."""

    def __init__(self, encoding: str) -> None:
        super().__init__()
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
        self.quirks[Quirk.TEXT] += 1
        self._gatherer, self._clock = Gatherer(), Clock()
        self._number, self._partial = 0, ""
        self._quoted_printable, self._soft_wrapped = False, ""
        self._packets: list[tuple[links.Packet, int]] = []
        self._parts: list[tuple[Buffer, Table]] = []  # of the next batch, before those packets
        self._last_link: LinkType | None = None
        self._json: exports.JsonPackets | None = None
        self._why_none: str | None = None  # for text that turns out to hold no packet

    @property
    def has_packets(self) -> bool:
        return self._last_link is not None

    def read(self, chunks: Iterable[bytes]) -> Iterator[tuple[Buffer, Table]]:
        """Raises TextDamage once the packets before it are out."""
        try:
            for chunk in chunks:
                self._feed(self._decoder.decode(chunk))
                yield from self._batch()
            self._feed(self._decoder.decode(b"", True) + "\n\n")
            self._gatherer.close()
            self._convert()
            if self._json and self._json.rest:
                self.quirks[Quirk.CUT_OFF] += 1
        except TextDamage:
            yield from self._batch()
            raise
        yield from self._batch()
        if not self.has_packets:
            raise TextDamage(f"not a capture: {self._why_none or exports.NO_HEX}", 0)

    def _feed(self, text: str) -> None:
        if not (self._number or self._json) and exports.is_json(text := text.removeprefix("\ufeff")):
            self._json, self._why_none = exports.JsonPackets(), exports.lacking_bytes("tshark's JSON")
        if self._json:
            self._feed_json(self._json, text)
        else:
            self._feed_lines(text)

    def _feed_json(self, packets: exports.JsonPackets, text: str) -> None:
        try:
            for dump in packets.add(text):
                self._gatherer.done.append(dump)
                self._convert()
        except Damage as damage:
            raise TextDamage(damage.cause, packets.line) from None

    def _feed_lines(self, text: str) -> None:
        lines, newline, self._partial = (self._partial + text).rpartition("\n")
        raw, at = (lines + newline).encode(errors="replace"), 0
        for data, run in _tidy_runs(raw):
            start, end = int(run[0, Tidy.START]), int(run[-1, Tidy.END])
            self._add_lines(raw[at:start].decode().split("\n")[:-1])
            at = end if self._add_run(data, run) else start
            self._number += raw.count(b"\n", start, at)
        self._add_lines(raw[at:].decode().split("\n")[:-1])
        if len(self._partial) > MAX_LINE_CHARACTERS:
            self._add_lines([self._partial])

    def _add_run(self, data: Buffer, run: NDArray[np.int64]) -> bool:
        """False if the lines before make its packets mean something else."""
        stamp = int(run[0, Tidy.STAMP])
        if self._quoted_printable or not self._gatherer.would_start_anew(with_heading=stamp != Stamp.NONE):
            return False
        self._gatherer.close()
        self._convert()
        if (times := self._clock.set_all(stamp, run[:, Tidy.TIME_NS])) is None:
            return False
        if stamp == Stamp.NONE:
            self.quirks[Quirk.NO_TIMES] += len(run)
        frames, first = np.zeros(len(run), FRAME), run[0, Tidy.OFFSET]
        frames["time_ns"], frames["offset"] = times, run[:, Tidy.OFFSET] - first
        frames["captured"], frames["wire"], frames["link"] = run[:, [Tidy.CAPTURED, Tidy.WIRE, Tidy.LINK]].T
        self._pack()
        self._parts.append((data[first : run[-1, Tidy.OFFSET] + run[-1, Tidy.CAPTURED]], frames))
        self._last_link = LinkType(run[-1, Tidy.LINK])
        return True

    def _add_lines(self, lines: list[str]) -> None:
        for line in lines:
            self._number += 1
            try:
                self._add(line)
            except Damage as damage:
                self._gatherer.close()
                with contextlib.suppress(TextDamage):  # the dump that this line broke off may make no sense
                    self._convert()
                raise TextDamage(damage.cause, self._number) from None
            if self._gatherer.done:
                self._convert()

    def _add(self, line: str) -> None:
        if len(line) + len(self._soft_wrapped) > MAX_LINE_CHARACTERS:
            raise Damage(f"it is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
        if line[:26].lower() == "content-transfer-encoding:":
            self._quoted_printable = "quoted-printable" in line.lower()
        if self._quoted_printable:  # a mail as it was saved
            if line.endswith("="):
                self._soft_wrapped += line[:-1]
                return
            line, self._soft_wrapped = (
                binascii.a2b_qp((self._soft_wrapped + line).encode()).decode(errors="replace"),
                "",
            )
        if "\x1b" in line:
            line = _COLOUR.sub("", line)
        line = line if line.isascii() else line.translate(_INVISIBLE)
        if not (self.has_packets or self._why_none):
            self._why_none = exports.why_no_bytes(line)
        self._gatherer.add(self._number, exports.from_k12(line))

    def _convert(self) -> None:
        dumps, self._gatherer.done = self._gatherer.done, []
        for dump in dumps:
            try:
                if packet := self._packet(dump):
                    if not self._clock.set(dump.heading):
                        self.quirks[Quirk.NO_TIMES] += 1
                    self._packets.append((packet, self._clock.now_ns))
                    self._last_link = packet.link
            except Damage as damage:
                raise TextDamage(damage.cause, dump.line) from None

    def _packet(self, dump: Dump) -> links.Packet | None:
        """None for hex that is part of the prose."""
        raw, heading = bytes(dump.octets), dump.heading
        packet = links.packet_of(raw, heading)
        if heading.captured not in (None, len(raw)):  # the frame's first rows, or data that -V could not decode
            return packet if packet and raw.endswith(packet.octets) and packet.wire >= (heading.captured or 0) else None
        if not dump.has_offsets and not heading.text and (len(raw) < _DIGEST_BYTES[0] or len(raw) in _DIGEST_BYTES):
            return packet if packet and packet.link == LinkType.ETHERNET else None
        if packet or (not dump.has_offsets and len(raw) in _DIGEST_BYTES):
            return packet
        if heading.text and not any(word in heading.text for word in _RDMA_WORDS):
            self.quirks[Quirk.UNKNOWN_LINK] += 1
            return links.undecoded(raw)
        if not heading.text and self._last_link == LinkType.ETHERNET and raw[:1] in (b"\1", b"\xff") and raw[14:]:
            return links.Packet(LinkType.ETHERNET, raw, len(raw))  # such as spanning tree, among other frames
        raise Damage(
            f"cannot tell which header the bytes {raw[:8].hex(' ')} start: a dump must begin at an Ethernet, "
            "Linux cooked, VLAN, IP, GRH or LRH header"
        )

    def _pack(self) -> None:
        if self._packets:
            packets, times = zip(*self._packets, strict=True)
            self._packets = []
            wires = [max(packet.wire, len(packet.octets)) for packet in packets]
            batch = Batch.of((packet.octets for packet in packets), time_ns=times, wire=wires)
            batch.frames["link"] = [packet.link for packet in packets]
            self._parts.append((batch.data, batch.frames))

    def _batch(self) -> Iterator[tuple[Buffer, Table]]:
        self._pack()
        parts, self._parts, offset = self._parts, [], 0
        for data, frames in parts:
            frames["offset"] += offset
            offset += len(data)
        if parts:
            yield np.concatenate([data for data, _ in parts]), np.concatenate([rows for _, rows in parts], dtype=FRAME)


def _tidy_runs(text: bytes) -> Iterator[tuple[Buffer, NDArray[np.int64]]]:
    """Tidy packets that follow one another and have one kind of time, with the buffer that holds their bytes."""
    data, found = np.empty(len(text) + 64, np.uint8), np.empty((len(text) // 64, len(Tidy)), np.int64)
    found = found[: tidy.scan(text, data, found)]
    apart = (found[1:, Tidy.START] != found[:-1, Tidy.END]) | (found[1:, Tidy.STAMP] != found[:-1, Tidy.STAMP])
    for first, end in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(found)]):
        if end - first >= SHORTEST_RUN:
            yield data, found[first:end]
