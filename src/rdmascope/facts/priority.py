"""The fields that choose a packet's queue. Kernels pack them into one number."""

from typing import NamedTuple


class Priority(NamedTuple):
    """None where the packet has no such field. `tagged` is None where the capture may have removed the tag."""

    tagged: bool | None
    pcp: int | None
    dscp: int | None
    sl: int | None

    @classmethod
    def unpack(cls, packed: int) -> "Priority":
        tag, dscp, sl = packed & 15, packed >> 4 & 127, packed >> 12
        return cls(
            tag > 1 if tag else None, tag - 2 if tag > 1 else None, dscp - 1 if dscp else None, sl - 1 if sl else None
        )
