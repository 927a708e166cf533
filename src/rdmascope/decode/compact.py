"""Copies that let go of a batch's buffer, for packets and values that outlive it."""

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Batch, Rows
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.gather import gather_spans
from rdmascope.kernel.rows import Table


def joined(buffer: NDArray[np.uint8], starts: Ints, lengths: Ints) -> NDArray[np.uint8]:
    out = np.empty(int(lengths.sum()), np.uint8)
    gather_spans(buffer, starts, lengths, out)
    return out


def copied(buffer: NDArray[np.uint8], frames: Table) -> NDArray[np.uint8]:
    """A buffer of just these packets, at which `frames` then point."""
    lengths = frames["captured"].astype(np.int64)
    data = joined(buffer, np.ascontiguousarray(frames["offset"]), lengths)
    frames["offset"] = np.cumsum(lengths) - lengths
    return data


def compacted(decoded: Decoded, rows: Rows) -> Decoded:
    """As `decoded.take(rows)`, over a buffer that holds only those packets."""
    taken = decoded.take(rows)
    batch = taken.batch
    taken.batch = Batch(copied(batch.data, batch.frames), batch.frames, batch.origin_ns)
    return taken
