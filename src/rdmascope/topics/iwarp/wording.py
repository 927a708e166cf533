"""The findings that iWARP shares with RoCE, in TCP's terms: it has no PSNs, NAKs, QP timeouts or ICRCs."""

from collections.abc import Callable

from rdmascope.facts.cases import count_of, direction, times, total_of
from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Finding
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.units import counted, duration
from rdmascope.wire.fabric import Fabric

_Words = tuple[str, str]  # a summary and advice
TCP_HEADERS = {"IPV4": 52, "IPV6": 72}  # with the time stamp option


def _loss(facts: Facts, cases: list[Case]) -> _Words:
    sender, receiver = facts.host(cases[0].sender.address), facts.host(cases[0].receiver.address)
    places = {
        "before the capture point": (Seen.LOST_BEFORE_TAP,),
        "after the capture point": (Seen.LOST_AFTER_TAP,),
        "at an unknown place": (Seen.LOST_SOMEWHERE, Seen.RESENT_WITHOUT_NAK),
    }
    counts = {place: count_of([case for case in cases if case.what in kinds]) for place, kinds in places.items()}
    where = ", ".join(f"{count:,} {place}" for place, count in counts.items() if count)
    before, after, _ = (count == count_of(cases) and len(cases) == 1 for count in counts.values())
    ends = f"{'the capture point' if after else sender} and {'the capture point' if before else receiver}"
    cost = f" Recovery took {duration(total_of(cases))} in all." if total_of(cases) else ""
    return (
        f"The network lost {counted(count_of(cases), 'TCP segment')} {direction(facts, cases)}: {where}.{cost}",
        f"Look at discards and FCS errors on the ports between {ends}.",
    )


def _timeout(facts: Facts, cases: list[Case]) -> _Words:
    return (
        f"TCP timed out and retransmitted {times(count_of(cases))} {direction(facts, cases)}, first after "
        f"{duration(cases[0].evidence.example)} with no ACK. The last segments or their ACK were lost. "
        f"The timeouts cost {duration(total_of(cases))}.",
        f"Capture at {facts.host(cases[0].receiver.address)} too, to see whether the segment or its ACK vanished.",
    )


def _spurious(facts: Facts, cases: list[Case]) -> _Words:
    return (
        f"TCP retransmitted {times(count_of(cases))} {direction(facts, cases)} after "
        f"{duration(cases[0].evidence.example)}, but a D-SACK shows that the first copy arrived too. Nothing was lost.",
        f"Find what held up the segments or ACKs: queues, pause frames, or {facts.host(cases[0].receiver.address)}.",
    )


def _duplicate(facts: Facts, cases: list[Case]) -> _Words:
    return f"A segment came twice {direction(facts, cases)}, {times(count_of(cases))}, but was sent only once.", ""


def _reordering(facts: Facts, cases: list[Case]) -> _Words:
    return (
        f"Segments {direction(facts, cases)} arrived out of order {times(count_of(cases))}. Nothing was lost.",
        "Look for packet spraying or a round-robin bond on the path. A capture from several queues does this too.",
    )


def _bad_crc(facts: Facts, cases: list[Case]) -> _Words:
    return (
        f"A bad MPA CRC shows in {counted(count_of(cases), 'FPDU')} {direction(facts, cases)}.",
        f"Look for what changes bytes between {facts.host(cases[0].sender.address)} and the capture point: a switch, "
        "an adapter or its memory. If the receiver sent no Terminate, only the captured copy was changed.",
    )


_FROM_CASES: dict[str, tuple[tuple[Seen, ...], Callable[[Facts, list[Case]], _Words]]] = {
    "packet-loss": (LOSSES, _loss),
    "retransmit-timeout": ((Seen.TIMEOUT,), _timeout),
    "retransmit-spurious": ((Seen.SPURIOUS_TIMEOUT,), _spurious),
    "packet-duplicate": ((Seen.DUPLICATE,), _duplicate),
    "reordering": ((Seen.LATE,), _reordering),
    "icrc-bad": ((Seen.BAD_ICRC,), _bad_crc),
}


def _stuck(facts: Facts, connection: Connection, finding: Finding) -> _Words:
    for stream in connection.streams:
        if (stuck := stream.stuck) and stuck.request and stuck.frames[0] in finding.frames:
            receiver = facts.host(stream.responder.address)
            if finding.code == "mtu-blackhole":
                mtu = stuck.request.payload + TCP_HEADERS[connection.flows[0].key.route.family.name]
                return finding.summary, f"Check that every hop allows the sender's IP MTU, about {mtu:,}, or lower it."
            return (
                f"{facts.end(stream.responder)} stopped acknowledging: {facts.end(stream.requester)} sent the segment "
                f"at sequence number {stuck.psn} {times(stuck.rewinds + 1)} in "
                f"{duration(stuck.last_ns - stuck.request.time_ns)}.",
                f"Check that {receiver} and its link are up; then routes, firewalls and the MTU on the way there.",
            )
    return finding.summary, finding.advice


def reword(facts: Facts, findings: list[Finding]) -> list[Finding]:
    """Changes the text of those that are on an iWARP connection."""
    if Fabric.IWARP not in facts.capture.fabrics:
        return findings
    cases = {code: facts.cases_by_connection(*kinds) for code, (kinds, _) in _FROM_CASES.items()}
    for finding in findings:
        connection = facts.connections.by_id(finding.connection) if finding.connection else None
        if not connection or connection.fabric != Fabric.IWARP:
            continue
        if own := cases.get(finding.code, {}).get(connection):
            finding.summary, advice = _FROM_CASES[finding.code][1](facts, own)
            finding.advice = advice or finding.advice
        elif finding.code in ("peer-silent", "mtu-blackhole"):
            finding.summary, finding.advice = _stuck(facts, connection, finding)
    return findings
