"""Copies that let go of a batch's buffer, for packets and values that outlive it."""

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Batch, Rows
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.gather import gather_spans


def joined(buffer: NDArray[np.uint8], starts: Ints, lengths: Ints) -> NDArray[np.uint8]:
    out = np.empty(int(lengths.sum()), np.uint8)
    gather_spans(buffer, starts, lengths, out)
    return out


def compacted(decoded: Decoded, rows: Rows) -> Decoded:
    """As `decoded.take(rows)`, over a buffer that holds only those packets."""
    taken = decoded.take(rows)
    frames = taken.batch.frames
    lengths = frames["captured"].astype(np.int64)
    data = joined(taken.batch.data, np.ascontiguousarray(frames["offset"]), lengths)
    frames["offset"] = np.cumsum(lengths) - lengths
    taken.batch = Batch(data, frames, taken.batch.origin_ns)
    return taken
