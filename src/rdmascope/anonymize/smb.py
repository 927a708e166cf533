"""Kernel: copy the SMB2 headers of SMB Direct's Sends, and the ranges of reads and writes.

Session IDs, signatures, file IDs, names and all other bodies stay zero.
"""

import cython
from cython import address

if not cython.compiled:
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.decode.upper.flows import SEND, traits
    from rdmascope.kernel.native import Bytes, address, be32, i64, le16, le32, rest, size_of, u8
    from rdmascope.kernel.rows import LayersRow, LayersTable, UpperRow, UpperTable
    from rdmascope.wire.upper.services import Part, Service

SIGNATURE: i64 = cython.declare(i64, 0x534D42)  # "SMB", after a byte that tells the form
READ: i64 = cython.declare(i64, 8)
WRITE: i64 = cython.declare(i64, 9)


def copy_smb(scribe: Scribe, layers: LayersTable, labels: UpperTable, pending: dict[int, int]) -> None:
    """`pending` has, for each flow whose compound goes on in a later packet, the bytes up to its next header."""
    row: i64
    for row in range(layers.shape[0]):
        label: UpperRow = address(labels[row])
        found: LayersRow = address(layers[row])
        if label.service != Service.SMB_DIRECT or found.mad >= 0:
            continue
        scribe.open(row, found.limit)
        start: i64 = label.start
        end: i64 = start + found.payload_len
        fragment: Bytes = rest(scribe.packet, start)
        if label.part == Part.SMB_DATA and size_of(fragment) >= 20 and le32(fragment, 12) >= 20:
            start += le32(fragment, 12)
            end = min(end, start + le32(fragment, 16))
        elif label.part or not (label.flow in pending and traits(scribe.packet, found) & SEND):
            continue
        at: i64 = start + pending.pop(label.flow, 0)
        while 0 < at < end:
            at = _header(scribe, at)
        if at > end > 0 or at == end > start:
            pending[label.flow] = at - end


@cython.cfunc
def _header(scribe: Scribe, at: i64) -> i64:
    """Returns where the next one of a compound starts, or zero."""
    header: Bytes = rest(scribe.packet, at)
    if size_of(header) < 4 or be32(header, 0) & 0xFFFFFF != SIGNATURE or not 0xFC <= u8(header, 0) <= 0xFE:
        return 0
    scribe.keep(at, 4)
    if u8(header, 0) != 0xFE or size_of(header) < 32 or le16(header, 4) != 64:  # encrypted or compressed
        return 0
    scribe.keep(at, 40)
    scribe.keep(at + 64, 2)
    command: i64 = le16(header, 12)
    if command in (READ, WRITE) and not u8(header, 16) & 1:
        scribe.keep(at + 64, 16)
        scribe.keep(at + 96, 16)
        channel: i64 = 100 if command == READ else 96
        if size_of(header) >= 112 and le32(header, channel) in (1, 2) and le16(header, channel + 8) >= 112:
            _descriptors(scribe, at + le16(header, channel + 8), le16(header, channel + 10))
    return at + le32(header, 20) if le32(header, 20) >= 64 else 0


@cython.cfunc
def _descriptors(scribe: Scribe, at: i64, size: i64) -> i64:
    end: i64 = at + size
    while at + 16 <= end:
        scribe.region(at, at + 8, False)
        scribe.keep(at + 12, 4)
        at += 16
    return 0
