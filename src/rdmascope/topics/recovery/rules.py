"""Rules on packets that were lost, late or repeated, and on the retransmissions that followed."""

import math
from collections.abc import Collection, Iterator

from rdmascope.facts.advice import PAUSE_COUNTERS, RDMA_COUNTERS, is_ethernet, port_errors, run_on
from rdmascope.facts.cases import count_of, direction, finding_from, times, total_of
from rdmascope.facts.connection import Connection
from rdmascope.facts.coverage import is_blurred, tap_misses_packets, tap_repeats_packets
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.flows import RequestFacts
from rdmascope.facts.settings import Threshold
from rdmascope.formats.framer import Quirk
from rdmascope.identify.address import Address
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.units import counted, duration
from rdmascope.wire.transport import timeout_ns

SLOW_FACTOR = Threshold("ack-slow.factor", 10, "factor", "How many times the median an ACK must take")
SLOW_FLOOR = Threshold("ack-slow.min", 100_000, "duration", "No faster ACK is slow")
SLOW_SAMPLES = Threshold("ack-slow.samples", 16, "count", "ACKs needed for a median")

HOLE_PSNS = 8  # a capture that stalls for a moment misses this many in a row
NO_CHANCE = 8  # so many clear cases, and none against, speak for the unclear ones too

_MAYBE_A_TIMEOUT = " The capture has no time stamps, so a timeout may be the cause."


def _count(cases: list[Case], *kinds: Seen) -> int:
    return count_of(_of(cases, *kinds))


def _lacks_answers(cases: list[Case]) -> bool:
    """Then a NAK or an RNR NAK may have taken another path."""
    return any(case.stream and not case.stream.requests.answers for case in cases)


def _timeless(facts: Facts) -> bool:
    """Without times, a resend after a timeout looks like a duplicate, or like one whose NAK the capture lacks."""
    return Quirk.NO_TIMES in facts.capture.quirks


def _timer_words(silence_ns: int) -> str:
    exponent = round(math.log2(max(silence_ns, 4096) / 4096))
    return f"{duration(silence_ns)} (nearest QP timeout: {exponent}, {duration(timeout_ns(exponent))})"


def _of(cases: list[Case], *kinds: Seen) -> list[Case]:
    return [case for case in cases if case.what in kinds]


def _lost_packets(facts: Facts, cases: list[Case], others: list[Case]) -> int:
    """The fewest that the evidence shows. One NAK may stand for a burst, which the resends then fill."""
    naks = _count(cases, *LOSSES[:3])
    if facts.derived(tap_misses_packets) or _count(others, Seen.LATE_NAKED, Seen.TIMEOUT):  # those leave gaps too
        return naks or 1
    return naks + max(0, total_of(_of(others, Seen.REFILLED)) - _count(cases, Seen.LOST_BEFORE_TAP)) or 1


def _gaps_may_be_the_taps(cases: list[Case], streams: Collection[RequestFacts]) -> bool:
    """Of those that drew no NAK. A go-back fills a gap whoever made it, so only other traffic can clear the tap."""
    if any(requests.recovery and requests.recovery.longest_refill >= HOLE_PSNS for requests in streams):
        return True
    mostly_sent_once = all(requests.psns >= NO_CHANCE * requests.resent for requests in streams)
    return not mostly_sent_once and _count(cases, Seen.LOST_BEFORE_TAP) < NO_CHANCE


def _is_only_spraying(cases: list[Case], others: list[Case], streams: Collection[RequestFacts]) -> bool:
    """Among many late packets, a few look like retransmissions by chance."""
    if _count(cases, *LOSSES[:3]) or any(requests.resent for requests in streams):
        return False
    return _count(others, Seen.LATE) >= max(NO_CHANCE, count_of(cases))


def _doubt(
    facts: Facts, cases: list[Case], others: list[Case], streams: Collection[RequestFacts], style: str | None
) -> str | None:
    """Why the loss is not proved, as a sentence that may be empty; None if it is."""
    if _count(others, Seen.LATE_NAKED):
        return " Packets of this connection were also reordered, so some of these may only have been late."
    if not (naks := _count(cases, *LOSSES[:3])):
        return " A packet that only arrived late would have the same effect."
    if facts.derived(tap_misses_packets):
        return " The capture has gaps of its own, so the place and the count are uncertain."
    if facts.derived(tap_repeats_packets):
        return " The capture also has duplicates of its own, so the count is uncertain."
    before, after = _count(cases, Seen.LOST_BEFORE_TAP), _count(cases, Seen.LOST_AFTER_TAP)
    if not before and not after:
        return ""
    # A responder that keeps what comes out of order sends no second NAK for a late packet's sake.
    sure = before + (0 if style == "selective repeat" else after) - _count(others, Seen.MAYBE_LATE)
    if sure <= 0:
        return " A packet that only arrived late would look the same."
    if sure < min(naks, NO_CHANCE):
        return f" Loss is certain for {sure} of the {naks:,} NAKs; otherwise a late packet would look the same."
    if (
        style != "selective repeat"
        and _lost_packets(facts, cases, others) > naks
        and _gaps_may_be_the_taps(cases, streams)
    ):
        return f" NAKs prove {naks:,} of them; the capture itself may have missed the rest."
    return None


def _place(facts: Facts, cases: list[Case]) -> tuple[str, str]:
    """Where the packets were lost, and the advice that follows from it."""
    count, before, after = count_of(cases), _count(cases, Seen.LOST_BEFORE_TAP), _count(cases, Seen.LOST_AFTER_TAP)
    connection, near, far = cases[0].connection, cases[0].receiver.address, cases[0].sender.address
    sender, receiver = facts.host(far), facts.host(near)
    parts = [f"{number:,} {where}" for number, where in ((before, "before"), (after, "after")) if number]
    place, links = f" ({' and '.join(parts)} the capture point)" if parts else "", f"{sender} and {receiver}"
    if after == count:
        place, links = ", after the tap (intact at the capture point)", f"the capture point and {receiver}"
    elif before == count:
        place, links = ", before the tap (missing at the capture point)", f"{sender} and the capture point"
    if len({case.sender for case in cases}) > 1:
        links = f"{sender} and {receiver}, both ways"
    what = f"Check discards and CRC errors on the ports between {links}"
    if is_ethernet(connection, near):
        what += ", and that PFC covers this priority there"
    return place, port_errors(facts, connection, what, near, far)


def packet_loss(facts: Facts) -> Iterator[Finding]:
    related = facts.cases_by_connection(Seen.REFILLED, Seen.MAYBE_LATE, Seen.LATE, Seen.LATE_NAKED, Seen.TIMEOUT)
    for connection, cases in facts.cases_by_connection(*LOSSES).items():
        others, count, lost_ns = related.get(connection, []), count_of(cases), total_of(cases)
        streams = {case.sender: case.stream.requests for case in cases if case.stream}.values()
        if _is_only_spraying(cases, others, streams):
            continue
        lost, (place, advice) = _lost_packets(facts, cases, others), _place(facts, cases)
        sent = sum(max(requests.sent, requests.psns + requests.resent) for requests in streams)
        rate = min(1.0, lost / sent) if sent else None
        style = next((requests.recovery.style for requests in streams if requests.recovery), None)
        doubt, unseen = _doubt(facts, cases, others, streams, style), _count(cases, Seen.RESENT_WITHOUT_NAK)
        share = f" ({100 * rate:.2g}%)" if rate and sent >= 100 else ""
        summary = f"The network lost at least {counted(lost, 'packet')}{share} {direction(facts, cases)}{place}."
        if unseen:
            summary += f" The capture lacks the NAK for {unseen:,} of {counted(count, 'retransmission')}."
        if lost_ns:
            summary += f" Recovery{f' by {style}' if style else ''} took {duration(lost_ns)} in all."
        summary += doubt or ""
        confidence = Confidence.PROVED if doubt is None else Confidence.LIKELY
        if unseen == count and _timeless(facts):
            summary = (
                f"The sender retransmitted {times(count)} {direction(facts, cases)}, with no NAK.{_MAYBE_A_TIMEOUT}"
            )
            confidence = Confidence.CANNOT_TELL
        yield finding_from(
            "packet-loss",
            cases,
            summary,
            advice,
            confidence=confidence,
            before_tap=_count(cases, Seen.LOST_BEFORE_TAP),
            after_tap=_count(cases, Seen.LOST_AFTER_TAP),
            time_lost_ns=lost_ns,
            lost_packets=lost,
            loss_rate=rate,
            recovery=style,
        )


def timeout(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.TIMEOUT).values():
        silence_ns = cases[0].evidence.example
        # A timer sends the oldest unacknowledged packet first. If another came, the silence may be the capture's.
        recoveries = (case.stream.requests.recovery for case in cases if case.stream)
        unsure = _lacks_answers(cases) or any(recovery and recovery.went_back_short for recovery in recoveries)
        yield finding_from(
            "retransmit-timeout",
            cases,
            f"The sender timed out and retransmitted {times(count_of(cases))} {direction(facts, cases)}, first after "
            f"{_timer_words(silence_ns)}. The last packet, its ACK or a NAK was lost. "
            f"The timeouts cost {duration(total_of(cases))}.",
            port_errors(
                facts,
                cases[0].connection,
                "Capture at both ends, and `rdmascope correlate` names the lost packet. Check the path for discards",
                cases[0].receiver.address,
                cases[0].sender.address,
            ),
            confidence=Confidence.LIKELY if is_blurred(facts) or unsure else Confidence.PROVED,
            silence_ns=silence_ns,
            time_lost_ns=total_of(cases),
        )


def ack_lost(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.ACK_LOST).values():
        sender, receiver = cases[0].sender.address, cases[0].receiver.address
        what = f"Check discards from the capture point back to {facts.host(sender)}, and the priority of ACKs"
        yield finding_from(
            "ack-lost",
            cases,
            f"Packets {direction(facts, cases)} were retransmitted {times(count_of(cases))} although their ACK had "
            "passed the capture point. It was lost after that, or delayed beyond the timeout. "
            f"The timeouts cost {duration(total_of(cases))}.",
            port_errors(facts, cases[0].connection, what, sender, receiver),
            confidence=Confidence.LIKELY,
            time_lost_ns=total_of(cases),
        )


def spurious(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.SPURIOUS_TIMEOUT).values():
        silence_ns = cases[0].evidence.example
        yield finding_from(
            "retransmit-spurious",
            cases,
            f"Packets {direction(facts, cases)} were retransmitted {times(count_of(cases))} after "
            f"{_timer_words(silence_ns)}, but the originals were acknowledged too. "
            "Nothing was lost: the round trip is longer than the timeout.",
            f"Raise the QP's timeout on {facts.host(cases[0].sender.address)} (NCCL_IB_TIMEOUT, or perftest's -u), "
            "or find what delays the ACKs.",
            confidence=Confidence.LIKELY,
            silence_ns=silence_ns,
        )


def response_loss(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.RESPONSE_LOST).values():
        requester, responder = cases[0].sender, cases[0].receiver
        what = f"Check discards on the path from {facts.host(responder.address)} to {facts.host(requester.address)}"
        yield finding_from(
            "response-loss",
            cases,
            f"{facts.end(requester)} retransmitted a READ or atomic request {times(count_of(cases))}, because a "
            f"response from {facts.end(responder)} was lost or out of order."
            + (f" Recovery took {duration(total_of(cases))} in all." if total_of(cases) else ""),
            port_errors(facts, cases[0].connection, what, requester.address, responder.address),
            confidence=Confidence.LIKELY,
            time_lost_ns=total_of(cases),
        )


def duplicate(facts: Facts) -> Iterator[Finding]:
    ending = f".{_MAYBE_A_TIMEOUT}" if _timeless(facts) else " or timeout."
    for cases in facts.cases_by_connection(Seen.DUPLICATE).values():
        yield finding_from(
            "packet-duplicate",
            cases,
            f"{counted(count_of(cases), 'duplicate packet')} went {direction(facts, cases)}, with no NAK{ending}",
            "Look for a loop, a bond that floods, or a mirror that sees part of the traffic twice.",
            confidence=Confidence.CANNOT_TELL if _timeless(facts) else Confidence.LIKELY,
        )


def reordering(facts: Facts) -> Iterator[Finding]:
    blurred = is_blurred(facts)  # then a resend may fill a gap that the tap made
    for cases in facts.cases_by_connection(Seen.LATE, Seen.LATE_NAKED).values():
        naks = _count(cases, Seen.LATE_NAKED)
        lost_ns = total_of([case for case in cases if case.what == Seen.LATE_NAKED])
        late = count_of(cases) - naks or naks
        outcome = "No NAK followed, so either the receiver accepts that or only the capture is out of order."
        if one_way := _lacks_answers(cases):
            outcome = "The capture lacks the other direction, so these may be retransmissions after a loss."
        if naks:
            outcome = f"The receiver took that for loss, and sent {counted(naks, 'NAK')}."
            outcome += f" Recovery took {duration(lost_ns)} in all." if lost_ns else ""
        finding = finding_from(
            "reordering",
            cases,
            f"Packets {direction(facts, cases)} arrived out of order {times(late)}. {outcome}",
            "Check adaptive routing or packet spraying on the path against the QP's out-of-order setting.",
            severity=Severity.WARNING if naks else Severity.NOTE,
            confidence=Confidence.PROVED
            if _count(cases, Seen.LATE) and not (blurred or one_way)
            else Confidence.LIKELY,
            naks=naks,
            time_lost_ns=lost_ns,
        )
        finding.count = late
        yield finding


def uc_loss(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.UC_GAP).values():
        yield finding_from(
            "uc-loss",
            cases,
            f"{counted(total_of(cases), 'packet')} of UC traffic {direction(facts, cases)} never appeared. UC does not "
            "retransmit, so the receiver discarded each such message, unless only the capture missed them.",
            run_on(facts, cases[0].receiver.address, "See whether the receiver counted the gaps", RDMA_COUNTERS),
            confidence=Confidence.CANNOT_TELL,
            missing_psns=total_of(cases),
        )


def _slow_ack_advice(facts: Facts, connection: Connection, responder: Address) -> str:
    if is_ethernet(connection, responder):
        return run_on(facts, responder, "Look for pauses or CNPs at that time, and at the host's load", PAUSE_COUNTERS)
    return f"Look for congestion (PortXmitWait) on the path, and at the load on {facts.host(responder)}."


def ack_slow(facts: Facts) -> Iterator[Finding]:
    settings = facts.settings
    flows = facts.connections.flows
    may_be = (flows["ack_samples"] >= settings[SLOW_SAMPLES]) & (flows["slowest_ack_ns"] > settings[SLOW_FLOOR])
    for connection in facts.connections.with_flows(may_be):
        for flow in sorted(connection.flows, key=lambda flow: -flow.requests.ack_latency.most):
            latency = flow.requests.ack_latency
            if latency.count < settings[SLOW_SAMPLES] or latency.most <= settings[SLOW_FLOOR]:
                continue
            (median,) = latency.quantiles(0.5)
            bound = max(settings[SLOW_FLOOR], settings[SLOW_FACTOR] * median)
            if latency.most > bound:
                slow = max(1, sum(count for value, count in latency.counts() if value > bound))
                yield Finding(
                    code="ack-slow",
                    severity=Severity.NOTE,
                    connection=connection.id,
                    count=slow,
                    frames=[latency.most_frame],
                    summary=f"{counted(slow, 'ACK')} from {facts.host(flow.key.destination)} took over "
                    f"{duration(bound)}, the slowest {duration(latency.most)}; the median is {duration(median)}.",
                    advice=_slow_ack_advice(facts, connection, flow.key.destination),
                    details={"median_ns": median, "max_ns": latency.most},
                )
                break


RULES = (
    Rule(
        code="packet-loss",
        title="packet loss",
        meaning="The responder sent a sequence NAK, and the requester retransmitted from that PSN. If the capture "
        "has the packet intact, it was lost after the capture point (the tap); if it has a gap, before it. Each NAKed "
        "PSN counts once. `lost_packets` is a lower bound, the time lost runs until the sender has caught up, "
        "and `recovery` says whether it uses go-back-N or selective repeat.",
        traps="A sequence NAK that repeats an RNR NAK is not loss. A NAK for a packet with a bad ICRC is `icrc-bad`, "
        "and for one that came late, `reordering`. Gaps that are acknowledged with no retransmission are "
        "`capture-loss`. A packet that is held back for most of a round trip counts as lost. It is `likely` if "
        "the place or the count has a second explanation: a capture that misses or repeats packets, a long gap that a "
        "go-back filled, or a NAK that a late packet would have drawn too.",
        checks="Switch discards and CRC errors on that side of the capture point; PFC on this priority at every hop. "
        "On mlx5, `out_of_sequence` rises at the receiver and `packet_seq_err` at the sender.",
        judge=packet_loss,
        counts_resends=True,
        follows=("mtu-blackhole",),
    ),
    Rule(
        code="retransmit-timeout",
        title="retransmission timeouts",
        meaning="The requester retransmitted after a silence, with no NAK. Each costs a whole timeout: 4.096 us times "
        "a power of two, and up to four times that.",
        traps="A lost last packet, a lost ACK and a lost NAK look alike at the sender. Retransmission starts at the "
        "oldest unacknowledged PSN, which need not be the lost one. Adaptive retransmission comes before the timeout.",
        checks="A second capture at the responder. On mlx5, `local_ack_timeout_err` and `roce_adp_retrans`.",
        judge=timeout,
        counts_resends=True,
        follows=("mtu-blackhole", "roce-address-mismatch", "peer-silent", "retransmit-livelock"),
    ),
    Rule(
        code="ack-lost",
        title="lost ACKs",
        meaning="The requester retransmitted PSNs whose ACK had passed the capture point well before.",
        traps="Near the responder, a timeout shorter than the round trip looks the same.",
        checks="The return path and the priority of ACKs. On mlx5, `duplicate_request` rises at the responder.",
        judge=ack_lost,
        follows=("retransmit-livelock",),
    ),
    Rule(
        code="retransmit-spurious",
        title="spurious retransmissions",
        meaning="The sender timed out and retransmitted, but the original was acknowledged as well.",
        traps="Real loss also causes duplicate ACKs, but those come together, not one timeout apart.",
        checks="The QP's timeout against the path's length; queues or pauses that delay ACKs.",
        judge=spurious,
    ),
    Rule(
        code="response-loss",
        title="lost READ or atomic responses",
        meaning="A READ or atomic was retransmitted after a later response had come. No NAK is involved: the "
        "requester itself notices the gap. A READ may restart from inside its range.",
        traps="If the last response is the lost one, the requester times out, and that is `retransmit-timeout`.",
        checks="The path from responder to requester. On mlx5, `implied_nak_seq_err` rises at the requester.",
        judge=response_loss,
        counts_resends=True,
    ),
    Rule(
        code="packet-duplicate",
        title="duplicate packets",
        meaning="One PSN appeared again with no NAK or timeout, and the sequence went on from where it was.",
        traps="If most packets repeat, that is `capture-duplicate`. A single duplicate after a silence is a timeout.",
        checks="Forwarding loops, bonds in broadcast mode, and mirrors that cover some packets twice.",
        judge=duplicate,
    ),
    Rule(
        code="reordering",
        title="packets out of order",
        meaning="A gap was filled by packets not seen before, with no retransmission. With a NAK it is a warning.",
        traps="A capture from several queues reorders by itself. Reordering after the capture point can be told "
        "from loss only if the responder has the NAKed packet sooner than a retransmission could arrive.",
        checks="Adaptive routing and per-packet spraying, against the adapter's out-of-order placement.",
        judge=reordering,
        counts_resends=True,
    ),
    Rule(
        code="uc-loss",
        title="gaps in UC traffic",
        meaning="PSNs are missing on an unreliable connection. The receiver discards the whole message.",
        traps="With no ACKs, loss in the capture cannot be told from loss in the network.",
        checks="The receiver's counters and completions.",
        judge=uc_loss,
    ),
    Rule(
        code="ack-slow",
        title="slow ACKs",
        meaning="An ACK took far longer than that connection's median, timed from the packet that it names.",
        traps="Responders may hold ACKs back to coalesce them. Software time stamps add delays of their own.",
        checks="Pause frames or CNPs at the same time; the responder's load.",
        judge=ack_slow,
        thresholds=(SLOW_FACTOR, SLOW_FLOOR, SLOW_SAMPLES),
    ),
)
