"""Which upper protocol each packet of a batch belongs to, and where its headers stand."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Rows
from rdmascope.kernel.rows import NDArray, Table
from rdmascope.wire.upper.services import Part

_CARRIED = (Part.IPOIB, Part.EOIB, Part.FCOIB, Part.IPV4, Part.IPV6, Part.ARP, Part.TCP, Part.UDP)
INFINIBAND_ONLY = {"ethernet", *(part.name for part in _CARRIED)}  # anchors that no RoCE packet has


class Labels(NamedTuple):
    rows: Table  # an `Upper` (rows.pxd) for each packet
    flows: Table  # the `UpperFlow`s (track/upper/flows.pxd) known so far

    def take(self, rows: Rows) -> "Labels":
        return Labels(self.rows.take(rows), self.flows)

    def starts(self, anchor: str) -> NDArray[np.int64] | None:
        """Where an anchor stands in each packet, or -1. An anchor names a `Part` or an offset in `Upper`."""
        rows = self.rows
        if anchor not in Part.__members__:
            present, offsets = rows[anchor] > 0, rows[anchor]
        elif (part := Part[anchor]) >= Part.RPC_ACCEPTED:
            present, offsets = rows["body_part"] == part, rows["body"]
        elif part >= Part.RPC_CALL:
            present, offsets = rows["inner_part"] == part, rows["inner"]
        else:
            present, offsets = rows["part"] == part, np.zeros(1, np.int32)
        return np.where(present, rows["start"] + offsets, np.int64(-1)) if present.any() else None


class Origin(IntEnum):
    """How a flow's protocol is known."""

    NONE = 0
    CONTENT = 1
    HANDSHAKE = 2
    USER = 3
