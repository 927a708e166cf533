"""Endace's Extensible Record Format: as a file of its own, and inside pcap and pcapng."""

from rdmascope.formats import index
from rdmascope.formats.framer import Buffer, Damage, Framer, Quirk, room_for_frames
from rdmascope.rows import Table

_HEADER = 16
_HIGHEST_TYPE = 48
_EXPECTED_TYPES = frozenset((2, 11, 16, 20, 21, 25, 26, 27, 28, 29, 48))


def unwrap(framer: Framer, buffer: Buffer, frames: Table, *, big: bool = False, microseconds: bool = False) -> int:
    """Turn ERF frames into the packets they hold, and return their summed loss counters."""
    lost, *counts = index.unwrap_erf(buffer, frames, big, microseconds)
    for quirk, count in zip((Quirk.OLD_OPA, Quirk.ETHERNET_AS_INFINIBAND, Quirk.STALE_BYTES), counts, strict=True):
        if count:
            framer.quirks[quirk] += count
    return lost


def unwrap_and_count(
    framer: Framer, buffer: Buffer, frames: Table, *, big: bool = False, microseconds: bool = False
) -> None:
    # ibdump and opapacketcapture always write zero, so zero proves nothing.
    if lost := unwrap(framer, buffer, frames, big=big, microseconds=microseconds):
        framer.dropped = (framer.dropped or 0) + lost


def looks_like_erf(head: bytes) -> bool:
    """ERF has no magic number, so ask that the first records be plausible and chain."""
    at, first_seconds = 0, int.from_bytes(head[4:8], "little")
    for _ in range(4):
        header = head[at : at + _HEADER]
        if len(header) < _HEADER:
            return at > 0
        length, seconds = int.from_bytes(header[10:12], "big"), int.from_bytes(header[4:8], "little")
        if header[8] & 0x7F not in _EXPECTED_TYPES or header[9] & 0x80 or length < _HEADER:
            return False
        if header[8] != _HIGHEST_TYPE and abs(seconds - first_seconds) > 366 * 86400:
            return False
        at += length
        if at > len(head):
            return at > length
    return True


class ErfFramer(Framer):
    def take(self, buffer: Buffer, start: int) -> tuple[Table, int]:
        frames = room_for_frames(len(buffer) - start)
        count, end = index.index_erf(buffer, start, frames)
        if end == start and len(header := buffer[start : start + _HEADER].tobytes()) == _HEADER:
            kind, length = header[8] & 0x7F, int.from_bytes(header[10:12], "big")
            if length < _HEADER or not 1 <= kind <= _HIGHEST_TYPE:
                raise Damage(f"damaged ERF record: type {kind}, length {length}", start)
        unwrap_and_count(self, buffer, frames[:count])
        return frames[:count], end
