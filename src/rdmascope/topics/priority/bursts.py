"""Packets that end before their BTH does, as in a short hex dump. Only silences tell their exchanges apart."""

import copy

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.facts.priority import Priority
from rdmascope.facts.settings import Settings, Threshold
from rdmascope.kernel.rows import Table
from rdmascope.layout import Kind, plain_value
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.priority.conversations import BurstFacts, Conversation, PacketRole, Use
from rdmascope.wire.fabric import HOLDS_CUT_BTH

BURST_GAP = Threshold("priority.burst-gap", 100_000_000, "duration", "The silence that ends a burst of cut-off packets")
MAX_BURSTS = 20_000
MAX_USES = 64

_BTH_BYTES = 12
# By the bytes from the BTH to the ICRC. A READ request is as long as a CNP, and so is not judged either.
_ROLES: dict[int, PacketRole] = {280: "cm", 20: "response", 32: "cnp"}
_KINDS = {2: Kind.NUMBER, 4: Kind.IPV4, 6: Kind.MAC, 16: Kind.IPV6}  # of addresses, by their size


class BurstTracker:
    def __init__(self, settings: Settings) -> None:
        self.bursts: list[Conversation] = []
        self.untracked = 0
        self._gap_ns = settings[BURST_GAP]
        self._latest: dict[frozenset[str], tuple[Conversation, int]] = {}  # with its last time

    def observe(self, decoded: Decoded) -> None:
        if not decoded.contents & HOLDS_CUT_BTH:
            return
        layers = decoded.layers
        cut = (layers["bth"] + _BTH_BYTES > decoded.batch.frames["captured"]) & (layers["icrc"] >= 0)
        decoded = decoded.take(np.flatnonzero(cut & (layers["l16b"] < 0)))
        if not len(decoded):
            return
        routes, route = np.unique(_routes(decoded), return_inverse=True)
        names = [_hosts(bytes(raw)) for raw in routes]
        pairs: dict[frozenset[str], int] = {}
        pair = np.array([pairs.setdefault(frozenset(hosts), len(pairs)) for hosts in names])[route]
        frames, layers = decoded.batch.frames, decoded.layers
        sizes = layers["icrc"] + 4 - layers["bth"]
        kinds = route << 32 | np.where(np.isin(sizes, list(_ROLES)), sizes, 0) << 20 | _priorities(decoded)

        order = np.argsort(pair, kind="stable")
        breaks = (np.diff(pair[order]) != 0) | (np.abs(np.diff(frames["time_ns"][order])) > self._gap_ns)
        for rows in sorted(np.split(order, np.flatnonzero(breaks) + 1), key=lambda rows: rows[0]):
            if burst := self._burst(names[route[rows[0]]], frames["time_ns"][rows]):
                for kind in dict.fromkeys(kinds[rows].tolist()):
                    role, priority = _ROLES.get(kind >> 20 & 0xFFF, "data"), Priority.unpack(kind & 0xFFFFF)
                    self._add(burst, role, names[kind >> 32][0], priority, frames["number"][rows[kinds[rows] == kind]])

    def freeze(self, *, final: bool) -> BurstFacts:
        return BurstFacts(self.bursts if final else copy.deepcopy(self.bursts), self.untracked)

    def _burst(self, hosts: tuple[str, str], times: Ints) -> Conversation | None:
        burst, last_ns = self._latest.get(frozenset(hosts), (None, 0))
        if burst is None or abs(int(times[0]) - last_ns) > self._gap_ns:
            if len(self.bursts) >= MAX_BURSTS:
                self._latest.pop(frozenset(hosts), None)
                self.untracked += len(times)
                return None
            self.bursts.append(burst := Conversation(hosts, []))
        self._latest[frozenset(hosts)] = burst, int(times[-1])
        return burst

    def _add(self, burst: Conversation, role: PacketRole, sender: str, priority: Priority, numbers: Ints) -> None:
        use = next((use for use in burst.of(role) if (use.sender, use.priority) == (sender, priority)), None)
        if use is None:
            if len(burst.uses) >= MAX_USES:
                self.untracked += len(numbers)
                return
            burst.uses.append(use := Use(role, sender, priority, 0, [], 0))
        use.packets, use.last_frame = use.packets + len(numbers), int(numbers[-1])
        use.frames += numbers[: FRAMES_KEPT - len(use.frames)].tolist()


def _bytes_at(decoded: Decoded, starts: Ints) -> NDArray[np.uint8]:
    return decoded.batch.data.take(decoded.offsets + starts, mode="clip")


def _routes(decoded: Decoded) -> Table:
    """For each packet, the size of the best addresses that were captured, the source, and the destination."""
    layers, captured = decoded.layers, decoded.batch.frames["captured"]
    wide = np.maximum(layers["grh"], layers["ipv6"])
    choices = ((layers["lrh"], 2, 6, 2), (layers["ip"], 4, 12, 16), (wide, 16, 8, 24), (layers["eth"], 6, 6, 0))
    routes = np.zeros((len(decoded), 33), np.uint8)
    for start, size, source, destination in choices:
        usable = (start >= 0) & (start + max(source, destination) + size <= captured) & (routes[:, 0] == 0)
        if usable.any():
            routes[usable, 0] = size
            for at in range(size):
                routes[usable, 1 + at] = _bytes_at(decoded, start + source + at)[usable]
                routes[usable, 17 + at] = _bytes_at(decoded, start + destination + at)[usable]
    return routes.view("V33").ravel()


def _hosts(route: bytes) -> tuple[str, str]:
    if not (size := route[0]):
        return "unknown", "unknown"
    source, destination = (
        str(plain_value(_KINDS[size], raw if size == 16 else int.from_bytes(raw)))
        for raw in (route[1 : 1 + size], route[17 : 17 + size])
    )
    return source, destination


def _priorities(decoded: Decoded) -> Ints:
    """Packed as `Priority.unpack` takes them."""
    layers = decoded.layers

    def byte(starts: Ints) -> Ints:
        return _bytes_at(decoded, starts).astype(np.int64)

    tag = np.where(layers["vlan"] >= 0, layers["vlan"], layers["service_vlan"])
    shows_tags = layers["eth"] >= 0
    wide = np.maximum(layers["grh"], layers["ipv6"])
    dscp = np.where(layers["ip"] >= 0, byte(layers["ip"] + 1) >> 2, (byte(wide) << 8 | byte(wide + 1)) >> 6 & 63)
    on_ethernet = np.where(tag >= 0, 2 + (byte(tag) >> 5), shows_tags) | 1 + dscp << 4
    return np.where(layers["lrh"] >= 0, 1 + (byte(layers["lrh"] + 1) >> 4) << 12, on_ethernet)
