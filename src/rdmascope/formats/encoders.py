"""Batches to the bytes of a pcap or pcapng file. InfiniBand goes out as ERF type 21, since tshark refuses link 247."""

import struct

import numpy as np

from rdmascope.batch import ERF_BASE, Batch, LinkType
from rdmascope.errors import RdmascopeError
from rdmascope.formats import pack, pcap, pcapng
from rdmascope.formats.framer import MAX_PACKET_BYTES
from rdmascope.rows import Table

Chunk = bytes | memoryview


def file_link(link: int) -> int:
    """The link type under which packets of this kind are stored."""
    return LinkType.ERF if link == LinkType.INFINIBAND or link > ERF_BASE else link


def _records(batch: Batch, frames: Table, *, blocks: bool, all_erf: bool = False, lost: int = 0) -> memoryview:
    out = np.empty(int(frames["captured"].sum()) + pack.MOST_BYTES_ADDED * len(frames), np.uint8)
    return out[: pack.pack_records(batch.data, frames, out, blocks, 1, all_erf, lost)].data


class PcapEncoder:
    """Nanosecond pcap. The first packet sets the file's one link type."""

    def __init__(self, link: int = LinkType.ETHERNET) -> None:
        self._link = file_link(link)
        self._started = False

    def encode(self, batch: Batch, lost: int = 0) -> list[Chunk]:
        """`lost` counts the packets dropped since the last batch; only ERF has a place for it."""
        links = batch.frames["link"]
        if not len(links):
            return []
        if not self._started:
            self._link = file_link(int(links[0]))
        wrapped = self._link == LinkType.ERF
        for link in [int(links[0])] if links.min() == links.max() else np.unique(links).tolist():
            if file_link(link) != self._link and not (wrapped and link == LinkType.ETHERNET):
                raise RdmascopeError("these packets have several link types, and pcap holds one: name the file .pcapng")
        return [self._header(), _records(batch, batch.frames, blocks=False, all_erf=wrapped, lost=lost)]

    def finish(self, dropped: int | None) -> list[Chunk]:
        return [self._header()]

    def _header(self) -> bytes:
        if self._started:
            return b""
        self._started = True
        return struct.pack("<IHHiIII", pcap.NANOSECOND_MAGIC, 2, 4, 0, 0, MAX_PACKET_BYTES, self._link)


def _block(kind: int, body: bytes) -> bytes:
    length = struct.pack("<I", 12 + len(body))
    return struct.pack("<I", kind) + length + body + length


def _options(values: dict[int, bytes]) -> bytes:
    listed = (struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4) for code, value in values.items())
    return b"".join(listed) + bytes(4)


class PcapngEncoder:
    """One section, with an interface for each link type and source interface."""

    def __init__(self, link: int = LinkType.ETHERNET) -> None:
        self._default_link = file_link(link)
        self._interfaces: dict[tuple[int, int], int] = {}
        self._pending = _block(pcapng.Block.SECTION, struct.pack("<IHHq", pcapng.BYTE_ORDER_MARK, 1, 0, -1))
        self._last_time_ns = 0

    def encode(self, batch: Batch, lost: int = 0) -> list[Chunk]:
        if not len(batch):
            return []
        frames = batch.frames.copy()
        kinds = frames["link"].astype(np.int64) << 32 | frames["interface"]
        for kind in [int(kinds[0])] if kinds.min() == kinds.max() else np.unique(kinds).tolist():
            link, interface = file_link(kind >> 32), kind & 0xFFFFFFFF
            # The kernel takes the file's interface from the high bits, and the ERF port from the low two.
            port = interface & 3 if link == LinkType.ERF else 0
            frames["interface"][kinds == kind] = self._interface(link, interface - port) << 2 | port
        self._last_time_ns = int(frames["time_ns"][-1])
        return [self._take_pending(), _records(batch, frames, blocks=True, lost=lost)]

    def finish(self, dropped: int | None) -> list[Chunk]:
        if not self._interfaces:
            self._interface(self._default_link, 0)
        if dropped is not None:
            when = struct.pack("<III", 0, *divmod(self._last_time_ns % 2**64, 2**32))
            counts = _options({pcapng.DROPPED_BY_INTERFACE: struct.pack("<Q", min(dropped, 2**64 - 2))})
            self._pending += _block(pcapng.Block.STATISTICS, when + counts)
        return [self._take_pending()]

    def _interface(self, link: int, source: int) -> int:
        if (link, source) not in self._interfaces:
            self._interfaces[link, source] = len(self._interfaces)
            description = struct.pack("<HHI", link, 0, MAX_PACKET_BYTES) + _options({pcapng.TIME_RESOLUTION: b"\x09"})
            self._pending += _block(pcapng.Block.INTERFACE, description)
        return self._interfaces[link, source]

    def _take_pending(self) -> bytes:
        pending, self._pending = self._pending, b""
        return pending
