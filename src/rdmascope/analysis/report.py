"""The result of an analysis."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rdmascope.analysis.judging import RULES, judge
from rdmascope.analysis.rows import ConnectionRow, connection_row
from rdmascope.analysis.slowness import Slowness, slowness
from rdmascope.facts.cases import count_of
from rdmascope.facts.coverage import coverage
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Severity
from rdmascope.facts.settings import Pair
from rdmascope.identify.key import QUEUE_MASK
from rdmascope.tally.seen import Seen
from rdmascope.units import counted
from rdmascope.wire.fabric import FABRIC_TITLES

if TYPE_CHECKING:
    from rdmascope.topics.evidence.facts import EvidenceFacts

SCHEMA = 1
CAUSES_IN_VERDICT = 3


class Report:
    """`connections`, `findings`, `hosts`, `capture`, `totals`, `verdict` and `to_dict` are public."""

    def __init__(self, facts: Facts, damage: Exception | None = None) -> None:
        self.facts = facts
        self.damage = damage  # why reading stopped early
        self.findings: list[Finding] = judge(facts)

    @cached_property
    def connections(self) -> list[ConnectionRow]:
        return list(self.rows())

    def rows(self) -> Iterator[ConnectionRow]:
        """`connections`, without the memory to hold them all."""
        return (connection_row(self.facts, connection) for connection in self.facts.connections)

    @cached_property
    def capture(self) -> dict[str, Any]:
        quality = self.facts.capture
        good, bad = quality.good_icrcs, quality.bad_icrcs
        return {
            "packets": quality.packets,
            "rdma_packets": quality.rdma_packets,
            "unjudged_packets": self.facts.unjudged_packets,
            "coverage": coverage(self.facts),
            "dropped": quality.dropped,
            "icrc": {"good": good, "bad": bad, "unchecked": quality.rdma_packets - good - bad},
            "fabrics": [FABRIC_TITLES[fabric] for fabric in quality.fabrics],
            "bytes": quality.wire_bytes,
            "start_ns": quality.first_ns if quality.packets else None,
            "duration_ns": quality.last_ns - quality.first_ns,
            "complete": self.damage is None,
        }

    @cached_property
    def totals(self) -> dict[str, int]:
        flows = self.facts.connections.flows  # also those of no connection, as multicast is
        return {
            "connections": len(self.facts.connections),
            "messages": int(flows["messages"].sum()),
            "payload_bytes": int(flows["payload_bytes"].sum() + flows["response_bytes"].sum()),
            "retransmitted_packets": int(flows["resent"].sum()),
            "naks": int(flows["naks"].sum()),
            "rnr_naks": int(flows["rnr_naks"].sum()),
            "cnps": samples.cnps if (samples := self.facts.samples) else count_of(self.facts.cases(Seen.CNP)),
            "mads": sum(own.mads for own in self.facts.connections.transports) + self.facts.capture.mads_without_bth,
            "fpdus": sum(own.fpdus for own in self.facts.connections.transports),
        }

    @cached_property
    def hosts(self) -> list[dict[str, Any]]:
        from rdmascope.analysis.hosts import host_rows

        return host_rows(self.facts)

    @cached_property
    def slowness(self) -> Slowness | None:
        return slowness(self.facts)

    @property
    def evidence(self) -> "EvidenceFacts | None":
        if self.facts.settings.evidence is None:
            return None
        from rdmascope.topics.evidence.facts import EvidenceFacts

        return self.facts[EvidenceFacts]

    @cached_property
    def counters(self) -> list[dict[str, Any]]:
        return self.evidence.counter_rows() if self.evidence else []

    @cached_property
    def unused_pairs(self) -> list[Pair]:
        """The lines of the user's map that name no QP that was sent to."""
        connections, pairs = self.facts.connections, self.facts.settings.pairs
        if not pairs:
            return []
        flows = connections.flows
        named = np.isin(flows["queue"] & QUEUE_MASK, [qpn for pair in pairs for _, qpn in pair])
        keys = (flow.key for flow in connections.flows_where(named & (flows["packets"] > 0)))
        sent = {(key.source.unmapped, (key.destination.unmapped, key.queue)) for key in keys}
        return [(one, other) for one, other in pairs if (one[0], other) not in sent and (other[0], one) not in sent]

    @cached_property
    def causes(self) -> list[list[Finding]]:
        """The findings that follow from no other, by code and severity, with the worst of each first."""
        grouped = defaultdict(list)
        for finding in self.findings:
            if not finding.caused_by:
                grouped[finding.code, finding.severity].append(finding)
        return list(grouped.values())

    @property
    def severity(self) -> Severity | None:
        return self.findings[0].severity if self.findings else None

    @property
    def verdict(self) -> str:
        """One line."""
        faults = [group for group in self.causes if group[0].severity != Severity.NOTE]
        if not faults and self.evidence and self.evidence.alone:
            return self.evidence.all_clear
        scope = " in the part that could be read" if self.damage else ""
        if not faults and (unjudged := self.facts.unjudged_packets):
            judged = self.facts.capture.rdma_packets + self.facts.capture.ultra_ethernet - unjudged
            if judged < unjudged:
                return f"Cannot tell{scope}: {unjudged:,} of {unjudged + judged:,} RDMA packets could not be judged."
            rest = counted(unjudged, "more was", "more were")
            return f"No fault found in {counted(judged, 'RDMA packet')}{scope}; {rest} not judged."
        if not faults and (samples := self.facts.samples):
            seen = counted(samples.rdma_samples, "sampled RDMA packet")
            return f"No fault found in {seen}{scope}; samples miss most faults."
        if not faults:
            return f"No fault found in {counted(self.capture['rdma_packets'], 'RDMA packet')}{scope}."
        phrases = []
        for group in faults[:CAUSES_IN_VERDICT]:
            affected = sum(finding.connection is not None for finding in group)
            where = f" on {affected:,} of {len(self.facts.connections):,} connections"
            if not affected:
                culprits = {finding.culprit for finding in group if finding.culprit}
                where = (
                    f" at {len(culprits):,} hosts"
                    if len(culprits) > 1
                    else "".join(f" at {self.facts.host(one)}" for one in culprits)
                )
            elif len(self.facts.connections) == 1:
                where = ""
            phrases.append(RULES[group[0].code].title + where)
        if len(faults) > CAUSES_IN_VERDICT:
            phrases.append(f"and {len(faults) - CAUSES_IN_VERDICT} more")
        return f"{faults[0][0].severity.value.capitalize()}{scope}: {'; '.join(phrases)}."

    def to_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, Iterator) else value for key, value in self.document().items()}

    def document(self) -> dict[str, Any]:
        """`to_dict`, with iterators in place of its long lists."""
        from rdmascope.topics.congestion.series import congestion_data

        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "capture": self.capture,
            "totals": self.totals,
            "slowness": self.slowness and self.slowness._asdict(),
            "connections": (row.to_dict() for row in self.rows()),
            "findings": (finding.to_dict() for finding in self.findings),
            "hosts": iter(self.hosts),
            "counters": self.counters,
            "congestion": congestion_data(self.facts),
        }
