"""Which fields `extract.read_placed` can read straight from the walk's offsets."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.kernel.rows import LAYERS
from rdmascope.layout import Field, Lookup, Place
from rdmascope.wire.fabric import Fabric

_SLOTS = LAYERS.names or ()


class Route(NamedTuple):
    opcodes: NDArray[np.uint8]  # flags those that have the field
    columns: tuple[int, int, int]  # of the layer, the limit and the fabric, in a row of `Layers`
    fabrics: int
    offsets: NDArray[np.int64]  # from the layer's start to the field's first byte, by the opcode; -1 if absent
    size: int
    shift: int


@cache
def fabrics_of(place: Place) -> int:
    """A bit for each fabric on which a header may stand there."""
    fabrics = set(map(int, Fabric))
    for condition in place.when:
        if condition.name == "rdma.fabric":
            fabrics &= set(condition.values)
    return sum(1 << fabric for fabric in fabrics)


@cache
def direct_route(place: Place, member: Field) -> Route | None:
    plain_field = not (member.is_span or member.when or member.high or member.little or member.count > 1)
    plain_place = not (place.repeat or place.trailer) and all(test.name == "rdma.fabric" for test in place.when)
    if not (plain_field and plain_place and place.parent in _SLOTS):
        return None
    first, size, shift = member.window()
    offsets = np.full(256, -1)
    if isinstance(place.offset, int):
        offsets[:] = place.offset + first
    elif isinstance(place.offset, Lookup) and (place.parent, place.offset.name) == ("bth", "bth.opcode"):
        offsets[list(place.offset.offsets)] = np.array(list(place.offset.offsets.values())) + first
    else:
        return None
    columns = _SLOTS.index(place.parent), _SLOTS.index("limit"), _SLOTS.index("fabric")
    return Route((offsets >= 0).view(np.uint8), columns, fabrics_of(place), offsets, size, shift)
