"""Kernel: what the line of an iWARP packet says of its TCP segment and its PDUs."""

import cython
from cython import address

from rdmascope.wire.iwarp import OPERATION_WORDS, Termination

if not cython.compiled:
    from rdmascope.decode.iwarp.rows import Arrival, PduKind, PduRow, PduTable, SegmentRow, SegmentTable, span_of
    from rdmascope.kernel.native import (
        ByteArray,
        Bytes,
        IntArray,
        OutArray,
        address,
        be16,
        be32,
        be64,
        i64,
        part,
        put_bytes,
        size_of,
        u8,
        whole,
    )
    from rdmascope.present.glyphs import put_decimal, put_hex
    from rdmascope.wire.fabric import Check
    from rdmascope.wire.iwarp import Mpa, Rdmap, TcpFlag

LONGEST_TEXT = 512
PDUS_SHOWN: i64 = cython.declare(i64, 2)
_OPERATIONS = tuple([words.encode() for words in OPERATION_WORDS])
_ARRIVALS = (b"", b" [after a hole]", b" [seen before]", b" [no FPDU boundary]")


@cython.cfunc
@cython.inline
def _say(out: Bytes, at: i64, text: bytes) -> i64:
    return put_bytes(out, at, span_of(text), 0, len(text))


@cython.cfunc
def _put_greeting(out: Bytes, at: i64, pdu: PduRow, head: Bytes) -> i64:
    flags: i64 = u8(head, 16)
    at = _say(
        out,
        at,
        b"MPA request" if pdu.kind == PduKind.REQUEST else b"MPA reject" if flags & Mpa.REJECTED else b"MPA reply",
    )
    at = put_decimal(out, _say(out, at, b" rev="), u8(head, 17))
    if flags & Mpa.CRC:
        at = _say(out, at, b" crc")
    if flags & Mpa.MARKERS:
        at = _say(out, at, b" markers")
    if flags & Mpa.ENHANCED and u8(head, 17) == 2 and size_of(head) >= 24:
        at = put_decimal(out, _say(out, at, b" ird="), be16(head, 20) & 0x3FFF)
        at = put_decimal(out, _say(out, at, b" ord="), be16(head, 22) & 0x3FFF)
    return put_decimal(out, _say(out, at, b" private="), be16(head, 18))


@cython.cfunc
def _put_fpdu(out: Bytes, at: i64, pdu: PduRow, head: Bytes) -> i64:
    at = _say(out, at, _OPERATIONS[pdu.opcode])
    if pdu.opcode == Rdmap.TERMINATE and size_of(head) >= 24:
        return _say(out, at, f" ({Termination.of(be32(head, 20)).words})".encode())
    if pdu.last and pdu.opcode != Rdmap.READ_REQUEST:
        at = _say(out, at, b" last")
    if u8(head, 2) & 0x80:
        if size_of(head) >= Mpa.TAGGED_SIZE:
            at = put_hex(out, _say(out, at, b" stag=0x"), be32(head, 4), 1)
            at = put_hex(out, _say(out, at, b" to=0x"), be64(head, 8), 1)
    elif size_of(head) >= Mpa.UNTAGGED_SIZE:
        at = put_decimal(out, _say(out, at, b" msn="), be32(head, 12))
        if be32(head, 16):
            at = put_decimal(out, _say(out, at, b" mo="), be32(head, 16))
    if pdu.opcode == Rdmap.READ_REQUEST and size_of(head) >= 48:
        at = put_hex(out, _say(out, at, b" stag=0x"), be32(head, 36), 1)
        at = put_hex(out, _say(out, at, b" to=0x"), be64(head, 40), 1)
        at = put_decimal(out, _say(out, at, b" len="), be32(head, 32))
    return put_decimal(out, _say(out, at, b" payload="), pdu.payload) if pdu.payload else at


@cython.cfunc
def _put_segment(out: Bytes, at: i64, segment: SegmentRow) -> i64:
    """For one in which no PDU ends."""
    if segment.length:
        at = _say(out, at, b"part of a PDU" if segment.arrival == Arrival.IN_ORDER else b"data")
        return put_decimal(
            out, _say(out, put_decimal(out, _say(out, at, b" seq="), segment.seq), b" len="), segment.length
        )
    at = put_decimal(out, _say(out, at, b"ACK ack=" if segment.flags & TcpFlag.ACK else b"ack="), segment.ack)
    if segment.sack_start != segment.sack_end:
        at = put_decimal(out, _say(out, at, b" sack="), segment.sack_start)
        at = put_decimal(out, _say(out, at, b"-"), segment.sack_end)
    return at


@cython.cfunc
def _put_marks(out: Bytes, at: i64, segment: SegmentRow) -> i64:
    at = _say(out, at, _ARRIVALS[segment.arrival])
    if segment.flags & (TcpFlag.FIN | TcpFlag.RST):
        at = _say(out, at, b" [RST]" if segment.flags & TcpFlag.RST else b" [FIN]")
    elif not segment.window:
        at = _say(out, at, b" [zero window]")
    return _say(out, at, b" [CE]") if segment.ecn == 3 else at


def write_texts(
    segments: SegmentTable, pdus: PduTable, rows: IntArray, heads: ByteArray, texts: OutArray, ends: IntArray
) -> None:
    """`rows` has the packet of each PDU. Packet i's text runs from `ends[i]` to `ends[i + 1]`."""
    out: Bytes = whole(texts)
    data: Bytes = whole(heads)
    at: i64 = 0
    index: i64 = 0
    row: i64
    for row in range(segments.shape[0]):
        segment: SegmentRow = address(segments[row])
        if segment.stream:
            at = put_decimal(
                out, _say(out, put_decimal(out, at, segment.source_port), b" > "), segment.destination_port
            )
            count: i64 = 0
            is_bad: cython.bint = False
            while index < rows.shape[0] and rows[index] == row:
                pdu: PduRow = address(pdus[index])
                if count < PDUS_SHOWN:
                    head: Bytes = part(data, pdu.head, pdu.kept)
                    at = _say(out, at, b"; " if count else b" ")
                    at = _put_greeting(out, at, pdu, head) if pdu.kind else _put_fpdu(out, at, pdu, head)
                is_bad |= pdu.check == Check.BAD
                index, count = index + 1, count + 1
            if count > PDUS_SHOWN:
                at = _say(out, put_decimal(out, _say(out, at, b"; and "), count - PDUS_SHOWN), b" more")
            elif not count:
                at = _put_segment(out, _say(out, at, b" "), segment)
            at = _put_marks(out, _say(out, at, b" [bad CRC]" if is_bad else b""), segment)
        ends[row + 1] = at
