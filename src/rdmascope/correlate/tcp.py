"""Kernel: the rows of iWARP's TCP segments."""

import cython
from cython import address

from rdmascope.correlate.sightings import CONGESTED

if not cython.compiled:
    from rdmascope.correlate.sightings import RowPointer, RowTable, scrambled
    from rdmascope.decode.iwarp.rows import SegmentRow, SegmentTable
    from rdmascope.identify.table import KeyRow, KeyTable, queue_word
    from rdmascope.kernel.native import ByteArray, Bytes, IntArray, address, be16, i64, part, u8, whole, wrapped
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.transports.bth.marks import Flag

CONGESTED_MARK: i64 = cython.declare(i64, CONGESTED)


def fill(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    segments: SegmentTable,
    chosen: IntArray,
    keys: KeyTable,
    rows: RowTable,
) -> None:
    """A row for each chosen packet, without its time. Its `flow` is its key, and its identity still lacks the flow.

    The identity leaves out the length, as offloads cut and join segments between a host's tap and the wire.
    """
    data: Bytes = whole(buffer)
    index: i64
    for index in range(chosen.shape[0]):
        frame: FrameRow = address(frames[chosen[index]])
        found: LayersRow = address(layers[chosen[index]])
        segment: SegmentRow = address(segments[chosen[index]])
        packet: Bytes = part(data, frame.offset, frame.captured)
        row: RowPointer = address(rows[index])
        seq: i64 = segment.seq
        ack: i64 = segment.ack
        identity: i64 = scrambled(wrapped(seq << 32 | ack))
        identity = scrambled(wrapped(identity + segment.ip_id))
        row.identity = scrambled(wrapped(identity + segment.clock)) ^ (0 if segment.length else 1 + segment.window)
        row.frame, row.length = frame.number, segment.length
        row.psn, row.ack = _signed(seq), _signed(ack)
        row.opcode, row.syndrome, row.flags = 0xFF, segment.clock & 0xFF, 0
        row.hops = u8(packet, found.ip + 8 if found.ip >= 0 else found.ipv6 + 7)
        service: i64 = u8(packet, found.ip + 1) if found.ip >= 0 else be16(packet, found.ipv6) >> 4 & 255
        tag: i64 = max(found.vlan, found.service_vlan)
        row.marks = (1 + (service >> 2)) << 4 | (2 + (u8(packet, tag) >> 5) if tag >= 0 else 0)
        row.marks |= CONGESTED_MARK if service & 3 == 3 else 0
        row.flow = keys.number(packet, found, queue_word(segment.destination_port, segment.source_port))
        key: KeyRow = address(keys.entries[row.flow])
        if key.originals and key.last_identity == row.identity:
            row.flags = Flag.REPEAT
            key.repeated += 1
        else:
            key.originals += 1
        key.last_identity = row.identity


@cython.cfunc
@cython.inline
def _signed(word: i64) -> i64:
    return word - (word >> 31 << 32)
