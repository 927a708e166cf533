"""How much of the traffic the capture holds, as the PSNs show."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rdmascope.facts.connection import Connection, RequestStream
from rdmascope.facts.facts import Facts
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.recovery import Recovery
from rdmascope.tally.evidence import NOTHING
from rdmascope.tally.seen import Seen
from rdmascope.wire.fabric import Fabric


class Missed(NamedTuple):
    """Packets of one stream that the network delivered and the capture lacks."""

    requests: int
    responses: int  # to READs


def missed_of(stream: RequestStream) -> Missed:
    requests, events = stream.requests, stream.requests.events
    psns = events.get(Seen.MISSED, NOTHING).total + events.get(Seen.PROBABLY_MISSED, NOTHING).total
    if stream.forward and stream.forward.fabric == Fabric.IWARP:  # TCP numbers responses along with requests
        return Missed(psns, 0)
    if psns and stream.backward and stream.backward.response_bytes > 16 * requests.payload_bytes:
        # The gap of a READ that was missed has the PSNs of all its responses, whether those were captured or not.
        return Missed(0, max(0, requests.psns - stream.backward.responses))
    responses = events.get(Seen.MISSED_RESPONSES, NOTHING).total
    return Missed(psns - responses, responses)


def _recoveries(facts: Facts) -> Iterator[Recovery]:
    return filter(None, (stream.requests.recovery for _, stream in facts.troubled_streams))


def tap_misses_packets(facts: Facts) -> bool:
    """On any connection: a mirror that drops does not choose."""
    missed = facts.cases(Seen.MISSED, Seen.PROBABLY_MISSED) or facts.capture.dropped
    return bool(missed) or any(recovery.tap_missed for recovery in _recoveries(facts))


def tap_repeats_packets(facts: Facts) -> bool:
    return bool(facts.cases(Seen.COPY, Seen.DUPLICATE)) or any(recovery.echoed for recovery in _recoveries(facts))


def is_blurred(facts: Facts) -> bool:
    """Whether a gap or a repeat may be the tap's doing."""
    return facts.derived(tap_misses_packets) or facts.derived(tap_repeats_packets)


def coverage(facts: Facts) -> float | None:
    """None if no flow's PSNs were followed."""
    if facts.samples:
        return facts.samples.coverage
    flows = facts.connections.flows
    if not (psns := int(np.maximum(flows["psns"], flows["sent"] - flows["resent"])[flows["psns"] > 0].sum())):
        return None
    blurred = facts.cases_by_connection(Seen.MISSED, Seen.PROBABLY_MISSED)
    missed = sum(sum(missed_of(stream)) for connection in blurred if connection for stream in connection.streams)
    return round(max(0.0, 1 - missed / psns), 6)


def estimated_bytes(connection: Connection, flow: FlowFacts) -> int:
    """Its payload, with the average for each packet that the capture missed."""
    peer, estimate = connection.peer_of(flow), flow.payload_bytes
    if not (flow.requests.events or (peer and peer.requests.events)):
        return estimate
    for stream in connection.streams:
        if stream.forward is flow and flow.requests.sent:
            captured = max(1, flow.requests.sent - flow.requests.resent)
            carried = flow.payload_bytes if flow.fabric == Fabric.IWARP else flow.requests.payload_bytes
            estimate += missed_of(stream).requests * carried // captured
        if stream.backward is flow and flow.responses:
            estimate += missed_of(stream).responses * (flow.response_mtu or flow.response_bytes // flow.responses)
    return estimate
