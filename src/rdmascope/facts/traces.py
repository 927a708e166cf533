"""The packets and sums that charts are drawn from."""

from enum import IntEnum


class PointKind(IntEnum):
    REQUEST = 0
    RESPONSE = 1  # to a READ or an atomic
    ACK = 2
    RESENT = 3
    RESENT_RESPONSE = 4
    NAK = 5  # for a PSN out of sequence
    RNR_NAK = 6
    FATAL_NAK = 7


class Reason(IntEnum):
    ROUTINE = 0
    CLOSE_UP = 1  # near the lane's first resend or NAK
    REWIND = 2  # on either side of the start or the end of a run of resends
    SILENCE = 3  # on either side of a long gap
    NAK = 4
    RNR_NAK = 5
    FATAL_NAK = 6


class Sum(IntEnum):
    NEW_BYTES = 0
    RESENT_BYTES = 1
    RESENT = 2
    NAKS = 3
    RNR_NAKS = 4
    CNPS = 5
    MARKS = 6  # CE or FECN
