"""Kernel: share a block's records among lanes, by their pair of hosts.

Until a flow asks for something, it touches only its own connection and route. So a lane can run ahead by itself,
in any thread, and with its connections in the cache. What is left after each lane's first question is taken
afterwards, in the order of the frames. The lanes are fixed, so no result depends on the number of threads.
"""

from typing import Any

import cython
import numpy as np
from cython import address

if not cython.compiled:
    from rdmascope.identify.table import KeyEntries, KeyRow
    from rdmascope.kernel.native import IntArray, IntTable, address, i64, prefetch_onward, spread
    from rdmascope.transports.bth.flow import Progress
    from rdmascope.transports.bth.marks import Ask
    from rdmascope.transports.bth.records import RecordRow, RecordTable, RowList

LANES: i64 = cython.declare(i64, 1024)  # lane 0 stays empty
NO_ROW: i64 = cython.declare(i64, 1 << 16)


@cython.cfunc
@cython.nogil
def _lane_of(key: KeyRow) -> i64:
    """The same both ways, and for an IPv4 address and its GID."""
    one: i64 = key.source_low & 0x7FFFFFFF
    other: i64 = key.destination_low & 0x7FFFFFFF
    return 1 + (spread(spread(min(one, other)) >> 16 ^ max(one, other)) >> 32 & 0xFFFFFF) % (LANES - 1)


class Lanes:
    """lanes.pxd describes the attributes."""

    def __init__(self) -> None:
        self._by_key: RowList = np.zeros(0, np.uint16)
        self._by_row: RowList = np.zeros(0, np.uint16)
        self.rows: RowList = np.zeros(0, np.uint16)
        self._ends: IntArray = np.zeros(LANES, np.int64)
        self._stops: IntArray = np.zeros(LANES, np.int64)

    def forget_keys(self) -> None:
        self._by_key = np.zeros(0, np.uint16)

    def sort(self, records: RecordTable, keys: KeyEntries) -> i64:
        if self._by_key.shape[0] < keys.shape[0]:
            self._by_key = np.zeros(keys.shape[0], np.uint16)
        if self.rows.shape[0] != records.shape[0]:
            self._by_row, self.rows = np.zeros((2, records.shape[0]), np.uint16)
        with cython.nogil:
            _sort(records, keys, self._by_key, self._by_row, self._ends, self.rows)
        return 0

    def shares(self, threads: i64) -> list[tuple[int, int]]:
        """Ranges of lanes, with about as many records each."""
        starts = [1]
        lane: i64
        for lane in range(1, LANES - 1 if threads > 1 else 1):
            if self._ends[lane] * threads >= len(starts) * self.rows.shape[0] > 0 and len(starts) < threads:
                starts.append(lane + 1)
        return list(zip(starts, [*starts[1:], LANES], strict=True))

    def run(self, records: RecordTable, flows: list[Any], hints: IntTable, first: i64, end: i64) -> Progress:
        """Each lane of that range, up to its first question."""
        progress: Progress = Progress(records, self.rows)
        lane: i64
        with cython.nogil:
            for lane in range(first, end):
                progress.at = self._ends[lane - 1]
                self._stops[lane] = NO_ROW
                if progress.at < self._ends[lane] and progress.run(self._ends[lane], flows, hints, Ask.IN_LANE):
                    self._stops[lane] = self.rows[progress.at]
        return progress

    def list_the_rest(self) -> i64:
        """Puts the rows that no lane took first in `rows`, in order, and returns how many they are."""
        first: i64 = NO_ROW
        count: i64 = 0
        at: i64
        for at in range(1, LANES):
            first = min(first, self._stops[at])
        for at in range(first, self.rows.shape[0]):
            if at >= self._stops[self._by_row[at]]:
                self.rows[count] = at
                count += 1
        return count


@cython.cfunc
@cython.nogil
def _sort(
    records: RecordTable, keys: KeyEntries, by_key: RowList, by_row: RowList, ends: IntArray, rows: RowList
) -> i64:
    row: i64
    lane: i64
    for lane in range(LANES):
        ends[lane] = 0
    for row in range(records.shape[0]):
        packet: RecordRow = address(records[row])
        prefetch_onward(packet)
        lane = by_key[packet.key]
        if not lane:
            lane = by_key[packet.key] = _lane_of(address(keys[packet.key])) if packet.key else 1
        by_row[row] = lane
        ends[lane] += 1
    start: i64 = 0
    for lane in range(LANES):
        ends[lane], start = start, start + ends[lane]
    for row in range(by_row.shape[0]):
        lane = by_row[row]
        rows[ends[lane]] = row
        ends[lane] += 1
    return 0
