"""Kernel: copy located headers through a mask, and replace their addresses.

`places` has a row for each header: its packet, where it starts, and how many opening bytes an earlier packet carried.
"""

import cython

if not cython.compiled:
    from rdmascope.anonymize.pseudonyms import Replaced
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        IntTable,
        OutArray,
        i64,
        put8,
        put_bytes,
        size_of,
        u8,
        whole,
    )


def keep_masked(scribe: Scribe, limits: IntArray, places: IntTable, stencil: ByteArray) -> None:
    mask: Bytes = whole(stencil)
    index: i64
    at: i64
    for index in range(places.shape[0]):
        scribe.open(places[index, 0], limits[places[index, 0]])
        packet: Bytes = scribe.packet
        out: Bytes = scribe.out
        start: i64 = places[index, 1] - places[index, 2]
        for at in range(places[index, 1], min(start + size_of(mask), size_of(packet))):
            put8(out, at, u8(out, at) | u8(packet, at) & u8(mask, at - start))


def keep_spans(scribe: Scribe, limits: IntArray, spans: IntTable) -> None:
    """A row of `spans` is a packet, a start and a length."""
    index: i64
    for index in range(spans.shape[0]):
        scribe.open(spans[index, 0], limits[spans[index, 0]])
        scribe.keep(spans[index, 1], spans[index, 2])


def copy_spans(source: ByteArray, target: OutArray, spans: IntTable) -> None:
    """A row of `spans` is a start in the source, one in the target, and a length."""
    row: i64
    for row in range(spans.shape[0]):
        put_bytes(whole(target), spans[row, 1], whole(source), spans[row, 0], spans[row, 2])


def replace(scribe: Scribe, limits: IntArray, places: IntTable, kind: i64, offset: i64, size: i64) -> None:
    """One field. For a region, `size` is the offset of its key."""
    index: i64
    for index in range(places.shape[0]):
        scribe.open(places[index, 0], limits[places[index, 0]])
        start: i64 = places[index, 1] - places[index, 2]
        at: i64 = start + offset
        if at < places[index, 1]:
            if kind == Replaced.GID and at + 8 == places[index, 1]:  # a table's segments may halve a GID
                scribe.address(Replaced.GUID, at + 8, 8)
        elif kind == Replaced.GID and at + 8 == size_of(scribe.packet):
            scribe.address(Replaced.GID_PREFIX, at, 8)
        elif kind == Replaced.NAME:
            scribe.name(at, size)
        elif kind in (Replaced.R_KEY, Replaced.Q_KEY):
            scribe.key(at, kind == Replaced.Q_KEY)
        elif kind in (Replaced.REGION, Replaced.LITTLE_REGION):
            scribe.region(at, start + size, kind == Replaced.REGION)
        else:
            scribe.address(kind, at, size)
