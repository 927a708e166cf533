"""NVMe-oF commands, RPC calls and SMB2 calls that failed, went unanswered or were slow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from rdmascope.decode.upper.flows import MAX_FLOWS, address_of
from rdmascope.facts.advice import WHOLE_CAPTURE
from rdmascope.facts.connection import Connection
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.settings import Threshold
from rdmascope.identify.key import QUEUE_MASK
from rdmascope.kernel.rows import Table
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.topics.calls import calls
from rdmascope.topics.calls.facts import CallFacts, upper_queues
from rdmascope.topics.calls.states import CallState
from rdmascope.topics.calls.summary import SLOWEST_KEPT, Failure
from rdmascope.units import counted, duration
from rdmascope.wire.upper import smb2
from rdmascope.wire.upper.services import Part, Service

_Item = TypeVar("_Item")
_Call = dict[str, Any]

SLOW = Threshold("call-slow.always", 1e9, "duration", "A reply later than this is slow")
SLOW_FACTOR = Threshold("call-slow.factor", 10, "factor", "So is one this many times its operation's median...")
SLOW_FLOOR = Threshold("call-slow.min", 1e6, "duration", "...or one held up by a stall, if also later than this")
PATIENCE = Threshold("call-unanswered.wait", 1e9, "duration", "A call that has waited this long is unanswered")

NAMED = 3  # cases that a summary spells out
HOST_TIMEOUT_NS = 30 * 10**9  # Linux gives up on an NVMe command then

# How a host learns that a controller lacks a command, a field, a namespace, a log page or a feature; and teardown.
_NVME_ADMIN_ROUTINE = {0x001, 0x002, 0x007, 0x008, 0x00B, 0x109, 0x10D, 0x10E, 0x10F}
_NVME_ROUTINE = {0x083, 0x191, 0x285, 0x287}
_NVME_RETRIED = {0x021, 0x022, 0x302, 0x303}
# Most NFS errors, such as NOENT, are just answers.
_NFS_FAULTS = {5, 6, 27, 28, 30, 69, 10001, 10006, 10036}
_NFS_RETRIED = {70, 10008, 10013, 10018}
_STALL_WORDS = {"resend": "a retransmission", "timeout": "a retransmission timeout", "rnr": "an RNR wait"}


def _by_connection(facts: Facts, items: Iterable[tuple[int, int, _Item]]) -> dict[Connection | None, list[_Item]]:
    """Each item comes after its row in the table of flows and a frame."""
    grouped: dict[Connection | None, list[_Item]] = defaultdict(list)
    if not (items := list(items)):
        return grouped
    uses = defaultdict(list)
    queues = facts[CallFacts].flows["qpn"][[index for index, _, _ in items]]
    for connection in facts.connections.with_flows(np.isin(facts.connections.flows["queue"] & QUEUE_MASK, queues)):
        for flow in connection.flows:
            for queue in upper_queues(flow):
                uses[flow.key.source, flow.key.destination, queue].append(connection)
    for index, frame, item in items:
        row = facts[CallFacts].flows[index]
        named = uses[address_of(row, "source"), address_of(row, "destination"), int(row["qpn"])]
        grouped[next((use for use in reversed(named) if use.first_frame <= frame), None)].append(item)
    return grouped


def _calls_by_connection(facts: Facts, table: Table, **more: list[Any]) -> dict[Connection | None, list[_Call]]:
    listed = calls.records(calls.columns(table, facts[CallFacts].flows) | more)
    return _by_connection(facts, zip(table["flow"].tolist(), table["request_frame"].tolist(), listed, strict=True))


def _call_words(call: _Call) -> str:
    place = f" at LBA {call['lba']}" if call["lba"] is not None else ""
    return f"{call['operation']}{place} in frame {call['request_frame']}"


def _frames(listed: list[_Call]) -> list[int]:
    return [call[end] or 0 for call in listed for end in ("request_frame", "response_frame")][:FRAMES_KEPT]


def _severity(failure: Failure) -> Severity:
    operation, status = calls.operation_of(failure.operation), failure.status
    if operation.service == Service.NVME:
        if status in _NVME_ROUTINE or (operation.part == Part.NVME_ADMIN and status in _NVME_ADMIN_ROUTINE):
            return Severity.NOTE
        return Severity.WARNING if status in _NVME_RETRIED else Severity.ERROR
    if operation.service == Service.SMB_DIRECT:
        return (
            Severity.ERROR if status in smb2.FAULTS else Severity.WARNING if status in smb2.SETBACKS else Severity.NOTE
        )
    if status >> 32:  # RPC itself refused, which is how a null call finds out what the server speaks
        return Severity.NOTE if operation.procedure == 0 else Severity.ERROR
    return Severity.ERROR if status in _NFS_FAULTS else Severity.WARNING if status in _NFS_RETRIED else Severity.NOTE


def _failure_details(failure: Failure) -> dict[str, Any]:
    operation = calls.operation_of(failure.operation)
    return {"operation": operation.word, "status": operation.status_words(failure.status), "count": failure.count}


def failed(facts: Facts) -> Iterator[Finding]:
    every = facts[CallFacts].summary.failures.values()
    for connection, failures in _by_connection(facts, ((f.flow, f.frames[0], f) for f in every)).items():
        severity = min(map(_severity, failures), key=lambda severity: severity.rank)
        failures.sort(key=lambda failure: (_severity(failure).rank, -failure.count))
        severest = [failure for failure in failures if _severity(failure) == severity]
        count = sum(failure.count for failure in severest)
        cases = [f"{case['count']:,} {case['operation']}: {case['status']}" for case in map(_failure_details, severest)]
        address = address_of(facts[CallFacts].flows[severest[0].flow], "destination")
        server = facts.host(address)
        routine = severity == Severity.NOTE
        yield Finding(
            code="call-failed",
            severity=severity,
            confidence=Confidence.LIKELY if any(failure.damaged for failure in severest) else Confidence.PROVED,
            connection=connection.id if connection else None,
            count=count,
            frames=[frame for failure in severest for frame in failure.frames][:FRAMES_KEPT],
            summary=f"{server} answered {counted(count, 'call')} with {'a routine' if routine else 'an'} error "
            f"({'; '.join(cases[:NAMED])}{'; and others' if len(cases) > NAMED else ''}).",
            advice="Healthy clients get such answers too. List them with: rdmascope calls FILE --failed"
            if routine
            else f"The network is not at fault. Read the log on {server} (dmesg -T, on Linux), and list the calls "
            "with: rdmascope calls FILE --failed",
            culprit=None if routine else address,
            details={"statuses": [_failure_details(failure) for failure in failures[:FRAMES_KEPT]]},
        )


def _waits(facts: Facts, table: Table) -> tuple[list[int], list[bool]]:
    """How long each open call was watched, and whether a disconnect ended that."""
    ends = facts[CallFacts].flows["closed_ns"][table["flow"]].tolist()
    starts = table["request_ns"].tolist()
    return [(end or facts[CallFacts].end_ns) - start for end, start in zip(ends, starts, strict=True)], list(
        map(bool, ends)
    )


def unanswered(facts: Facts) -> Iterator[Finding]:
    table = facts[CallFacts].open_calls
    expected = [not calls.operation_of(packed).waits for packed in table["operation"].tolist()]
    table = (
        table[((table["state"] == CallState.OPEN) | (table["state"] == CallState.UNSURE)) & expected]
        if expected
        else table
    )
    waits, closings = _waits(facts, table)
    hung_up = (facts[CallFacts].flows["hung_up"][table["peer"]] != 0).tolist()
    offers = (table["regions"] > 0).tolist()
    by_connection = _calls_by_connection(facts, table, waited_ns=waits, closed=closings, hung_up=hung_up, offers=offers)
    for connection, listed in by_connection.items():
        late = [call for call in listed if call["waited_ns"] >= (0 if call["hung_up"] else facts.settings[PATIENCE])]
        sure = [call for call in late if call["state"] == "unanswered" and not call["damaged"]]
        if not late:
            continue
        late = sorted(sure or late, key=lambda call: call["request_frame"])
        first = late[0]
        given_up = first["closed"] or first["waited_ns"] >= HOST_TIMEOUT_NS
        ending = "the connection was closed" if first["closed"] else "the capture ended"
        ending = "the server disconnected" if first["hung_up"] else ending
        server = facts.host(first["server"])
        summary = (
            f"{server} left {counted(len(late), 'call')} from {facts.host(first['client'])} unanswered. "
            f"The {_call_words(first)} had waited {duration(first['waited_ns'])} when {ending}."
        )
        if sure and first["operation"] == "write" and first["offers"] and not first["rdma_reads"]:
            summary += " The server never fetched its data."
        yield Finding(
            code="call-unanswered",
            severity=Severity.NOTE if not sure else Severity.ERROR if given_up else Severity.WARNING,
            confidence=Confidence.LIKELY if sure else Confidence.CANNOT_TELL,
            connection=connection.id if connection else None,
            count=len(late),
            frames=_frames(late),
            summary=summary if sure else f"{summary} The capture lacks packets that may have been the replies.",
            advice=f"Unless packets to it are being lost, {server} has the request. Look for stuck I/O or a hung "
            "thread there; on Linux: dmesg -T; iostat -x 1 5"
            if sure
            else f"Capture again with a larger buffer and no snap length: {WHOLE_CAPTURE}",
            time_ns=first["time_ns"],
            culprit=first["server"] if sure else None,
            details={"waited_ns": first["waited_ns"]},
        )


def _weigh_stalls(listed: list[_Call], connection: Connection | None) -> None:
    """Gives each call the time that it shared with stalls, and the stall that it shared most with."""
    stalls = connection.stalls if connection else []
    for call in listed:
        start, end = call["time_ns"], call["time_ns"] + call["latency_ns"]
        met = [stall for stall in stalls if stall.start_ns < end and stall.end_ns > start]
        call["stall"] = max(met, key=lambda s: min(s.end_ns, end) - max(s.start_ns, start), default=None)
        call["stalled_ns"] = 0
        for stall in met:
            call["stalled_ns"] += max(0, min(stall.end_ns, end) - max(stall.start_ns, start))
            start = max(start, stall.end_ns)
        call["held_up"] = 2 * call["stalled_ns"] >= call["latency_ns"]


def _slow_cause(call: _Call, server: str, complete: bool) -> tuple[str, str]:
    """A sentence on where the time went, and what to check."""
    at_server = f"Unless the link is paused or congested, check the disks and load of {server}: iostat -x 1 5"
    if not (stall := call["stall"]):
        if complete:
            return "There was no retransmission or RNR wait meanwhile, which points to the server.", at_server
        return "The connection stalled too often to tell if a stall caused this.", "Fix its other findings first."
    overlap = f"It spent {duration(call['stalled_ns'])} in {_STALL_WORDS[stall.kind]} (frame {stall.frame})"
    if not call["held_up"]:
        return f"{overlap}, and most of the time in the server.", at_server
    if stall.kind == "rnr":
        return f"{overlap}: a receive queue was empty.", "Deepen the receive queue of the end that sent the RNR NAK."
    return f"{overlap}, which points to the fabric.", "Fix the connection's packet loss first."


def slow(facts: Facts) -> Iterator[Finding]:
    summary, settings = facts[CallFacts].summary, facts.settings
    table = summary.slowest[calls.latencies(summary.slowest) > min(settings[SLOW_FLOOR], settings[SLOW])]
    operations = table["operation"].tolist()
    medians = {packed: summary.figures(packed).percentile(50) for packed in set(operations)}
    for connection, listed in _calls_by_connection(facts, table, median_ns=[medians[op] for op in operations]).items():
        _weigh_stalls(listed, connection)
        late = [
            call
            for call in sorted(listed, key=lambda call: -call["latency_ns"])
            if call["held_up"] or call["latency_ns"] > min(settings[SLOW], settings[SLOW_FACTOR] * call["median_ns"])
        ]
        if not late:
            continue
        worst, complete = late[0], bool(connection and connection.stalls_complete)
        held_up, more = sum(call["held_up"] for call in late), len(late) >= SLOWEST_KEPT
        cause, advice = _slow_cause(worst, facts.host(worst["server"]), complete)
        explained = f", {held_up:,} because of retransmissions or RNR waits" if held_up else ""
        stands_out = worst["latency_ns"] > 2 * worst["median_ns"]
        usual = f", against a median of {duration(worst['median_ns'])}" if stands_out else ""
        yield Finding(
            code="call-slow",
            severity=Severity.WARNING if held_up or worst["latency_ns"] > settings[SLOW] else Severity.NOTE,
            confidence=Confidence.LIKELY if complete or worst["stall"] else Confidence.CANNOT_TELL,
            connection=connection.id if connection else None,
            count=len(late),
            frames=[worst["stall"].frame if worst["stall"] else 0, *_frames(late)][:FRAMES_KEPT],
            summary=f"{'At least ' * more}{counted(len(late), 'call')} to {facts.host(worst['server'])} "
            f"{'was' if len(late) == 1 else 'were'} slow{explained}. "
            f"The {_call_words(worst)} took {duration(worst['latency_ns'])}{usual}. {cause}",
            advice=advice,
            culprit=worst["server"] if (complete or worst["stall"]) and not worst["held_up"] else None,
            details={
                "worst_ns": worst["latency_ns"],
                "median_ns": worst["median_ns"],
                "stalled_ns": worst["stalled_ns"],
                "overlap": worst["stall"].kind if worst["stall"] else None,
                "held_up": held_up,
            },
        )


def undecoded(facts: Facts) -> Iterator[Finding]:
    reasons, advice = [], []
    if facts[CallFacts].is_full:
        reasons.append(f"Upper protocols were followed on {MAX_FLOWS:,} flows, and not on those that came later.")
        advice.append("Cut the capture down with: rdmascope dump FILE -Y FILTER -w OUT")
    if (sealed := facts[CallFacts].sealed).count:
        reasons.append(f"{facts[CallFacts].sealed_words}.")
        advice.insert(0, "For SMB's latencies and errors, use the client's or the server's own counters.")
    if reasons:
        yield Finding(
            code="upper-undecoded",
            severity=Severity.NOTE,
            frames=sealed.frames,
            summary=" ".join(reasons),
            advice=" ".join(advice),
        )


RULES = (
    Rule(
        code="call-failed",
        title="failed calls",
        meaning="An NVMe completion, an RPC reply or an SMB2 reply carries an error. The finding counts the most "
        "severe kind on its connection: errors for I/O faults and refusals, warnings for what the client retries, "
        "notes for the rest.",
        traps="Hosts probe for optional features, and NFS and SMB clients for files, so such answers are only notes. "
        "A status that Kerberos encrypts or the snap length cuts off is unknown, and is not counted.",
        checks="The server's log and its disks. `rdmascope calls --failed` gives each call's namespace and LBA.",
        judge=failed,
    ),
    Rule(
        code="call-unanswered",
        title="unanswered calls",
        meaning="A request had no reply when its connection was closed or the capture ended, after a long wait; "
        "or the server disconnected with it open, however soon.",
        traps="NVMe's event requests, and SMB2's change notifications and locks, are meant to wait. "
        "A capture of one direction is not judged, and one that "
        "lacks packets from the server gives only a note.",
        checks="Whether the request was acknowledged. If so, stuck I/O at the server; if not, the path to it.",
        judge=unanswered,
        thresholds=(PATIENCE,),
        follows=("peer-silent", "rnr-exhausted", "nak-remote-access", "nak-invalid-request", "nak-remote-operation"),
    ),
    Rule(
        code="call-slow",
        title="slow calls",
        meaning="A reply came late. If retransmissions or RNR waits on its connection took half of that time, they "
        "are the cause. If there were none, the time most likely went in the server.",
        traps="Latency is measured at the capture point. A reply that was lost before that point and retransmitted "
        f"looks like a slow server, and so does a paused link. The slowest {SLOWEST_KEPT} calls of each operation on a "
        "connection are judged.",
        checks="`rdmascope calls --slowest`, then the connection's loss findings or the server's disks.",
        judge=slow,
        thresholds=(SLOW, SLOW_FACTOR, SLOW_FLOOR),
    ),
    Rule(
        code="upper-undecoded",
        title="traffic not decoded",
        meaning="SMB2 messages are encrypted or compressed, or the capture has too many connections.",
        traps="Only the calls are missing: the transport of those connections is still judged.",
        checks="Whether the share requires encryption. Split a capture that has too many connections.",
        judge=undecoded,
    ),
)
