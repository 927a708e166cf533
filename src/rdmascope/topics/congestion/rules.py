"""Rules on congestion marks, their notifications, and how connections spread over paths."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.facts.advice import RDMA_COUNTERS, run_on
from rdmascope.facts.cases import count_of, finding_from, first_ns_of, frames_of
from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.facts.time_spent import FEWEST_PACKETS, TimeSpent
from rdmascope.facts.timing import time_spent
from rdmascope.identify.address import Address
from rdmascope.identify.key import QUEUE_MASK, Route
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.topics.congestion import incast, pausing
from rdmascope.units import counted, duration, speed
from rdmascope.wire.fabric import Fabric

COSTLY_SHARE = Threshold("ecn-congestion.share", 0.1, "share", "For how much of its time a sender must be slowed")
FEWEST_NOTICES = Threshold("ecn-congestion.count", 5, "count", "Fewer marks or CNPs are a note")
CNP_PATIENCE = Threshold("ecn-no-cnp.wait", 50_000, "duration", "How long the capture must go on after a mark")
SHARING = Threshold("ecmp-low-entropy.connections", 4, "count", "How many connections must share a source port")

_SOURCE_PORTS = 1 << 14  # that RoCE v2 draws from
_CHANCE = 0.001


def _of(cases: list[Case], what: Seen) -> list[Case]:
    return [case for case in cases if case.what == what]


def _rate(cases: list[Case]) -> float | None:
    """A second, from the first to the last."""
    span_ns = max((c.evidence.last_ns for c in cases), default=0) - min((c.evidence.first_ns for c in cases), default=0)
    return round((count_of(cases) - 1) * 1e9 / span_ns, 1) if span_ns > 0 else None


def _throttled(facts: Facts, connection: Connection | None) -> TimeSpent:
    """The direction that marks and CNPs slowed for longest."""
    accounts = [time_spent(facts, flow) for flow in connection.flows] if connection else []
    return max(accounts, key=lambda spent: spent.throttled_ns, default=TimeSpent())


def _marking(facts: Facts, marks: list[Case]) -> str:
    worst, flow, rest = marks[0], marks[0].flow, count_of(marks[1:])
    name = "FECN" if flow and flow.packets and flow.fabric not in (Fabric.ROCE_V2, Fabric.IWARP) else "ECN"
    whole = f" of {flow.packets:,}" if flow and flow.packets >= worst.evidence.count else ""
    return (
        f"A switch marked {worst.evidence.count:,}{whole} packets from {facts.end(worst.sender)} to "
        f"{facts.end(worst.receiver)} as congested ({name}){f', and {rest:,} others' if rest else ''}."
    )


def _notifying(facts: Facts, notices: list[Case], cnps: int, becns: int) -> str:
    sent = " and ".join(counted(count, noun) for count, noun in ((cnps, "CNP"), (becns, "BECN")) if count)
    others = " and others" if len(notices) > 1 else ""
    notifier, notified = facts.host(notices[0].sender.address), facts.end(notices[0].receiver)
    return f"{notifier}{others} sent {sent} to slow down {notified}{others}."


def congestion(facts: Facts) -> Iterator[Finding]:
    lossy = facts.cases_by_connection(*LOSSES)
    for connection, cases in facts.cases_by_connection(Seen.CE, Seen.CNP, Seen.BECN).items():
        marks, cnps, becns = (_of(cases, what) for what in (Seen.CE, Seen.CNP, Seen.BECN))
        other_becns = max(0, count_of(becns) - count_of(cnps))  # a CNP has the bit too
        count, notices = count_of(marks) or count_of(cnps) + other_becns, cnps or becns
        sender, receiver = (marks[0].sender, marks[0].receiver) if marks else (notices[0].receiver, notices[0].sender)
        sentences = [_marking(facts, marks)] if marks else []
        if notices:
            sentences.append(_notifying(facts, notices, count_of(cnps), other_becns))
        spent = _throttled(facts, connection)
        share = spent.throttled_ns / max(spent.total_ns, 1)
        slowed = share >= facts.settings[COSTLY_SHARE] and spent.data_packets >= FEWEST_PACKETS
        with_naks = not marks and connection and count <= sum(flow.naks for flow in connection.flows)
        costly = slowed and count >= facts.settings[FEWEST_NOTICES] and not with_naks
        if slowed:
            rate = f", to {speed(spent.rate_bps)}" if spent.rate_bps else ""
            sentences.append(f"That slowed it for {duration(spent.throttled_ns)}, {share:.0%} of its time{rate}.")
        if not marks and not with_naks:
            sentences.append("No mark is in the capture, so the queue lies past the capture point.")
        place = f"between {facts.host(sender.address)} and {facts.host(receiver.address)}"
        if with_naks:
            sentences.append("There are no more CNPs than NAKs, and some adapters send one with each NAK.")
            advice = "Deal with the NAKs first."
        elif receiver.address in facts.derived(incast.crowds):
            advice = f"Several hosts fill the port of {facts.host(receiver.address)}: see the incast finding."
        elif costly:
            advice = (
                f"Find the switch port {place} whose ECN counter rises: it is slower than the sender's, or shared. "
                f"A capture at {facts.host(receiver.address)} shows whether other hosts fill its port."
            )
        else:
            if spent.data_packets >= FEWEST_PACKETS and not slowed:
                sentences.append("This is congestion control at work, and it cost little throughput.")
            advice = f"If it grows, find the switch port {place} whose ECN counter rises."
        yield Finding(
            code="ecn-congestion",
            severity=Severity.WARNING if costly else Severity.NOTE,
            connection=connection.id if connection else None,
            count=count,
            frames=frames_of(cases),
            summary=" ".join(sentences),
            advice=advice,
            details={
                "marks": count_of(marks),
                "cnps": count_of(cnps),
                "becns": other_becns,
                "marks_per_second": _rate(marks),
                "cnps_per_second": _rate(cnps),
                "time_lost_ns": spent.throttled_ns,
            },
            caused_by="packet-loss" if with_naks and connection in lossy else None,
            time_ns=first_ns_of(cases),
            victims=[sender.address] if slowed else (),
        )


def no_cnp(facts: Facts) -> Iterator[Finding]:
    # Adapters pace CNPs by port or by address, so any from that host shows that it reacts.
    notifiers = {case.sender.address for case in facts.cases(Seen.CNP, Seen.BECN)}

    def unanswered(case: Case) -> bool:
        flow = case.flow
        peer = case.connection.peer_of(flow) if flow and case.connection else None
        return bool(
            flow
            and peer
            and flow.fabric == Fabric.ROCE_V2
            and flow.payload_bytes
            and peer.last_frame > case.evidence.frames[0]
            and facts.capture.last_ns - case.evidence.first_ns >= facts.settings[CNP_PATIENCE]
            and case.receiver.address not in notifiers
        )

    for marked in facts.cases_by_connection(Seen.CE).values():
        if cases := list(filter(unanswered, marked)):
            receiver = facts.host(cases[0].receiver.address)
            yield finding_from(
                "ecn-no-cnp",
                cases,
                f"{counted(count_of(cases), 'packet')} with a CE mark went to {receiver}, which kept answering but "
                "sent no CNP. The sender is not told to slow down.",
                run_on(
                    facts,
                    cases[0].receiver.address,
                    "Enable ECN for this priority at the receiver, unless the fabric runs without DCQCN on purpose. "
                    "Then np_cnp_sent should rise",
                    RDMA_COUNTERS,
                ),
                culprit=cases[0].receiver.address,
                confidence=Confidence.LIKELY,
            )


def not_capable(facts: Facts) -> Iterator[Finding]:
    lossy = facts.cases_by_connection(*LOSSES)
    unmarked = facts.connections.with_flows(facts.connections.flows["not_ect"] > 0)
    for connection in unmarked if pausing.paused(facts) else filter(None, lossy):
        if flows := [flow for flow in connection.flows if flow.not_ect]:
            count = sum(flow.not_ect for flow in flows)
            yield Finding(
                code="ecn-not-capable",
                severity=Severity.NOTE,
                connection=connection.id,
                count=count,
                frames=[flow.first_frame for flow in flows],
                summary=f"{counted(count, 'data packet')} did not allow ECN marks (Not-ECT), while "
                f"{'packets were lost' if connection in lossy else 'the link was paused'}.",
                advice="If congestion is the cause, enable ECN on the hosts, so that switches can mark early.",
            )


def _beyond_chance(sharing: int, connections: int) -> bool:
    """Among thousands of connections, some share a port however well ports are drawn."""
    mean = connections / _SOURCE_PORTS
    log_odds = sharing * math.log(mean) - mean - math.lgamma(sharing + 1)
    return sharing > mean and log_odds < math.log(_CHANCE / _SOURCE_PORTS)


class _Crowd(NamedTuple):
    """Flows of one route that share a port."""

    route: Route
    port: int
    first_frames: list[int]
    on_route: int


def _crowds(facts: Facts) -> list[_Crowd]:
    """The largest first, and only the larger of two directions."""
    flows = facts.connections.flows
    rows = np.flatnonzero((flows["packets"] > 0) & (flows["fabric"] == Fabric.ROCE_V2) & (flows["queue"] <= QUEUE_MASK))
    if facts.cases(Seen.OTHER_PORT):  # a mirror rewrites ports, and not every packet shows its own
        rows = rows[flows["port"][rows] >= 0xC000]
    numbers, routes = np.unique(flows["route"][rows], return_inverse=True)
    paths = routes << 16 | flows["port"][rows]
    # The reuse of a QPN adds no path.
    _, latest = np.unique((paths << 24 | flows["queue"][rows])[::-1], return_index=True)
    rows, paths = rows[::-1][latest], paths[::-1][latest]
    on_route = np.bincount(paths >> 16).tolist()
    shared, starts, sizes = np.unique(paths, return_index=True, return_counts=True)
    found = []
    for path, start, size in np.array([shared, starts, sizes]).T[sizes >= facts.settings[SHARING]].tolist():
        if _beyond_chance(size, on_route[path >> 16]):
            route = facts.connections.route(int(numbers[path >> 16]))
            frames = flows["first_frame"][rows[start : start + size]].tolist()
            found.append(_Crowd(route, path & 0xFFFF, frames, on_route[path >> 16]))
    crowds: dict[tuple[frozenset[Address], int], _Crowd] = {}
    for crowd in sorted(found, key=lambda crowd: (-len(crowd.first_frames), min(crowd.first_frames))):
        crowds.setdefault((crowd.route.hosts, crowd.port), crowd)
    return list(crowds.values())


def low_entropy(facts: Facts) -> Iterator[Finding]:
    if crowds := _crowds(facts):
        worst, *others = crowds
        more = f" The same holds for {len(others):,} more ports or pairs of hosts." if others else ""
        yield Finding(
            code="ecmp-low-entropy",
            severity=Severity.WARNING,
            confidence=Confidence.LIKELY,
            count=len(crowds),
            frames=worst.first_frames,
            summary=f"{len(worst.first_frames):,} of {worst.on_route:,} connections from {worst.route.source} to "
            f"{worst.route.destination} use UDP source port {worst.port}, so ECMP and bonds put them on one path."
            + more,
            advice="Give each QP its own flow label or source port, or have the switches hash the QPN too.",
            culprit=worst.route.source,
            details={"port": worst.port, "connections": sum(len(crowd.first_frames) for crowd in crowds)},
        )


RULES = (
    incast.RULE,
    *pausing.RULES,
    Rule(
        code="ecn-congestion",
        title="congestion",
        meaning="Switches marked packets (CE or FECN), or a receiver told the sender to slow down (CNP or BECN). "
        "It is a warning if that cost throughput, and else a note.",
        traps="A CNP travels against the data that it is about. A capture near the sender has CNPs and no marks. "
        "Some adapters also send a CNP with each NAK; those follow from the loss.",
        checks="The ECN counters of the switch ports on the path, and their marking thresholds.",
        judge=congestion,
        thresholds=(COSTLY_SHARE, FEWEST_NOTICES),
    ),
    Rule(
        code="ecn-no-cnp",
        title="congestion marks without CNPs",
        meaning="RoCE v2 data carried CE marks to a host that answered, but never with a CNP.",
        traps="One CNP from that host, for any connection, clears it. One-way captures, and marks at the capture's "
        "very end, are not judged. A mirror may leave out the CNPs' class.",
        checks="np_cnp_sent at the receiver; ECN enabled for this priority on both hosts.",
        judge=no_cnp,
        thresholds=(CNP_PATIENCE,),
    ),
    Rule(
        code="ecn-not-capable",
        title="data without ECN",
        meaning="RoCE v2 data was sent Not-ECT while packets were lost or the link was paused.",
        traps="Without loss or pauses it is not reported. Some fabrics run without ECN on purpose.",
        checks="ECN on the hosts, for this priority.",
        judge=not_capable,
    ),
    Rule(
        code="ecmp-low-entropy",
        title="connections that share one path",
        meaning="Several connections between two hosts use one UDP source port, so that a hash of addresses and ports "
        "sends them all the same way.",
        traps="QP 1 and other datagram QPs are left out, as are collisions that chance explains among very many "
        "connections. Some switches hash the QPN too.",
        checks="The flow label or source port that the library gives each QP; the switches' hash fields.",
        judge=low_entropy,
        thresholds=(SHARING,),
    ),
)
