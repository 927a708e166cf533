"""The upper protocols of a capture: which flow carries which, and the calls."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.upper.flows import MAX_FLOWS, UPPER_FLOW, address_of
from rdmascope.facts.settings import Settings
from rdmascope.kernel.rows import Table
from rdmascope.topics.calls import calls
from rdmascope.topics.calls.matching import Matcher
from rdmascope.topics.calls.records import CALL
from rdmascope.topics.calls.summary import Summary
from rdmascope.transports.iwarp import sighting as iwarp
from rdmascope.wire.fabric import HOLDS_TCP
from rdmascope.wire.upper.services import Service

SUMMED_AT_ONCE = 16_384
IWARP_FRAMES = 12
IWARP_PDUS = 3  # of one connection, where its greeting was not captured


class UpperTracker:
    """Reads the labels that `reading.decode` gives batches."""

    def __init__(self, settings: Settings, sink: Callable[[Table], None] | None = None) -> None:
        """`sink` gets every call once, in tables of `Call`s; the tracker itself keeps only a summary."""
        self.iwarp_frames: list[int] = []  # the first few frames that prove iWARP
        self.flows: Table = np.zeros(1, UPPER_FLOW)
        self.end_ns = 0
        self._sink = sink
        self._matcher: Matcher | None = None
        self._summary = Summary()
        self._unsummed: list[Table] = []
        self._unsummed_calls = 0
        self._iwarp_suspects: dict[int, list[int]] = defaultdict(list)
        self._named: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
        self._named_count = 0

    def observe(self, decoded: Decoded) -> None:
        """Called for every batch, in order."""
        batch = decoded.batch
        if decoded.contents & HOLDS_TCP and len(self.iwarp_frames) < IWARP_FRAMES:
            self._watch_iwarp(decoded)
        if decoded.upper:
            self.flows = decoded.upper.flows
            self._match(decoded, decoded.upper.rows)
        if self._matcher and len(batch):
            self.end_ns = int(batch.frames["time_ns"][-1])

    def finish(self) -> None:
        """Called once, when input ends."""
        if self._sink:
            self._sink(self.open_calls())

    def protocol(self, source: str, destination: str, qpn: int, frame: int) -> str | None:
        """What the flow with these addresses and this destination QPN carries, from this frame on."""
        while self._named_count + 1 < len(self.flows) and (flow := self.flows[self._named_count + 1])["fabric"]:
            self._named_count += 1
            key = (
                address_of(flow, "source") if flow["source"] else "",
                address_of(flow, "destination"),
                int(flow["qpn"]),
            )
            self._named[key].append((int(flow["born"]), self._named_count))
        rows = self._named.get((source, destination, qpn)) or self._named.get(("", destination, qpn), [])
        current = [row for born, row in rows if born <= frame]
        service = Service(self.flows["service"][current[-1] if current else 0])
        return service.word if service else None

    @property
    def is_full(self) -> bool:
        """Whether the table of flows ran out, so that later connections were not decoded."""
        return len(self.flows) == MAX_FLOWS and bool(self.flows["fabric"][-1])

    @property
    def strays(self) -> int:
        """Replies to calls that the capture lacks."""
        return self._matcher.strays if self._matcher else 0

    def open_calls(self) -> Table:
        return self._matcher.open_calls() if self._matcher else np.zeros(0, CALL)

    def summary(self) -> Summary:
        """Of all calls so far, the open ones too."""
        self._sum()
        summary = copy.deepcopy(self._summary)
        if len(still_open := self.open_calls()):
            summary.add(still_open)
        return summary

    def operations(self) -> list[dict[str, Any]]:
        """Counts, bytes and latencies by operation, as in `calls --json`."""
        return self.summary().by_operation()

    def slowest_calls(self, count: int) -> list[dict[str, Any]]:
        """As in `calls --json`. Exact for a `count` up to SLOWEST_KEPT."""
        kept = self.summary().slowest
        order = np.lexsort((kept["request_frame"], -calls.latencies(kept)))
        return calls.records(calls.columns(kept[order[:count]], self.flows))

    def _match(self, decoded: Decoded, labels: Table) -> None:
        if not self._matcher:
            if not np.isin(labels["service"], (Service.NVME, Service.RPC)).any():
                return
            self._matcher = Matcher()
        ended = self._matcher.observe(decoded.batch.data, decoded.batch.frames, decoded.layers, labels, decoded.icrc)
        if len(ended):
            if self._sink:
                self._sink(ended)
            self._unsummed.append(ended)
            self._unsummed_calls += len(ended)
            if self._unsummed_calls >= SUMMED_AT_ONCE:
                self._sum()

    def _sum(self) -> None:
        if self._unsummed:
            self._summary.add(np.frombuffer(b"".join(table.data for table in self._unsummed), CALL))
            self._unsummed, self._unsummed_calls = [], 0

    def _watch_iwarp(self, decoded: Decoded) -> None:
        for frame, connection, greeting in iwarp.sightings(decoded.batch.data, decoded.batch.frames, decoded.layers):
            suspects = self._iwarp_suspects[connection]
            suspects.append(frame)
            if greeting or len(suspects) >= IWARP_PDUS:
                self.iwarp_frames += suspects
                suspects.clear()
            if len(self.iwarp_frames) >= IWARP_FRAMES:
                break
        self.iwarp_frames.sort()
