"""Several senders that overload one receiver."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rdmascope.facts.advice import PAUSE_COUNTERS
from rdmascope.facts.cases import count_of, first_ns_of, frames_of, total_of
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.facts.time_spent import PARTS
from rdmascope.facts.timing import accounts
from rdmascope.identify.address import Address
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.units import counted, duration

SENDERS = Threshold("incast.senders", 3, "count", "How many hosts must be held back at one receiver's port")
SHARE = Threshold("incast.share", 0.1, "share", "For how much of its time each must find that port full")
SHORTEST_NS = 20_000  # a chance meeting of a few messages is over by then
ONE_SIDED = 3  # a host that receives less than this many times what it sends takes part in an exchange


def crowds(facts: Facts) -> dict[Address, dict[Address, list[int]]]:
    """By receiver and sender, the places in `accounts` of the flows that met at the receiver's port."""
    flows, (spent, rows) = facts.connections.flows, facts.derived(accounts)
    active_ns = sum(spent[part] for part in PARTS) - spent["sender"] - spent["receiver"]
    held = spent["crowded_ns"] >= np.maximum(facts.settings[SHARE] * active_ns, SHORTEST_NS)
    found: dict[Address, dict[Address, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place in np.flatnonzero(held & (flows["connection"][rows] > 0)).tolist():
        route = facts.connections.route(int(flows["route"][rows[place]]))
        found[route.destination][route.source].append(place)
    many = {receiver: senders for receiver, senders in found.items() if len(senders) >= facts.settings[SENDERS]}
    if not many:
        return {}
    numbers, which = np.unique(flows["route"], return_inverse=True)
    balance: dict[Address, float] = defaultdict(float)
    payloads = np.bincount(which, flows["payload_bytes"] + flows["response_bytes"])
    for number, payload in zip(numbers.tolist(), payloads.tolist(), strict=True):
        route = facts.connections.route(number)
        balance[route.destination] += payload
        balance[route.source] -= ONE_SIDED * payload
    return {receiver: senders for receiver, senders in many.items() if balance[receiver] > 0}


def incast(facts: Facts) -> Iterator[Finding]:
    flows, (spent, rows) = facts.connections.flows, facts.derived(accounts)
    for address, senders in facts.derived(crowds).items():
        places = [place for some in senders.values() for place in some]
        met = flows[rows[places]]
        start_ns, end_ns = met["first_ns"].min(), met["last_ns"].max()
        marks, losses, damage = (
            [
                case
                for case in facts.cases(*kinds)
                if case.receiver.address == address
                and case.evidence.first_ns <= end_ns
                and case.evidence.last_ns >= start_ns
            ]
            for kinds in ((Seen.CE,), (*LOSSES, Seen.TIMEOUT), (Seen.BAD_ICRC, Seen.DAMAGE_NAKED))
        )
        # An overflowing queue drops the packets of many senders, and corrupts none.
        if damage or len({case.sender.address for case in losses}) < 2:
            losses = []
        receiver, cases, lost_ns = facts.host(address), [*marks, *losses], int(spent["congestion"][places].max())
        effects = [f"switches marked {counted(count_of(marks), 'packet')}"] if marks else []
        if losses:
            effects.append(f"packets were lost {count_of(losses):,} times, which cost {duration(total_of(losses))}")
        summary = (
            f"{len(senders):,} hosts sent to {receiver} at once and filled its port. "
            f"Each was held back for up to {duration(lost_ns)}{''.join(f'; {effect}' for effect in effects)}."
        )
        if losses and not marks:
            summary += " No packet has an ECN mark, so a bad link near the receiver could also cause the loss."
        paused = bool(spent["pause"][places].any())
        explained = ["ecn-congestion", *["pfc-pause"] * paused]
        if losses:
            explained += ["packet-loss", "retransmit-timeout", "ecn-not-capable"]
        ids = {case.connection.id for case in cases if case.connection} | set(met["connection"].tolist())
        yield Finding(
            code="incast",
            severity=Severity.WARNING if losses or paused or len(marks) > 1 else Severity.NOTE,
            confidence=Confidence.LIKELY if losses and not marks else Confidence.PROVED,
            count=len(senders),
            frames=frames_of(cases) or met["first_frame"].tolist(),
            summary=summary,
            advice=f"Stagger the senders, or give {receiver} a faster link. "
            + ("Turn on PFC and ECN for this priority at its switch port. " if losses else "")
            + (
                f"Its counters: perfquery {address}"
                if address.is_lid
                else f"To see whether it sends pauses itself, run there: {PAUSE_COUNTERS}"
            ),
            details={
                "connections": sorted(ids),
                "marks": count_of(marks),
                "losses": count_of(losses),
                "time_lost_ns": lost_ns,
            },
            time_ns=first_ns_of(cases) if cases else int(start_ns),
            culprit=address,
            victims=[*senders, *(case.sender.address for case in cases)],
            explains=explained,
        )


RULE = Rule(
    code="incast",
    title="incast",
    meaning="Several hosts sent to one receiver at once, and together filled its port. It is a warning if packets "
    "were marked, paused or lost, and else a note. Those findings then follow from it.",
    traps="It takes a capture at the receiver or on a mirror, with the link's speed given or visible. A host that "
    "sends about as much as it receives, as in an all-to-all, is not reported. The full link may be one just before "
    "the receiver's own.",
    checks="Whether the senders can be staggered; the receiver's link speed; ECN and PFC at its switch port.",
    judge=incast,
    thresholds=(SENDERS, SHARE),
)
