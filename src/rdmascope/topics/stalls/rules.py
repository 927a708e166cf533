"""Rules on connections that stopped making progress."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from shlex import quote

import numpy as np

from rdmascope.facts.advice import PORT_MTUS, RDMA_COUNTERS, port_errors, run_on, show_qp
from rdmascope.facts.cases import count_of, direction, finding_from, psn_filter, times, total_of, wire_psn
from rdmascope.facts.connection import Connection, RequestStream
from rdmascope.facts.coverage import is_blurred
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.recovery import Stuck
from rdmascope.facts.settings import Threshold
from rdmascope.identify.address import Address, Family
from rdmascope.tally.seen import Seen
from rdmascope.units import counted, duration
from rdmascope.wire.fabric import FABRIC_TITLES, Fabric
from rdmascope.wire.mad.cm import Message
from rdmascope.wire.opcodes import OPCODES, Role
from rdmascope.wire.transport import timeout_ns

SILENT_SENDS = Threshold("peer-silent.sends", 3, "count", "Unanswered sends of one PSN that make a peer silent")
LARGE_PAYLOAD = Threshold("mtu-blackhole.payload", 1024, "count", "Up to this many bytes, ACKs alone prove too little")
UNLIMITED_RETRIES = MOST_RETRIES = 7
_PING_HEADER_BYTES = {Family.IPV4: 28, Family.IPV6: 48}
_HEADER_BYTES = {Family.IPV4: 64, Family.IPV6: 84}


def _still_stuck(stream: RequestStream) -> Stuck | None:
    return stream.stuck if stream.stuck and stream.stuck.ongoing else None


def _silences(facts: Facts) -> dict[Connection, tuple[RequestStream, Stuck]]:
    found: dict[Connection, tuple[RequestStream, Stuck]] = {}
    for connection, stream in facts.troubled_streams:
        stuck = _still_stuck(stream)
        if not stuck or connection.tied or stuck.answered_since:
            continue
        # With no response in the capture, progress shows that the responses take another path.
        one_way = not stream.requests.answers and stuck.advanced
        if stuck.silent_rewinds + 1 >= facts.settings[SILENT_SENDS] and not one_way:
            found.setdefault(connection, (stream, stuck))
    return found


def _stuck_finding(code: str, connection: Connection, stuck: Stuck, summary: str, advice: str) -> Finding:
    return Finding(
        code=code,
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY,
        connection=connection.id,
        frames=stuck.frames,
        summary=summary,
        advice=advice,
        filter=psn_filter(connection, [stuck.psn, stuck.request.psn if stuck.request else stuck.psn]),
    )


def _retry_budget(facts: Facts, connection: Connection, stuck: Stuck, since_ns: int) -> str:
    """An adapter may retransmit early and back off, and those sends do not count against its retries."""
    exchange = connection.exchange
    retries = exchange.value(Message.REQ, "retrcount") if exchange else None
    exponent = exchange.value(Message.REQ, "prim_localacktout") if exchange else None
    if retries is None:
        return ""
    timer_ns, waited_ns = timeout_ns(exponent) if exponent else 0, stuck.last_ns - since_ns
    budget = f" The handshake allows {counted(retries, 'retry', 'retries')}"
    budget += f" of {duration(timer_ns)}" if timer_ns else ""
    has_stopped = facts.capture.last_ns - stuck.last_ns > waited_ns / stuck.rewinds
    if stuck.silent_rewinds >= retries and waited_ns >= 0.9 * retries * timer_ns and has_stopped:
        return f"{budget}. They are exhausted, so the application got completion status 12."
    return f"{budget}, which had not run out."


def _only_reads_die(stream: RequestStream, stuck: Stuck) -> bool:
    is_read = stuck.request is not None and OPCODES[stuck.request.opcode].role == Role.READ
    return is_read and stream.requests.answers > 0 and not (stream.backward and stream.backward.response_bytes)


def peer_silent(facts: Facts) -> Iterator[Finding]:
    for connection, (stream, stuck) in _silences(facts).items():
        sends = stuck.silent_rewinds + 1
        since = stuck.request.time_ns if stuck.request else stuck.first_ns
        summary = (
            f"{facts.end(stream.responder)} {'stopped answering' if stream.requests.answers else 'never answered'}: "
            f"{facts.end(stream.requester)} sent PSN {wire_psn(stuck.psn, connection)} {times(sends)} "
            f"in {duration(stuck.last_ns - since)}."
        )
        summary += _retry_budget(facts, connection, stuck, since)
        what = (
            "Check that the peer's QP still exists and is in state RTR or RTS; "
            "then the GID index, route, VLAN and partition key at both ends"
        )
        advice = run_on(facts, stream.responder.address, what, show_qp(stream.responder))
        if _only_reads_die(stream, stuck):
            summary += " Its other requests were answered, and no READ ever was."
            advice = (
                "Check the QP's READ depth (max_dest_rd_atomic), and that the return path carries full-size frames."
            )
        finding = _stuck_finding(
            "peer-silent",
            connection,
            stuck,
            summary,
            advice,
        )
        finding.confidence = Confidence.PROVED if stream.requests.answers else Confidence.LIKELY
        finding.culprit = str(stream.responder.address)
        finding.details = {"sends": sends, "time_lost_ns": stuck.last_ns - since}
        yield finding


def livelock(facts: Facts) -> Iterator[Finding]:
    for connection, cases in facts.cases_by_connection(Seen.LIVELOCK).items():
        stuck: Stuck = cases[0].evidence.example
        endless = any(
            case.stream and (now := _still_stuck(case.stream)) and now.answered_rewinds >= 3 for case in cases
        )
        yield finding_from(
            "retransmit-livelock",
            cases,
            f"PSN {wire_psn(stuck.psn, connection)} was retransmitted {times(stuck.rewinds)} "
            f"{direction(facts, cases)} with no progress, although the peer kept answering. "
            + ("It had not recovered when the capture ended." if endless else "It recovered in the end."),
            port_errors(
                facts,
                connection,
                "Look for a recurring drop, such as a policer, a size limit or a buffer that each burst overflows",
                cases[0].receiver.address,
                cases[0].sender.address,
            ),
            severity=Severity.ERROR
            if endless
            else Severity.WARNING
            if stuck.rewinds >= MOST_RETRIES
            else Severity.NOTE,
            confidence=Confidence.LIKELY if is_blurred(facts) else Confidence.PROVED,
            rewinds=stuck.rewinds,
        )


def _largest_passed(facts: Facts, stalled: Iterable[Connection]) -> dict[tuple[Address, Address], int]:
    """By source and destination, the largest payload that is known to have arrived."""
    flows = facts.connections.flows
    going_on = ~np.isin(flows["connection"], [connection.id for connection in stalled])
    read = going_on & (flows["response_mtu"] > 0) & (flows["response_bytes"] >= flows["response_mtu"])
    sizes = np.maximum(flows["largest_acked"], np.where(read, flows["response_mtu"], -1))
    passed: dict[tuple[Address, Address], int] = {}
    for number, size in set(zip(flows["route"].tolist(), sizes.tolist(), strict=True)):
        _, source, destination = facts.connections.route(number)
        passed[source, destination] = max(passed.get((source, destination), -1), size)
    return passed


def _mtu_advice(facts: Facts, connection: Connection, stream: RequestStream, size: int) -> str:
    family = connection.flows[0].key.route.family
    need, command = f"{size:,}-byte payloads", PORT_MTUS
    if family in _HEADER_BYTES:
        mtu = size + -size % 4 + _HEADER_BYTES[family]
        need = f"an IP MTU of at least {mtu:,}"
        command = f"ping -c 3 -M do -s {mtu - _PING_HEADER_BYTES[family]} {quote(stream.responder.address)}"
    what = f"Check that every hop allows {need}, or lower the QP's path MTU"
    return run_on(facts, stream.requester.address, what, command)


def mtu_blackhole(facts: Facts) -> Iterator[Finding]:
    stalled = _silences(facts)
    for connection, stream in facts.troubled_streams:
        if (stuck := _still_stuck(stream)) and stuck.answered_rewinds >= 3:
            stalled.setdefault(connection, (stream, stuck))
    passed = _largest_passed(facts, stalled) if stalled else {}
    for connection, (stream, stuck) in stalled.items():
        largest = passed.get((stream.requester.address, stream.responder.address), -1)
        size = stuck.request.payload if stuck.request and not stuck.acknowledged else 0
        if stuck.follower_bytes is not None:
            largest = max(largest, stuck.follower_bytes)
        if not 0 <= largest < size or (size <= facts.settings[LARGE_PAYLOAD] and stuck.follower_bytes is None):
            continue
        finding = _stuck_finding(
            "mtu-blackhole",
            connection,
            stuck,
            f"Payloads of up to {largest} bytes from {facts.end(stream.requester)} to {facts.end(stream.responder)} "
            f"get through, but one of {size} bytes never does. Some hop probably drops large frames.",
            _mtu_advice(facts, connection, stream, size),
        )
        finding.details = {"largest_acked_bytes": largest, "stuck_bytes": size}
        yield finding


def _versions_sent(facts: Facts) -> dict[tuple[Address, Address], set[int]]:
    flows, versions = facts.connections.flows, defaultdict(set)
    for number, fabric in set(flows[["route", "fabric"]][flows["packets"] > 0].tolist()):
        route = facts.connections.route(number)
        versions[route.source.unmapped, route.destination.unmapped].add(fabric)
    return versions


def address_mismatch(facts: Facts) -> Iterator[Finding]:
    for connection, (stream, stuck) in _silences(facts).items():
        source, destination = stream.requester.address, stream.responder.address
        back = facts.derived(_versions_sent).get((destination.unmapped, source.unmapped), set())
        if stream.requests.answers or connection.fabric not in (Fabric.ROCE_V1, Fabric.ROCE_V2):
            continue
        advice = (
            "Choose GID indexes of the same RoCE version and scope at both ends (NCCL_IB_GID_INDEX, perftest's -x). "
            "On each host: ibv_devinfo -v | grep -E 'hca_id|GID'"
        )
        if stream.forward and stream.forward.self_addressed and source != destination:
            summary = f"{source} sends to {destination}, but its frames carry its own MAC as their destination."
            what = "Both addresses may be on one host. If the route is local, give each port its own VRF"
            advice = run_on(facts, source, what, f"ip route get {quote(destination.unmapped)}")
        elif back and connection.fabric not in back:
            other = FABRIC_TITLES[Fabric(min(back))]
            summary = f"{source} sends {FABRIC_TITLES[connection.fabric]}, but {destination} sends {other}."
        elif source.is_link_local != destination.is_link_local:
            local = source if source.is_link_local else destination
            summary = f"{source} sends to {destination}, but only {local} is link-local, so no answer can be routed."
        else:
            continue
        yield _stuck_finding("roce-address-mismatch", connection, stuck, summary, advice)


def _needs_a_receive(stream: RequestStream | None) -> bool:
    """Whether the latest request that drew an RNR NAK may."""
    refused = stream.requests.recovery.not_ready if stream and stream.requests.recovery else None
    if not refused or refused.opcode is None:
        return True
    opcode = OPCODES[refused.opcode]
    return opcode.role == Role.SEND or "immdt" in opcode.headers


def rnr_nak(facts: Facts) -> Iterator[Finding]:
    for cases in facts.cases_by_connection(Seen.RNR).values():
        wait_ns, responder = cases[0].evidence.example, cases[0].receiver
        stall = f" The sender stalled for {duration(total_of(cases))} in all." if total_of(cases) else ""
        longest = " Timer code 0 is the longest wait, not the shortest." if wait_ns > 600_000_000 else ""
        cause = "had no receive posted"
        what = f"Post receives sooner, or lower min_rnr_timer.{longest} Each such NAK adds to mlx5's out_of_buffer"
        advice = run_on(facts, responder.address, what, RDMA_COUNTERS)
        if not _needs_a_receive(cases[0].stream):
            cause = "stalled on a page fault (on-demand paging: the request needs no receive)"
            host = facts.host(responder.address)
            advice = f"Pin or prefetch the memory region on {host}, or lower its min_rnr_timer.{longest}"
        yield finding_from(
            "rnr-nak",
            cases,
            f"{facts.end(responder)} {cause}, and told {facts.end(cases[0].sender)} "
            f"{times(count_of(cases))} to wait {duration(wait_ns)}.{stall} The network lost nothing.",
            advice,
            culprit=responder.address,
            timer_ns=wait_ns,
            time_lost_ns=total_of(cases),
        )


def rnr_exhausted(facts: Facts) -> Iterator[Finding]:
    judged = set()
    for connection, stream in facts.troubled_streams:
        rnr = stream.requests.recovery.not_ready if stream.requests.recovery else None
        if not rnr or not rnr.pending or connection in judged:
            continue
        allowed = None
        if exchange := connection.exchange:  # each side obeys the count in its peer's message
            active = stream.forward is connection.flows[0]
            allowed = exchange.value(Message.REP if active else Message.REQ, "rnrretrcount")
        if allowed is None:
            waits = stream.requests.events[Seen.RNR]  # earlier ones show how long it takes to try again
            patience_ns = (
                max(rnr.wait_ns, 1.5 * waits.total / (waits.count - 1))
                if waits.total and waits.count > 1
                else 4 * rnr.wait_ns
            )
            gave_up = stream.requests.sent > 0 and facts.capture.last_ns - rnr.last_ns > patience_ns + 10**7
            gave_up &= rnr.naks <= UNLIMITED_RETRIES
        else:
            gave_up = allowed < rnr.naks and allowed != UNLIMITED_RETRIES
        if gave_up:
            judged.add(connection)
            rule = (
                "" if allowed is None else f", as its peer's CM message allows {counted(allowed, 'retry', 'retries')}"
            )
            yield Finding(
                code="rnr-exhausted",
                severity=Severity.ERROR,
                confidence=Confidence.LIKELY if allowed is None else Confidence.PROVED,
                connection=connection.id,
                frames=rnr.frames,
                summary=f"{facts.end(stream.requester)} gave up after {counted(rnr.naks, 'RNR NAK')} from "
                f"{facts.end(stream.responder)}{rule}. The application got completion status 13.",
                advice=f"Post receives on {facts.host(stream.responder.address)} before its peer may send, "
                "or set rnr_retry to 7, which is unlimited.",
                filter=psn_filter(connection, [rnr.psn]),
                details={"rnr_naks": rnr.naks, "retries_allowed": allowed},
                culprit=stream.responder.address,
            )


RULES = (
    Rule(
        code="mtu-blackhole",
        title="large packets never arrive",
        meaning="A connection is stuck on a packet that is larger than any acknowledged one between the same hosts.",
        traps="It needs a smaller packet that got through. A peer that dies just as large messages begin looks alike.",
        checks="The IP MTU of every hop: the RDMA MTU plus 64 bytes for IPv4, or plus 84 for IPv6.",
        judge=mtu_blackhole,
        thresholds=(LARGE_PAYLOAD,),
    ),
    Rule(
        code="roce-address-mismatch",
        title="mismatched RoCE addresses",
        meaning="A peer never answers, and either the two hosts use different RoCE versions, or only one address is "
        "link-local; or the frames go to their sender's own MAC.",
        traps="Link-local addresses at both ends work within one segment.",
        checks="The GID index that each end chose; index 0 is usually RoCE v1 and link-local.",
        judge=address_mismatch,
    ),
    Rule(
        code="peer-silent",
        title="a silent peer",
        meaning="The oldest unacknowledged PSN was retransmitted repeatedly, with no answer until the capture ended.",
        traps="A capture of one direction shows no answers either; there, advancing PSNs clear the peer. "
        "Retries are called exhausted only when a CM message gives their number.",
        checks="The peer's process and QP state; then GID index, route, VLAN, partition key and ICRC errors.",
        judge=peer_silent,
        counts_resends=True,
        thresholds=(SILENT_SENDS,),
        follows=(
            "icrc-bad",
            "mtu-blackhole",
            "roce-address-mismatch",
            "nak-invalid-request",
            "nak-remote-access",
            "nak-remote-operation",
        ),
    ),
    Rule(
        code="retransmit-livelock",
        title="retransmissions with no progress",
        meaning="The requester retransmitted the same PSN three times or more, while the peer kept answering.",
        traps="Retransmissions after RNR NAKs do not count. Under heavy loss it happens by chance, so it is a note "
        "if the sender recovered within seven tries.",
        checks="Drops that recur with the traffic's own pattern; a sender that restarts from the message's start.",
        judge=livelock,
        counts_resends=True,
        follows=("mtu-blackhole", "packet-loss"),
    ),
    Rule(
        code="rnr-exhausted",
        title="RNR retries exhausted",
        meaning="RNR NAKs for one PSN passed the retry count, and the sender stopped. Its QP is in the error state.",
        traps="A count of 7 is unlimited. Without a CM handshake the count is unknown, and only the silence tells.",
        checks="Why the receiver posts late; the rnr_retry_count that the receiver passed to connect or accept.",
        judge=rnr_exhausted,
        counts_resends=True,
    ),
    Rule(
        code="rnr-nak",
        title="receiver not ready",
        meaning="The responder had no receive buffer for a SEND, and told the requester to wait and try again.",
        traps="This is not network loss. For a plain WRITE or a READ it means a page fault. "
        "Timer code 0, the default under RDMA-CM, is the longest wait: 655 ms.",
        checks="How deep the receive queue is and when it is refilled; min_rnr_timer; `out_of_buffer` on mlx5.",
        judge=rnr_nak,
        follows=("rnr-exhausted",),
    ),
)
