"""Kernel: verify the invariant and variant CRCs."""

import ctypes

import cython
import numpy as np
from cython import address
from isal import isal_zlib

from rdmascope.kernel.rows import NDArray

if not cython.compiled:
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        OutArray,
        address,
        be16,
        i64,
        le16,
        le32,
        part,
        put8,
        put_be16,
        put_bytes,
        put_le32,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable, prefetch_rows
    from rdmascope.wire.fabric import Check, Fabric

    def call_crc32(function: int, crc: int, data: Bytes) -> int:
        return isal_zlib.crc32(data, crc)


ONES: i64 = cython.declare(i64, 0xFFFFFFFF)

# ISA-L's carry-less multiplication, by its address, as a call through Python would need the GIL.
_EXPORTED = ctypes.CDLL(isal_zlib.__file__).crc32_gzip_refl
VECTOR_CRC32: i64 = cython.declare(i64, ctypes.cast(_EXPORTED, ctypes.c_void_p).value)
# IPv6 extension headers may make the masked headers longer than this; such a packet stays unchecked.
SCRATCH_BYTES = 512
HEADER_ROOM: i64 = cython.declare(i64, SCRATCH_BYTES)


def _slicing_tables(polynomial: int) -> NDArray[np.uint8]:
    """Eight tables of 256 little-endian words, for a reflected CRC that takes eight bytes a step."""
    first = np.arange(256, dtype="<u4")
    for _ in range(8):
        first = first >> 1 ^ (first & 1) * np.uint32(polynomial)
    tables = [first]
    for step in range(7):
        tables.append(tables[step] >> 8 ^ first[tables[step] & 0xFF])
    return np.concatenate(tables).astype("<u4").view(np.uint8)


_CRC32, _CRC16 = _slicing_tables(0xEDB88320), _slicing_tables(0xD008)
CRC32: Bytes = cython.declare(Bytes, whole(_CRC32))
_BY_TOP_BYTE = np.argsort(_CRC32[3:1024:4]).astype(np.uint8)  # the first table's words all differ in it
BY_TOP_BYTE: Bytes = cython.declare(Bytes, whole(_BY_TOP_BYTE))
CRC16: Bytes = cython.declare(Bytes, whole(_CRC16))


@cython.cfunc
@cython.nogil
def _update(tables: Bytes, crc: i64, data: Bytes) -> i64:
    if size_of(tables) != 8192:  # lets the compiler drop the checks on each look-up
        return 0
    at: i64 = 0
    while at + 8 <= size_of(data):
        low: i64 = le32(data, at) ^ crc
        high: i64 = le32(data, at + 4)
        crc = (
            le32(tables, 7168 + 4 * (low & 255))
            ^ le32(tables, 6144 + 4 * (low >> 8 & 255))
            ^ le32(tables, 5120 + 4 * (low >> 16 & 255))
            ^ le32(tables, 4096 + 4 * (low >> 24 & 255))
            ^ le32(tables, 3072 + 4 * (high & 255))
            ^ le32(tables, 2048 + 4 * (high >> 8 & 255))
            ^ le32(tables, 1024 + 4 * (high >> 16 & 255))
            ^ le32(tables, 4 * (high >> 24 & 255))
        )
        at += 8
    while at < size_of(data):
        crc = crc >> 8 ^ le32(tables, 4 * ((crc ^ u8(data, at)) & 255))
        at += 1
    return crc


@cython.cfunc
@cython.nogil
def _mask_headers(packet: Bytes, found: LayersRow, masked: Bytes) -> i64:
    """Copy the headers up to the BTH's end, with ones in all that a switch may change. Returns their size."""
    network: i64 = max(found.grh, found.ip, found.ipv6)
    size: i64
    if network < 0:
        size = put_bytes(masked, 0, packet, found.lrh, 20)
        put8(masked, 0, u8(masked, 0) | 0xF0)
    else:
        put_le32(masked, 0, -1)
        put_le32(masked, 4, -1)
        size = put_bytes(masked, 8, packet, network, found.bth + 12 - network)
        put8(masked, 9, 0xFF)
        if network == found.ip:
            put8(masked, 16, 0xFF)
            put_be16(masked, 18, 0xFFFF)
        else:
            put8(masked, 8, u8(masked, 8) | 0x0F)
            put_be16(masked, 10, 0xFFFF)
            put8(masked, 15, 0xFF)
        if found.fabric == Fabric.ROCE_V2:
            put_be16(masked, size - 14, 0xFFFF)
    put8(masked, size - 8, 0xFF)
    return size


def icrc_of(packet: Bytes, found: LayersRow, masked: Bytes) -> i64:
    """The right ICRC of a packet that holds one; over 32 bits if it cannot be known. `masked` is scratch."""
    if found.fabric > Fabric.ROCE_V2 or (found.ipv6 >= 0 and found.bth - found.ipv6 + 20 > HEADER_ROOM):
        return ONES + 1
    crc: i64 = call_crc32(VECTOR_CRC32, 0, part(masked, 0, _mask_headers(packet, found, masked)))
    return call_crc32(VECTOR_CRC32, crc, part(packet, found.bth + 12, found.icrc - found.bth - 12))


def vcrc_of(packet: Bytes, found: LayersRow) -> i64:
    return _update(CRC16, 0xFFFF, part(packet, found.lrh, found.vcrc - found.lrh)) ^ 0xFFFF


def crc32_of(data: Bytes) -> i64:
    return call_crc32(VECTOR_CRC32, 0, data)


def check_icrcs(buffer: ByteArray, frames: FrameTable, layers: LayersTable, rows: IntArray, checks: OutArray) -> None:
    """Sets a `Check` for each of `rows`, which hold their ICRC. Omni-Path's captures do not hold the real one."""
    data: Bytes = whole(buffer)
    out: Bytes = whole(checks)
    scratch = np.empty(HEADER_ROOM, np.uint8)
    masked: Bytes = whole(scratch)
    at: i64
    with cython.nogil:
        for at in range(rows.shape[0]):
            prefetch_rows(data, frames, layers, rows, at)
            frame: FrameRow = address(frames[rows[at]])
            found: LayersRow = address(layers[rows[at]])
            packet: Bytes = part(data, frame.offset, frame.captured)
            crc: i64 = icrc_of(packet, found, masked)
            if crc <= ONES:
                put8(out, rows[at], Check.GOOD if crc == le32(packet, found.icrc) else Check.BAD)


def original_port(packet: Bytes, found: LayersRow, scratch: Bytes) -> i64:
    """The UDP source port with which a bad ICRC would be good, or 0. `scratch` has SCRATCH_BYTES bytes.

    A CRC is linear, so running it backwards from its error gives the change that caused it.
    """
    error: i64 = icrc_of(packet, found, scratch) ^ le32(packet, found.icrc)
    index: i64
    _: i64
    for _ in range(found.icrc - found.udp):
        index = u8(BY_TOP_BYTE, error >> 24)
        error = (error ^ le32(CRC32, 4 * index)) << 8 | index
    return 0 if error >> 16 else be16(packet, found.udp) ^ (error & 255) << 8 ^ error >> 8


def check_vcrcs(buffer: ByteArray, frames: FrameTable, layers: LayersTable, checks: OutArray) -> None:
    data: Bytes = whole(buffer)
    out: Bytes = whole(checks)
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            put8(out, row, 0)
            if found.vcrc >= 0 and found.vcrc + 2 <= frame.captured:
                packet: Bytes = part(data, frame.offset, frame.captured)
                crc: i64 = vcrc_of(packet, found)
                put8(out, row, Check.GOOD if crc == le16(packet, found.vcrc) else Check.BAD)
