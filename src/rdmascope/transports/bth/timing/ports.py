"""Kernel: the ports that packets pass through, and how fast they are.

A port that has data sends it back to back, at one of a few standard speeds. So each stretch of packets votes for the
speed that it shows. Hardware time stamps show it in short stretches; those of software, which come in bunches, only
in long ones.
"""

from typing import Any, TypeAlias

import cython
import numpy as np
from cython import address

from rdmascope.kernel.rows import Table, struct_type

if not cython.compiled:
    from rdmascope.identify.table import KeyEntries, KeyRow
    from rdmascope.kernel.native import IntTable, address, i64, prefetch_onward
    from rdmascope.transports.bth.marks import Disposition
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.wire.fabric import Fabric

    PathTable: TypeAlias = Table
    PortTable: TypeAlias = Table
    StretchTable: TypeAlias = Table
    PathRow: TypeAlias = Any
    PortRow: TypeAlias = Any
    StretchRow: TypeAlias = Any

    def on_the_wire(packet: RecordRow) -> int:
        """With Ethernet's checksum, preamble and gap, or InfiniBand's delimiters."""
        return int(packet.wire) + (24 if packet.fabric in (Fabric.ROCE_V2, Fabric.ROCE_V1) else 4)


PATH, PORT, STRETCH = (struct_type(__file__, name) for name in ("Path", "Port", "Stretch"))
PACE_BITS = 16
MAX_PORTS = 8192
# Bits of data a second, ascending: of Ethernet, and of InfiniBand and Omni-Path.
SPEEDS = np.array([[10, 25, 40, 50, 100, 200, 400, 800], [8, 16, 32, 54.5, 100, 200, 400, 800]]) * 1e9
_BELOW, _ABOVE = 0.95, 1.06
_FEWEST_VOTES = 4

PORTS: i64 = cython.declare(i64, MAX_PORTS)
NO_PORT: i64 = cython.declare(i64, 1)  # for all hosts past the limit; its speed stays unknown
BOUNDS: i64 = cython.declare(i64, 2 * SPEEDS.shape[1])
SHORT: i64 = cython.declare(i64, 4)
LONG: i64 = cython.declare(i64, 256)
SMALLEST: i64 = cython.declare(i64, 512)  # smaller packets pass too quickly for a time stamp


class Ports:
    """ports.pxd describes the attributes."""

    def __init__(self) -> None:
        # Only the pages that get used take memory.
        self.path_rows: Table = np.zeros(0, PATH)
        self.port_rows: Table = np.zeros(MAX_PORTS, PORT)
        self.votes: Table = np.zeros((4 * MAX_PORTS, 2 * (BOUNDS + 1)), np.int64)
        self.paths: PathTable = self.path_rows
        self.ports: PortTable = self.port_rows
        self._stretches: StretchTable = np.zeros(4 * MAX_PORTS, STRETCH)
        self._votes: IntTable = self.votes
        self._bounds: IntTable = (SPEEDS[:, :, None] * [_BELOW, _ABOVE] / 1e6).astype(np.int64).reshape(2, -1)
        self._numbers: dict[tuple[int, int, int], int] = {}

    def __len__(self) -> int:
        return len(self._numbers) + NO_PORT + 1

    def make_room(self, keys: int) -> None:
        if keys > len(self.path_rows):
            grown = np.zeros(2 * keys, PATH)
            grown[: len(self.path_rows)] = self.path_rows
            self.paths = self.path_rows = grown

    def introduce(self, records: RecordTable, row: i64, keys: KeyEntries) -> i64:
        """Finds the ports of every new key from that row on."""
        at: i64
        for at in range(row, records.shape[0]):
            path: PathRow = address(self.paths[records[at].key])
            if not path.source and records[at].key:  # row 0 is the recorder's scratch
                key: KeyRow = address(keys[records[at].key])
                path.source = self._number(key.source_high, key.source_low, key.family)
                path.destination = self._number(key.destination_high, key.destination_low, key.family)
        return 0

    def _number(self, high: i64, low: i64, family: i64) -> i64:
        host = high, low, family
        number = self._numbers.get(host)
        if number is None:
            if len(self) == PORTS:
                return NO_PORT
            number = self._numbers[host] = len(self)
        return number

    def measure(self, records: RecordTable) -> None:
        """Of a block that has been introduced."""
        row: i64
        with cython.nogil:
            for row in range(records.shape[0]):
                packet: RecordRow = address(records[row])
                prefetch_onward(packet)
                if packet.disposition < Disposition.COPY and packet.wire >= SMALLEST:
                    path: PathRow = address(self.paths[packet.key])
                    self._extend(4 * path.source, packet, SHORT)
                    self._extend(4 * path.source + 1, packet, LONG)
                    self._extend(4 * path.destination + 2, packet, SHORT)
                    self._extend(4 * path.destination + 3, packet, LONG)

    def _extend(self, place: i64, packet: RecordRow, packets: i64) -> i64:
        stretch: StretchRow = address(self._stretches[place])
        if stretch.packets >= packets:
            megabits: i64 = 8000 * stretch.bytes // max(packet.time_ns - stretch.start_ns, 1)
            kind: i64 = 0 if packet.fabric == Fabric.ROCE_V2 or packet.fabric == Fabric.ROCE_V1 else 1
            band: i64 = 0  # odd at a standard speed, and even between two
            while band < BOUNDS and megabits >= self._bounds[kind, band]:
                band += 1
            self._votes[place, kind * (BOUNDS + 1) + band] += 1
            stretch.packets = stretch.bytes = 0
        if not stretch.packets:
            stretch.start_ns = packet.time_ns
        stretch.packets += 1
        stretch.bytes += on_the_wire(packet)
        return 0

    def speeds(self) -> tuple[Table, Table]:
        """For each port, the standard speed that it did not pass, or 0; and whether it often ran at that speed."""
        votes = self.votes[: 4 * len(self)].reshape(len(self), 2, 2, 2, BOUNDS + 1)
        at, faster = votes[..., 1::2], np.cumsum(votes[..., ::-1], axis=-1)[..., ::-1][..., 2::2]
        limits = (at >= _FEWEST_VOTES) & (8 * faster <= at)
        limits &= np.cumsum(limits, axis=-1) == 1  # a few stretches above the usual speed are errors of the clock
        limits[:, :, 1] &= ~limits[:, :, :1].any(axis=(2, 3, 4))[..., None, None]  # short stretches are surer
        limits[NO_PORT] = False
        is_usual = 4 * at >= votes.sum(axis=-1, keepdims=True)
        # Among many ports, one meets some speed a few times by chance. The others then pass it more often than that.
        limits &= is_usual | (2 * faster.sum(axis=(0, 1)) <= at.sum(axis=(0, 1)))
        found = SPEEDS * limits
        fastest = found.max(axis=(1, 2, 3, 4), keepdims=True)  # a link is as fast one way as the other
        often = limits & (found == fastest) & is_usual
        return fastest.ravel().astype(np.int64), often.any(axis=(1, 2, 3, 4))
