"""Rules on packets that were lost, late or repeated, and on the resends that followed."""

import math
from collections.abc import Iterator

from rdmascope.facts.cases import count_of, direction, finding_from, times, total_of
from rdmascope.facts.facts import Case, Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.facts.topic import Topic
from rdmascope.formats.framer import Quirk
from rdmascope.tally.seen import LOSSES, Seen
from rdmascope.units import counted, duration
from rdmascope.wire.transport import timeout_ns

SLOW_FACTOR = Threshold("ack-slow.factor", 10, "factor", "How many times the median an ACK must take")
SLOW_FLOOR = Threshold("ack-slow.min", 100_000, "duration", "No faster ACK is slow")
SLOW_SAMPLES = Threshold("ack-slow.samples", 16, "count", "ACKs needed for a median")

_MAYBE_A_TIMEOUT = " The capture lacks times, so a timeout may be the cause."


def _count(cases: list[Case], *kinds: Seen) -> int:
    return count_of(_of(cases, *kinds))


def _timeless(facts: Facts) -> bool:
    """Without times, a resend after a timeout looks like a duplicate, or like one whose NAK the capture lacks."""
    return Quirk.NO_TIMES in facts.capture.quirks


def _timer_words(silence_ns: int) -> str:
    exponent = round(math.log2(max(silence_ns, 4096) / 4096))
    return f"{duration(silence_ns)} (nearest QP timeout: {exponent}, {duration(timeout_ns(exponent))})"


def _of(cases: list[Case], *kinds: Seen) -> list[Case]:
    return [case for case in cases if case.what in kinds]


def _tap_misses_packets(facts: Facts) -> bool:
    """On any connection: a mirror that drops does not choose."""
    recoveries = (stream.requests.recovery for _, stream in facts.troubled_streams)
    missed = facts.cases(Seen.MISSED, Seen.PROBABLY_MISSED) or facts.capture.dropped
    return bool(missed) or any(recovery and recovery.tap_missed for recovery in recoveries)


def _is_blurred(facts: Facts) -> bool:
    return facts.derived(_tap_misses_packets) or bool(facts.cases(Seen.COPY))


def _lost_packets(facts: Facts, cases: list[Case], others: list[Case]) -> int:
    """The fewest that the evidence proves. One NAK may stand for a burst, which the resends then fill."""
    if facts.derived(_tap_misses_packets):
        return _count(cases, *LOSSES[:3]) or 1
    before = max(_count(cases, Seen.LOST_BEFORE_TAP), total_of(_of(others, Seen.REFILLED)))
    if _count(others, Seen.LATE_NAKED, Seen.TIMEOUT):  # those leave gaps to fill too
        before = _count(cases, Seen.LOST_BEFORE_TAP)
    return before + _count(cases, Seen.LOST_AFTER_TAP, Seen.LOST_SOMEWHERE) or 1


def _doubt(facts: Facts, cases: list[Case], others: list[Case]) -> str | None:
    """Why the loss is not proved, as a sentence that may be empty; None if it is."""
    before, after = _count(cases, Seen.LOST_BEFORE_TAP), _count(cases, Seen.LOST_AFTER_TAP)
    if _count(others, Seen.LATE_NAKED):
        return " Packets of this connection were also reordered, so some of these may only have been late."
    if facts.derived(_tap_misses_packets):
        return " The capture has gaps of its own, so the place and the count are unsure."
    if facts.cases(Seen.COPY):
        return " The capture also repeats packets, so the count is unsure."
    if after and not before and after <= _count(others, Seen.MAYBE_LATE):
        return " A packet that only arrived late would look the same."
    return None if before or after else ""


def _place(facts: Facts, cases: list[Case]) -> tuple[str, str]:
    """Where the packets were lost, and the links to look at."""
    count, before, after = count_of(cases), _count(cases, Seen.LOST_BEFORE_TAP), _count(cases, Seen.LOST_AFTER_TAP)
    sender, receiver = facts.host(cases[0].sender.address), facts.host(cases[0].receiver.address)
    both_ways = len({case.sender for case in cases}) > 1
    whole_path = f"between {sender} and {receiver}{', both ways' * both_ways}"
    if after == count:
        return ", after the tap (it saw them intact)", whole_path if both_ways else f"between the tap and {receiver}"
    if before == count:
        return ", before the tap (it never saw them)", whole_path if both_ways else f"between {sender} and the tap"
    parts = [f"{number:,} {where} the tap" for number, where in ((before, "before"), (after, "after")) if number]
    return f" ({', '.join(parts)})" if parts else "", whole_path


def packet_loss(facts: Facts) -> Iterator[Finding]:
    related = facts.cases_by_connection(Seen.REFILLED, Seen.MAYBE_LATE, Seen.LATE_NAKED, Seen.TIMEOUT)
    for connection, cases in facts.cases_by_connection(*LOSSES).items():
        others, count, lost_ns = related.get(connection, []), count_of(cases), total_of(cases)
        streams = {case.sender: case.stream.requests for case in cases if case.stream}.values()
        lost, (place, links) = _lost_packets(facts, cases, others), _place(facts, cases)
        sent = sum(max(requests.sent, requests.psns + requests.resent) for requests in streams)
        rate = min(1.0, lost / sent) if sent else None
        style = next((requests.recovery.style for requests in streams if requests.recovery), None)
        doubt, unseen = _doubt(facts, cases, others), _count(cases, Seen.RESENT_WITHOUT_NAK)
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
            f"Look at discards and FCS errors on the ports {links}, and whether PFC covers this priority there.",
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
        silence_ns, receiver = cases[0].evidence.example, facts.host(cases[0].receiver.address)
        yield finding_from(
            "retransmit-timeout",
            cases,
            f"The sender timed out and retransmitted {times(count_of(cases))} {direction(facts, cases)}, first after "
            f"{_timer_words(silence_ns)}. The last packet, its answer or a NAK was lost. "
            f"The waits add up to {duration(total_of(cases))}.",
            f"Capture at {receiver} too, and run rdmascope correlate on both files to see which packet vanished.",
            confidence=Confidence.LIKELY if facts.derived(_is_blurred) else Confidence.PROVED,
            silence_ns=silence_ns,
            time_lost_ns=total_of(cases),
        )


def ack_lost(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.ACK_LOST).values():
        sender = facts.host(cases[0].sender.address)
        yield finding_from(
            "ack-lost",
            cases,
            f"Packets {direction(facts, cases)} were resent {times(count_of(cases))} although their answer had passed "
            f"the tap, so it was lost on its way on, or held up for longer than the timer. "
            f"The waits add up to {duration(total_of(cases))}.",
            f"Look at discards on the return path, from the tap to {sender}, and at the priority that ACKs travel in.",
            confidence=Confidence.LIKELY,
            time_lost_ns=total_of(cases),
        )


def spurious(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.SPURIOUS_TIMEOUT).values():
        silence_ns = cases[0].evidence.example
        yield finding_from(
            "retransmit-spurious",
            cases,
            f"Packets {direction(facts, cases)} were resent {times(count_of(cases))} after {_timer_words(silence_ns)}, "
            "but the first copies were acknowledged too. Nothing was lost: the round trip is longer than the timer.",
            "Raise the QP's timeout (NCCL_IB_TIMEOUT, or perftest's -u), or find what delays the ACKs.",
            confidence=Confidence.LIKELY,
            silence_ns=silence_ns,
        )


def response_loss(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.RESPONSE_LOST).values():
        requester, responder = cases[0].sender, cases[0].receiver
        yield finding_from(
            "response-loss",
            cases,
            f"{facts.end(requester)} asked again for a READ or atomic {times(count_of(cases))}, after later responses "
            f"had come: a response from {facts.end(responder)} was lost, or overtaken.",
            f"Look at discards on the path from {facts.host(responder.address)} to {facts.host(requester.address)}.",
            confidence=Confidence.LIKELY,
            time_lost_ns=total_of(cases),
        )


def duplicate(facts: Facts) -> Iterator[Finding]:
    ending = f".{_MAYBE_A_TIMEOUT}" if _timeless(facts) else " or timeout."
    for cases in facts.cases_by_connection(Seen.DUPLICATE).values():
        yield finding_from(
            "packet-duplicate",
            cases,
            f"A lone packet came twice {direction(facts, cases)}, {times(count_of(cases))}, with no NAK{ending}",
            "Look for a loop, a bond that floods, or a mirror that sees part of the traffic twice.",
            confidence=Confidence.CANNOT_TELL if _timeless(facts) else Confidence.LIKELY,
        )


def reordering(facts: Facts) -> Iterator[Finding]:
    blurred = facts.derived(_tap_misses_packets)  # then a resend may fill a gap that the tap made
    for cases in facts.cases_by_connection(Seen.LATE, Seen.LATE_NAKED).values():
        naks = _count(cases, Seen.LATE_NAKED)
        lost_ns = total_of([case for case in cases if case.what == Seen.LATE_NAKED])
        late = count_of(cases) - naks or naks
        outcome = "It drew no NAK, so the receiver accepts that, or only the capture changed the order."
        if one_way := any(case.stream and not case.stream.requests.answers for case in cases):
            outcome = "The capture lacks the other direction, so these may be retransmissions after a loss."
        if naks:
            outcome = f"The receiver took that for loss, and sent {counted(naks, 'NAK')}."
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
            "resend, so the receiver discarded each such message, unless only the capture missed them.",
            f"Compare with the receive counters at {facts.host(cases[0].receiver.address)}.",
            confidence=Confidence.CANNOT_TELL,
            missing_psns=total_of(cases),
        )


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
                    advice="Look for pause frames or CNPs at that time, and at the load on that host.",
                    details={"median_ns": median, "max_ns": latency.most},
                )
                break


RULES = (
    Rule(
        code="packet-loss",
        title="packet loss",
        meaning="The responder sent a sequence NAK, and the requester went back to that PSN. If the tap saw the packet "
        "intact, it was lost after the tap; if the tap saw a gap, before it. Each NAKed PSN counts once. "
        "`lost_packets` is the fewest that the evidence proves, the time runs until the sender is back where it was, "
        "and `recovery` says whether it uses go-back-N or selective repeat.",
        traps="A sequence NAK that repeats an RNR NAK is not loss. A NAK for a packet with a bad ICRC is `icrc-bad`, "
        "and for one that came late, `reordering`. Gaps that are acknowledged with no resend are `capture-loss`. "
        "A packet that is held back for most of a round trip counts as lost.",
        checks="Switch discards and FCS errors on that side of the tap; PFC on this priority at every hop. "
        "On mlx5, `out_of_sequence` rises at the receiver and `packet_seq_err` at the sender.",
        judge=packet_loss,
        counts_resends=True,
        follows=("mtu-blackhole",),
    ),
    Rule(
        code="retransmit-timeout",
        title="resends after a timeout",
        meaning="The requester went back after a silence, with no NAK. Each costs a whole timeout: 4.096 us times "
        "a power of two, and up to four times that.",
        traps="A lost last packet, a lost ACK and a lost NAK look alike at the sender. The resend starts at the oldest "
        "unacknowledged PSN, which need not be the lost one. Adaptive retransmission fires earlier than the timeout.",
        checks="A second capture at the responder. On mlx5, `local_ack_timeout_err` and `roce_adp_retrans`.",
        judge=timeout,
        counts_resends=True,
        follows=("mtu-blackhole", "roce-address-mismatch", "peer-silent", "retransmit-livelock"),
    ),
    Rule(
        code="ack-lost",
        title="lost ACKs",
        meaning="The requester resent PSNs whose ACK had passed the tap well before.",
        traps="Near the responder, a timer shorter than the round trip looks the same.",
        checks="The return path and the priority of ACKs. On mlx5, `duplicate_request` rises at the responder.",
        judge=ack_lost,
        follows=("retransmit-livelock",),
    ),
    Rule(
        code="retransmit-spurious",
        title="needless resends",
        meaning="The sender timed out and retransmitted, but the first copy was acknowledged as well.",
        traps="A resend after real loss also draws repeated ACKs, but those come together, not one timeout apart.",
        checks="The QP's timeout against the path's length; queues or pauses that delay ACKs.",
        judge=spurious,
    ),
    Rule(
        code="response-loss",
        title="lost READ or atomic responses",
        meaning="A READ or atomic was asked for again after a later response had come. No NAK is involved: the "
        "requester itself notices the gap. A READ may restart from inside its range.",
        traps="If the last response is the lost one, only the timer notices, and that is `retransmit-timeout`.",
        checks="The path from responder to requester. On mlx5, `implied_nak_seq_err` rises at the requester.",
        judge=response_loss,
        counts_resends=True,
    ),
    Rule(
        code="packet-duplicate",
        title="duplicated packets",
        meaning="One PSN came again with nothing to prompt it, and the sequence went on from where it was.",
        traps="If most packets repeat, that is `capture-duplicate`. A lone repeat after a silence is a timeout.",
        checks="Forwarding loops, bonds in broadcast mode, and mirrors that cover some packets twice.",
        judge=duplicate,
    ),
    Rule(
        code="reordering",
        title="packets out of order",
        meaning="A gap was filled by packets not seen before, with no resend. It is a warning only if it drew a NAK.",
        traps="A capture from several queues reorders by itself. A tap before the reordering can tell it from "
        "loss only if the responder has the NAKed packet sooner than a resend could arrive.",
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

TOPIC = Topic("Loss and recovery", RULES)
