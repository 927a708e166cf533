"""A report boiled down to a bounded set of figures, which can be added up: by host and by code, never by QP."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Severity
from rdmascope.tally.seen import Seen

COUNTED = ("packets", "payload_bytes", "retransmitted_packets", "naks", "rnr_naks", "cnps")
MOST_HOSTS = 64
OTHER_HOSTS = "other"


def flow_figures(facts: Facts) -> Ints:
    """A row of COUNTED for each flow."""
    flows = facts.connections.flows
    cnps = np.zeros(len(flows), np.int64)
    for case in facts.cases(Seen.CNP):
        cnps[np.searchsorted(flows["serial"], case.flow.serial if case.flow else 0)] = case.evidence.count
    packets, payload_bytes = flows["packets"], flows["payload_bytes"] + flows["response_bytes"]
    if samples := facts.samples:
        packets, payload_bytes, cnps = (samples.flows[name] for name in ("packets", "payload_bytes", "cnps"))
    figures = np.array([packets, payload_bytes, flows["resent"], flows["naks"], flows["rnr_naks"], cnps]).T
    figures[flows["connection"] == 0] = 0
    return figures


@dataclass
class Figures:
    """The first MOST_HOSTS hosts that are added keep their names for good, so no figure ever falls."""

    findings: Counter[tuple[str, Severity]] = field(default_factory=Counter)  # episodes, by code
    blamed: Counter[str] = field(default_factory=Counter)  # episodes of warnings and errors, by culprit
    sent: dict[str, Ints] = field(default_factory=dict)  # COUNTED, by the host that sent them

    @classmethod
    def of_traffic(cls, facts: Facts) -> "Figures":
        figures = cls()
        figures.add_traffic(facts, flow_figures(facts))
        return figures

    def add_finding(self, code: str, severity: Severity, culprit: str | None, episodes: int) -> None:
        self.findings[code, severity] += episodes
        if culprit is not None and severity != Severity.NOTE:
            self.blamed[culprit if culprit in self.blamed or len(self.blamed) < MOST_HOSTS else OTHER_HOSTS] += episodes

    def add_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add_finding(finding.code, finding.severity, finding.culprit, finding.count)

    def add_traffic(self, facts: Facts, by_flow: Ints) -> None:
        active = np.flatnonzero(by_flow.any(axis=1))
        routes, route_of = np.unique(facts.connections.flows["route"][active], return_inverse=True)
        sources = [str(facts.connections.route(route).source.unmapped) for route in routes.tolist()]
        hosts, host_of = np.unique(np.array(sources, str), return_inverse=True)
        sums = np.zeros((len(hosts), len(COUNTED)), np.int64)
        np.add.at(sums, host_of[route_of], by_flow[active])
        self.add_hosts(dict(zip(hosts.tolist(), sums, strict=True)))

    def add_hosts(self, sums: Mapping[str, Ints]) -> None:
        """Hosts with the most retransmissions get a name first, and then the busiest."""
        for host, own in sorted(sums.items(), key=lambda item: (-item[1][2], -item[1][1])):
            name = host if host in self.sent or len(self.sent) < MOST_HOSTS else OTHER_HOSTS
            self.sent[name] = self.sent.get(name, 0) + own
