"""pcapng: any number of sections and interfaces, any time resolution, and drop statistics."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import LinkType
from rdmascope.formats import erf, index
from rdmascope.formats.framer import (
    MAX_PACKET_BYTES,
    Buffer,
    Damage,
    Framer,
    Quirk,
    known_link,
    no_frames,
    room_for_frames,
    unknown_link,
)
from rdmascope.rows import FRAME, Table

MAGIC = b"\n\r\r\n"
BYTE_ORDER_MARK = 0x1A2B3C4D
MAX_BLOCK_BYTES = 16 << 20  # as in Wireshark and libpcap
MAX_INTERFACES = 65_536

TIME_RESOLUTION, TIME_OFFSET = 9, 14
DROPPED_BY_INTERFACE, DROPPED_BY_SYSTEM = 5, 7


class Block(IntEnum):
    INTERFACE = 1
    OBSOLETE_PACKET = 2
    SIMPLE_PACKET = 3
    STATISTICS = 5
    ENHANCED_PACKET = 6
    SECTION = 0x0A0D0D0A


_SMALLEST = {1: 20, 2: 32, 3: 16, 5: 24, 6: 32, Block.SECTION: 28}
_ORDERS = {struct.pack(f"{order}I", BYTE_ORDER_MARK): order for order in "<>"}


@dataclass(slots=True)
class _Interface:
    link: int
    snap_length: int
    ticks_per_second: int = 10**6
    offset_seconds: int = 0
    dropped: int | None = None

    def nanoseconds(self, ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        if 10**9 % self.ticks_per_second == 0:
            elapsed = ticks * (10**9 // self.ticks_per_second)
        elif self.ticks_per_second % 10**9 == 0:
            elapsed = (ticks.astype(np.uint64) // np.uint64(self.ticks_per_second // 10**9)).astype(np.int64)
        else:
            seconds, fraction = np.divmod(ticks.astype(np.uint64), np.uint64(self.ticks_per_second))
            spare_bits = max(0, self.ticks_per_second.bit_length() - 34)  # keeps the product within 64 bits
            fraction = (fraction >> spare_bits) * 10**9 // (self.ticks_per_second >> spare_bits)
            elapsed = (seconds * 10**9 + fraction).astype(np.int64)
        return elapsed + self.offset_seconds * 10**9


class PcapngFramer(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._order = "<"
        self._interfaces: list[_Interface] = []  # of every section, so that numbers stay distinct
        self._section_start = 0
        self._lost_between_packets = 0
        self._lost_by_statistics: int | None = None

    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        frames = room_for_frames(len(buffer) - start)
        in_section = len(self._interfaces) - self._section_start
        count, end, lost = index.index_pcapng(buffer, start, frames, self._order == ">", in_section)
        self._lost_between_packets += lost
        if count:
            frames = frames[:count]
        else:
            frames, end = self._take_block(buffer, start)
        if len(frames):
            self._finish(buffer, frames, start)
        # Statistics and per-packet counts may tell of the same drops.
        if self._lost_between_packets or self._lost_by_statistics is not None:
            self.dropped = max(self._lost_between_packets, self._lost_by_statistics or 0)
        return frames, end

    def _finish(self, buffer: Buffer, frames: Table, start: int) -> None:
        frames["interface"] += self._section_start
        numbers = frames["interface"]
        present = [0] if len(self._interfaces) == 1 else np.flatnonzero(np.bincount(numbers)).tolist()
        for number in present:
            interface = self._interfaces[number]
            rows = slice(None) if len(present) == 1 else numbers == number
            frames["time_ns"][rows] = interface.nanoseconds(frames["time_ns"][rows])
            frames["link"][rows] = link = known_link(interface.link) or interface.link
            if not isinstance(link, LinkType):
                if not any(known_link(other.link) for other in self._interfaces):
                    raise unknown_link(link, start)
                self.quirks[Quirk.UNKNOWN_LINK] += len(numbers[rows])
        if any(self._interfaces[number].link == LinkType.ERF for number in present):
            self._lost_between_packets += erf.unwrap(self, buffer, frames, big=self._order == ">")

    def _take_block(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        """One block that the kernel stopped at."""
        head = buffer[start : start + 12].tobytes()
        if len(head) < 12:
            return no_frames(), start
        if head[:4] == MAGIC:
            if head[8:] not in _ORDERS:
                raise Damage("damaged pcapng section: it has no byte-order mark", start + 8)
            self._order = _ORDERS[head[8:]]
        kind, length = struct.unpack_from(f"{self._order}II", head)
        if length % 4 or not _SMALLEST.get(kind, 12) <= length <= MAX_BLOCK_BYTES:
            raise Damage(f"damaged pcapng block: its length is {length:,} bytes", start)
        if start + length > len(buffer):
            return no_frames(), start
        block = buffer[start : start + length].tobytes()
        if block[-4:] != block[4:8]:
            raise Damage("damaged pcapng block: the lengths at its two ends differ", start)
        try:
            return self._read_block(kind, block[8:-4], start + 8), start + length
        except Damage as damage:
            raise Damage(f"damaged pcapng block: {damage.cause}", start) from None

    def _read_block(self, kind: int, body: bytes, offset: int) -> Table:
        if kind == Block.SECTION:
            if (major := self._unpack("4xH", body)[0]) != 1:
                raise Damage(f"version {major} is unknown")
            self._section_start = len(self._interfaces)
        elif kind == Block.INTERFACE:
            self._add_interface(body)
        elif kind == Block.STATISTICS:
            self._read_statistics(body)
        elif kind == Block.SIMPLE_PACKET:
            (wire,) = self._unpack("I", body)
            captured = min(wire, self._interface(0).snap_length or wire, len(body) - 4)
            return self._frame(0, 0, offset + 4, captured, wire, len(body) - 4)
        elif kind in (Block.OBSOLETE_PACKET, Block.ENHANCED_PACKET):
            layout = "H2xIIII" if kind == Block.OBSOLETE_PACKET else "IIIII"
            number, high, low, captured, wire = self._unpack(layout, body)
            return self._frame(number, high << 32 | low, offset + 20, captured, wire, len(body) - 20)
        return no_frames()

    def _frame(self, number: int, ticks: int, offset: int, captured: int, wire: int, room: int) -> Table:
        self._interface(number)
        if captured > min(room, MAX_PACKET_BYTES) or wire >> 31:
            raise Damage(f"it claims {captured:,} of a packet's {wire:,} bytes, and has room for {room:,}")
        return np.array([(0, ticks % 2**63, offset, captured, max(wire, captured), 0, number)], FRAME)

    def _interface(self, number: int) -> _Interface:
        if self._section_start + number >= len(self._interfaces):
            raise Damage(f"it names interface {number}, which the file has not described")
        return self._interfaces[self._section_start + number]

    def _add_interface(self, body: bytes) -> None:
        if len(self._interfaces) >= MAX_INTERFACES:
            raise Damage(f"the file describes more than {MAX_INTERFACES:,} interfaces")
        interface = _Interface(*self._unpack("H2xI", body))
        for code, value in self._options(body[8:]):
            if code == TIME_RESOLUTION and value:
                interface.ticks_per_second = 2 ** (value[0] & 0x7F) if value[0] & 0x80 else 10 ** value[0]
            elif code == TIME_OFFSET and len(value) == 8:
                (interface.offset_seconds,) = self._unpack("q", value)
        if interface.ticks_per_second >> 64 or abs(interface.offset_seconds) >> 33:
            raise Damage("its time resolution or offset is out of range")
        self._interfaces.append(interface)

    def _read_statistics(self, body: bytes) -> None:
        interface = self._interface(self._unpack("I", body)[0])
        counts = [
            self._unpack("Q", value)[0]
            for code, value in self._options(body[12:])
            if code in (DROPPED_BY_INTERFACE, DROPPED_BY_SYSTEM) and len(value) == 8 and value != b"\xff" * 8
        ]
        # libpcap's RDMA sniffer reports zero whatever it lost.
        if counts and (any(counts) or interface.link != LinkType.INFINIBAND):
            self._lost_by_statistics = (self._lost_by_statistics or 0) - (interface.dropped or 0) + sum(counts)
            interface.dropped = sum(counts)

    def _options(self, raw: bytes) -> Iterator[tuple[int, bytes]]:
        at = 0
        while at + 4 <= len(raw):
            code, length = struct.unpack_from(f"{self._order}HH", raw, at)
            if not code:
                return
            yield code, raw[at + 4 : at + 4 + length]
            at += 4 + (length + 3 & ~3)

    def _unpack(self, layout: str, raw: bytes) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, raw)
