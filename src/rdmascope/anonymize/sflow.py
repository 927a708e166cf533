"""Kernel: copy the frame of sFlow datagrams: tags, lengths, and the records that hold only numbers.

The sampled headers are anonymised as packets of their own, and put in afterwards.
"""

import cython
from cython import address

if not cython.compiled:
    from rdmascope.anonymize.pseudonyms import Replaced
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.kernel.native import IntArray, address, be16, be32, i64, size_of
    from rdmascope.kernel.rows import LayersRow, LayersTable


def copy_datagrams(scribe: Scribe, layers: LayersTable, rows: IntArray) -> None:
    """Each of `rows` has a whole UDP header."""
    index: i64
    for index in range(rows.shape[0]):
        found: LayersRow = address(layers[rows[index]])
        scribe.open(rows[index], found.limit)
        scribe.open(rows[index], found.udp + be16(scribe.packet, found.udp + 4))
        at: i64 = found.udp + 8
        if at + 8 > size_of(scribe.packet) or be32(scribe.packet, at) != 5 or be32(scribe.packet, at + 4) > 2:
            continue
        size: i64 = 4 * be32(scribe.packet, at + 4) * be32(scribe.packet, at + 4)  # of the agent's address
        scribe.keep(at, 8)
        if size:
            scribe.address(Replaced.IPV4 if size == 4 else Replaced.GID, at + 8, size)
        scribe.keep(at + 8 + size, 16)
        _list(scribe, at + 20 + size, size_of(scribe.packet), 0)


@cython.cfunc
def _list(scribe: Scribe, at: i64, end: i64, sample: i64) -> i64:
    """A count, and that many samples; or the records of a sample with this tag."""
    left: i64 = be32(scribe.packet, at) if at + 4 <= end else 0
    at += 4
    while left and at + 8 <= end:
        tag: i64 = be32(scribe.packet, at)
        size: i64 = be32(scribe.packet, at + 4)
        if size > 0xFFFF:
            return 0
        scribe.keep(at, 8)
        at += 8
        kept: i64 = _record_bytes(sample, tag) if sample else _sample_bytes(tag)
        if kept <= size <= end - at:
            scribe.keep(at, kept)
            if kept and not sample:
                _list(scribe, at + kept - 4, at + size, tag)
        at += size
        left -= 1
    return 0


@cython.cfunc
def _sample_bytes(tag: i64) -> i64:
    """Up to its records: a flow sample or a discard, an expanded flow sample, and the two of counters."""
    return 32 if tag in (1, 5) else 44 if tag == 3 else 12 if tag == 2 else 16 if tag == 4 else 0


@cython.cfunc
def _record_bytes(sample: i64, tag: i64) -> i64:
    if sample in (2, 4):  # the interface's counters, Ethernet's, and PFC's
        return 88 if tag == 1 else 52 if tag == 2 else 20 if tag == 11 else 0
    # A header's lengths, VLANs and priorities; the time; the egress queue, the delay and the queue's depth.
    return 16 if tag in (1, 1001) else 8 if tag == 1043 else 4 if tag in (1036, 1039, 1040) else 0
