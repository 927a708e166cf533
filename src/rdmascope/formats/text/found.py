"""What tidy.py says of each packet that it finds."""

from enum import IntEnum


class Stamp(IntEnum):
    NONE = 0
    SECONDS = 1
    OF_DAY = 2


class Tidy(IntEnum):
    """The columns of its table."""

    START = 0  # of its first line in the text
    END = 1  # where the next packet's starts
    STAMP = 2
    TIME_NS = 3
    OFFSET = 4  # of its bytes in the data
    CAPTURED = 5
    WIRE = 6
    LINK = 7
