"""What a capture keeps of each packet by default: all but the bulk data of RDMA WRITEs and READ responses."""

import numpy as np

from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.extract import rows_where
from rdmascope.wire.fabric import Check
from rdmascope.wire.opcodes import OPCODES, Role

OPENING_BYTES = 256  # of a message. An RPC call or reply may start there, and small WRITEs are often control messages
FEW_DAMAGED = 8

_IS_BULK = np.array([code in OPCODES and OPCODES[code].role in (Role.WRITE, Role.READ_RESPONSE) for code in range(256)])
_KEPT = np.array([OPENING_BYTES * (code in OPCODES and OPCODES[code].first) for code in range(256)], np.int32)


def trimmed(decoded: Decoded) -> Batch:
    batch, layers = decoded.batch, decoded.layers
    rows = rows_where(decoded.opcodes, _IS_BULK.view(np.uint8))
    rows = rows[layers["payload_len"][rows] > OPENING_BYTES]
    if not len(rows):
        return batch
    # A damaged packet is evidence. Many of them only mean that the adapter fills the ICRC in after the capture point.
    damaged = decoded.icrc[rows] == Check.BAD
    if np.count_nonzero(damaged) <= max(FEW_DAMAGED, len(rows) // 8):
        rows = rows[~damaged]
    frames = batch.frames.copy()
    ends = layers["payload"][rows] + _KEPT[decoded.opcodes[rows]]
    frames["captured"][rows] = np.minimum(frames["captured"][rows], ends)
    return Batch(batch.data, frames, batch.origin_ns)
