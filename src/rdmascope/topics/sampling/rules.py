"""Rules on sFlow. Each rests on packets that were seen, never on those that were not."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rdmascope import units
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.priority import Priority
from rdmascope.facts.sampling import POINT, SamplingFacts, Sighted, grouped
from rdmascope.topics.sampling.places import Place, frames_at, not_captured, places
from rdmascope.units import counted
from rdmascope.wire.sflow import drop_words, means_loss
from rdmascope.wire.transport import NAK_NAMES

NAMED = 3  # places that a summary spells out
REASON_BITS = 0xFFFFFFFF
ERROR_PERCENT = 196  # over the root of the samples: an estimate's error, at 95% confidence

_NOUNS: dict[int, str] = {Sighted.NAK: "NAK", Sighted.RNR_NAK: "RNR NAK", Sighted.CNP: "CNP", Sighted.CE: "CE mark"}
_DROP_ADVICE = {
    **dict.fromkeys(
        (259, 260, 287),
        "A lossless priority drops nothing. Check that the switch maps RDMA's DSCP to a priority with PFC and ECN; "
        "`rdmascope explain switch-discards` has the commands.",
    ),
    **dict.fromkeys((4, 262), "Give every port on the path an MTU above the RDMA MTU: 4,200 bytes for 4,096."),
    **dict.fromkeys((13, 258, 365, 366, 367), "A rule drops them: let UDP port 4791 through that ACL or filter."),
    **dict.fromkeys((264, 265, 301), "Add the hosts' VLAN to that port."),
}


def _listed(phrases: list[str]) -> str:
    return "; ".join(phrases[:NAMED]) + ("; and others" if len(phrases) > NAMED else "")


def _priority_words(packed: int) -> str:
    priority = Priority.unpack(packed)
    parts = (("DSCP", priority.dscp), ("PCP", priority.pcp), ("SL", priority.sl))
    return " ".join(f"{name} {value}" for name, value in parts if value is not None) or "no priority"


def _scope(sampling: SamplingFacts) -> str:
    datagrams, count = counted(sampling.datagrams, "sFlow datagram"), sampling.rdma_samples
    if sampling.beside_rdma:
        return (
            f"The capture also holds {datagrams}. Their drop reports were read; their {counted(count, 'RDMA sample')} "
            "are in no connection or total."
        )
    if not count:
        return f"The capture holds {datagrams}, and no RoCE or InfiniBand packet was sampled."
    traffic = sampling.rows[sampling.of(Sighted.TRAFFIC)]
    agents, ports = (len(grouped(traffic, names)[0]) for names in (POINT[:-1], POINT))
    return (
        f"These are sFlow samples: {counted(count, 'RDMA packet')}, 1 in {sampling.rdma_estimated / count:,.0f}, from "
        f"{counted(ports, 'port')} of {counted(agents, 'switch', 'switches')}. Rates are estimates, within "
        f"{ERROR_PERCENT / count**0.5:.0f}% for the whole. Samples cannot show retransmissions, timeouts, latency or "
        "pauses, and miss most NAKs."
    )


def _port_details(traffic: list[Place]) -> list[dict[str, Any]]:
    return [
        place.to_dict()
        | {name: value for name, value in Priority.unpack(place.detail)._asdict().items() if name != "tagged"}
        | {"estimated_packets": place.estimated, "estimated_bytes": place.estimated_bytes}
        for place in traffic
    ]


def sampled(facts: Facts) -> Iterator[Finding]:
    if not (sampling := facts.sampling):
        return
    sentences, traffic = [_scope(sampling)], places(sampling.rows[sampling.of(Sighted.TRAFFIC)])
    if sampling.stands_alone and traffic:
        loads = [f"{p.where(facts)}, {units.size(p.estimated_bytes)} on {_priority_words(p.detail)}" for p in traffic]
        sentences.append(f"Estimated payload: {_listed(loads)}.")
    lost = int(sampling.rows["lost"].sum())
    for count, noun, fate in (
        (sampling.damaged.count, "datagram", "skipped as damaged or not of version 5"),
        (sampling.cut.count, "datagram", "cut short by the snap length or by IP fragmentation"),
        (lost, "sample", "lost before the capture, which makes estimates low"),
        (sampling.unread, "RDMA sample", "too short to read, or of an unknown opcode"),
    ):
        if count:
            sentences.append(f"{counted(count, noun)} {'was' if count == 1 else 'were'} {fate}.")
    unusable = sampling.damaged.count + sampling.cut.count
    mostly_unread = 2 * unusable > sampling.datagrams or 2 * sampling.unread > sampling.rdma_samples
    advice = (
        "To find the cause of a fault, capture every packet at one of its hosts: rdmascope capture -i mlx5_0 -w FILE"
    )
    if sampling.beside_rdma:
        advice = "To analyse the samples alone, save them: rdmascope dump FILE -Y 'udp.dstport == 6343' -w sflow.pcap"
    elif mostly_unread:
        advice = "Set the agent to version 5 and 128-byte headers, and capture its datagrams with no snap length."
    yield Finding(
        code="capture-sampled",
        severity=Severity.WARNING if mostly_unread and not sampling.beside_rdma else Severity.NOTE,
        count=sampling.datagrams,
        frames=[*sampling.damaged.frames, *sampling.cut.frames] or frames_at(sampling, sampling.of(Sighted.SOURCE)[:1]),
        summary=" ".join(sentences),
        advice=advice,
        details={
            "datagrams": sampling.datagrams,
            "damaged_datagrams": sampling.damaged.count,
            "cut_datagrams": sampling.cut.count,
            "rdma_samples": sampling.rdma_samples,
            "lost_samples": lost,
            "repeated_samples": sampling.copies,
            "sampling_rate": round(sampling.rdma_estimated / sampling.rdma_samples) if sampling.rdma_samples else None,
            "ports": _port_details(traffic),
        },
    )


def _drop_phrase(facts: Facts, place: Place) -> str:
    output = f" towards ifIndex {place.detail >> 32}" if place.detail >> 32 not in (0, place.point.port) else ""
    reason = drop_words(place.detail & REASON_BITS)
    return f"{place.samples:,} at {place.where(facts)}{output} ({reason}), {place.between(facts)}"


def discards(facts: Facts) -> Iterator[Finding]:
    if not (sampling := facts.sampling) or not len(every := sampling.of(Sighted.DISCARD)):
        return
    reasons = sampling.rows["detail"][every] & REASON_BITS
    real = every[np.isin(reasons, list(filter(means_loss, np.unique(reasons).tolist())))]
    chosen = real if len(real) else every
    found, count = places(sampling.rows[chosen]), int(sampling.rows["count"][chosen].sum())
    others = sampling.count(Sighted.DISCARD) - count
    cases = _listed([_drop_phrase(facts, place) for place in found])
    if len(real):
        summary = f"A switch dropped at least {counted(count, 'RDMA packet')}: {cases}."
        summary += f" {others:,} more were reported for reasons that prove no loss." if others else ""
        advice = _DROP_ADVICE.get(found[0].detail & REASON_BITS, "Look up that reason in the switch's drop counters.")
    else:
        summary = (
            f"A switch reported {counted(count, 'discarded RDMA packet')}, for reasons that prove no loss: {cases}."
        )
        advice = "If the job is slow, compare with the sender's counters: rdma statistic show"
    yield Finding(
        code="switch-discards",
        severity=Severity.WARNING if len(real) else Severity.NOTE,
        confidence=Confidence.PROVED if len(real) else Confidence.CANNOT_TELL,
        count=count,
        frames=frames_at(sampling, chosen),
        summary=summary,
        advice=advice,
        culprit=found[0].point.agent if len(real) else None,
        victims=[host for place in found[:NAMED] for host in place.route[1:3]] if len(real) else (),
        details={
            "discards": [
                place.to_dict()
                | {
                    "output_port": place.detail >> 32 or None,
                    "reason": drop_words(place.detail & REASON_BITS),
                    "reason_code": place.detail & REASON_BITS,
                    "loss": means_loss(place.detail & REASON_BITS),
                }
                for place in places(sampling.rows[every])
            ]
        },
    )


def _kind(place: Place, count: int = 1) -> str:
    noun = _NOUNS[place.what] + "s" * (count != 1)
    return f"{noun} ({NAK_NAMES.get(place.detail, f'code {place.detail}')})" if place.what == Sighted.NAK else noun


def _sampled_phrase(facts: Facts, place: Place) -> str:
    scaled = f" (about {place.estimated:,} in all)" if place.samples > 1 and place.estimated > place.samples else ""
    dscp = f" on DSCP {place.detail}" if place.what == Sighted.CE else ""
    return (
        f"{place.samples:,} {_kind(place, place.samples)}{dscp} {place.between(facts)}, at {place.where(facts)}{scaled}"
    )


def _sampled_details(found: list[Place]) -> dict[str, Any]:
    return {"ports": [place.to_dict() | {"kind": _kind(place), "estimated": place.estimated} for place in found]}


def naks(facts: Facts) -> Iterator[Finding]:
    if not (sampling := facts.sampling):
        return
    chosen = not_captured(facts, sampling, np.append(sampling.of(Sighted.NAK), sampling.of(Sighted.RNR_NAK)))
    if not len(chosen):
        return
    rows = sampling.rows[chosen]
    fatal = rows["detail"] > 0
    found = places(rows[fatal]) + places(rows[~fatal])
    worst, count = found[0], int(rows["count"].sum())
    responder, requester = facts.host(worst.route.source), facts.host(worst.route.destination)
    if fatal.any():
        meaning = f"{responder} refused a request from {requester}, which ends that connection."
        advice = f"Look for the failed work completion in the application's log on {requester}."
    elif worst.what == Sighted.NAK:
        meaning = f"Packets from {requester} to {responder} were lost or reordered."
        advice = f"Check the drop and error counters along that path. On {responder}, run: rdma statistic show"
    else:
        meaning = f"{responder} had no receive buffer posted, so {requester} had to wait."
        advice = f"Post receives earlier on {responder}, or deepen its receive queue."
    yield Finding(
        code="sampled-naks",
        severity=Severity.ERROR if fatal.any() else Severity.WARNING,
        count=count,
        frames=frames_at(sampling, chosen[fatal] if fatal.any() else chosen),
        summary=f"{meaning} The samples hold {_listed([_sampled_phrase(facts, place) for place in found])}.",
        advice=advice,
        culprit=worst.route.source if worst.what == Sighted.RNR_NAK else None,
        victims=worst.route[1:3],
        details=_sampled_details(found),
    )


def congestion(facts: Facts) -> Iterator[Finding]:
    if not (sampling := facts.sampling):
        return
    chosen = not_captured(facts, sampling, np.append(sampling.of(Sighted.CE), sampling.of(Sighted.CNP)))
    if not len(chosen):
        return
    rows = sampling.rows[chosen]
    found, marks = places(rows), int(rows["count"][rows["what"] == Sighted.CE].sum())
    receiver = found[0].route.destination if found[0].what == Sighted.CE else found[0].route.source
    share = f" {marks / sampling.rdma_samples:.1%} of the RDMA samples are marked." if marks else ""
    yield Finding(
        code="sampled-congestion",
        severity=Severity.WARNING,
        count=int(rows["count"].sum()),
        frames=frames_at(sampling, chosen),
        summary=f"Traffic to {facts.host(receiver)} is congested. The samples hold "
        f"{_listed([_sampled_phrase(facts, place) for place in found])}.{share}",
        advice="Look for several senders to that host (incast), and at the ECN thresholds on the way to it.",
        victims=found[0].route[1:3],
        details={"marks": marks, "cnps": int(rows["count"].sum()) - marks, **_sampled_details(found)},
    )


RULES = (
    Rule(
        code="capture-sampled",
        title="only sFlow samples",
        meaning="The capture holds sFlow datagrams. A connection is one sampled direction; its packets and bytes are "
        "those sampled, and its estimated bytes and rate are scaled. It is a warning if most cannot be read.",
        traps="Nothing follows from the gaps between samples, so a clean report does not show that the fabric is "
        "healthy. Switches do not sample pause frames.",
        checks="The sampling rate, the header size (128 bytes or more), and a full capture at a host that is in doubt.",
        judge=sampled,
    ),
    Rule(
        code="switch-discards",
        title="packets dropped by a switch",
        meaning="An sFlow agent reported RDMA packets that it dropped, each with a port and a reason. It is a warning "
        "only for reasons that mean loss.",
        traps="Agents limit the rate of these reports, so the count is a minimum. A drop with no reason, or of a "
        "flooded copy, is only a note: Linux reports every packet that Soft-RoCE receives in that way.",
        checks="The port's name: `snmpget -v2c -c COMMUNITY SWITCH IF-MIB::ifName.INDEX`. For buffer drops, the hosts' "
        "trust mode and PFC (`mlnx_qos -i DEVICE`), and the same settings on the switch.",
        judge=discards,
    ),
    Rule(
        code="sampled-naks",
        title="NAKs among the samples",
        meaning="A sampled packet is a NAK or an RNR NAK. A sequence error means loss or reordering on the way to its "
        "sender. Any other NAK ends the connection, and is an error.",
        traps="The port is where the NAK was sampled, not where the packet was lost. Most NAKs are never sampled.",
        checks="`rdma statistic show` on both hosts, and the drop counters of the switches between them.",
        judge=naks,
    ),
    Rule(
        code="sampled-congestion",
        title="congestion among the samples",
        meaning="Sampled packets have the CE mark, or are CNPs.",
        traps="A switch samples before it marks, so the congested queue lies before the port that is named. Marks "
        "without CNPs prove nothing, as the CNPs may not have been sampled.",
        checks="How many hosts send to the receiver at once, and the ECN thresholds of the ports that lead to it.",
        judge=congestion,
    ),
)
