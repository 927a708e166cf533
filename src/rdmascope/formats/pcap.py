"""Classic pcap, in either byte order, with microsecond or nanosecond times."""

import struct

from rdmascope.batch import LinkType
from rdmascope.formats import index
from rdmascope.formats.framer import Buffer, Damage, Framer, Quirk, known_link, no_frames, room_for_frames, unknown_link
from rdmascope.formats.pcap_header import MICROSECOND_MAGIC, NANOSECOND_MAGIC
from rdmascope.kernel.rows import Table
from rdmascope.wire.numbers import MAX_PACKET_BYTES

# The first four bytes, and what they tell: the byte order and the nanoseconds in a tick.
MAGICS = {
    struct.pack(f"{order}I", magic): (order, tick_ns)
    for order in "<>"
    for magic, tick_ns in ((MICROSECOND_MAGIC, 1000), (NANOSECOND_MAGIC, 1))
}
_FILE_HEADER = 24
_RECORD_HEADER = 16


class PcapFramer(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._link: LinkType | None = None
        self._order, self._tick_ns, self._snap_length = "<", 1, 0

    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        if self._link is None:
            return no_frames(), self._read_file_header(buffer, start)
        frames = room_for_frames(len(buffer) - start)
        big = self._order == ">"
        count, end, overlong = index.index_pcap(buffer, start, frames, big, self._tick_ns, self._link)
        if not count:
            return self._take_unusual(buffer, start, frames)
        if overlong:
            self.quirks[Quirk.WIRE_BELOW_CAPTURED] += overlong
        if self._link == LinkType.ERF:
            from rdmascope.formats import erf

            erf.unwrap_and_count(self, buffer, frames[:count], big=big, microseconds=self._tick_ns == 1000)
        return frames[:count], end

    def check_cut(self, rest: Buffer) -> None:
        if self._link is None or len(rest) < _RECORD_HEADER:
            return
        captured, wire = struct.unpack_from(f"{self._order}8xII", rest.data)
        if 0 < self._snap_length < captured or (captured > wire and Quirk.WIRE_BELOW_CAPTURED not in self.quirks):
            raise Damage(
                f"damaged record: its length of {captured:,} bytes runs past the file's end, and is more than "
                "the file's snap length or the packet's wire length allows"
            )

    def _read_file_header(self, buffer: Buffer, start: int) -> int:
        header = buffer[start : start + _FILE_HEADER].tobytes()
        if len(header) < _FILE_HEADER:
            return start
        self._order, self._tick_ns = MAGICS[header[:4]]
        major, minor, self._snap_length, link = struct.unpack(f"{self._order}4xHH8xII", header)
        if major != 2:
            raise Damage(f"pcap version {major}.{minor} is unknown", start + 4)
        self._link = known_link(link & 0xFFFF)  # the upper bits describe the FCS
        if self._link is None:
            raise unknown_link(link & 0xFFFF, start + 20)
        return start + _FILE_HEADER

    def _take_unusual(self, buffer: Buffer, start: int, frames: Table) -> tuple[Table, int]:
        """One record that the kernel stopped at."""
        header = buffer[start : start + _RECORD_HEADER].tobytes()
        if len(header) < _RECORD_HEADER:
            return no_frames(), start
        seconds, ticks, captured, wire = struct.unpack(f"{self._order}IIII", header)
        if not captured and not wire:
            if header[:4] in MAGICS:  # files joined by cat or zcat
                return no_frames(), self._read_file_header(buffer, start)
            if not seconds or ticks * self._tick_ns >= 10**9:
                raise Damage("damaged record: its length is zero, as when a crash leaves a file's end blank", start)
            frames[0] = 0, seconds * 10**9 + ticks * self._tick_ns, start, 0, 0, self._link, 0
            return frames[:1], start + _RECORD_HEADER
        if captured > MAX_PACKET_BYTES:
            limit = f"{MAX_PACKET_BYTES:,}"
            raise Damage(f"damaged record: its length is {captured:,} bytes, over the limit of {limit}", start)
        if wire >> 31 or 0 < wire < captured - index.MAX_EXCESS_BYTES:
            raise Damage(f"damaged record: its length is {captured:,} bytes, and its wire length {wire:,}", start)
        return no_frames(), start
