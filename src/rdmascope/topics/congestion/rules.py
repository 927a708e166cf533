"""Rules on congestion marks, their notifications, and how connections spread over paths."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.facts.cases import count_of, finding_from, frames_of
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.facts.topic import Topic
from rdmascope.identify.address import Address
from rdmascope.identify.key import QUEUE_MASK, Route
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.topics.congestion import pausing
from rdmascope.topics.congestion.pauses import PauseTracker
from rdmascope.units import counted
from rdmascope.wire.fabric import Fabric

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


def congestion(facts: Facts) -> Iterator[Finding]:
    for connection, cases in facts.cases_by_connection(Seen.CE, Seen.CNP, Seen.BECN).items():
        marks, cnps, becns = (_of(cases, what) for what in (Seen.CE, Seen.CNP, Seen.BECN))
        other_becns = max(0, count_of(becns) - count_of(cnps))  # a CNP has the bit too
        sentences = []
        if marks:
            worst, flow = marks[0], marks[0].flow
            name = "FECN" if flow and flow.packets and flow.fabric != Fabric.ROCE_V2 else "CE"
            whole = f" of {flow.packets:,}" if flow and flow.packets >= worst.evidence.count else ""
            rest = count_of(marks[1:])
            sentences.append(
                f"A switch marked {worst.evidence.count:,}{whole} packets from {facts.end(worst.sender)} to "
                f"{facts.end(worst.receiver)} as congested ({name}){f', and {rest:,} others' if rest else ''}."
            )
        if notices := cnps or becns:
            sent = [counted(count, noun) for count, noun in ((count_of(cnps), "CNP"), (other_becns, "BECN")) if count]
            rate = f" ({per_second:,.0f} a second)" if (per_second := _rate(notices)) else ""
            others = " and others" if len(notices) > 1 else ""
            sentences.append(
                f"{facts.host(notices[0].sender.address)}{others} told {facts.end(notices[0].receiver)}{others} "
                f"to slow down with {' and '.join(sent)}{rate}."
            )
            if not marks:
                sentences.append("No mark is in sight: the queue lies past the tap, or the adapter sends CNPs on loss.")
        yield Finding(
            code="ecn-congestion",
            severity=Severity.WARNING,
            connection=connection.id if connection else None,
            count=count_of(marks) or count_of(cnps) + other_becns,
            frames=frames_of(cases),
            summary=" ".join(sentences),
            advice="Look for several senders to one receiver (incast), and at the marking thresholds of its port.",
            details={
                "marks": count_of(marks),
                "cnps": count_of(cnps),
                "becns": other_becns,
                "marks_per_second": _rate(marks),
                "cnps_per_second": _rate(cnps),
            },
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
                f"On {receiver}, see whether np_cnp_sent rises and whether ECN is enabled for this priority. "
                "Some fabrics run without DCQCN on purpose.",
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
            details={"port": worst.port, "connections": sum(len(crowd.first_frames) for crowd in crowds)},
        )


RULES = (
    *pausing.RULES,
    Rule(
        code="ecn-congestion",
        title="congestion",
        meaning="Switches marked packets (CE or FECN), or a receiver told the sender to slow down (CNP or BECN).",
        traps="A CNP travels against the data that it is about. A tap near the sender sees CNPs and no marks. "
        "Some adapters also send a CNP on loss.",
        checks="Incast at the receiver's port; the switch's marking thresholds.",
        judge=congestion,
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

TOPIC = Topic("Congestion", RULES, PauseTracker)
