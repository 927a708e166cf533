"""When congestion marks and notifications passed. Their counts are in each flow's events."""

import numpy as np

from rdmascope.kernel.rows import Table
from rdmascope.tally.timeline import EventTimeline, Series
from rdmascope.transports.bth.marks import Disposition, Flag, Shape
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.opcodes import Role

MAX_FLOWS = 1024  # with a series of their own


class CongestionTracker:
    def __init__(self) -> None:
        self.timeline = EventTimeline()
        self.complete = True  # every flow that sent a CNP has its series
        self._notifiers: set[int] = set()

    def watch(self, records: Table) -> None:
        flags, cnp = records["flags"], records["shape"] & Shape.ROLE.value == Role.CNP.value
        rows = np.flatnonzero(
            (cnp | (flags & (Flag.CE | Flag.BECN) != 0)) & (records["disposition"] < Disposition.COPY.value)
        )
        flags, cnp, times = flags[rows], cnp[rows], records["time_ns"][rows]
        forward, over_ip = flags & Flag.CE.value != 0, records["fabric"][rows] == Fabric.ROCE_V2.value
        becn = (flags & Flag.BECN.value != 0) & ~cnp
        for kind, found in (("ce", forward & over_ip), ("fecn", forward & ~over_ip), ("becn", becn), ("cnp", cnp)):
            self.timeline.count([Series(kind)], np.zeros(np.count_nonzero(found), np.int64), times[found])

        senders, times = records["flow"][rows[cnp]], times[cnp]
        serials, firsts, which = np.unique(senders, return_index=True, return_inverse=True)
        new = [serial for serial in serials[np.argsort(firsts)].tolist() if serial not in self._notifiers]
        self._notifiers.update(new[: MAX_FLOWS - len(self._notifiers)])
        kept = np.array([serial in self._notifiers for serial in serials.tolist()], np.bool_)[which]
        self.complete &= bool(kept.all())
        self.timeline.count([Series("cnp", serial) for serial in serials.tolist()], which[kept], times[kept])
