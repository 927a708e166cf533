"""Kernel: when congestion marks and notifications passed. Their counts are in each flow's events."""

import cython
import numpy as np
from cython import address

from rdmascope.tally.timeline import Series, Timeline

if not cython.compiled:
    from rdmascope.kernel.native import address, i64, spread
    from rdmascope.tally.steps import StepCounts
    from rdmascope.transports.bth.marks import Disposition, Flag, Shape
    from rdmascope.transports.bth.records import RecordRow, RecordTable
    from rdmascope.wire.fabric import Fabric
    from rdmascope.wire.opcodes import Role

MAX_FLOWS = 1024  # with a series of their own
_KINDS = ("ce", "fecn", "becn", "cnp")  # the first series; those of flows follow
CE: i64 = cython.declare(i64, 0)
FECN: i64 = cython.declare(i64, 1)
BECN: i64 = cython.declare(i64, 2)
CNP: i64 = cython.declare(i64, 3)


class CongestionTracker:
    def __init__(self) -> None:
        self.complete = True  # every flow that sent a CNP has its series
        self._counts = StepCounts(len(_KINDS) + MAX_FLOWS)
        self._slots = np.zeros((2 << MAX_FLOWS.bit_length(), 2), np.int64)
        self._serials = np.zeros(MAX_FLOWS, np.int64)
        self._flows = 0

    def watch(self, records: RecordTable) -> None:
        row: i64
        with cython.nogil:
            for row in range(records.shape[0]):
                record: RecordRow = address(records[row])
                is_cnp: cython.bint = record.shape & Shape.ROLE == Role.CNP
                if not (is_cnp or record.flags & (Flag.CE | Flag.BECN)) or record.disposition >= Disposition.COPY:
                    continue
                if record.flags & Flag.CE:
                    self._counts.add(CE if record.fabric == Fabric.ROCE_V2 else FECN, record.time_ns)
                if is_cnp or record.flags & Flag.BECN:
                    self._counts.add(CNP if is_cnp else BECN, record.time_ns)
                series: i64 = self._series_of(record.flow) if is_cnp else 0
                if series:
                    self._counts.add(series, record.time_ns)

    def frozen(self) -> Timeline:
        own = [Series("cnp", int(self._serials[at])) for at in range(self._flows)]
        return self._counts.frozen([*map(Series, _KINDS), *own])

    def _series_of(self, serial: i64) -> i64:
        """Zero for a flow past the limit."""
        last_slot: i64 = self._slots.shape[0] - 1
        slot: i64 = spread(serial) >> 40 & last_slot
        while self._slots[slot, 1] and self._slots[slot, 0] != serial:
            slot = slot + 1 & last_slot
        if not self._slots[slot, 1] and self._flows == self._serials.shape[0]:
            self.complete = False
        elif not self._slots[slot, 1]:
            self._serials[self._flows] = serial
            self._flows += 1
            self._slots[slot, 0], self._slots[slot, 1] = serial, CNP + self._flows
        return cython.cast(i64, self._slots[slot, 1])
