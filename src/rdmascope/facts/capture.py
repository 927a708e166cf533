"""What can be said of the capture itself."""

from enum import IntEnum


class Unjudged(IntEnum):
    CUT = 1  # before the end of its BTH, its AETH or its MAD header
    NO_TRANSPORT = 2  # a raw packet, or Omni-Path 8B or 10B
    VENDOR = 3
    MRC = 4
    RD = 5
    DC_CONNECT = 6
    ULTRA_ETHERNET = 7  # the only ones that the walk does not take for RDMA
