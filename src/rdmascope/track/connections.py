"""From decoded batches to connections. Records wait in blocks of a fixed size, so that pairing can look ahead."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.layout import address_text
from rdmascope.rows import Table
from rdmascope.track import pairing
from rdmascope.track.connection import Connection
from rdmascope.track.exchanges import Exchanges
from rdmascope.track.half import Half, HalfName, follow
from rdmascope.track.handshakes import Handshakes
from rdmascope.track.marks import ROLE_BITS, Family, Flag
from rdmascope.track.records import RECORD, Recorder
from rdmascope.track.registry import Registry, route_of, way_back
from rdmascope.track.settings import Settings
from rdmascope.track.tally import Evidence
from rdmascope.wire.opcodes import Role
from rdmascope.wire.transport import PSN_MASK

BLOCK_RECORDS = 16_384
# With fewer packets than this, a half is taken to be doubled if its two hosts' traffic as a whole is.
DOUBLING_SAMPLE = 32
MAD_BYTES = 256

# Gets each block of records after tracking has set `half` and `fate`. The block is overwritten afterwards.
Watcher = Callable[[Table], None]


@lru_cache(4096)
def _address(family: int, high: int, low: int) -> str:
    if family == Family.LID:
        return str(low)
    if family == Family.IPV4:
        return str(ipaddress.IPv4Address(low))
    return address_text((high % 2**64 << 64 | low % 2**64).to_bytes(16, "big"))


class ConnectionTracker:
    def __init__(self, settings: Settings, watchers: Iterable[Watcher] = ()) -> None:
        self.exchanges = Exchanges()
        self.mads = 0  # with a BTH, and without the capture's copies
        self.untracked = Evidence()  # packets of halves past the limit
        self._watchers = list(watchers)
        self._registry = Registry(settings)
        self._handshakes = Handshakes()
        self._recorder = Recorder()
        self._waiting, self._filling = np.empty(BLOCK_RECORDS, RECORD), np.empty(BLOCK_RECORDS, RECORD)
        self._waiting_count = self._filled = 0
        self._kept: dict[int, tuple[bytes, int]] = {}  # by frame: a handshake from its MAD or IP header on
        self._lookahead = pairing.Lookahead(self._waiting[:0], self._filling[:0])
        self._doubled_keys: Table | None = None
        self._latest_ns = 0

    @property
    def halves(self) -> list[Half]:
        """Also those of no connection: MADs, lone CNPs and unknown opcodes."""
        return self._registry.halves

    def connections(self) -> list[Connection]:
        """Numbered in the order of their first frames."""
        self._registry.mark_ties()
        connections = sorted(self._registry.connections, key=lambda connection: connection.first_frame)
        uses = Counter(half.name for half in self.halves)
        for number, connection in enumerate(connections, 1):
            connection.id = number
            connection.shares_qpns = any(uses[half.name] > 1 for half in connection.halves)
        return connections

    def observe(self, decoded: Decoded) -> None:
        batch, row = decoded.batch, 0
        while row < len(batch):
            handshakes: list[int] = []
            row, written = self._recorder.record(
                batch.data, batch.frames, decoded.layers, decoded.icrc, row, self._filling[self._filled :], handshakes
            )
            for found in handshakes:
                self._keep(decoded, found)
            self._filled += written
            if self._filled == BLOCK_RECORDS:
                self._advance()

    def flush(self) -> None:
        """Tracks what is waiting, with less to look ahead to."""
        self._advance()
        self._advance()

    def finish(self, end_ns: int) -> None:
        self.flush()
        self._registry.pair_sole_candidates()
        for connection in self._registry.connections:
            connection.finish(end_ns)

    def forget_before(self, time_ns: int) -> None:
        self.flush()
        self._recorder.forget(self._registry.forget_before(time_ns, self._latest_ns))
        self.exchanges.forget_before(time_ns)

    def _keep(self, decoded: Decoded, row: int) -> None:
        layers, packet = decoded.layers[row], decoded.batch.packet(row)
        start = int(layers["mad"] if layers["mad"] >= 0 else max(layers["ip"], layers["ipv6"]))
        end = min(start + MAD_BYTES, int(layers["limit"]))
        self._kept[int(decoded.batch.frames["number"][row])] = packet[start:end], int(layers["tcp"]) - start

    def _advance(self) -> None:
        if block := self._waiting_count:
            records = self._waiting[:block]
            self._lookahead = pairing.Lookahead(records, self._filling[: self._filled])
            self._doubled_keys = None
            by_key = self._registry.by_key
            by_key += [None] * (len(self._recorder.keys) - len(by_key))
            self.mads += follow(records, by_key, self)
            self._latest_ns, last_frame = int(records["time_ns"][-1]), records["frame"][-1]
            self._kept = {frame: kept for frame, kept in self._kept.items() if frame > last_frame}
            for watcher in self._watchers:
                watcher(records)
        self._waiting, self._filling = self._filling, self._waiting
        self._waiting_count, self._filled = self._filled, 0

    # What `follow` calls. Each takes a row of the block in hand.

    def keyless(self, row: int) -> None:
        record = self._lookahead.block[row]
        frame = int(record["frame"])
        if record["flags"] != Flag.HANDSHAKE:
            self.untracked.note(frame, int(record["time_ns"]))
            return
        packet, tcp = self._kept[frame]
        if tcp + 20 > len(packet):
            return
        if packet[0] >> 4 == 4:
            addresses, length = (packet[12:16], packet[16:20]), int.from_bytes(packet[2:4], "big")
        else:
            addresses, length = (packet[8:24], packet[24:40]), 40 + int.from_bytes(packet[4:6], "big")
        source, destination = (str(ipaddress.ip_address(raw)) for raw in addresses)
        if announced := self._handshakes.add(packet[tcp:], source, destination, length - tcp):
            self._registry.announce(*announced)

    def new_key(self, row: int, vacancy: None) -> Half:
        key = int(self._lookahead.block["key"][row])
        name = self._name(key)
        half = self._registry.by_key[key] = self._registry.half(name)
        self._registry.key_of[name] = key
        if self._doubled_keys is None:
            self._doubled_keys = _doubled(self._recorder.keys)
        half.doubled = bool(self._doubled_keys[key])
        return half

    def first_packet(self, row: int, half: Half) -> None:
        record = self._lookahead.block[row]
        psn = int(record["psn"]) if record["shape"] & ROLE_BITS <= Role.ATOMIC else None
        self._registry.open(half, int(record["opcode"]) >> 5, int(record["port"]), psn)

    def cm_message(self, row: int, half: Half) -> None:
        frame, time_ns, priority, fabric = (
            int(self._lookahead.block[name][row]) for name in ("frame", "time_ns", "priority", "fabric")
        )
        if news := self.exchanges.add(self._kept[frame][0], half.name, frame, time_ns, priority, fabric):
            self._registry.follow_exchange(*news, time_ns)

    def reuse(self, row: int, old: Half) -> None:
        self._registry.end(old, int(self._lookahead.block["time_ns"][row]))
        self.first_packet(row, self.new_key(row, None))

    def unexpected_response(self, row: int, half: Half) -> None:
        """After a silence: its QPN is in new use if a requester that began since then has sent that PSN."""
        record = self._lookahead.block[row]
        requesters = self._registry.requesters_of(half, int(record["psn"]), int(record["port"]))
        since = half.connection.last_frame
        if any(found.first_frame > since for found in requesters):
            self.reuse(row, half)

    def unpaired_response(self, row: int, half: Half) -> None:
        record, registry = self._lookahead.block[row], self._registry
        psn, opening = int(record["psn"]), record["frame"] <= pairing.OPENING_FRAMES
        requesters = registry.requesters_of(half, psn, int(record["port"]))
        requester = requesters[0] if requesters else None
        if requesters and opening and self._may_answer_an_unseen_half(half, psn, int(record["frame"])):
            requester = None
        elif len(requesters) > 1 or (requesters and opening):
            keyed = {found: registry.key_of[found.name] for found in requesters}
            requester = pairing.best_requester(keyed, int(record["key"]), row, self._lookahead)
        if requester:
            registry.pair(requester, half, "psn")
        else:
            registry.stand_in(half)
            half.next_pairing = half.responses + 1 + half.responses // 2

    def _may_answer_an_unseen_half(self, half: Half, psn: int, frame: int) -> bool:
        openings = self._lookahead.openings
        just_after = (openings["psn"] - psn - 1) & PSN_MASK < pairing.REQUESTS_WEIGHED
        keys = openings["key"][just_after & (openings["frame"] > frame)][: pairing.REQUESTS_WEIGHED].tolist()
        return any(route_of(self._name(key)) == way_back(half.name) for key in keys)

    def _name(self, key: int) -> HalfName:
        source_high, source_low, destination_high, destination_low, queue, *_ = self._recorder.keys[key].item()
        family = Family(queue >> 48 & 3)
        source = _address(family, source_high, source_low)
        destination = _address(family, destination_high, destination_low)
        return HalfName(family, source, destination, queue & 0xFFFFFF, queue >> 24 & 0xFFFFFF if queue >> 52 else None)


def _doubled(keys: Table) -> Table:
    """For each key, whether over half of its packets so far came again at once."""
    own: Table = 2 * keys["repeated"] > keys["originals"]
    if not keys["repeated"].any():
        return own
    # Sums are the same in both directions; a collision of two host pairs is as unlikely as it is harmless.
    hosts = sum(keys[name] * (keys[name] >> 7 | 1) for name in keys.dtype.names[:4])  # type: ignore[index]
    _, group = np.unique(hosts, return_inverse=True)
    repeated, originals = (np.bincount(group, keys[name])[group] for name in ("repeated", "originals"))
    few = keys["originals"] < DOUBLING_SAMPLE
    with_its_hosts = (2 * repeated > originals) & (few | (4 * keys["repeated"] > keys["originals"]))
    doubled: Table = with_its_hosts | own & (originals > 4)
    return doubled
