"""Kernel: pick out the matched MADs that say something beyond their transaction. Offsets are those of wire/mad/."""

import cython
from cython import address

from rdmascope.topics.management.tables import Effect

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntTable,
        OutArray,
        address,
        be16,
        i64,
        part,
        prefetch_bytes,
        put8,
        size_of,
        u8,
        whole,
    )
    from rdmascope.topics.management.tables import MadRow, MadTable, Subject

OPENED: i64 = cython.declare(i64, Effect.OPENED)
ANSWERED: i64 = cython.declare(i64, Effect.ANSWERED)


def sift(buffer: ByteArray, mads: MadTable, subjects: OutArray, picks: IntTable) -> int:
    """Gives how many were picked. For each, its `Subject`, and a column of `picks`: the members of `Picks`."""
    data: Bytes = whole(buffer)
    out: Bytes = whole(subjects)
    count: i64 = 0
    index: i64
    with cython.nogil:
        for index in range(mads.shape[0]):
            mad: MadRow = address(mads[index])
            raw: Bytes = part(data, mad.start, mad.held)
            prefetch_bytes(data, mads[min(index + 8, mads.shape[0] - 1)].start + 16)
            subject: i64 = _topic(mad, raw)
            if subject:
                picks[0, count], picks[1, count] = index, _key(mad, raw, subject)
                picks[2, count], picks[3, count], picks[4, count] = mad.frame, mad.start, mad.held
                count = put8(out, count, subject)
    return count


@cython.cfunc
@cython.nogil
@cython.inline
def _topic(mad: MadRow, raw: Bytes) -> i64:
    if not mad.is_reply:
        return Subject.TRAP if mad.method in (0x05, 0x06) and mad.effect & OPENED else 0
    if mad.status or not mad.effect or not mad.target:
        return 0
    if mad.attribute in (0x01030011, 0x01030012, 0x01030020):  # NodeRecord, PortInfoRecord, LinkRecord
        if mad.segment:
            return Subject.TABLE
        # A table without RMPP has no length: its first record counts, unless it has no record size and so is empty.
        size: i64 = 108 if mad.attribute == 0x01030011 else 68 if mad.attribute == 0x01030012 else 6
        return Subject.RECORD if size_of(raw) >= 56 + size and (mad.stride or mad.method == 0x81) else 0
    if not mad.effect & ANSWERED:
        return 0
    if mad.attribute in (0x01010010, 0x01010011, 0x01010015):  # NodeDescription, NodeInfo, PortInfo
        return Subject.SMP if size_of(raw) >= 128 else 0
    if mad.attribute in (0x01810010, 0x01810011, 0x01810015):  # ...by a directed route that does not end by LID
        return Subject.SMP if size_of(raw) >= 194 and be16(raw, 34) == 0xFFFF else 0
    if mad.attribute in (0x01040012, 0x0104001D) and size_of(raw) >= 66:
        return Subject.COUNTERS if mad.attribute == 0x01040012 else Subject.EXTENDED_COUNTERS
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _key(mad: MadRow, raw: Bytes, subject: i64) -> i64:
    """What the MAD is about. `Subject` gives the layouts."""
    if subject == Subject.RECORD:
        return u8(raw, 17) << 24 | be16(raw, 56) << 8 | u8(raw, 58)
    target: i64 = mad.target
    if subject in (Subject.COUNTERS, Subject.EXTENDED_COUNTERS):
        return target << 8 | u8(raw, 65)
    if subject != Subject.SMP:
        return 0
    key: i64 = target << 32 | (u8(raw, 193) if u8(raw, 1) == 0x81 else 0) << 24 | u8(raw, 17) << 16
    if u8(raw, 17) != 0x15:
        return key
    return key | (u8(raw, 23) << 8 or u8(raw, 92))  # to an adapter, port 0 means the one that the SMP came in by
