"""The upper protocols of a capture: which flow carries which, and a summary of the calls."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rdmascope.decode.upper.flows import MAX_FLOWS, address_of
from rdmascope.facts.facts import TopicFacts
from rdmascope.facts.flows import FlowFacts
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import Evidence
from rdmascope.topics.calls import calls
from rdmascope.topics.calls.summary import Summary
from rdmascope.units import counted
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.upper.services import Service


def upper_queues(flow: FlowFacts) -> set[int | None]:
    """The numbers that it may have in the table of upper flows. For iWARP, that is the initiator's port both ways."""
    return {flow.key.queue, flow.key.source_queue} if flow.fabric == Fabric.IWARP else {flow.key.queue}


@dataclass(frozen=True, eq=False)
class CallFacts(TopicFacts):
    flows: Table  # of `UpperFlow`
    summary: Summary  # of all calls, the open ones too
    open_calls: Table
    strays: int  # replies to calls that the capture lacks
    end_ns: int
    sealed: Evidence  # SMB2 messages that are encrypted or compressed

    @property
    def is_full(self) -> bool:
        """Whether the table of flows ran out, so that later connections were not decoded."""
        return len(self.flows) == MAX_FLOWS

    @property
    def sealed_words(self) -> str:
        return f"The calls in {counted(self.sealed.count, 'encrypted or compressed SMB2 message')} cannot be read"

    def needs_renewal(self) -> bool:
        return self.is_full

    def protocol(self, flow: FlowFacts) -> str | None:
        key = flow.key
        rows = [
            row for queue in upper_queues(flow) for row in self._named.get((key.source, key.destination, queue), ())
        ]
        rows = rows or self._named.get(("", key.destination, key.queue), [])
        current = [row for born, row in rows if born <= flow.first_frame]
        service = Service(self.flows["service"][current[-1] if current else 0])
        return service.word if service else None

    def operations(self) -> list[dict[str, Any]]:
        """Counts, bytes and latencies by operation, as in `calls --json`."""
        return self.summary.by_operation()

    def slowest_calls(self, count: int) -> list[dict[str, Any]]:
        """As in `calls --json`. Exact for a `count` up to SLOWEST_KEPT."""
        kept = self.summary.slowest
        order = np.lexsort((kept["request_frame"], -calls.latencies(kept)))
        return calls.records(calls.columns(kept[order[:count]], self.flows))

    @cached_property
    def _named(self) -> dict[tuple[str, str, int | None], list[tuple[int, int]]]:
        """By source, destination and QPN: each row, after the frame from which it holds."""
        named: dict[tuple[str, str, int | None], list[tuple[int, int]]] = defaultdict(list)
        for row, flow in enumerate(self.flows[1:], 1):
            source = address_of(flow, "source") if flow["source"] else ""
            named[source, str(address_of(flow, "destination")), int(flow["qpn"])].append((int(flow["born"]), row))
        return named
