"""Why the main traffic of a capture ran at the rate that it did, in words."""

from typing import NamedTuple

import numpy as np

from rdmascope import units
from rdmascope.facts.facts import Facts
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.time_spent import FEWEST_PACKETS, PARTS, TimeSpent
from rdmascope.facts.timing import accounts, time_spent
from rdmascope.tally.seen import Seen

NEARBY_ACK_NS = 2_000  # an ACK this quick comes from beside the capture point
MOSTLY = 0.5


class Slowness(NamedTuple):
    connection: int
    source: str
    destination: str
    limited_by: str
    share: float  # of that direction's time
    summary: str
    advice: str  # empty if there is nothing to change, or no one limit prevails


def slowness(facts: Facts) -> Slowness | None:
    """Of the limit that holds back the most payload, and the busiest direction that it holds back."""
    flows, (spent, rows) = facts.connections.flows, facts.derived(accounts)
    parts = np.stack([spent[part] for part in PARTS])
    payload = (flows["payload_bytes"] + flows["response_bytes"])[rows]
    judged = (spent["data_packets"] >= FEWEST_PACKETS) & parts.any(axis=0) & (flows["connection"][rows] > 0)
    if not (payload := payload * judged).any():
        return None
    limits = parts.argmax(axis=0)
    alike = (limits == np.bincount(limits, payload).argmax()) & (payload > 0)
    row = int(rows[np.argmax(payload * alike)])
    flow = facts.connections.flow(row)
    own = time_spent(facts, flow)
    part = own.limited_by or "unknown"
    share = own.parts[part] / own.total_ns

    together = alike & (flows["route"][rows] == flows["route"][row])
    first_ns, last_ns = flows["first_ns"][rows[together]].min(), flows["last_ns"][rows[together]].max()
    span_ns = own.total_ns if together.sum() == 1 else max(int(last_ns - first_ns), own.total_ns)
    sender, receiver = facts.host(flow.key.source), facts.host(flow.key.destination)
    summary = f"{sender} sent to {receiver} at {units.speed(int(payload[together].sum()) * 8e9 / span_ns)}"
    if together.sum() > 1:
        summary += f" over {together.sum():,} connections"
    if own.link_bps:
        summary += f" on a {own.link_bps / 1e9:g}G link"
    reason, advice = _reason(facts, part, flow, own)
    summary += f". For {share:.0%} of the time {reason}."
    if others := int(alike.sum() - together.sum()):
        summary += f" {units.counted(others, 'more direction has', 'more directions have')} the same limit."
    source, destination = str(flow.key.source), str(flow.key.destination)
    return Slowness(flow.connection, source, destination, part, round(share, 3), summary, advice * (share >= MOSTLY))


def _reason(facts: Facts, part: str, flow: FlowFacts, own: TimeSpent) -> tuple[str, str]:
    sender, receiver = facts.host(flow.key.source), facts.host(flow.key.destination)
    peer = facts.connections.by_id(flow.connection).peer_of(flow)
    read = flow.response_bytes > flow.requests.payload_bytes
    match part:
        case "link":
            return "its port was sending at full speed", ""
        case "sender":
            acks = flow.requests.ack_latency
            advice = f"Look at the application on {sender}. If it waits for other hosts, run rdmascope job on all."
            if acks.count and acks.quantiles(0.5)[0] <= NEARBY_ACK_NS:
                advice = f"Capture at {sender} to be sure: next to the receiver, a long round trip looks the same."
            return "it was idle, with no work posted", advice
        case "receiver" if peer and peer.rnr_naks:
            return f"it waited after RNR NAKs from {receiver}", f"Post receives earlier on {receiver}, or more of them."
        case "receiver":
            signal = "a READ request" if read else "a request, credit or clear-to-send"
            return f"it waited for {signal} from {receiver}", f"Look at the application on {receiver}."
        case "window" if read:
            return (
                f"{receiver} waited for one READ to finish before it asked for more",
                "Keep more READs in flight (max_rd_atomic; perftest's -o), or make them larger.",
            )
        case "window":
            sizes = flow.requests.sizes
            messages = f", with messages of {units.size(sizes.quantiles(0.5)[0])}" if sizes.count else ""
            return (
                f"it waited for an ACK before it sent more{messages}",
                "Keep more messages in flight (perftest's -t), make them larger, or use more QPs.",
            )
        case "congestion":
            return _congestion(receiver, flow, peer, own)
        case "pause":
            return "pause frames stopped its port", "Follow the pauses downstream to the port that receives none."
        case "recovery":
            return "it waited for a timeout or retransmitted", ""
    return "this capture cannot tell what held it back", _blindness(facts, own)


def _congestion(receiver: str, flow: FlowFacts, peer: FlowFacts | None, own: TimeSpent) -> tuple[str, str]:
    if own.throttled_ns >= MOSTLY * own.congestion:
        on_loss = peer and Seen.CE not in flow.events and 0 < _cnps(peer) <= peer.naks
        return f"congestion control slowed it{', after CNPs that came with NAKs' if on_loss else ''}", ""
    if own.crowded_ns >= MOSTLY * own.congestion:
        return f"other senders filled the port of {receiver}", ""
    return (
        "its messages were spread out, with no CNP or pause frame in the capture",
        "Look for a slower or shared link, pauses that the capture lacks, a rate limit or a slow PCIe slot.",
    )


def _cnps(flow: FlowFacts) -> int:
    return flow.events[Seen.CNP].count if Seen.CNP in flow.events else 0


def _blindness(facts: Facts, own: TimeSpent) -> str:
    if own.link_bps or facts.cases(Seen.MISSED, Seen.PROBABLY_MISSED):
        return "Capture at the sender, in both directions and without drops."
    return "Its packets show no standard link speed. Give it with --link-speed."
