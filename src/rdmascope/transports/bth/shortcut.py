"""Kernel: the shortcut of `RecordMaker`. A packet whose headers repeat a recent one's has that one's key and class.

A *pattern* is the 64 bytes that end with the destination QP. They reach back past the VLAN tag.
"""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type
from rdmascope.transports.bth.marks import shape_of
from rdmascope.wire.opcodes import OPCODES

if not cython.compiled:
    from rdmascope.identify.table import KeyEntries, KeyRow
    from rdmascope.kernel.native import (
        Bytes,
        address,
        be16,
        be32,
        be64,
        i64,
        le16,
        part,
        prefetch_bytes,
        prefetch_onward,
        put8,
        put_bytes,
        rest,
        size_of,
        spread,
        u8,
        whole,
    )
    from rdmascope.kernel.rows import FrameRow, FrameTable, LayersRow, LayersTable
    from rdmascope.transports.bth.marks import Flag, Region
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.wire.fabric import Check, Fabric, Status

    KnownTable: TypeAlias = Table
    KnownRow: TypeAlias = Any

    def digest_of(pattern: Bytes, mask: Bytes) -> int:
        """Of the last 24 bytes: an address, the port and the QP."""
        one, two, three = (np.frombuffer(pattern, "=i8", 8) & np.frombuffer(mask, "=i8", 8))[5:].tolist()
        return spread(spread(one + two) >> 32 ^ three >> 32) >> 49 & 0x7FFF

    def identity_before(key: KeyRow, identity: int) -> int:
        return int(key.other_identity if (identity ^ key.last_identity) >> 31 & 1 else key.last_identity)

    def note_identity(key: KeyRow, identity: int) -> None:
        if (identity ^ key.last_identity) >> 31 & 1:
            key.other_identity = key.last_identity
        key.last_identity = identity

    def agree(one: Bytes, other: Bytes, mask: Bytes) -> bool:
        return not any((a ^ b) & kept for a, b, kept in zip(one[:64], other[:64], mask[:64], strict=True))


KNOWN = struct_type(__file__, "Known")


def _mask(*headers: str) -> tuple[int, bytes]:
    """Where the BTH stands after these headers, and the bytes of the pattern that all of a flow's packets share."""
    kept = bytes.fromhex(" ".join([*headers, "0000 ffff ffffffff"]))
    return len(kept) - 8, (bytes(64) + kept)[len(kept) :]


_ETHERNET, _TAG, _UDP = "00" * 12 + "ffff", "ffffffff", "ffffffff 00000000"
_IPV4, _IPV6 = "ffff 0000 0000 ffff 00ff 0000" + "ff" * 8, "fff00000 0000 ff00" + "ff" * 32
_MASKS = dict(_mask(_ETHERNET, tag, ip, _UDP) for tag in ("", _TAG) for ip in (_IPV4, _IPV6))
_MASKS.update([_mask("ffffffff 0000 ffff")])  # an LRH
_MASK_BYTES = b"".join(_MASKS.get(bth, bytes(64)) for bth in range(128))

_FIRST_HEADERS = [(*OPCODES[code].headers, "")[0] if code in OPCODES and code < 0x40 else None for code in range(256)]
_SHAPES = [
    shape_of(OPCODES[code]) if name in ("", "immdt", "reth", "aeth") else 0 for code, name in enumerate(_FIRST_HEADERS)
]
_RETH_MASKS, _AETH_MASKS = ([-(name == wanted) for name in _FIRST_HEADERS] for wanted in ("reth", "aeth"))
_OPCODE_BITS = [code << 32 | (code in OPCODES and OPCODES[code].role > 4) << 31 for code in range(256)]
OPCODE_BITS = cython.declare(cython.longlong[256], _OPCODE_BITS)  # type: ignore[misc, valid-type]
SHAPES = cython.declare(cython.uchar[256], _SHAPES)  # type: ignore[misc, valid-type]
RETH_MASKS = cython.declare(cython.schar[256], _RETH_MASKS)  # type: ignore[misc, valid-type]
AETH_MASKS = cython.declare(cython.schar[256], _AETH_MASKS)  # type: ignore[misc, valid-type]


@cython.cfunc
@cython.nogil
@cython.inline
def _has_a_mask(found: LayersRow) -> cython.bint:
    if found.fabric == Fabric.INFINIBAND:
        return found.lrh == 0 and found.bth == 8  # type: ignore[no-any-return]
    if found.fabric != Fabric.ROCE_V2 or found.eth or found.network != (14 if found.vlan < 0 else 18):
        return False
    return found.bth == found.network + (28 if found.ip >= 0 else 48)  # type: ignore[no-any-return]


class Shortcut:
    def __init__(self) -> None:
        self._known: KnownTable = np.zeros(4096, KNOWN)
        self._storage = np.zeros(Region.END // 16, np.complex128).view(np.uint8)  # aligned, for `agree`
        self._storage[Region.MASKS : Region.PLACES] = np.frombuffer(_MASK_BYTES, np.uint8)
        self._tables: Bytes = whole(self._storage)

    def forget(self) -> None:
        np.asarray(self._known)["bth"] = 0

    def learn(self, data: Bytes, frame: FrameRow, found: LayersRow, record: RecordRow) -> i64:
        """From a record that was made the long way."""
        pattern: Bytes = part(data, frame.offset + found.bth - 56, 64)
        unusual: i64 = record.flags & ~(Flag.ACK_REQUEST | Flag.NOT_ECT | Flag.CE | Flag.BECN)
        if unusual or not SHAPES[record.opcode] or not size_of(pattern) or not _has_a_mask(found):
            return 0
        place: i64 = record.key & 4095
        digest: i64 = digest_of(pattern, part(self._tables, Region.MASKS + 64 * found.bth, 64))
        put8(self._tables, put8(self._tables, Region.PLACES + 2 * digest, place), place >> 8)
        put_bytes(self._tables, 64 * place, pattern, 0, 64)
        known: KnownRow = address(self._known[place])
        known.key, known.priority, known.port = record.key, record.priority, record.port
        known.flags, known.bth, known.fabric = record.flags & ~Flag.ACK_REQUEST, found.bth, found.fabric
        known.ip_id_mask = -(found.ip >= 0)
        return 0

    def unlearn(self, key: i64) -> i64:
        known: KnownRow = address(self._known[key & 4095])
        if known.key == key:
            known.bth = 0
        return 0

    def record(
        self,
        data: Bytes,
        frames: FrameTable,
        layers: LayersTable,
        icrcs: Bytes,
        first: i64,
        records: RecordTable,
        written: i64,
        keys: KeyEntries,
    ) -> i64:
        """From packet `first` on, into `records` from `written` on. Returns how many packets it took."""
        count: i64 = min(min(frames.shape[0], layers.shape[0], size_of(icrcs)) - first, records.shape[0] - written)
        tables: Bytes = part(self._tables, 0, Region.END)
        checks: Bytes = part(icrcs, first, count)
        if not size_of(tables) or first < 0 or written < 0:
            return 0
        at: i64
        for at in range(size_of(checks)):
            with cython.boundscheck(False):  # type: ignore[no-untyped-call]  # `count` is within all three
                frame: FrameRow = address(frames[first + at])
                found: LayersRow = address(layers[first + at])
                record: RecordRow = address(records[written + at])
            if u8(checks, at) == Check.BAD or found.status > Status.SNAPPED or not 0 <= found.payload <= frame.captured:
                return at
            prefetch_onward(record)
            record.frame, record.time_ns, record.wire = frame.number, frame.time_ns, frame.wire
            record.payload, record.fabric = found.payload_len, found.fabric
            # Past the packet's end too, so that what only some opcodes have is read without asking first.
            pattern: Bytes = rest(data, frame.offset + found.bth - 56)
            if size_of(pattern) < 84:
                return at
            prefetch_bytes(pattern, 1152)
            mask: Bytes = part(tables, Region.MASKS + 64 * (found.bth & 127), 64)
            place: i64 = le16(tables, Region.PLACES + 2 * digest_of(pattern, mask)) & 4095
            known: KnownRow = address(self._known[place])
            if known.bth != found.bth or known.fabric != found.fabric:
                return at
            if not agree(pattern, part(tables, 64 * place, 64), mask):
                return at
            if not _fill(record, pattern, known, address(keys[known.key])):
                return at
        return size_of(checks)


@cython.cfunc
@cython.nogil
@cython.inline
def _fill(record: RecordRow, pattern: Bytes, known: KnownRow, key: KeyRow) -> i64:
    """Returns 0 for a NAK, and for a packet that may be a copy."""
    record.key, record.priority, record.port = known.key, known.priority, known.port
    record.flow = record.disposition = 0
    opcode: i64 = u8(pattern, 56)
    record.opcode, record.shape = opcode, SHAPES[opcode]
    aeth: i64 = be32(pattern, 68) & AETH_MASKS[opcode]
    if not SHAPES[opcode] or aeth >> 29 & 3:
        return 0
    record.address = be64(pattern, 68) & RETH_MASKS[opcode]
    record.rkey = be32(pattern, 76) & RETH_MASKS[opcode]
    record.length = be32(pattern, 80) & RETH_MASKS[opcode] | aeth
    record.flags = known.flags | Flag.ACK_REQUEST * (u8(pattern, 64) >> 7)
    psn: i64 = be32(pattern, 64) & 0xFFFFFF
    ip_id: i64 = be16(pattern, 32) & known.ip_id_mask
    record.psn, record.ip_id = psn, ip_id
    identity: i64 = ip_id << 40 | OPCODE_BITS[opcode] | psn
    before: i64 = identity_before(key, identity)
    if identity == before or identity - before & 0x800000:
        return 0
    note_identity(key, identity)
    return 1
