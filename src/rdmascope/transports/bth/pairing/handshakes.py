"""The QP numbers that perftest and the pingpong examples swap as text over TCP."""

import re
import struct
from typing import NamedTuple

from rdmascope.layout import address_text
from rdmascope.transports.bth.pairing.connection import plain_address

MAX_WAITING = 4096

# With data validation, a second address comes before the GID.
_PERFTEST = re.compile(
    rb"(?P<lid>[0-9a-f]{4}):[0-9a-f]{4}:(?P<qpn>[0-9a-f]{6}):(?P<psn>[0-9a-f]{6})"
    rb"(?::[0-9a-f]{8}:(?:[0-9a-f]{16}:){1,2}(?P<gid>(?:[0-9a-f]{2}:){16}))?"
)
_PINGPONG = re.compile(rb"(?P<lid>[0-9a-f]{4}):(?P<qpn>[0-9a-f]{6}):(?P<psn>[0-9a-f]{6})(?::(?P<gid>[0-9a-f]{32}))?")


class Announced(NamedTuple):
    addresses: frozenset[str]  # every name that the QP's port may have in RDMA packets
    qpn: int
    psn: int  # the first that it will send


class Handshakes:
    """The client writes first. The server's answer is the segment that acknowledges exactly that text."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int, int], tuple[Announced, int]] = {}

    def add(self, segment: bytes, source: str, destination: str, length: int) -> tuple[Announced, Announced] | None:
        """`segment` starts at the TCP header; `length` is its size on the wire."""
        source_port, destination_port, sequence, acknowledged = struct.unpack_from(">HHII", segment)
        start = 4 * (segment[12] >> 4)
        text = _PERFTEST.match(segment, start) or _PINGPONG.match(segment, start)
        if not text:
            return None
        addresses = {source, str(int(text["lid"], 16))}
        if text["gid"]:
            addresses.add(plain_address(address_text(bytes.fromhex(text["gid"].decode().replace(":", "")))))
        announced = Announced(frozenset(addresses), int(text["qpn"], 16), int(text["psn"], 16))
        if source_port > destination_port:
            if len(self._waiting) >= MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[source, source_port, destination_port] = announced, (sequence + length - start) % 2**32
            return None
        client, end = self._waiting.pop((destination, destination_port, source_port), (None, None))
        return (client, announced) if client and end == acknowledged else None
