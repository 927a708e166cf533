"""Kernel: one line of text for each packet."""

import cython
import numpy as np
from cython import address
from numpy.typing import NDArray

from rdmascope.wire.opa import vendor_opcode_words
from rdmascope.wire.opcodes import OPCODES, opcode_words
from rdmascope.wire.transport import DC_SHIFTS, header_offsets, syndrome_words

if not cython.compiled:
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
        le32,
        part,
        put8,
        put_bytes,
        size_of,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.present.glyphs import digit_count, put_decimal, put_hex, put_ipv4, put_ipv6, put_mac, put_seconds
    from rdmascope.wire.fabric import Check, Fabric, Status
    from rdmascope.wire.opcodes import Role

LONGEST_LINE = 448  # without its note

PHRASE: i64 = cython.declare(i64, 64)
_phrases: list[str] = []


def _add(*phrases: str) -> int:
    """Adds phrases to the table, and gives the number of the first."""
    _phrases.extend(phrases)
    return len(_phrases) - len(phrases)


def _operation(code: int) -> str:
    """An ACK's line names its syndrome in place of its operation."""
    return OPCODES[code].transport.name if code in OPCODES and OPCODES[code].role == Role.ACK else opcode_words(code)


OPERATIONS: i64 = cython.declare(i64, _add(*[_operation(code) for code in range(256)]))
OPA_OPERATIONS: i64 = cython.declare(i64, _add(*[vendor_opcode_words(code) or _operation(code) for code in range(256)]))
_DC_OPERATIONS = [_operation(code).replace("RD", "DC", 1).replace("resync", "connect") for code in range(256)]
DC_OPERATIONS: i64 = cython.declare(i64, _add(*_DC_OPERATIONS))
SYNDROMES: i64 = cython.declare(i64, _add(*[f" {syndrome_words(syndrome)}" for syndrome in range(128)]))
FABRICS: i64 = cython.declare(i64, _add("-      ", "IB     ", "RoCEv1 ", "RoCEv2 ", "OPA9B  ", "OPA16B ", "iWARP  "))
STATUSES: i64 = cython.declare(i64, _add("", "", " [shorter than its length field]", " [malformed]"))
BLANKS: i64 = cython.declare(i64, _add(*[" " * count for count in range(16)]))
ARROW: i64 = cython.declare(i64, _add(" > "))
LID: i64 = cython.declare(i64, _add("LID "))
QP: i64 = cython.declare(i64, _add(" qp="))
SOURCE_QP: i64 = cython.declare(i64, _add(" srcqp="))
PSN: i64 = cython.declare(i64, _add(" psn="))
MSN: i64 = cython.declare(i64, _add(" msn="))
VA: i64 = cython.declare(i64, _add(" va=0x"))
RKEY: i64 = cython.declare(i64, _add(" rkey=0x"))
LENGTH: i64 = cython.declare(i64, _add(" len="))
IMMEDIATE: i64 = cython.declare(i64, _add(" imm=0x"))
PAYLOAD: i64 = cython.declare(i64, _add(" payload="))
ACK_REQUEST: i64 = cython.declare(i64, _add(" ackreq"))
CE: i64 = cython.declare(i64, _add(" [CE]"))
FECN: i64 = cython.declare(i64, _add(" [FECN]"))
BECN: i64 = cython.declare(i64, _add(" [BECN]"))
BAD_ICRC: i64 = cython.declare(i64, _add(" [bad ICRC]"))
BAD_VCRC: i64 = cython.declare(i64, _add(" [bad VCRC]"))
CUT: i64 = cython.declare(i64, _add("cut before the end of the BTH"))
RAW: i64 = cython.declare(i64, _add("no transport header"))
TCP: i64 = cython.declare(i64, _add("TCP "))
UDP: i64 = cython.declare(i64, _add("UDP "))
IP: i64 = cython.declare(i64, _add("IP protocol "))
ARP: i64 = cython.declare(i64, _add("ARP"))
ETHERTYPE: i64 = cython.declare(i64, _add("EtherType 0x"))
UNDECODED: i64 = cython.declare(i64, _add("not decoded"))

_PHRASES = b"".join([(bytes([len(phrase)]) + phrase.encode()).ljust(PHRASE) for phrase in _phrases])
PHRASES: Bytes = cython.declare(Bytes, whole(_PHRASES))


def _offsets(*names: str) -> NDArray[np.uint8]:
    found = [header_offsets(code) if code in OPCODES else {} for code in range(256)]
    return np.array([max([offsets.get(name, 0) for name in names]) for offsets in found], np.uint8)


_TABLES = _offsets("deth"), _offsets("reth"), _offsets("reth", "atomiceth"), _offsets("aeth"), _offsets("immdt")
_ACKS = bytes([code in OPCODES and OPCODES[code].role == Role.ACK for code in range(256)])
DETH_AT: Bytes = cython.declare(Bytes, whole(_TABLES[0]))
RETH_AT: Bytes = cython.declare(Bytes, whole(_TABLES[1]))
TARGET_AT: Bytes = cython.declare(Bytes, whole(_TABLES[2]))
AETH_AT: Bytes = cython.declare(Bytes, whole(_TABLES[3]))
IMMDT_AT: Bytes = cython.declare(Bytes, whole(_TABLES[4]))
_SHIFTS = bytes(DC_SHIFTS)
DC_SHIFT: Bytes = cython.declare(Bytes, whole(_SHIFTS))
IS_ACK: Bytes = cython.declare(Bytes, whole(_ACKS))


@cython.cfunc
@cython.nogil
@cython.inline
def _say(out: Bytes, at: i64, phrase: i64) -> i64:
    return put_bytes(out, at, PHRASES, phrase * 64 + 1, u8(PHRASES, phrase * 64))


@cython.cfunc
@cython.nogil
@cython.inline
def _pad(out: Bytes, at: i64, count: i64) -> i64:
    return _say(out, at, BLANKS + count) if count > 0 else at


@cython.cfunc
@cython.nogil
def _put_address(out: Bytes, at: i64, packet: Bytes, found: LayersRow, destination: i64) -> i64:
    start: i64 = at
    long_header: i64 = max(found.ipv6, found.grh)
    if 0 <= found.lrh <= size_of(packet) - 8:
        at = put_decimal(out, _say(out, at, LID), be16(packet, found.lrh + (2 if destination else 6)))
    elif 0 <= found.l16b <= size_of(packet) - 12:
        high: i64 = u8(packet, found.l16b + 9) >> 4 * destination & 15
        at = put_decimal(out, _say(out, at, LID), high << 20 | le32(packet, found.l16b + 4 * destination) & 0xFFFFF)
    elif 0 <= found.ip <= size_of(packet) - 20:
        at = put_ipv4(out, at, be32(packet, found.ip + 12 + 4 * destination))
    elif 0 <= long_header <= size_of(packet) - 40:
        at = put_ipv6(out, at, part(packet, long_header + 8 + 16 * destination, 16))
    elif 0 <= found.eth <= size_of(packet) - 12:
        mac: i64 = found.eth + 6 - 6 * destination
        at = put_mac(out, at, be16(packet, mac) << 32 | be32(packet, mac + 2))
    else:
        at = put8(out, at, ord("?"))
    return _pad(out, at, 13 - (at - start))


@cython.cfunc
@cython.nogil
@cython.inline
def _place(offsets: Bytes, opcode: i64, shift: i64) -> i64:
    return u8(offsets, opcode) + shift if u8(offsets, opcode) else 0


@cython.cfunc
@cython.nogil
def _put_transport(out: Bytes, at: i64, headers: Bytes, found: LayersRow) -> i64:
    """`headers` runs from the BTH to the last byte that a header may take."""
    opcode: i64 = u8(headers, 0)
    omni_path: cython.bint = found.fabric >= Fabric.OPA_9B
    shift: i64 = u8(DC_SHIFT, opcode) if found.dc >= 0 else 0
    at = _say(out, at, (OPA_OPERATIONS if omni_path else DC_OPERATIONS if shift else OPERATIONS) + opcode)
    aeth: i64 = _place(AETH_AT, opcode, shift)
    if 0 < aeth < size_of(headers) and (u8(IS_ACK, opcode) or u8(headers, aeth) & 0x60):
        at = _say(out, at, SYNDROMES + (u8(headers, aeth) & 0x7F))
    elif u8(IS_ACK, opcode):
        at = put8(out, put8(out, at, ord(" ")), ord("?"))
    at = put_decimal(out, _say(out, at, QP), be32(headers, 4) & 0xFFFFFF)
    at = put_decimal(out, _say(out, at, PSN), be32(headers, 8) & (0x7FFFFFFF if omni_path else 0xFFFFFF))
    if 0 < aeth <= size_of(headers) - 4:
        at = put_decimal(out, _say(out, at, MSN), be32(headers, aeth) & 0xFFFFFF)
    extension: i64 = 8 if shift else u8(DETH_AT, opcode)  # DC's source QP stands where a DETH at 8 has it
    if 0 < extension <= size_of(headers) - 8:
        at = put_decimal(out, _say(out, at, SOURCE_QP), be32(headers, extension + 4) & 0xFFFFFF)
    extension = _place(TARGET_AT, opcode, shift)
    if 0 < extension <= size_of(headers) - 16:
        at = put_hex(out, _say(out, at, VA), be64(headers, extension), 1)
        at = put_hex(out, _say(out, at, RKEY), be32(headers, extension + 8), 1)
        if u8(RETH_AT, opcode):
            at = put_decimal(out, _say(out, at, LENGTH), be32(headers, extension + 12))
    extension = _place(IMMDT_AT, opcode, shift)
    if 0 < extension <= size_of(headers) - 4:
        at = put_hex(out, _say(out, at, IMMEDIATE), be32(headers, extension), 1)
    if found.payload_len > 0 and opcode >> 5 != 4:
        at = put_decimal(out, _say(out, at, PAYLOAD), found.payload_len)
    return _say(out, at, ACK_REQUEST) if u8(headers, 8) & 0x80 else at


@cython.cfunc
@cython.nogil
def _put_other(out: Bytes, at: i64, packet: Bytes, found: LayersRow) -> i64:
    ports: i64 = max(found.tcp, found.udp)
    if found.fabric:
        return _say(out, at, CUT if found.bth >= 0 or found.status == Status.SNAPPED else RAW)
    if 0 <= ports <= size_of(packet) - 4:
        at = put_decimal(out, _say(out, at, TCP if ports == found.tcp else UDP), be16(packet, ports))
        return put_decimal(out, _say(out, at, ARROW), be16(packet, ports + 2))
    if 0 <= found.ip <= size_of(packet) - 10:
        return put_decimal(out, _say(out, at, IP), u8(packet, found.ip + 9))
    if 0 <= found.ipv6 <= size_of(packet) - 7:
        return put_decimal(out, _say(out, at, IP), u8(packet, found.ipv6 + 6))
    if found.ethertype == 0x0806:
        return _say(out, at, ARP)
    return (
        put_hex(out, _say(out, at, ETHERTYPE), found.ethertype, 4) if found.ethertype >= 0 else _say(out, at, UNDECODED)
    )


@cython.cfunc
@cython.nogil
def _put_marks(out: Bytes, at: i64, packet: Bytes, found: LayersRow) -> i64:
    fecn: i64 = 0
    becn: i64 = 0
    if 0 <= found.l16b <= size_of(packet) - 8:
        fecn, becn = u8(packet, found.l16b + 7) & 0x10, u8(packet, found.l16b + 3) & 0x80
    elif 0 <= found.bth <= size_of(packet) - 5:
        fecn, becn = u8(packet, found.bth + 4) & 0x80, u8(packet, found.bth + 4) & 0x40
    if found.udp >= 0 and u8(packet, max(found.ip, found.ipv6) + 1) >> (0 if found.ip >= 0 else 4) & 3 == 3:
        at = _say(out, at, CE)
    if fecn:
        at = _say(out, at, FECN)
    if becn:
        at = _say(out, at, BECN)
    return _say(out, at, STATUSES + found.status)


def write_lines(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    origin_ns: i64,
    icrcs: ByteArray,
    vcrcs: ByteArray,
    notes: ByteArray,
    note_ends: IntArray,
    segment_texts: ByteArray,
    segment_ends: IntArray,
    lines: OutArray,
) -> int:
    """Packet i's note runs from `note_ends[i]` to `note_ends[i + 1]`, and likewise its text from segments.py.

    A note replaces the description of a MAD or of a packet without a BTH, and follows any other.
    """
    data: Bytes = whole(buffer)
    out: Bytes = whole(lines)
    noted: Bytes = whole(notes)
    texts: Bytes = whole(segment_texts)
    icrc_checks: Bytes = whole(icrcs)
    vcrc_checks: Bytes = whole(vcrcs)
    at: i64 = 0
    row: i64
    with cython.nogil:
        for row in range(frames.shape[0]):
            frame: FrameRow = address(frames[row])
            found: LayersRow = address(layers[row])
            packet: Bytes = part(data, frame.offset, frame.captured)
            elapsed: i64 = wrapped(frame.time_ns - origin_ns)
            at = put_decimal(out, _pad(out, at, 7 - digit_count(frame.number)), frame.number)
            at = put_seconds(out, _pad(out, at, 2 if 0 <= elapsed // 10 < 1_000_000_000 else 1), elapsed)
            at = _put_address(out, _pad(out, at, 2), packet, found, 0)
            at = _put_address(out, _say(out, at, ARROW), packet, found, 1)
            at = _say(out, _pad(out, at, 1), FABRICS + found.fabric)
            at = _pad(out, put_decimal(out, _pad(out, at, 4 - digit_count(frame.wire)), frame.wire), 2)

            note: i64 = note_ends[row + 1] - note_ends[row]
            if 0 <= found.bth <= found.limit - 12 and not (note and found.mad >= 0):
                at = _put_transport(out, at, part(packet, found.bth, found.limit - found.bth), found)
                at = _pad(out, at, 2 if note else 0)
            elif found.fabric == Fabric.IWARP:
                at = put_bytes(out, at, texts, segment_ends[row], segment_ends[row + 1] - segment_ends[row])
                at = _pad(out, at, 2 if note else 0)
            elif not note:
                at = _put_other(out, at, packet, found)
            at = put_bytes(out, at, noted, note_ends[row], note)
            if found.fabric:
                at = _put_marks(out, at, packet, found)
            if u8(icrc_checks, row) == Check.BAD:
                at = _say(out, at, BAD_ICRC)
            if u8(vcrc_checks, row) == Check.BAD:
                at = _say(out, at, BAD_VCRC)
            at = put8(out, at, ord("\n"))
    return at
