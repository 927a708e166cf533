"""Rules on packets that were refused, damaged or against the protocol."""

from collections.abc import Callable, Iterator

from rdmascope.facts.advice import PORT_MTUS, port_errors, run_on
from rdmascope.facts.cases import count_of, direction, finding_from, psn_filter, times, wire_psn
from rdmascope.facts.connection import RequestStream
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.priority import Priority
from rdmascope.facts.recovery import Refusal
from rdmascope.facts.rows import PairedBy
from rdmascope.tally.seen import Seen
from rdmascope.units import counted
from rdmascope.wire.opcodes import OPCODES, Role, opcode_words


def _request_words(refusal: Refusal) -> str:
    request = refusal.opening or refusal.request
    if request is None:
        return "a request that the capture lacks"
    opcode = OPCODES[request.opcode]
    what = opcode.words.partition(" ")[2] if opcode.role == Role.ATOMIC else opcode.role.name
    if "reth" in opcode.headers or "atomiceth" in opcode.headers:
        what += f" of {counted(request.length, 'byte')} at {request.address:#x} with R_Key {request.rkey:#x}"
    elif opcode.first and opcode.last:
        what += f" of {counted(request.payload, 'byte')}"
    invalidated = f" Frame {refusal.invalidation.frame} had invalidated that key" if refusal.invalidation else ""
    return f"the {what} in frame {request.frame}{invalidated and '.' + invalidated}"


def _fatal_nak(code: str, seen: Seen, reason: str, what: str, command: str) -> Callable[[Facts], Iterator[Finding]]:
    def judge(facts: Facts) -> Iterator[Finding]:
        for connection, cases in facts.cases_by_connection(seen).items():
            refusal: Refusal = cases[0].evidence.example
            requests = [sent for sent in (refusal.invalidation, refusal.opening, refusal.request) if sent]
            remote = refusal.opening if refusal.opening and refusal.opening.rkey else None
            yield Finding(
                code=code,
                severity=Severity.ERROR,
                connection=connection.id if connection else None,
                count=sum(len(set(case.evidence.psns)) for case in cases),
                frames=[*(sent.frame for sent in requests), cases[0].evidence.frames[0]],
                summary=f"{facts.end(cases[0].receiver)} answered with {reason}, which ends the connection with "
                f"{facts.end(cases[0].sender)}. It refused {_request_words(refusal)}.",
                advice=run_on(facts, cases[0].receiver.address, what, command),
                filter=psn_filter(connection, [*(sent.psn for sent in requests), refusal.psn]),
                details={"psn": wire_psn(refusal.psn, connection)}
                | ({"r_key": remote.rkey, "address": remote.address, "length": remote.length} if remote else {}),
                # Only this NAK says whose fault it is.
                culprit=cases[0].receiver.address if seen == Seen.REMOTE_OPERATION else None,
            )

    return judge


def _never_accepted(stream: RequestStream) -> bool:
    """Whether it is stuck on a packet that had a bad ICRC each time."""
    bad = stream.forward.events.get(Seen.BAD_ICRC) if stream.forward else None
    return bool(bad and stream.stuck and stream.stuck.ongoing and 2 <= stream.stuck.rewinds < bad.count)


def icrc_bad(facts: Facts) -> Iterator[Finding]:
    accepted, refused = facts.cases_by_connection(Seen.DAMAGE_ACKED), facts.cases_by_connection(Seen.DAMAGE_NAKED)
    other_port = facts.cases_by_connection(Seen.OTHER_PORT)
    for connection, cases in facts.cases_by_connection(Seen.BAD_ICRC).items():
        count, acked, naked = (
            count_of(cases),
            count_of(accepted.get(connection, [])),
            count_of(refused.get(connection, [])),
        )
        sender, flow = facts.host(cases[0].sender.address), cases[0].flow
        resent = connection is not None and any(stream.requests.resent for stream in connection.streams)
        harmless = acked > 0 and not naked and (acked >= count or not resent)
        summary = f"{counted(count, 'packet')} {direction(facts, cases)} had a bad ICRC."
        what = f"Check FCS and symbol errors between {sender} and the capture point. With none, suspect a switch"
        advice = port_errors(facts, connection, what, cases[0].receiver.address, cases[0].sender.address)
        ports = other_port.get(connection, [])
        fatal = connection is not None and any(_never_accepted(stream) for stream in connection.streams)
        if count_of(ports) == count and not (naked or fatal):
            harmless = True
            summary += (
                f" Each fits another UDP source port (first {ports[0].evidence.example}), so the port was rewritten, "
                "most likely by the mirror. Nothing shows that the peer dropped them."
            )
            advice = "Nothing to repair on the link. The original ports are used where the ICRC was captured."
        elif harmless:
            summary += " The peer accepted what was sent, so the bytes changed only on the way into the capture."
            advice = "Look for what rewrites the mirrored copy, such as the IP identification or an address."
        elif flow and 3 <= flow.packets <= cases[0].evidence.count:
            summary += f" Every packet from {sender} is bad, so the cause is systematic."
            advice = "Look for NAT or a rewritten IP identification on the path, then at the sender's implementation."
        elif naked:
            summary += f" The receiver dropped the damaged packets, and sent {counted(naked, 'NAK')}."
        severity = Severity.NOTE if harmless else Severity.ERROR if fatal else Severity.WARNING
        finding = finding_from("icrc-bad", cases, summary, advice, severity=severity, acknowledged=acked, naks=naked)
        yield finding


def trimmed(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.TRIMMED).values():
        dscp = Priority.unpack(cases[0].evidence.example).dscp
        yield finding_from(
            "packet-trimmed",
            cases,
            f"A switch cut the payload off {counted(count_of(cases), 'packet')} {direction(facts, cases)}, and sent "
            f"the headers on with DSCP {dscp}. It does that in place of a drop.",
            "Find the congested egress queue by the switches' trim counters.",
            confidence=Confidence.LIKELY,
            dscp=dscp,
        )


def overlap(facts: Facts) -> Iterator[Finding]:
    for connection, cases in facts.cases_by_connection(Seen.OVERLAP).items():
        opcode, earlier, psn = cases[0].evidence.example
        used = f"the {opcode_words(earlier.opcode)} in frame {earlier.frame}"
        if earlier.span > 1:
            used += f", whose {earlier.length:,} bytes take {earlier.span} PSNs,"
        yield finding_from(
            "psn-overlap",
            cases,
            f"{facts.end(cases[0].sender)} sent {opcode_words(opcode)} with PSN {wire_psn(psn, connection)}, which "
            f"{used} already uses. The responder takes it for a duplicate and never carries it out.",
            f"Compare the path MTUs, and check how many PSNs the requester counts for a READ. On both: {PORT_MTUS}",
            severity=Severity.ERROR,
            culprit=cases[0].sender.address,
        )


def stray_ack(facts: Facts) -> Iterator[Finding]:
    for connection, cases in facts.cases_by_connection(Seen.STRAY_ACK).items():
        if connection and (cases := [case for case in cases if case.stream and case.stream.requests.sent]):
            evidence = cases[0].evidence
            yield finding_from(
                "ack-out-of-window",
                cases,
                f"{facts.end(cases[0].receiver)} acknowledged PSN {evidence.psns[0]}, far from the "
                f"{wire_psn(evidence.example, connection)} that {facts.end(cases[0].sender)} had last sent.",
                "Look at the request just before it, and at the starting PSN that each end was given.",
                confidence=Confidence.PROVED
                if connection.paired_by in (PairedBy.CM, PairedBy.TCP)
                else Confidence.LIKELY,
            )


def opcode_sequence(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.OPCODE_OUT_OF_ORDER).values():
        opcode, open_role = cases[0].evidence.example
        where = f"while a {Role(open_role).name} was unfinished" if open_role else "with no message under way"
        yield finding_from(
            "opcode-sequence",
            cases,
            f"Opcodes {direction(facts, cases)} break the order of first, middle and last {times(count_of(cases))}: "
            f"{opcode_words(opcode)} came {where}, with no gap in the PSNs.",
            "This is a fault in the sender's implementation, or two senders use one QP.",
            culprit=cases[0].sender.address,
        )


def length_mismatch(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.WRONG_LENGTH).values():
        scope, found, expected = cases[0].evidence.example
        first = f"a packet holds {found:,} bytes, where the MTU is {expected:,}"
        if scope == "total":
            first = f"a WRITE holds {found:,} bytes, where its RETH says {expected:,}"
        elif not expected:
            first = f"a packet that does not end its message holds {found:,} bytes, which is no MTU"
        yield finding_from(
            "length-mismatch",
            cases,
            f"Lengths {direction(facts, cases)} are wrong {times(count_of(cases))}: {first}.",
            f"Check that both QPs have the same path MTU. On both hosts: {PORT_MTUS}",
        )


def malformed(facts: Facts) -> Iterator[Finding]:
    if count := facts.capture.malformed.count:
        yield Finding(
            code="packet-malformed",
            severity=Severity.NOTE,
            count=count,
            frames=facts.capture.malformed.frames,
            summary=f"In {counted(count, 'packet')}, the length field leaves no room for the packet's own headers.",
            advice="See with dump -V whether they are RDMA at all; other traffic may use the same UDP port.",
            filter="rdma.status == MALFORMED",
        )


_FATAL = "It is fatal: both QPs go to the error state, and any silence after it is a consequence."

RULES = (
    Rule(
        code="nak-invalid-request",
        title="an invalid request",
        meaning=f"The responder refused a request as invalid (syndrome 0x61). {_FATAL}",
        traps="The NAK names a PSN, not a reason. The finding shows the request, if the capture holds it.",
        checks="A SEND larger than the receive buffer; different path MTUs; the QP's access flags; an atomic that is "
        "not 8-byte aligned; more READs at once than the responder allows.",
        judge=_fatal_nak(
            "nak-invalid-request",
            Seen.INVALID_REQUEST,
            "an invalid-request NAK",
            "Check the responder's receive buffer size, its QP's access flags and READ depth, and the path MTU",
            PORT_MTUS,
        ),
    ),
    Rule(
        code="nak-remote-access",
        title="a remote access error",
        meaning=f"The responder refused a key, an address range or a right (syndrome 0x62). {_FATAL}",
        traps="Operations of zero length need no valid key. Only recent invalidations of the key are remembered.",
        checks="The memory region's bounds, its remote rights, and whether it was deregistered too early.",
        judge=_fatal_nak(
            "nak-remote-access",
            Seen.REMOTE_ACCESS,
            "a remote access error",
            "Check that a memory region with this key still exists, covers the range and allows the access",
            "sudo rdma resource show mr",
        ),
    ),
    Rule(
        code="nak-remote-operation",
        title="a remote operation error",
        meaning=f"The responder could not carry out a request through a fault of its own (syndrome 0x63). {_FATAL}",
        traps="Soft-RoCE sends it for a SEND that exceeds the receive buffer.",
        checks="The responder's receive request (its length and local key), its completions and its kernel log.",
        judge=_fatal_nak(
            "nak-remote-operation",
            Seen.REMOTE_OPERATION,
            "a remote operation error",
            "The fault is the responder's. Check the size and key of its posted receive, and its kernel log",
            "sudo dmesg -T | tail -n 50",
        ),
    ),
    Rule(
        code="psn-overlap",
        title="a PSN used twice",
        meaning="A different request took a PSN that was already used, typically the last of a READ's. The responder "
        "acknowledges it as a duplicate, and the application waits for ever.",
        traps="A READ that restarts inside its range is a retransmission. A reused QPN starts a new connection.",
        checks="The path MTU at both ends, and how the requester rounds a READ's length to PSNs.",
        judge=overlap,
    ),
    Rule(
        code="icrc-bad",
        title="bad ICRCs",
        meaning="The invariant CRC does not match the packet, so a receiver drops it.",
        traps="Snapped packets and Omni-Path are not checked. If the peer acknowledged the packets, only the captured "
        "copy is altered, and this is a note. So it is if the ICRC fits another UDP source port, which some "
        "mirrors rewrite.",
        checks="Cables and optics; NAT, or anything that rewrites the IPv4 identification, which the ICRC covers.",
        judge=icrc_bad,
    ),
    Rule(
        code="packet-trimmed",
        title="trimmed packets",
        meaning="A data packet is shorter on the wire than its headers imply, and has another DSCP than its flow.",
        traps="A short packet with the usual DSCP was cut by a mirror, and is `capture-truncated`.",
        checks="The congested egress queue, by the switch's trim counters.",
        judge=trimmed,
    ),
    Rule(
        code="ack-out-of-window",
        title="an ACK for nothing sent",
        meaning="A response names a PSN more than 65,536 away from the open ones. It acknowledges nothing.",
        traps="Flows that were paired on weak evidence may not belong together.",
        checks="The request just before it; the starting PSNs of both QPs.",
        judge=stray_ack,
        follows=("psn-overlap",),
    ),
    Rule(
        code="opcode-sequence",
        title="opcodes out of order",
        meaning="Consecutive PSNs break the order of first, middle and last.",
        traps="Gaps, retransmissions and the start of the capture are not judged.",
        checks="The sender's implementation.",
        judge=opcode_sequence,
    ),
    Rule(
        code="length-mismatch",
        title="wrong lengths",
        meaning="A first or middle packet does not hold one MTU, or a WRITE's bytes differ from its RETH.",
        traps="Sizes come from length fields, so a snap length does not matter. Damaged packets are not judged.",
        checks="The path MTU at both ends.",
        judge=length_mismatch,
    ),
    Rule(
        code="packet-malformed",
        title="malformed packets",
        meaning="A length field is too small for the headers that the opcode calls for.",
        traps="Any UDP datagram to port 4791 is taken for RoCE v2.",
        checks="The packets themselves, with `dump -V`.",
        judge=malformed,
    ),
)
