"""Kernel: pause frames as rows, one for each priority that a frame speaks for. Offsets are those of wire/pause.py."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.groups import groups
from rdmascope.kernel.rows import Table, struct_type
from rdmascope.wire.fabric import Fabric

if not cython.compiled:
    from rdmascope.batch import LinkType
    from rdmascope.kernel.native import ByteArray, Bytes, address, be16, be32, i64, part, rest, size_of, u8, whole
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.wire.link import EtherType
    from rdmascope.wire.pause import Control

    PauseTable: TypeAlias = Table
    PauseRow: TypeAlias = Any

WHOLE_LINK = -1  # in place of a priority: 802.3x
PAUSE_ROW = struct_type(__file__, "Pause")
_NONE = np.empty(0, PAUSE_ROW)
_HOLDS_OTHER = 1 << Fabric.NONE
LINK: i64 = cython.declare(i64, WHOLE_LINK)


def pause_rows(decoded: Decoded) -> Table:
    """In the order of their frames. Several readers share the result, so none may change it."""
    if decoded.pauses is None:
        batch = decoded.batch
        may_hold = decoded.contents & _HOLDS_OTHER
        decoded.pauses = _read(batch.data, batch.frames, decoded.layers, decoded.notes) if may_hold else _NONE
    return decoded.pauses


def by_timer(rows: Table) -> list[Table]:
    """The places of the rows of each source, interface and priority, in the order of their first."""
    return groups(rows["source"], rows["interface"], rows["priority"])


def _read(buffer: ByteArray, frames: FrameTable, layers: LayersTable, notes: ByteArray) -> Table:
    data: Bytes = whole(buffer)
    noted: Bytes = whole(notes)
    table = np.empty(frames.shape[0] + 8, PAUSE_ROW)
    rows: PauseTable = table
    count: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            found: LayersRow = address(layers[row])
            if u8(noted, row) or found.ethertype != EtherType.MAC_CONTROL:
                continue
            if count + 8 > rows.shape[0]:
                with cython.gil:
                    table = np.concatenate([table, table], dtype=PAUSE_ROW)
                    rows = table
            frame: FrameRow = address(frames[row])
            count = _read_frame(part(data, frame.offset, found.limit), frame, found, rows, count)
    return table[:count]


@cython.cfunc
@cython.nogil
@cython.inline
def _read_frame(packet: Bytes, frame: FrameRow, found: LayersRow, rows: PauseTable, count: i64) -> i64:
    """Adds to `count` rows, and returns their new number."""
    control: Bytes = rest(packet, found.network)
    if size_of(control) < 4:
        return count
    source: i64 = _source_of(packet, frame, found) - 1
    if be16(control, 0) == Control.PAUSE:
        return count + _fill(address(rows[count]), frame, source, LINK, be16(control, 2))
    enabled: i64 = u8(control, 3) if be16(control, 0) == Control.PFC else 0
    priority: i64
    for priority in range(min(8, size_of(control) // 2 - 2)):
        if enabled >> priority & 1:
            count += _fill(address(rows[count]), frame, source, priority, be16(control, 4 + 2 * priority))
    return count


@cython.cfunc
@cython.nogil
@cython.inline
def _source_of(packet: Bytes, frame: FrameRow, found: LayersRow) -> i64:
    """One more than the address, or zero: a kernel that returns -1 is taken to have failed."""
    at: i64 = found.eth + 6
    if found.eth < 0 and frame.link == LinkType.SLL and be16(packet, 4) == 6:
        at = 6
    elif found.eth < 0 and frame.link == LinkType.SLL2 and u8(packet, 11) == 6:
        at = 12
    elif found.eth < 0:
        return 0
    return (be16(packet, at) << 32 | be32(packet, at + 2)) + 1


@cython.cfunc
@cython.nogil
@cython.inline
def _fill(row: PauseRow, frame: FrameRow, source: i64, priority: i64, quanta: i64) -> i64:
    row.frame, row.time_ns, row.interface = frame.number, frame.time_ns, frame.interface
    row.source, row.priority, row.quanta = source, priority, quanta
    return 1
