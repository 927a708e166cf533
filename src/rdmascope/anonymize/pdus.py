"""Kernel: the anonymous headers and CRCs of iWARP's PDUs, and their way into the TCP segments that carry them."""

import cython
from cython import address
from google_crc32c import extend as extend_crc

if not cython.compiled:
    from rdmascope.anonymize.scribe import Scribe
    from rdmascope.decode.iwarp.rows import PduKind, PduRow, PduTable, SegmentRow, SegmentTable, copy_of
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        IntTable,
        OutArray,
        address,
        i64,
        le32,
        part,
        put_bytes,
        put_le32,
        size_of,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable
    from rdmascope.wire.fabric import Check
    from rdmascope.wire.iwarp import Mpa, Rdmap

ZEROS = bytes(1 << 17)  # more than any FPDU


def copy_heads(scribe: Scribe, pdus: PduTable) -> None:
    """The scribe's packets are the heads of these PDUs."""
    row: i64
    for row in range(pdus.shape[0]):
        pdu: PduRow = address(pdus[row])
        scribe.open(row, pdu.kept)
        head: Bytes = scribe.packet
        if pdu.kind != PduKind.FPDU:
            enhanced: cython.bint = size_of(head) > 17 and u8(head, 16) & Mpa.ENHANCED != 0 and u8(head, 17) == 2
            scribe.keep(0, Mpa.FRAME_SIZE + 4 * enhanced)
            continue
        scribe.keep(0, 4)
        if u8(head, 2) & 0x80:
            scribe.region(8, 4, True)
            continue
        scribe.keep(8, 12)
        if pdu.opcode in (Rdmap.SEND_INVALIDATE, Rdmap.SEND_SE_INVALIDATE):
            scribe.key(4, False)
        elif pdu.opcode == Rdmap.READ_REQUEST:
            scribe.region(24, 20, True)
            scribe.keep(32, 4)
            scribe.region(40, 36, True)
        elif pdu.opcode == Rdmap.ATOMIC_REQUEST:  # its operands are payload
            scribe.keep(20, 8)
            scribe.region(32, 28, True)
        elif pdu.opcode in (Rdmap.TERMINATE, Rdmap.ATOMIC_RESPONSE):  # but not the quoted headers, or the value
            scribe.keep(20, 4)


def fill_crcs(pdus: PduTable, originals: ByteArray, copies: ByteArray, starts: IntArray, crcs: OutArray) -> None:
    """Four bytes for each PDU. A CRC of zero stays zero, and only one that was found good is made good."""
    row: i64
    for row in range(pdus.shape[0]):
        pdu: PduRow = address(pdus[row])
        if pdu.kind == PduKind.FPDU and (pdu.check == Check.GOOD or le32(whole(originals), pdu.head - 4)):
            crc: i64 = extend_crc(0, copy_of(part(whole(copies), starts[row], pdu.kept)))
            crc = extend_crc(crc, ZEROS[: pdu.size - 4 - pdu.kept])
            put_le32(whole(crcs), 4 * row, crc ^ (pdu.check != Check.GOOD))


def overlay(
    buffer: OutArray, frames: FrameTable, segments: SegmentTable, wanted: IntTable, patches: IntTable, data: ByteArray
) -> None:
    """A row of `patches` is a position, a start in `data` and a length. Each segment's payload becomes zeros and these.

    A row of `wanted` is a packet, its payload's position, and the range of the patches that may reach into it.
    """
    zeros: Bytes = whole(ZEROS)
    index: i64
    patch: i64
    for index in range(wanted.shape[0]):
        frame: FrameRow = address(frames[wanted[index, 0]])
        segment: SegmentRow = address(segments[wanted[index, 0]])
        size: i64 = max(0, min(segment.length, frame.captured - segment.start))
        payload: Bytes = part(whole(buffer), frame.offset + segment.start, size)
        put_bytes(payload, 0, zeros, 0, min(size_of(payload), size_of(zeros)))
        for patch in range(wanted[index, 2], wanted[index, 3]):
            at: i64 = patches[patch, 0] - wanted[index, 1]
            skipped: i64 = max(0, -at)
            count: i64 = min(patches[patch, 2], size_of(payload) - at) - skipped
            if count > 0:
                put_bytes(payload, at + skipped, whole(data), patches[patch, 1] + skipped, count)
