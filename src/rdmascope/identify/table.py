"""Kernel: read a packet's hosts, and give each key a small number."""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.identify.key import IN_GENEVE, IN_VXLAN, NAMES_SOURCE, TENANT_SHIFT
from rdmascope.kernel.rows import Table, struct_type

if not cython.compiled:
    from rdmascope.identify.address import Family
    from rdmascope.kernel.native import (
        Bytes,
        IntArray,
        address,
        be16,
        be32,
        be64,
        i64,
        le32,
        prefetch,
        prefetch_row,
        spread,
        u8,
        wrapped,
    )
    from rdmascope.kernel.rows import LayersRow

    KeyEntries: TypeAlias = Table
    KeyRow: TypeAlias = Any
    Slots: TypeAlias = Any

KEY_ENTRY = struct_type(__file__, "KeyEntry")
MAX_KEYS: i64 = cython.declare(i64, 1 << 19)
HAS_SOURCE: i64 = cython.declare(i64, NAMES_SOURCE)
VXLAN: i64 = cython.declare(i64, IN_VXLAN)
GENEVE: i64 = cython.declare(i64, IN_GENEVE)
TENANT: i64 = cython.declare(i64, TENANT_SHIFT)


def family_of(found: LayersRow) -> i64:
    """A LID comes before a GID."""
    if found.lrh & found.l16b >= 0:
        return Family.LID
    return Family.IPV4 if found.ip >= 0 else Family.GID if found.grh >= 0 else Family.IPV6


def host_word(packet: Bytes, found: LayersRow, destination: i64, low: i64) -> i64:
    """The high or low half of a packet's source or destination. Its network header must be captured whole."""
    if found.lrh >= 0:
        return be16(packet, found.lrh + 6 - 4 * destination) if low else 0
    if found.l16b >= 0:
        high: i64 = u8(packet, found.l16b + 9) >> 4 * destination & 15
        return high << 20 | le32(packet, found.l16b + 4 * destination) & 0xFFFFF if low else 0
    if found.ip >= 0:
        return be32(packet, found.ip + 12 + 4 * destination) if low else 0
    return be64(packet, max(found.ipv6, found.grh) + 8 + 16 * destination + 8 * low)


def queue_word(queue: i64, source_queue: i64) -> i64:
    """For a packet that names both queues. For one that does not, the word is the queue."""
    return queue | source_queue << 24 | HAS_SOURCE


def scope_of(packet: Bytes, found: LayersRow) -> i64:
    if found.vxlan & found.geneve >= 0:
        return be32(packet, max(found.vxlan, found.geneve) + 4) >> 8 | (VXLAN if found.vxlan > found.geneve else GENEVE)
    scope: i64 = be16(packet, found.vlan) & 4095 if found.vlan >= 0 else 0
    return scope | (be16(packet, found.service_vlan) & 4095) << 12 if found.service_vlan >= 0 else scope


def tenant_word(word: i64, scope: i64) -> i64:
    return word | (spread(scope) >> 51 & 0x1FFF | 0x2000) << TENANT


def word_back(word: i64) -> i64:
    """That of the way back, or -1 if the packets do not name their source queue."""
    return queue_word(word >> 24 & 0xFFFFFF, word & 0xFFFFFF) if word & HAS_SOURCE else -1


@cython.cfunc
@cython.nogil
@cython.inline
def _first_slot(key: KeyRow) -> i64:
    hosts: i64 = spread(wrapped(3 * key.source_high + 5 * key.destination_high + key.destination_low))
    hosts = spread(wrapped(hosts + key.source_low))
    return spread(hosts ^ hosts >> 32 ^ key.queue) >> 40 & 0xFFFFFF


@cython.cfunc
@cython.nogil
@cython.inline
def _read_key(key: KeyRow, packet: Bytes, found: LayersRow, word: i64) -> i64:
    key.family, key.queue = family_of(found), word
    if key.family == Family.IPV4:  # the usual, without four calls
        key.source_high = key.destination_high = 0
        key.destination_low, key.source_low = be32(packet, found.ip + 16), be32(packet, found.ip + 12)
    else:
        key.source_high, key.source_low = host_word(packet, found, 0, 0), host_word(packet, found, 0, 1)
        key.destination_high, key.destination_low = host_word(packet, found, 1, 0), host_word(packet, found, 1, 1)
    return 0


class KeyTable:
    """Row 0 is scratch, and stands for no key."""

    def __init__(self) -> None:
        self.added = self._turn = 0
        self._expected: IntArray = np.zeros(4, np.int64)
        self._rebuild(np.zeros(256, KEY_ENTRY))

    def number(self, packet: Bytes, found: LayersRow, word: i64) -> i64:
        """Zero if the key is new and the table is full."""
        key: KeyRow = address(self.entries[0])
        _read_key(key, packet, found, word)
        slot: i64 = _first_slot(key)
        while True:
            row: i64 = self._slots[slot & self._slots.shape[0] - 1]
            if not row:
                return self._add()
            entry: KeyRow = address(self.entries[row])
            if not (
                entry.queue ^ key.queue
                | entry.source_low ^ key.source_low
                | entry.destination_low ^ key.destination_low
                | entry.source_high ^ key.source_high
                | entry.destination_high ^ key.destination_high
                | entry.family ^ key.family
            ):
                return row
            slot += 1

    def expect(self, packet: Bytes, found: LayersRow, word: i64) -> i64:
        """Of a packet that comes soon. In a large table, its slot is fetched now, and its entry a few calls later."""
        key: KeyRow = address(self.entries[0])
        _read_key(key, packet, found, word)
        self._turn = self._turn + 1 & 3
        prefetch_row(address(self.entries[self._slots[self._expected[self._turn]]]))
        self._expected[self._turn] = _first_slot(key) & self._slots.shape[0] - 1
        prefetch(address(self._slots[self._expected[self._turn]]))
        return 0

    def forget(self, kept: Table) -> None:
        """All but the rows of this mask."""
        self.rows[: len(kept)][~kept] = 0
        self._rebuild(self.rows)

    def _list(self, row: i64) -> i64:
        mask: i64 = self._slots.shape[0] - 1
        slot: i64 = _first_slot(address(self.entries[row]))
        while self._slots[slot & mask]:
            slot += 1
        self._slots[slot & mask] = row
        return row

    def _add(self) -> i64:
        """The key in row 0. Its owner must count an original at once, which marks the row as used."""
        if not self._spare_count:
            if self.entries.shape[0] >= MAX_KEYS:
                return 0
            self._grow()
        self._spare_count -= 1
        self.added += 1
        row: i64 = self._spare[self._spare_count]
        self.entries[row] = self.entries[0]
        return self._list(row)

    def _grow(self) -> i64:
        rows = np.zeros(2 * len(self.rows), KEY_ENTRY)
        rows[: len(self.rows)] = self.rows
        self._rebuild(rows)
        return 0

    def _rebuild(self, rows: Any) -> None:
        used = rows["originals"] > 0
        used[0] = True
        self.rows: Table = rows
        self.entries: KeyEntries = rows
        self._slots: Slots = np.zeros(4 * len(rows), np.int32)
        self._spare: IntArray = np.flatnonzero(~used)[::-1].copy()
        self._spare_count: i64 = self._spare.shape[0]
        row: i64
        for row in np.flatnonzero(used)[1:].tolist():
            self._list(row)
