"""Which connections the page shows. They are chosen by columns of figures, as there may be hundreds of thousands."""

from collections.abc import Iterable, Sequence

import numpy as np

from rdmascope.analysis.hosts import COUNTED
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import WAITS
from rdmascope.decode.found import Ints
from rdmascope.facts.coverage import estimated_bytes
from rdmascope.facts.facts import Facts
from rdmascope.facts.sampling import FEWEST_FOR_A_RATE
from rdmascope.present.html.page import MAX_ROWS, ROWS_A_COLUMN
from rdmascope.tally.seen import Seen

WORST_LISTED = 500  # when not all fit


def _of_cases(facts: Facts, kinds: Iterable[Seen], member: str) -> Ints:
    sums = np.zeros(len(facts.connections), np.int64)
    for case in facts.cases(*kinds):
        if case.connection:
            sums[case.connection.id - 1] += getattr(case.evidence, member)
    return sums


def _of_loss_findings(report: Report, detail: str, scale: int = 1) -> Ints:
    values = np.zeros(len(report.facts.connections), np.int64)
    for finding in report.findings:
        if finding.code == "packet-loss" and finding.connection:
            values[finding.connection - 1] = round((finding.details[detail] or 0) * scale)
    return values


def _estimated(facts: Facts, payload: Ints) -> Ints:
    estimates = payload.copy()
    for connection in filter(None, facts.cases_by_connection(Seen.MISSED, Seen.PROBABLY_MISSED)):
        estimates[connection.id - 1] = sum(estimated_bytes(connection, flow) for flow in connection.flows)
    return estimates


def _of_samples(facts: Facts, member: str) -> Ints:
    assert facts.samples
    scaled, connections = facts.samples.flows, facts.connections
    return connections.summed(scaled[member][scaled["serial"].searchsorted(connections.flows["serial"])])


def figures(report: Report, flow_p99_ns: Ints) -> dict[str, Ints]:
    """Each has a value for each connection."""
    facts, connections, flows = report.facts, report.facts.connections, report.facts.connections.flows
    opener, other = connections.rows["opener"], connections.rows["other"]
    both = np.stack([opener, np.where(other >= 0, other, opener)])
    payload = connections.summed(flows["payload_bytes"] + flows["response_bytes"])
    active = flows["packets"][both] > 0  # a handshake may name a flow that never sends
    first_ns, last_ns = (
        np.where(active, flows[name][both], flows[name][both[::-1]]) for name in ("first_ns", "last_ns")
    )
    duration_ns = last_ns.max(axis=0) - first_ns.min(axis=0)
    packets = connections.summed(flows["packets"])
    estimated = _of_samples(facts, "payload_bytes") if facts.samples else _estimated(facts, payload)
    rated = estimated * (packets >= FEWEST_FOR_A_RATE) if facts.samples else payload
    return {
        "packets": packets,
        "messages": connections.summed(flows["messages"]),
        "payload_bytes": payload,
        "estimated_bytes": estimated,
        "lost_packets": _of_loss_findings(report, "lost_packets"),
        "lost_per_billion": _of_loss_findings(report, "loss_rate", 10**9),
        "goodput_bps": np.where(duration_ns > 0, rated * 8e9 / np.maximum(duration_ns, 1), 0).astype(np.int64),
        "p99_ns": flow_p99_ns[both].max(axis=0),
        "losses": _of_cases(facts, (*COUNTED["losses"], Seen.RESPONSE_LOST), "count"),
        "retransmitted_packets": connections.summed(flows["resent"]),
        "naks": connections.summed(flows["naks"]),
        "rnr_naks": connections.summed(flows["rnr_naks"]),
        "ce_marks": _of_cases(facts, COUNTED["ce_marks"], "count"),
        "cnps": _of_samples(facts, "cnps") if facts.samples else _of_cases(facts, COUNTED["cnps"], "count"),
        "time_lost_ns": _of_cases(facts, WAITS, "total"),
    }


def worst_first(columns: dict[str, Ints], at_fault: Sequence[int]) -> Ints:
    """The rows of those ids, in their order; then the rest from the worst to the idlest."""
    ranks = np.full(len(columns["packets"]), len(at_fault))
    ranks[np.array(at_fault, np.int64) - 1] = np.arange(len(at_fault))
    harm = (-columns[name] for name in ("payload_bytes", "cnps", "ce_marks", "retransmitted_packets", "time_lost_ns"))
    return np.lexsort((*harm, ranks))


def _highest(values: Ints, among: Ints) -> Ints:
    return among[np.argsort(-values[among], kind="stable")[:ROWS_A_COLUMN]]


def _first_of_each(groups: Ints, order: Ints) -> Ints:
    order = order[groups[order] >= 0]
    return order[np.unique(groups[order], return_index=True)[1]]


def listed(columns: dict[str, Ints], order: Ints, pairs: Ints, named: Iterable[int]) -> list[int]:
    """Ids, in that order. Whatever a sort or a cell of the host matrix would bring to the top is among them.

    `pairs` has each connection's pair of hosts in the matrix, or -1. Findings link to the ids in `named`.
    """
    kept = np.full(len(order), len(order) <= MAX_ROWS)
    kept[order[:WORST_LISTED]] = kept[_first_of_each(pairs, order)] = True
    kept[[number - 1 for number in named]] = True
    for name, values in columns.items():
        some = np.flatnonzero(values)
        kept[_highest(values, some)] = True
        if name == "goodput_bps":  # here the lowest is the worst
            kept[_highest(-values, some)] = True
        if name in ("payload_bytes", "losses", "ce_marks", "cnps", "time_lost_ns"):
            kept[_first_of_each(pairs, some[np.argsort(-values[some], kind="stable")])] = True
    return [row + 1 for row in order[kept[order]].tolist()]
