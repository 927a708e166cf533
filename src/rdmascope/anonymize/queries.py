"""MADs whose attribute is mostly not filled in. Tools reuse their buffers, so it holds whatever they sent before."""

from functools import cache

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.catalog import PLACES_OF
from rdmascope.decode.decoded import Decoded
from rdmascope.layout import Field, Header, Is
from rdmascope.wire.mad.administration import RECORD_SLOT, RECORDS, Record
from rdmascope.wire.mad.names import Method

_ASKS = Is("mad.method", [Method.GET, Method.GET_TABLE, Method.GET_TABLE + 1, Method.GET_MULTI])
_TABLE, _NO_RECORDS = Is("mad.method", [Method.GET_TABLE | 0x80]), Is("sa.attributeoffset", [0])
_FAILED = 0x7FFD  # all of the status but a directed route's direction, and redirection
_CLASS_HEADERS = ("mad", "rmpp", "sa", "vendormad", "smplid", "smpdirected", "cm")


@cache
def is_attribute(header: Header | str) -> bool:
    if isinstance(header, str):
        return header == RECORD_SLOT
    if header.name.partition(".")[0] in _CLASS_HEADERS:
        return False
    parents = [place.parent for place in PLACES_OF[header]]
    return any(is_attribute(one) or getattr(one, "name", "") == "mad" for one in parents)


def unfilled(decoded: Decoded) -> Mask:
    """Queries; refusals, which echo them; and tables without a record."""
    status = decoded.column("mad.status")
    found: Mask = decoded.meets(_ASKS) | status.valid & (status.values & np.uint64(_FAILED) != 0)
    found |= decoded.meets(_TABLE) & decoded.meets(_NO_RECORDS)
    return found


def is_set(decoded: Decoded, member: Field) -> Mask | None:
    """Which queries fill this field in; None if none does."""
    if member.name in ("portselect", "counterselect", "counterselect2"):
        return np.ones(len(decoded), np.bool_)
    components = decoded.column("sa.componentmask")
    if (bit := _component_bits().get(member, 64)) >= 64 or member.count > 1:
        return None
    found: Mask = components.valid & (components.values >> np.uint64(bit) & np.uint64(1) != 0)
    return found if found.any() else None


@cache
def _component_bits() -> dict[Field, int]:
    bits = {}
    for record, headers in RECORDS.items():
        bit = int(record == Record.PATH)  # its service ID has two
        for member in (one for header in headers for one in header.fields if not one.part):
            bits[member] = bit
            bit += member.count
    return bits
