"""Where the records of a subnet administration MAD stand, from that packet's own headers."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.found import Found
from rdmascope.wire.mad.administration import SA
from rdmascope.wire.mad.general import RMPP_ACTIVE, RMPP_LAST, RmppType

if TYPE_CHECKING:
    from rdmascope.decode.decoded import Decoded

SEGMENT_DATA = 200  # bytes of a table in each RMPP segment


def locate_records(decoded: "Decoded") -> Found | None:
    """A table runs on from one segment to the next, so a packet may open with the end of a record."""
    header = decoded.locate(SA)
    if header is None:
        return None

    def read(name: str) -> NDArray[np.int64]:
        column = decoded.column(name)
        return column.values.view(np.int64) * column.valid

    flags, stride, segment = read("rmpp.rmppflags"), 8 * read("sa.attributeoffset"), read("rmpp.segmentnumber")
    kind = read("rmpp.rmpptype") * (flags & RMPP_ACTIVE)
    held = np.where(flags & RMPP_LAST, np.clip(read("rmpp.payloadlength") - SA.size, 0, SEGMENT_DATA), SEGMENT_DATA)
    is_data = (kind == RmppType.DATA) & (held > 0)
    is_table = is_data & (stride > 0) & (segment > 0)
    stride = np.where(is_table, stride, 1)
    before = (segment - 1) * SEGMENT_DATA % stride
    counts = np.where(is_table, -(-(before + held) // stride), (kind == 0) | (is_data & (segment <= 1)))
    counts *= header.starts >= 0
    rows = np.repeat(np.arange(len(counts)), counts)
    if not len(rows):
        return None
    offsets = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) * stride[rows] - before[rows]
    return Found(header.starts[rows] + SA.size + np.maximum(offsets, 0), rows, missing=np.maximum(-offsets, 0))
