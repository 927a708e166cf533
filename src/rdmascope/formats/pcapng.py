"""pcapng: any number of sections and interfaces, any time resolution, and drop statistics."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import LinkType, Rows
from rdmascope.formats import erf, index
from rdmascope.formats.framer import Buffer, Damage, Framer, Quirk, known_link, room_for_frames, unknown_link
from rdmascope.kernel.rows import Table
from rdmascope.wire.numbers import MAX_PACKET_BYTES

MAGIC = b"\n\r\r\n"
BYTE_ORDER_MARK = 0x1A2B3C4D
MAX_INTERFACES = 65_536
# Any two times between these differ by less than 64 bits hold. They take in all that pcap and ERF can state.
EARLIEST_NS, LATEST_NS = -(2**61), 2**62 - 1

NAME, TIME_RESOLUTION, TIME_OFFSET = 2, 9, 14
DROPPED_BY_INTERFACE, DROPPED_BY_SYSTEM = 5, 7


class Block(IntEnum):
    INTERFACE = 1
    OBSOLETE_PACKET = 2
    SIMPLE_PACKET = 3
    STATISTICS = 5
    SECTION = 0x0A0D0D0A


_SMALLEST = {1: 20, 2: 32, 3: 16, 5: 24, 6: 32, Block.SECTION: 28}
_ORDERS = {struct.pack(f"{order}I", BYTE_ORDER_MARK): order for order in "<>"}
_RDMA_DEVICE = re.compile(rb"mlx\d_|bnxt_re|roce")


@dataclass(slots=True, eq=False)
class _Interface:
    link: int
    snap_length: int
    ticks_per_second: int = 10**6
    offset_seconds: int = 0
    dropped: int | None = None
    counts_drops: bool = True  # libpcap's RDMA sniffer reports zero whatever it lost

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


def _rows_by_number(numbers: NDArray[np.int32]) -> dict[int, slice | Rows]:
    if numbers.min() == numbers.max():
        return {int(numbers[0]): slice(None)}
    order = np.argsort(numbers, kind="stable")
    return {int(numbers[rows[0]]): rows for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)}


class PcapngFramer(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._order = "<"
        self._interfaces: list[_Interface] = []  # of every section, so that numbers stay distinct
        self._section_start = 0
        self._any_known_link = False
        self._lost_between_packets = 0
        self._lost_by_statistics: int | None = None

    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        frames = room_for_frames(len(buffer) - start)
        in_section = len(self._interfaces) - self._section_start
        snap_length = self._interface(0).snap_length if in_section else 0
        big = self._order == ">"
        count, end, lost, timeless = index.index_pcapng(buffer, start, frames, big, in_section, snap_length)
        frames = frames[:count]
        if count:
            self._finish(buffer, frames)
        elif end == start:
            end = self._take_block(buffer, start)
        if timeless:
            self.quirks[Quirk.NO_TIMES] += timeless
        self._lost_between_packets += lost
        # Statistics and per-packet counts may tell of the same drops.
        if self._lost_between_packets or self._lost_by_statistics is not None:
            self.dropped = max(self._lost_between_packets, self._lost_by_statistics or 0)
        return frames, end

    def check_cut(self, rest: Buffer) -> None:
        """A file that ends with a whole block was not cut."""
        raw = rest.tobytes()
        if len(raw) < 32 or not 16 <= (last := self._unpack("I", raw[-4:])[0]) <= len(raw):
            return
        kind, length = self._unpack("II", raw[-last:])
        # If the damaged block is itself the last, its leading length is of no use, but its packet's length is.
        whole = length == last or (last == len(raw) and self._unpack("20xI", raw)[0] + 32 <= last)
        if whole and kind in _SMALLEST:
            claimed = self._unpack("4xI", raw)[0]
            raise Damage(f"damaged pcapng block: its length of {claimed:,} bytes runs past the file's end")

    def _finish(self, buffer: Buffer, frames: Table) -> None:
        frames["interface"] += self._section_start
        present = _rows_by_number(frames["interface"])
        for number, rows in present.items():
            interface = self._interfaces[number]
            frames["link"][rows] = link = known_link(interface.link) or interface.link
            if not isinstance(link, LinkType):
                if not self._any_known_link:
                    raise unknown_link(link, int(frames["offset"][0]))
                self.quirks[Quirk.UNKNOWN_LINK] += len(frames[rows])
            times = interface.nanoseconds(frames["time_ns"][rows])
            if wild := int(np.count_nonzero((times < EARLIEST_NS) | (times > LATEST_NS))):
                self.quirks[Quirk.WILD_TIMES] += wild
            frames["time_ns"][rows] = times.clip(EARLIEST_NS, LATEST_NS) if wild else times
        if any(self._interfaces[number].link == LinkType.ERF for number in present):
            self._lost_between_packets += erf.unwrap(self, buffer, frames, big=self._order == ">")

    def _take_block(self, buffer: Buffer, start: int) -> int:
        """One block that the kernel stopped at."""
        head = buffer[start : start + 12].tobytes()
        if len(head) < 12:
            return start
        if head[:4] == MAGIC:
            if head[8:] not in _ORDERS:
                raise Damage("damaged pcapng section: it has no byte-order mark", start + 8)
            self._order = _ORDERS[head[8:]]
        kind, length = self._unpack("II", head)
        if length % 4 or not _SMALLEST.get(kind, 12) <= length <= index.MAX_BLOCK_BYTES:
            limit = f", over the limit of {index.MAX_BLOCK_BYTES:,}" * (length > index.MAX_BLOCK_BYTES)
            raise Damage(f"damaged pcapng block: its length is {length:,} bytes{limit}", start)
        if start + length > len(buffer):
            return start
        block = buffer[start : start + length].tobytes()
        if block[-4:] != block[4:8]:
            raise Damage("damaged pcapng block: the lengths at its two ends differ", start)
        try:
            self._read_block(kind, block[8:-4])
        except Damage as damage:
            raise Damage(f"damaged pcapng block: {damage.cause}", start) from None
        return start + length

    def _read_block(self, kind: int, body: bytes) -> None:
        if kind == Block.SECTION:
            if (major := self._unpack("4xH", body)[0]) != 1:
                raise Damage(f"version {major} is unknown")
            self._section_start = len(self._interfaces)
        elif kind == Block.INTERFACE:
            self._add_interface(body)
        elif kind == Block.STATISTICS:
            self._read_statistics(body)
        else:
            raise self._bad_packet(kind, body)

    def _bad_packet(self, kind: int, body: bytes) -> Damage:
        """The kernel takes every sound packet block."""
        if kind == Block.SIMPLE_PACKET:
            number, (wire,) = 0, self._unpack("I", body)
            captured = len(body) - 4
        else:
            number, captured, wire = self._unpack("H10xII" if kind == Block.OBSOLETE_PACKET else "I8xII", body)
        self._interface(number)
        cause = f"is over the limit of {MAX_PACKET_BYTES:,}" if captured > MAX_PACKET_BYTES else "cannot be right"
        return Damage(f"a length of {captured:,} bytes, of {wire:,} on the wire, {cause}")

    def _interface(self, number: int) -> _Interface:
        if self._section_start + number >= len(self._interfaces):
            raise Damage(f"it names interface {number}, which the file has not described")
        return self._interfaces[self._section_start + number]

    def _add_interface(self, body: bytes) -> None:
        if len(self._interfaces) >= MAX_INTERFACES:
            raise Damage(f"the file describes more than {MAX_INTERFACES:,} interfaces")
        link, snap_length = self._unpack("H2xI", body)
        interface = _Interface(link, snap_length, counts_drops=link != LinkType.INFINIBAND)
        for code, value in self._options(body[8:]):
            if code == NAME and _RDMA_DEVICE.match(value):
                interface.counts_drops = False
            elif code == TIME_RESOLUTION and value:
                interface.ticks_per_second = 2 ** (value[0] & 0x7F) if value[0] & 0x80 else 10 ** value[0]
            elif code == TIME_OFFSET and len(value) == 8:
                (interface.offset_seconds,) = self._unpack("q", value)
        if interface.ticks_per_second >> 64 or abs(interface.offset_seconds) >> 33:
            raise Damage("its time resolution or offset is out of range")
        self._interfaces.append(interface)
        self._any_known_link |= bool(known_link(interface.link))

    def _read_statistics(self, body: bytes) -> None:
        number, high, low = self._unpack("III", body)
        interface = self._interface(number)
        self.ended_ns = max(self.ended_ns, int(interface.nanoseconds(np.array([high << 32 & 2**63 - 1 | low]))[0]))
        counts = [
            self._unpack("Q", value)[0]
            for code, value in self._options(body[12:])
            if code in (DROPPED_BY_INTERFACE, DROPPED_BY_SYSTEM) and len(value) == 8 and value != b"\xff" * 8
        ]
        if any(counts) or (counts and interface.counts_drops):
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
