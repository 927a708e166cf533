"""The small numbers that describe a segment."""

from enum import IntEnum

CE = 3  # in the ECN bits


class Sent(IntEnum):
    """How its payload stands to what its sender sent before."""

    NEW = 0
    AGAIN = 1
    LATE = 2
    COPY = 3
    PROBE = 4  # a keep-alive, a probe of a closed window, or no payload at all


class Placed(IntEnum):
    """The columns that place a packet in a chart. A position is a sequence number that does not wrap; zero is none."""

    SERIAL = 0  # of its flow
    DATA = 1  # the position of its payload
    ACK = 2  # the position that it acknowledges, if that is news or data is in flight
