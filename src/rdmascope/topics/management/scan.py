"""Kernel: read what matching needs from each MAD. The offsets are those of wire/mad/."""

import cython
from cython import address

from rdmascope.topics.management.places import PLACE_BYTES
from rdmascope.wire.mad.general import DATA_OFFSETS, RMPP_CLASSES

if not cython.compiled:
    from rdmascope.identify.table import host_word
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
        prefetch_bytes,
        put8,
        put_be16,
        put_bytes,
        size_of,
        spread,
        u8,
        whole,
        wrapped,
    )
    from rdmascope.kernel.rows import FrameTable, LayersRow, LayersTable, prefetch_rows
    from rdmascope.topics.management.tables import MadRole, MadRow, MadTable

COMPARED: i64 = cython.declare(i64, 128)  # bytes that tell two requests apart: all of an SMP or a PathRecord query
BOTH_PLACES: i64 = cython.declare(i64, 2 * PLACE_BYTES)
NO_SIGN: i64 = cython.declare(i64, 2**63 - 1)

_RMPP_DATA = bytes([DATA_OFFSETS[code] if code in RMPP_CLASSES else 0 for code in range(256)])
RMPP_DATA: Bytes = cython.declare(Bytes, whole(_RMPP_DATA))
MAPPED: i64 = cython.declare(i64, 0xFFFF << 32)  # makes a GID of an IPv4 address
LID_MARK: i64 = cython.declare(i64, -1 << 32)


def scan(
    buffer: ByteArray,
    frames: FrameTable,
    layers: LayersTable,
    rows: IntArray,
    mads: MadTable,
    places: OutArray,
    hashes: IntArray,
) -> tuple[int, int, int]:
    """Fills a row of `mads`, and two `places` (places.py) with their `hashes`, for each MAD that can be matched.

    `places` may have room for just two, if only the hashes are wanted.
    Gives their number, that of CM messages, and that of MADs without a whole common header.
    """
    data: Bytes = whole(buffer)
    out: Bytes = whole(places)
    stride: i64 = BOTH_PLACES if size_of(out) > BOTH_PLACES else 0
    count: i64 = 0
    messages: i64 = 0
    index: i64
    with cython.nogil:
        for index in range(rows.shape[0]):
            prefetch_rows(data, frames, layers, rows, index)
            prefetch_bytes(data, frames[rows[min(index + 4, rows.shape[0] - 1)]].offset + 144)
            row: i64 = rows[index]
            found: LayersRow = address(layers[row])
            packet: Bytes = part(data, frames[row].offset, found.limit)
            raw: Bytes = part(packet, found.mad, found.limit - found.mad)
            if size_of(raw) >= 4 and u8(raw, 1) == 0x07 and u8(raw, 3) == 0x03:
                messages += 1
            elif size_of(raw) >= 24:
                mad: MadRow = address(mads[count])
                mad.row, mad.frame, mad.time_ns = row, frames[row].number, frames[row].time_ns
                mad.start, mad.held = frames[row].offset + found.mad, size_of(raw)
                _read_common(mad, raw)
                if u8(RMPP_DATA, u8(raw, 1)) and u8(raw, 0) in (0x01, 0x80) and size_of(raw) >= 36 and u8(raw, 26) & 1:
                    _read_rmpp(mad, raw, found.payload_len)
                _read_ends(mad, packet, found, raw, part(out, count * stride, BOTH_PLACES))
                hashes[2 * count], hashes[2 * count + 1] = mad.requester, mad.target
                count += 1
    return count, messages, rows.shape[0] - count - messages


@cython.cfunc
@cython.nogil
def _read_common(mad: MadRow, raw: Bytes) -> i64:
    mad.method, mad.attribute, mad.modifier = u8(raw, 3), be16(raw, 0) << 16 | be16(raw, 16), be32(raw, 20)
    mad.status = be16(raw, 4) & (0x7FFF if u8(raw, 1) == 0x81 else 0xFFFF)
    mad.id = be64(raw, 8)
    # Baseboard management uses Send both ways, and marks the response in the modifier.
    sent_back: cython.bint = u8(raw, 1) == 0x05 and mad.method == 0x03 and mad.modifier & 1
    mad.is_reply = mad.method >= 0x80 or mad.method == 0x07 or sent_back
    mad.role = MadRole.RESPONSE if mad.is_reply else MadRole.REQUEST
    mad.segment = mad.is_last = mad.size = mad.promised = 0
    mad.stride = 8 * be16(raw, 44) if u8(raw, 1) == 0x03 and size_of(raw) >= 46 else 0
    return 0


@cython.cfunc
@cython.nogil
def _read_rmpp(mad: MadRow, raw: Bytes, length: i64) -> i64:
    kind: i64 = u8(raw, 25)
    if kind == 1:
        room: i64 = max(length // 8 * 8 - 36, 1)  # a 16B packet does not say how much of it is padding
        mad.segment, mad.is_last = be32(raw, 28), u8(raw, 26) & 4
        mad.promised = (be32(raw, 32) + room - 1) // room if u8(raw, 26) & 2 else 0
        # RMPP's lengths include the class's own header, which each segment repeats.
        mad.size = max((min(be32(raw, 32), length - 36) if mad.is_last else room) + 36 - u8(RMPP_DATA, u8(raw, 1)), 0)
        if mad.segment > 1 and not mad.is_reply:
            mad.role = MadRole.FURTHER
    elif kind == 2:
        mad.role = MadRole.ACK
    elif kind in (3, 4):
        mad.role, mad.status = MadRole.STOP, kind << 8 | u8(raw, 27)
    return 0


@cython.cfunc
@cython.nogil
def _read_ends(mad: MadRow, packet: Bytes, found: LayersRow, raw: Bytes, places: Bytes) -> i64:
    width: i64 = size_of(places) // 2
    requester: Bytes = part(places, 0, width)
    target: Bytes = part(places, width, width)
    mad.requester = _put_address(requester, packet, found, mad.is_reply)
    mad.target = _put_address(target, packet, found, 1 - mad.is_reply)
    if u8(raw, 1) == 0x81 and u8(raw, 0) in (0x01, 0x80) and size_of(raw) >= 36:
        _put_route(mad, requester, target, raw)

    # A trap's ID comes from another counter than the same port's requests.
    asker: i64 = _mix(mad.requester, 2 * u8(raw, 1) + (mad.method in (0x05, 0x07)))
    question: i64 = _mix(_mix(_mix(asker, mad.target), mad.attribute), mad.modifier)
    mad.loose, mad.exact = _mix(asker, mad.id), _mix(question, mad.id)
    mad.content = _mixed(
        _mix(question, mad.method), part(raw, 24, 0 if mad.is_reply else min(size_of(raw), COMPARED) - 24)
    )
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _put_lid(place: Bytes, lid: i64) -> i64:
    return _put_place(place, -1, LID_MARK | lid)


@cython.cfunc
@cython.nogil
@cython.inline
def _put_address(place: Bytes, packet: Bytes, found: LayersRow, destination: i64) -> i64:
    if found.lrh & found.l16b >= 0:
        return _put_lid(place, host_word(packet, found, destination, 1))
    if found.ip >= 0:
        return _put_place(place, 0, MAPPED | be32(packet, found.ip + 12 + 4 * destination))
    return _put_place(place, host_word(packet, found, destination, 0), host_word(packet, found, destination, 1))


@cython.cfunc
@cython.nogil
@cython.inline
def _put_place(place: Bytes, high: i64, low: i64) -> i64:
    """An address without a path. Returns its hash."""
    head: Bytes = part(place, 0, 17)
    if size_of(head) == 17:  # lets the compiler drop the checks, and join the writes
        put8(head, _put_word(head, _put_word(head, 0, high), low), 0)
    return _mix(_mix(0, high), low)


@cython.cfunc
@cython.nogil
@cython.inline
def _put_word(place: Bytes, at: i64, word: i64) -> i64:
    at = put_be16(place, put_be16(place, at, word >> 48), word >> 32)
    return put_be16(place, put_be16(place, at, word >> 16), word)


@cython.cfunc
@cython.nogil
def _put_route(mad: MadRow, requester: Bytes, target: Bytes, raw: Bytes) -> i64:
    """The link header of a directed SMP names nobody, unless its route starts by LID."""
    omni_path: cython.bint = u8(raw, 0) == 0x80
    if be16(raw, 32) == 0xFFFF and not (omni_path and be16(raw, 34) != 0xFFFF):
        mad.requester, mad.target = _put_lid(requester, 0xFFFF), _put_lid(target, 0xFFFF)
    else:
        mad.requester = _put_lid(requester, be32(raw, 32) if omni_path else be16(raw, 32))
    path: Bytes = part(raw, 40 if omni_path else 128, min(u8(raw, 7) + 1, 64))
    if size_of(path):
        put_bytes(target, put8(target, 16, size_of(path)), path, 0, size_of(path))
        mad.target = _mixed(_mix(mad.target, size_of(path)), path)
    return 0


@cython.cfunc
@cython.nogil
@cython.inline
def _mix(hashed: i64, value: i64) -> i64:
    """Never negative, as a kernel's function that returns -1 is taken to have failed."""
    hashed = wrapped(spread((hashed ^ value) + (value >> 32)) + 1)
    return (hashed ^ hashed >> 32) & NO_SIGN


@cython.cfunc
@cython.nogil
@cython.inline
def _mixed(hashed: i64, raw: Bytes) -> i64:
    at: i64 = 0
    while at + 8 <= size_of(raw):
        word: i64 = wrapped(le32(raw, at + 4) << 32 | le32(raw, at))
        if word:  # most of a request is zeros
            hashed = _mix(hashed ^ at, word)
        at += 8
    rest: i64 = 1
    while at < size_of(raw):
        rest = rest << 8 | u8(raw, at)
        at += 1
    return _mix(hashed, rest)
