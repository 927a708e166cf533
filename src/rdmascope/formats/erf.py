"""Endace's Extensible Record Format: as a file of its own, and inside pcap and pcapng."""

import struct

from rdmascope.formats import erf_index
from rdmascope.formats.framer import Buffer, Damage, Framer, Quirk, room_for_frames
from rdmascope.kernel.rows import Table

_HEADER = 16
_PADDING = 48  # the highest type
_VARIABLE_LENGTH = 4
_MOST_OVERHEAD = 256  # the header, extension headers and alignment
_YEAR = 366 * 86400
_EXPECTED_TYPES = frozenset((2, 11, 16, 20, 21, 22, 23, 25, 26, 27, 28, 29, 48))


def unwrap(framer: Framer, buffer: Buffer, frames: Table, *, big: bool = False, microseconds: bool = False) -> int:
    """Turn ERF frames into the packets they hold, and return their summed loss counters."""
    lost, *counts = erf_index.unwrap_erf(buffer, frames, big, microseconds)
    quirks = Quirk.OLD_OPA, Quirk.ETHERNET_AS_INFINIBAND, Quirk.STALE_BYTES, Quirk.IBDUMP
    for quirk, count in zip(quirks, counts, strict=True):
        if count:
            framer.quirks[quirk] += count
    return lost


def unwrap_and_count(
    framer: Framer, buffer: Buffer, frames: Table, *, big: bool = False, microseconds: bool = False
) -> None:
    # ibdump and opapacketcapture always write zero, so zero proves nothing.
    if lost := unwrap(framer, buffer, frames, big=big, microseconds=microseconds):
        framer.dropped = (framer.dropped or 0) + lost


def _header_at(raw: bytes, at: int = 0) -> tuple[int, int, int, int, int]:
    """Seconds, type, flags, record length and wire length."""
    kind, flags, length, wire = struct.unpack_from(">BBH2xH", raw, at + 8)
    return int.from_bytes(raw[at + 4 : at + 8], "little"), kind & 0x7F, flags, length, wire


def looks_like_erf(head: bytes) -> bool:
    """ERF has no magic number, so ask that the first records be plausible and chain."""
    at = 0
    times: list[int] = []  # of whole records; padding has none
    while len(times) < 4 and at + _HEADER <= len(head):
        seconds, kind, flags, length, _ = _header_at(head, at)
        if kind not in _EXPECTED_TYPES or flags & 0x80 or length < _HEADER:
            return len(times) >= 2  # damage, for the framer to name
        at += length
        if kind != _PADDING and at <= len(head):
            times.append(seconds)
            if abs(seconds - times[0]) > _YEAR:
                return False
    return bool(times)


class ErfFramer(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._last_seconds = 0

    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        frames = room_for_frames(len(buffer) - start)
        count, end = erf_index.index_erf(buffer, start, frames)
        if end == start and start + _HEADER <= len(buffer):
            _, kind, _, length, _ = _header_at(buffer[start : start + _HEADER].tobytes())
            if length < _HEADER or not 1 <= kind <= _PADDING:
                raise Damage(f"damaged ERF record: type {kind}, length {length}", start)
        if count:
            unwrap_and_count(self, buffer, frames[:count])
            self._last_seconds = int(frames["time_ns"][count - 1]) // 10**9
        return frames[:count], end

    def check_cut(self, rest: Buffer) -> None:
        if len(rest) < _HEADER:
            return
        seconds, kind, flags, length, wire = _header_at(rest[:_HEADER].tobytes())
        too_long = flags & _VARIABLE_LENGTH and length > wire + _MOST_OVERHEAD
        if kind != _PADDING and (too_long or abs(seconds - self._last_seconds) > _YEAR):
            raise Damage(f"damaged ERF record: its length of {length:,} bytes runs past the file's end")
