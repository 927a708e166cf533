"""Kernel: make each checksum of a copy good or bad as the original's was. One that cannot be checked stays zero.

A checksum is a hash of addresses and payload, against which a guess can be tested. So is the amount by which a wrong
one is off, if what was stored can be guessed too. Neither is carried over.
"""

import cython
import numpy as np

if not cython.compiled:
    from rdmascope.anonymize.scribe import Scribe, scramble
    from rdmascope.decode.crc import crc32_of, icrc_of, vcrc_of
    from rdmascope.kernel.native import (
        Bytes,
        be16,
        be32,
        i64,
        le16,
        le32,
        part,
        put8,
        put_be16,
        put_le32,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import LayersRow
    from rdmascope.wire.fabric import Fabric

ONES: i64 = cython.declare(i64, 0xFFFFFFFF)


def _undoing_table() -> np.ndarray:
    """Takes CRC-32's register back over one byte of zeros, by its top byte."""
    table = np.arange(256, dtype="<u4") << 24
    for _ in range(8):
        table = (table ^ (table >> 31) * np.uint32(0xEDB88320)) << 1 | table >> 31
    return table.astype("<u4").view(np.uint8)


_UNDO = _undoing_table()
UNDO: Bytes = cython.declare(Bytes, whole(_UNDO))


@cython.cfunc
def _sum(data: Bytes) -> i64:
    total: i64 = 0
    at: i64 = 0
    while at + 4 <= size_of(data):
        total += be32(data, at)
        at += 4
    while at < size_of(data):
        total += u8(data, at) << 8 * (1 - at % 2)
        at += 1
    return total


def mend_sum(scribe: Scribe, field: i64, start: i64, end: i64, hosts: i64, size: i64, protocol: i64) -> i64:
    """The Internet checksum. With a `protocol` it has a pseudo-header, whose addresses are `size` bytes at `hosts`."""
    if not field + 2 <= end <= size_of(scribe.packet) or (protocol == 17 and not be16(scribe.packet, field)):
        return 0
    pseudo: i64 = protocol + end - start if protocol else 0
    old: i64 = pseudo + _sum(part(scribe.packet, hosts, size)) + _sum(part(scribe.packet, start, end - start))
    new: i64 = -(pseudo + _sum(part(scribe.out, hosts, size)) + _sum(part(scribe.out, start, end - start))) % 0xFFFF
    if old % 0xFFFF:
        new = new % 0xFFFE + 1 if be16(scribe.packet, field) else 0
    elif protocol == 17 and not new:
        new = 0xFFFF
    return put_be16(scribe.out, field, new)


@cython.cfunc
def _lies_in(error: i64, field: i64, icrc: i64) -> cython.bint:
    """Whether a change to the two bytes at `field` explains a wrong ICRC."""
    while field < icrc:
        error = error << 8 & ONES ^ le32(UNDO, 4 * (error >> 24))
        field += 1
    return error < 0x10000


def mend_icrc(scribe: Scribe, found: LayersRow, scratch: Bytes) -> i64:
    if not 0 <= found.icrc <= size_of(scribe.packet) - 4:
        return 0
    right: i64 = icrc_of(scribe.packet, found, scratch)
    if right > ONES:
        return 0
    stored: i64 = le32(scribe.packet, found.icrc)
    error: i64 = stored ^ right
    if error and stored in (0, ONES):  # the sender or the mirror leaves it out
        return put_le32(scribe.out, found.icrc, stored)
    # An error that only tells which source port or IP ID the sender used is evidence of who rewrote the packet.
    if error and not (
        (found.fabric == Fabric.ROCE_V2 and _lies_in(error, found.udp, found.icrc))
        or (found.ip >= 0 and _lies_in(error, found.ip + 4, found.icrc))
    ):
        error = scramble(scribe.crc_secret, error) | 1
    return put_le32(scribe.out, found.icrc, icrc_of(scribe.out, found, scratch) ^ error)


def mend_vcrc(scribe: Scribe, found: LayersRow) -> i64:
    if not 0 <= found.vcrc <= size_of(scribe.packet) - 2:
        return 0
    stored: i64 = le16(scribe.packet, found.vcrc)
    is_good: cython.bint = stored == vcrc_of(scribe.packet, found)
    new: i64 = vcrc_of(scribe.out, found) ^ (not is_good) if is_good or stored else 0
    return put8(scribe.out, put8(scribe.out, found.vcrc, new), new >> 8)


def mend_fcs(scribe: Scribe) -> i64:
    """Nothing says that a frame ends in one, but a good CRC."""
    end: i64 = size_of(scribe.packet) - 4
    if end < 14 or le32(scribe.packet, end) != crc32_of(part(scribe.packet, 0, end)):
        return 0
    return put_le32(scribe.out, end, crc32_of(part(scribe.out, 0, end)))
