"""Batches to the bytes of a pcap or pcapng file. InfiniBand goes out as ERF type 21, since tshark refuses link 247."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import ERF_BASE, Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.formats import pack, pcapng
from rdmascope.formats.pcap_header import file_header
from rdmascope.kernel.rows import Table
from rdmascope.wire.numbers import MAX_PACKET_BYTES

Chunk = bytes | memoryview

ERF_COUNTER_MAX = 0xFFFF
_ERF_HEADER, _ERF_ETHERNET_PAD, _ERF_COUNTER_AT = 16, 2, 12
_PCAP_RECORD_HEADER = 16
_PACKET_BLOCK, _COMMENT, _LONGEST_OPTION = 6, 1, 0xFFFF
_MOST_COMMENTS = 16  # of one packet; readers limit the size of a block


class Comments(NamedTuple):
    of_file: str
    by_frame: Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Style:
    """How a file is laid out. `microseconds` and `all_erf` apply to pcap only, and `comments` to pcapng."""

    pcapng: bool = False
    snaplen: int = MAX_PACKET_BYTES  # what the file states; cutting packets is the caller's job
    microseconds: bool = False
    all_erf: bool = False  # Ethernet too
    comments: Comments | None = None


PLAIN = Style()


def file_link(link: int) -> int:
    """The link type under which packets of this kind are stored."""
    return LinkType.ERF if link == LinkType.INFINIBAND or link > ERF_BASE else link


def _stated_snaplen(style: Style, link: int) -> int:
    """Readers cut records to it, so a short one must allow for the ERF header."""
    return style.snaplen + (_ERF_HEADER + _ERF_ETHERNET_PAD) * (link == LinkType.ERF and style.snaplen < 0xFFFF)


def _wrapped_sizes(frames: Table, all_erf: bool) -> NDArray[np.int64]:
    links = frames["link"]
    ethernet = (links == LinkType.ERF_ETHERNET) | all_erf & (links == LinkType.ETHERNET)
    wrapped = ethernet | (links == LinkType.INFINIBAND) | (links > ERF_BASE)
    sizes: NDArray[np.int64] = frames["captured"] + wrapped * _ERF_HEADER + ethernet * _ERF_ETHERNET_PAD
    return sizes


def _records(
    batch: Batch, frames: Table, lost: int, *, blocks: bool = False, microseconds: bool = False, all_erf: bool = False
) -> memoryview:
    out = np.empty(int(frames["captured"].sum()) + pack.MOST_BYTES_ADDED * len(frames), np.uint8)
    return out[: pack.pack_records(batch.data, frames, out, blocks, microseconds, all_erf, min(lost, 2**62))].data


class PcapEncoder:
    """The first packet sets the file's one link type, unless `start` has."""

    closing_bytes = 0

    def __init__(self, link: int = LinkType.ETHERNET, style: Style = PLAIN) -> None:
        self._style = style
        self._link = self._file_link(link)
        self._started = False
        self._lost = 0
        self.drops_recorded = 0
        self._last_counter: tuple[int, int] | None = None  # its distance from the file's end, and its value

    def start(self) -> bytes:
        if self._started:
            return b""
        self._started = True
        return file_header(self._link, _stated_snaplen(self._style, self._link), microseconds=self._style.microseconds)

    def encode(self, batch: Batch, lost: int = 0) -> list[Chunk]:
        """The records come last. `lost` counts the packets dropped since the last batch; only ERF has room for it."""
        self._lost += lost
        links = batch.frames["link"]
        if not len(links):
            return []
        # Seen as unsigned, a time before 1970 is too late as well.
        if int(batch.frames["time_ns"].view(np.uint64).max()) // 10**9 >> 32:
            raise RdmascopeError("pcap holds only times from 1970 to 2106, and these are others: name the file .pcapng")
        if not self._started:
            self._link = self._file_link(int(links[0]))
        wrapped = self._link == LinkType.ERF
        for link in [int(links[0])] if links.min() == links.max() else np.unique(links).tolist():
            if file_link(link) != self._link and not (wrapped and link == LinkType.ETHERNET):
                raise RdmascopeError("these packets have several link types, and pcap holds one: name the file .pcapng")
        owed = min(self._lost - self.drops_recorded, ERF_COUNTER_MAX * len(batch)) if wrapped else 0
        self.drops_recorded += owed
        if wrapped:
            distance = int(_wrapped_sizes(batch.frames[-1:], True)[0]) - _ERF_COUNTER_AT
            self._last_counter = distance, max(0, owed - ERF_COUNTER_MAX * (len(batch) - 1))
        return [
            self.start(),
            _records(batch, batch.frames, owed, microseconds=self._style.microseconds, all_erf=wrapped),
        ]

    def record_sizes(self, frames: Table) -> NDArray[np.int64]:
        return _PCAP_RECORD_HEADER + _wrapped_sizes(frames, self._link == LinkType.ERF)

    def finish(self, dropped: int | None, ended_ns: int = 0) -> list[Chunk]:
        return [self.start()]

    def amendment(self, dropped: int) -> tuple[int, bytes] | None:
        """Drops after the last packet can only go into its counter: how far from the end, and the new bytes."""
        if not self._last_counter or dropped <= self.drops_recorded:
            return None
        distance, before = self._last_counter
        after = min(before + dropped - self.drops_recorded, ERF_COUNTER_MAX)
        self.drops_recorded += after - before
        return distance, after.to_bytes(2, "big")

    def _file_link(self, link: int) -> int:
        return LinkType.ERF if self._style.all_erf and link == LinkType.ETHERNET else file_link(link)


def _block(kind: int, body: bytes) -> bytes:
    length = struct.pack("<I", 12 + len(body))
    return struct.pack("<I", kind) + length + body + length


def _options(*values: tuple[int, bytes]) -> bytes:
    listed = (struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4) for code, value in values)
    return b"".join(listed) + bytes(4)


def _comments(texts: Sequence[str]) -> bytes:
    cut = (text.encode(errors="replace")[:_LONGEST_OPTION].decode(errors="ignore") for text in texts[:_MOST_COMMENTS])
    return _options(*((_COMMENT, text.encode()) for text in cut))


def _block_sizes(frames: Table) -> NDArray[np.int64]:
    return 32 + (_wrapped_sizes(frames, False) + 3 & ~3)


class PcapngEncoder:
    """One section, with an interface for each link type and source interface."""

    closing_bytes = 40  # a block of statistics

    def __init__(self, link: int = LinkType.ETHERNET, style: Style = PLAIN) -> None:
        self._style = style
        self.drops_recorded = 0
        self._default_link = file_link(link)
        self._interfaces: dict[tuple[int, int], int] = {}
        section = struct.pack("<IHHq", pcapng.BYTE_ORDER_MARK, 1, 0, -1)
        self._pending = _block(
            pcapng.Block.SECTION, section + (_comments([style.comments.of_file]) if style.comments else b"")
        )
        self._comments = style.comments.by_frame if style.comments else {}
        self._commented = np.array(sorted(self._comments), np.int64)
        self._last_time_ns = 0

    def start(self) -> bytes:
        if not self._interfaces:
            self._interface(self._default_link, 0)
        return self._take_pending()

    def encode(self, batch: Batch, lost: int = 0) -> list[Chunk]:
        """The records come last. Drops are stated at once, so that a capture that is killed still tells of them."""
        if not len(batch):
            return [self.start() + self._statistics(self.drops_recorded + lost), b""] if lost else []
        frames = batch.frames.copy()
        kinds = frames["link"].astype(np.int64) << 32 | frames["interface"]
        for kind in [int(kinds[0])] if kinds.min() == kinds.max() else np.unique(kinds).tolist():
            link, interface = file_link(kind >> 32), kind & 0xFFFFFFFF
            # The kernel takes the file's interface from the high bits, and the ERF port from the low two.
            port = interface & 3 if link == LinkType.ERF else 0
            frames["interface"][kinds == kind] = self._interface(link, interface - port) << 2 | port
        self._last_time_ns = int(frames["time_ns"][0])
        before = self._take_pending() + (self._statistics(self.drops_recorded + lost) if lost else b"")
        self._last_time_ns = int(frames["time_ns"][-1])
        return [before, self._with_comments(_records(batch, frames, lost, blocks=True), frames)]

    def record_sizes(self, frames: Table) -> NDArray[np.int64]:
        sizes = _block_sizes(frames)
        for row, options in self._options_by_row(frames):
            sizes[row] += len(options)
        return sizes

    def _options_by_row(self, frames: Table) -> list[tuple[int, bytes]]:
        rows = np.flatnonzero(np.isin(frames["number"], self._commented)).tolist() if self._comments else []
        return [(row, _comments(self._comments[int(frames["number"][row])])) for row in rows]

    def _with_comments(self, blocks: memoryview, frames: Table) -> Chunk:
        if not (commented := self._options_by_row(frames)):
            return blocks
        bounds, done = np.pad(np.cumsum(_block_sizes(frames)), (1, 0)), 0
        pieces: list[Chunk] = []
        for row, options in commented:
            start, end = bounds[row : row + 2].tolist()
            pieces += blocks[done:start], _block(_PACKET_BLOCK, bytes(blocks[start + 8 : end - 4]) + options)
            done = end
        return b"".join([*pieces, blocks[done:]])

    def finish(self, dropped: int | None, ended_ns: int = 0) -> list[Chunk]:
        self._last_time_ns = ended_ns or self._last_time_ns
        return [self.start(), self._statistics(dropped) if ended_ns or dropped is not None else b""]

    def _statistics(self, dropped: int | None) -> bytes:
        when = struct.pack("<III", 0, *divmod(self._last_time_ns % 2**64, 2**32))
        if dropped is None:
            return _block(pcapng.Block.STATISTICS, when)
        self.drops_recorded = dropped
        counts = _options((pcapng.DROPPED_BY_INTERFACE, struct.pack("<Q", min(dropped, 2**64 - 2))))
        return _block(pcapng.Block.STATISTICS, when + counts)

    def _interface(self, link: int, source: int) -> int:
        if (link, source) not in self._interfaces:
            self._interfaces[link, source] = len(self._interfaces)
            description = struct.pack("<HHI", link, 0, _stated_snaplen(self._style, link))
            description += _options((pcapng.TIME_RESOLUTION, b"\x09"))
            self._pending += _block(pcapng.Block.INTERFACE, description)
        return self._interfaces[link, source]

    def _take_pending(self) -> bytes:
        pending, self._pending = self._pending, b""
        return pending
