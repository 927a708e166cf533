"""A capture boiled down to one small row a packet, in a temporary file that can be read again and again."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import IO

import numpy as np

from rdmascope.correlate import tcp
from rdmascope.correlate.sightings import ROW, fill
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.errors import CaptureError, RdmascopeError, UntilDamage
from rdmascope.files.source import FileSource
from rdmascope.identify.key import NAMES_SOURCE, QUEUE_MASK, TENANT_SHIFT, Route
from rdmascope.identify.table import KEY_ENTRY
from rdmascope.kernel.rows import Table
from rdmascope.reading import Decoding, decode_ahead
from rdmascope.threads import read_ahead
from rdmascope.transports.bth.marks import Flag
from rdmascope.transports.bth.recorder import RecordMaker
from rdmascope.transports.bth.records import RECORD
from rdmascope.units import printable
from rdmascope.wire.fabric import Check
from rdmascope.wire.opcodes import OPCODES, Role, Transport

BLOCK_ROWS = 1 << 15
LONGEST_NS = 2**61  # allows for a clock that starts in 1970 and is then set; sums of a few such times fit in 64 bits
CLOCK_STEP_NS = 10_000_000  # time that runs back further than this was set back; less is a capture's own disorder
DOUBLED = 1.9  # packets stored for each one sent; a storm of resends stays below this
_QUEUE = (KEY_ENTRY.names or ()).index("queue")
_FIELDS = (catalog.resolve("iwarp_mpa.ulpdulength"),)  # so that iWARP is told from other TCP
_FLOW_FACTOR = 0x2545F4914F6CDD1D  # mixes a flow's number into an identity
# By opcode. CNPs and datagrams may take a VLAN of their own, so theirs does not name a tenant.
_CNPS = [code for code, opcode in OPCODES.items() if opcode.role == Role.CNP]
_SCOPED = np.array([code >> 5 != Transport.UD and code not in _CNPS for code in range(256)])


class FlowNumbers:
    """Numbers, the same for every tap, for each source, destination and QPN. Route `n ^ 1` is the way back of `n`."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self.qpns: list[int] = []
        self._route_of: list[int] = []
        self._route_numbers: dict[tuple[Route, int], int] = {}  # with the tenant, or 0
        self._numbers: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.qpns)

    def route_numbers(self) -> Ints:
        return np.array(self._route_of, np.int64)

    def tcp_backs(self) -> Ints:
        """For each flow of TCP, the one that runs the other way; -1 if there is none."""
        swapped = (
            (route ^ 1, word >> 24 & QUEUE_MASK | (word & QUEUE_MASK) << 24 | NAMES_SOURCE)
            for route, word in self._numbers
        )
        return np.array([self._numbers.get(name, -1) for name in swapped], np.int64)

    def number(self, key: tuple[int, ...], *, is_tcp: bool = False) -> int:
        """Of a row of a `KeyTable`. TCP's flows are told apart by both ports."""
        return self._number(Route.of_entry(key), 0, key[_QUEUE] if is_tcp else key[_QUEUE] & QUEUE_MASK)

    def in_tenant(self, flow: int, tenant: int, *, own_route: bool) -> int:
        """One tenant's part of a flow."""
        route = self.routes[self._route_of[flow]]
        return self._number(route, tenant * own_route, self.qpns[flow] | tenant << TENANT_SHIFT)

    def _number(self, route: Route, tenant: int, word: int) -> int:
        if (route, tenant) not in self._route_numbers:
            for way in (route, route.way_back):
                self._route_numbers.setdefault((way, tenant), len(self.routes))
                self.routes.append(way)
        name = self._route_numbers[route, tenant], word
        if name not in self._numbers:
            self._numbers[name] = len(self)
            self._route_of.append(name[0])
            self.qpns.append(word & QUEUE_MASK)
        return self._numbers[name]


def sampled(identities: Ints, shares: float | np.ndarray) -> np.ndarray:
    """Picks about this share of the packets, and the same ones at every tap."""
    return (identities >> 8 & 0xFFFFFFFF) < shares * 2**32


def _places_among_repeats(rows: Table) -> Ints:
    """0 for a packet that repeats none, 1 for its first repeat, and so on."""
    order, positions = np.argsort(rows["identity"], kind="stable"), np.arange(len(rows))
    identities = rows["identity"][order]
    repeats = rows["flags"][order] & Flag.REPEAT.value != 0
    opens = ~repeats | (identities != np.roll(identities, 1))
    places = np.empty(len(rows), np.int64)
    places[order] = positions - np.maximum.accumulate(np.where(opens, positions - repeats, 0))
    return places


class SpooledCapture:
    """Times count from the capture's first packet. Damage after that packet ends the reading, and is `damage`.

    Until `renumber`, the rows of a second tenant with the same hosts and QPN have minus their key as their flow.
    """

    def __init__(self, source: FileSource, decoding: Decoding, flows: FlowNumbers, spool: IO[bytes]) -> None:
        self.name = str(source.paths[0])
        self.packets = self.rdma_packets = self.origin_ns = self.end = 0
        self._flows, self._spool, self._recorder = flows, spool, RecordMaker()
        self.flow_of_key = np.empty(0, np.int64)
        self._key_packets = np.empty(0, np.int64)
        self.scopes: dict[int, str] = {}  # of the flows of tenants
        self._last_time = self._set_back = 0
        self.has_tenant_keys = False
        with UntilDamage(lambda: self.packets) as reading:
            for recorded in read_ahead(map(self._recorded, decode_ahead(source.batches(), decoding, _FIELDS))):
                self._add(*recorded)
        self.damage = reading.damage
        self.dropped = source.dropped()
        doubled, self._copies = self._doubling()
        self._doubled_flows, used = self.flow_of_key[doubled], self.flow_of_key >= 0
        self._flow_packets = np.bincount(self.flow_of_key[used], self._key_packets[used]).astype(np.int64)

    def _doubling(self) -> tuple[Ints, int]:
        """The keys of the routes on which the capture stores nearly every packet several times, and how many times."""
        used = np.flatnonzero(self.flow_of_key >= 0)
        flows, keys, packets = self.flow_of_key[used], self._recorder.keys.rows[used], self._key_packets[used]
        routes = self._flows.route_numbers()[flows]
        stored, originals, at_once = (
            np.bincount(routes, counts)[routes] for counts in (packets, keys["originals"], keys["repeated"])
        )
        doubled = (stored >= DOUBLED * originals) & (2 * at_once > originals)
        return used[doubled], max(2, round(packets[doubled].sum() / max(1, keys["originals"][doubled].sum())))

    def flow_packets(self) -> Ints:
        return np.pad(self._flow_packets, (0, len(self._flows) - len(self._flow_packets)))

    @cached_property
    def route_scopes(self) -> dict[int, str]:
        routes, scopes = self._flows.route_numbers(), defaultdict(set)
        for flow, scope in self.scopes.items():
            scopes[int(routes[flow])].add(scope)
        return {route: ", ".join(sorted(words)) for route, words in scopes.items()}

    def scoped_keys(self) -> tuple[Ints, Ints]:
        """Those that may belong to a tenant, and their scopes."""
        keys = np.flatnonzero(self.flow_of_key >= 0)
        entries = self._recorder.keys.rows[keys]
        named = (entries["scope"] >= 0) & (entries["queue"] & NAMES_SOURCE == 0)
        return keys[named], entries["scope"][named].astype(np.int64)

    def scoped_packets(self) -> Iterator[tuple[Ints, Ints]]:
        """Their identities and keys, before `renumber`."""
        for rows, keys in self._keyed_blocks():
            scoped = _SCOPED[rows["opcode"]]
            yield rows["identity"][scoped], keys[scoped]

    def renumber(self, flow_of_key: Ints) -> None:
        """Packets whose scope names no tenant keep their flow."""
        self._flow_packets = np.zeros(len(self._flows), np.int64)
        for rows, keys in self._keyed_blocks():
            before = self.flow_of_key[keys]
            rows["flow"] = after = np.where(_SCOPED[rows["opcode"]], flow_of_key[keys], before)
            rows["identity"] += (after - before) * _FLOW_FACTOR
            np.add.at(self._flow_packets, after, 1)
            self._spool.seek(-rows.nbytes, os.SEEK_CUR)
            self._spool.write(rows.data)
        before, self.flow_of_key = self.flow_of_key, flow_of_key
        doubled, self._copies = self._doubling()
        self._doubled_flows = np.concatenate([before[doubled], flow_of_key[doubled]])

    def _keyed_blocks(self) -> Iterator[tuple[Table, Ints]]:
        keys = np.flatnonzero(self.flow_of_key >= 0)
        words = self._recorder.keys.rows["queue"][keys]
        key_of_flow = np.zeros(len(self._flows), np.int64)
        # Datagrams from several QPs share one flow, and then any of their keys will do.
        for chosen in (words >> TENANT_SHIFT == 0, words <= QUEUE_MASK):
            key_of_flow[self.flow_of_key[keys[chosen]]] = keys[chosen]
        for rows in self._stored_blocks():
            yield rows, np.where(rows["flow"] < 0, -rows["flow"], key_of_flow[np.maximum(rows["flow"], 0)])

    def _stored_blocks(self) -> Iterator[Table]:
        self._spool.seek(0)
        while self._spool.readinto(rows := np.empty(BLOCK_ROWS, ROW)):  # type: ignore[attr-defined]
            yield rows[: (self._spool.tell() // ROW.itemsize - 1) % BLOCK_ROWS + 1]

    def blocks(self) -> Iterator[Table]:
        """The rows, without the copies that the capture itself made."""
        before = np.empty(0, ROW)
        for rows in self._stored_blocks():
            if len(self._doubled_flows):
                places = _places_among_repeats(np.concatenate([before, rows]))[len(before) :]
                before = rows
                # A quick resend may be marked as a repeat too, so each whole set of copies leaves one packet.
                rows = rows[(places % self._copies == 0) | ~np.isin(rows["flow"], self._doubled_flows)]
            yield rows

    def _recorded(self, decoded: Decoded) -> tuple[Decoded, Table, Table | None]:
        batch = decoded.batch
        records = np.empty(len(batch), RECORD)
        _, written = self._recorder.record(batch.data, batch.frames, decoded.layers, decoded.icrc, 0, records)
        self._recorder.take_handshakes()  # of no use here
        records = records[:written]
        if not records["key"].all():
            records = records[(records["key"] != 0) | (records["flags"] != Flag.HANDSHAKE.value)]  # not TCP
        segments = self._segments(decoded)
        if not records["key"].all() or (segments is not None and not segments["flow"].all()):
            most = len(self._recorder.keys.rows) - 1
            raise RdmascopeError(f"{printable(self.name)} has more than {most:,} QPs: filter it with `dump -w` first")
        return decoded, records, segments

    def _segments(self, decoded: Decoded) -> Table | None:
        if not (framing := decoded.iwarp):
            return None
        chosen, batch = np.flatnonzero(framing.segments["stream"]), decoded.batch
        rows = np.empty(len(chosen), ROW)
        tcp.fill(batch.data, batch.frames, decoded.layers, framing.segments, chosen, self._recorder.keys, rows)
        (pdus, _), owners = framing.own
        rows["flags"][np.isin(chosen, owners[pdus["check"] == Check.BAD])] |= Flag.BAD_ICRC.value
        return rows

    def _numbered(self, segments: Table, times: Ints, first_frame: int) -> Table:
        keys = segments["flow"].copy()
        for key in np.unique(keys[self.flow_of_key[keys] < 0]).tolist():
            self.flow_of_key[key] = self._flows.number(self._recorder.keys.rows[key].item(), is_tcp=True)
        np.add.at(self._key_packets, keys, 1)
        segments["flow"], segments["time"] = self.flow_of_key[keys], times[segments["frame"] - first_frame]
        segments["identity"] += self.flow_of_key[keys] * _FLOW_FACTOR
        return segments

    def _add(self, decoded: Decoded, records: Table, segments: Table | None) -> None:
        batch = decoded.batch
        times = self._steady_times(batch.frames["time_ns"] - batch.origin_ns)
        rows = self._rows(decoded, times, records)
        if segments is not None:
            rows = np.concatenate([rows, self._numbered(segments, times, batch.frames["number"][0])], dtype=ROW)
            rows = rows[np.argsort(rows["frame"], kind="stable")]
        self._spool.write(rows.data)
        self.origin_ns, self.end = batch.origin_ns, max(self.end, int(times.max()))
        self.packets += len(batch)
        self.rdma_packets += len(rows)

    def _steady_times(self, times: Ints) -> Ints:
        steps = np.diff(times, prepend=self._last_time)
        steady: Ints = times + self._set_back
        if steps.min() < -CLOCK_STEP_NS:
            steady -= np.cumsum(np.where(steps < -CLOCK_STEP_NS, steps, 0))
        if not -LONGEST_NS < steady.min() <= steady.max() < LONGEST_NS:
            raise CaptureError(f"{self.name}: its times are damaged: they span more than 73 years")
        self._last_time, self._set_back = int(times[-1]), int(steady[-1] - times[-1])
        return steady

    def _rows(self, decoded: Decoded, times: Ints, records: Table) -> Table:
        if added := len(self._recorder.keys.rows) - len(self.flow_of_key):
            self.flow_of_key = np.pad(self.flow_of_key, (0, added), constant_values=-1)
            self._key_packets = np.pad(self._key_packets, (0, added))
        packets = decoded.batch.data, decoded.batch.frames, decoded.layers, times
        rows, done = np.empty(len(records), ROW), 0
        while True:
            done += fill(*packets, records[done:], self.flow_of_key, self._key_packets, rows[done:])
            if done == len(rows):
                break
            key = records["key"][done]
            entry = self._recorder.keys.rows[key].item()
            self.flow_of_key[key] = self._flows.number(entry)
            self.has_tenant_keys |= entry[_QUEUE] >> TENANT_SHIFT > 0
        if self.has_tenant_keys:
            keys = records["key"].astype(np.int64)
            rows["flow"] = np.where(self._recorder.keys.rows["queue"][keys] >> TENANT_SHIFT, -keys, rows["flow"])
        return rows
