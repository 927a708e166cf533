"""How a segment's payload stands to what its sender sent before."""

from enum import IntEnum


class Sent(IntEnum):
    NEW = 0
    AGAIN = 1
    LATE = 2
    COPY = 3
    PROBE = 4  # a keep-alive, a probe of a closed window, or no payload at all
