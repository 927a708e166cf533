"""How the reading of a datagram ended."""

from enum import IntEnum


class Wholeness(IntEnum):
    OTHER = 0  # not sFlow after all
    WHOLE = 1
    CUT = 2  # by the snap length or by IP fragmentation; the samples before the cut are good
    DAMAGED = 3  # or of another version; none of its samples is trusted
