"""QPs that are known to belong together: the user said so, or perftest or a pingpong example did, over TCP."""

import re
import struct
from typing import NamedTuple

from rdmascope.facts.rows import PairedBy
from rdmascope.facts.settings import Pair, QueuePair
from rdmascope.identify.address import Address
from rdmascope.identify.key import Route
from rdmascope.wire.transport import PSN_MASK

MAX_WAITING = 4096
MAX_ANNOUNCED = 1 << 16
NEAR_PSNS = 1 << 16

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
            addresses.add(Address.of_bytes(bytes.fromhex(text["gid"].decode().replace(":", ""))).unmapped)
        announced = Announced(frozenset(addresses), int(text["qpn"], 16), int(text["psn"], 16))
        if source_port > destination_port:
            if len(self._waiting) >= MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[source, source_port, destination_port] = announced, (sequence + length - start) % 2**32
            return None
        client, end = self._waiting.pop((destination, destination_port, source_port), (None, None))
        return (client, announced) if client and end == acknowledged else None


class Hint(NamedTuple):
    """The peer of a QP."""

    addresses: frozenset[str]
    qpn: int
    by: PairedBy
    psn: int | None = None  # the first that it will send


class Hints:
    def __init__(self, pairs: tuple[Pair, ...]) -> None:
        self.known: dict[QueuePair, Hint] = {}
        self._handshakes = Handshakes()
        self._announced: set[tuple[Announced, Announced]] = set()
        for pair in pairs:
            for own, peer in (pair, pair[::-1]):
                self.known[own] = Hint(frozenset([peer[0]]), peer[1], PairedBy.MAP)

    def overhear(self, packet: bytes, tcp: int) -> None:
        """`packet` starts at its IP header."""
        if tcp + 20 > len(packet):
            return
        if packet[0] >> 4 == 4:
            addresses, length = (packet[12:16], packet[16:20]), int.from_bytes(packet[2:4])
        else:
            addresses, length = (packet[8:24], packet[24:40]), 40 + int.from_bytes(packet[4:6])
        source, destination = map(Address.of_bytes, addresses)
        both = self._handshakes.add(packet[tcp:], source, destination, length - tcp)
        if both and both not in self._announced:  # perftest repeats its text to synchronise
            self._announced.add(both)
            for own, peer in (both, both[::-1]):
                for address in own.addresses:
                    self.known[address, own.qpn] = Hint(peer.addresses, peer.qpn, PairedBy.TCP, peer.psn)

    def find(self, route: Route, qpn: int, psn: int) -> Hint | None:
        """The QP that sends on this route to that QPN, beginning with this PSN (-1 if it begins with a response)."""
        hint = self.known.get((route.destination.unmapped, qpn))
        if hint is None or route.source.unmapped not in hint.addresses:
            return None
        return None if hint.psn is not None and psn >= 0 and psn - hint.psn & PSN_MASK > NEAR_PSNS else hint

    def spend(self, route: Route, qpn: int, hint: Hint) -> None:
        """A handshake says nothing of a later use of its QPNs."""
        del self.known[route.destination.unmapped, qpn]
        self.known.pop((route.source.unmapped, hint.qpn), None)

    def trim(self) -> None:
        if len(self._announced) > MAX_ANNOUNCED:
            self._announced.clear()
            self.known = {own: hint for own, hint in self.known.items() if hint.by == PairedBy.MAP}
