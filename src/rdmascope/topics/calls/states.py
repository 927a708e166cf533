"""The small numbers in a `Call` (records.pxd)."""

from enum import IntEnum


class CallState(IntEnum):
    ANSWERED = 0
    OPEN = 1  # no reply, though the capture seems to hold all that came the other way
    UNSURE = 2  # no reply, but the capture lacks packets that could have been it
    ONE_WAY = 3  # the flow that would carry the reply is unknown
    UNTRACKED = 4  # too many calls were open


class Layer(IntEnum):
    """Whose status a call has."""

    APPLICATION = 0  # NVMe's or NFS's; also any success
    ACCEPT = 1
    DENIAL = 2
    TRANSPORT = 3
