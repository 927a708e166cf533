"""The header of a pcap file. It stands apart from pcap.py so that a capture can start without NumPy."""

import struct

MICROSECOND_MAGIC = 0xA1B2C3D4
NANOSECOND_MAGIC = 0xA1B23C4D


def file_header(link: int, snaplen: int, *, microseconds: bool = False) -> bytes:
    return struct.pack("<IHHiIII", MICROSECOND_MAGIC if microseconds else NANOSECOND_MAGIC, 2, 4, 0, 0, snaplen, link)
