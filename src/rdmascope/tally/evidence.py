"""Something that happened, as rules read it."""

from dataclasses import dataclass
from typing import Any

FRAMES_KEPT = 12  # of any one thing, as examples; events.pxd has room for as many


@dataclass(frozen=True, slots=True)
class Evidence:
    """How often, the first frames, the sum of some amount, and the first case in full."""

    count: int = 0
    total: int = 0
    first_ns: int = 0
    last_ns: int = 0
    last_frame: int = 0
    frames: tuple[int, ...] = ()
    psns: tuple[int, ...] = ()  # of those frames; the bits above those on the wire mean nothing
    example: Any = None


NOTHING = Evidence()
