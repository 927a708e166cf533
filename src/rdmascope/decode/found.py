"""Where a header stands in the packets of a batch."""

from typing import Any, NamedTuple

import numpy as np

from rdmascope.batch import Mask, Rows
from rdmascope.kernel.rows import NDArray

Ints = NDArray[np.int64]


class Copies(NamedTuple):
    """Headers of a TCP stream are read from copies, as a packet may hold only a part of one."""

    data: NDArray[np.uint8]
    shifts: Ints  # from a start to its place in `data`
    ends: Ints  # there
    inside: Mask  # whether the header also lies in its packet; if not, its start means nothing there


class Found(NamedTuple):
    """Starts count from each packet's first byte, and are -1 where the header is absent. `rows` is as in `Column`."""

    starts: Ints
    rows: Rows | None = None
    trailer: bool = False
    missing: Ints | None = None  # opening bytes that an earlier packet carried; `starts` is where the rest begins
    copies: Copies | None = None

    def spread(self, per_packet: NDArray[Any]) -> NDArray[Any]:
        return per_packet if self.rows is None else per_packet[self.rows]


def merged(placed: list[Found]) -> Found | None:
    """Of a header that stands once in each of several places, the innermost; of a repeated one, every occurrence."""
    if len(placed) <= 1:
        return placed[0] if placed else None
    if all(found.rows is None for found in placed):
        return Found(np.maximum.reduce([found.starts for found in placed]), trailer=placed[0].trailer)
    starts = np.concatenate([found.starts for found in placed])
    rows = np.concatenate([np.arange(len(found.starts)) if found.rows is None else found.rows for found in placed])
    missing = np.concatenate([0 * found.starts if found.missing is None else found.missing for found in placed])
    order = np.flatnonzero(starts >= 0)
    order = order[np.lexsort((starts[order], rows[order]))]
    return Found(starts[order], rows[order], missing=missing[order] if missing.any() else None)
