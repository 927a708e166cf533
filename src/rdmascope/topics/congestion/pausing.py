"""Rules on pause frames."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rdmascope.facts.advice import PAUSE_COUNTERS, QOS_SETTINGS, each_interface, run_on
from rdmascope.facts.cases import finding_from
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.priority import Priority
from rdmascope.facts.settings import Threshold
from rdmascope.facts.time_spent import PARTS
from rdmascope.facts.timing import accounts
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.tally.seen import LOSSES
from rdmascope.topics.congestion.pauses import STORM_WINDOW, PauseFacts, Pauses, Stopped, timed_pauses
from rdmascope.units import counted, duration
from rdmascope.wire.pause import Control

STORM_SHARE = Threshold("pfc-storm.share", 0.9, "share", "How much of that stretch a storm must pause")
COSTLY_SHARE = Threshold("pfc-pause.share", 0.01, "share", "Pauses for less of the capture's time are a note")
SOURCES_NAMED = 3
STOPPED_SHARE = 0.1  # of a direction's time, which makes its sender a victim

_TO_BE_LOSSLESS = (
    "Put RDMA in the lossless priority, or enable PFC on the one that it uses. "
    "Compare the switch's map from DSCP to priority with the host's"
)

_Paused = list[tuple[Stopped, Pauses]]


def paused(facts: Facts) -> _Paused:
    """The worst first."""
    found = [(stopped, pauses) for stopped, pauses in facts.derived(timed_pauses).stopped.items() if pauses.count]
    return sorted(found, key=lambda pair: (-pair[1].paused_ns, -pair[1].quanta, pair[1].frames, pair[0].priority))


def pause_row(facts: Facts, stopped: Stopped, pauses: Pauses) -> dict[str, Any]:
    figures = {"pauses": pauses.count, "resumes": pauses.resumes, "quanta": pauses.quanta}
    return stopped._asdict() | figures | {"paused_ns": pauses.paused_ns if facts.derived(timed_pauses).speed else None}


def _queues(priorities: Iterable[int]) -> set[int]:
    """The priorities that a switch may have given such packets: by their tag, or by the usual map from DSCP."""
    marks = [Priority.unpack(packed) for packed in priorities]
    return {mark.pcp for mark in marks if mark.pcp is not None} | {m.dscp >> 3 for m in marks if m.dscp is not None}


def _who(stopped: Stopped) -> str:
    source = "An unknown source" if stopped.source == "unknown" else stopped.source
    return f"{source} paused {'the whole link' if stopped.priority is None else f'priority {stopped.priority}'}"


def _victims(facts: Facts) -> dict[str, float]:
    """Senders that pauses stopped, with the share of the time for which they did; the worst first."""
    spent, rows = facts.derived(accounts)
    shares = spent["pause"] / np.maximum(sum(spent[part] for part in PARTS), 1)
    found: dict[str, float] = {}
    for place in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares >= STOPPED_SHARE)].tolist():
        route = facts.connections.route(int(facts.connections.flows["route"][rows[place]]))
        found.setdefault(route.source, float(shares[place]))
    return found


def _inferred(facts: Facts) -> str:
    speed = facts.derived(timed_pauses).speed
    return f" The link speed, {speed / 1e9:g}G, is inferred." if speed and not facts.settings.link_speed else ""


def _pause_finding(facts: Facts, code: str, found: _Paused, opcode: Control, advice: str) -> Finding:
    timed, victims = bool(facts.derived(timed_pauses).speed), facts.derived(_victims)
    clauses = [
        f"{_who(stopped)} for "
        + (duration(pauses.paused_ns) if timed else f"up to {pauses.quanta:,} quanta")
        + f" with {counted(pauses.count, 'frame')}"
        for stopped, pauses in found[:SOURCES_NAMED]
    ]
    if len(found) > SOURCES_NAMED:
        clauses.append(f"and {len(found) - SOURCES_NAMED:,} more")
    summary = f"{'; '.join(clauses)}."
    if victims:
        (worst, share), *others = victims.items()
        more = f", and {counted(len(others), 'more sender')}" if others else ""
        summary += f" That stopped {facts.host(worst)} for {share:.0%} of its time{more}."
    bearable_ns = facts.settings[COSTLY_SHARE] * (facts.capture.last_ns - facts.capture.first_ns)
    harmless = opcode == Control.PFC and timed and not victims and found[0][1].paused_ns < bearable_ns
    return Finding(
        code=code,
        severity=Severity.NOTE if harmless else Severity.WARNING,
        count=sum(pauses.count for _, pauses in found),
        frames=[frame for _, pauses in found for frame in pauses.frames],
        summary=summary + _inferred(facts),
        advice=("" if timed else "Give --link-speed to get times, and to have storms found. ") + advice,
        filter=f"macc.opcode == {opcode.value:#06x}",
        details={
            "quanta": sum(pauses.quanta for _, pauses in found),
            "paused_ns": sum(pauses.paused_ns for _, pauses in found) if timed else None,
        },
        victims=list(victims),
    )


def _by_priority(facts: Facts) -> _Paused:
    return [(stopped, pauses) for stopped, pauses in paused(facts) if stopped.priority is not None]


def pfc_pause(facts: Facts) -> Iterator[Finding]:
    if found := _by_priority(facts):
        advice = (
            "That port, or a receiver behind it, cannot keep up. Look for a receiver whose link is full, and "
            f"run this on each to see which sends pauses: {PAUSE_COUNTERS}"
        )
        yield _pause_finding(facts, "pfc-pause", found, Control.PFC, advice)


def link_pause(facts: Facts) -> Iterator[Finding]:
    found = [(stopped, pauses) for stopped, pauses in paused(facts) if stopped.priority is None]
    if found and facts.capture.rdma_packets:
        advice = (
            "802.3x pause stops every priority. Unless that is intended, turn it off (ethtool -A) and use PFC. "
            f"To see where it is on, run on each host: {each_interface('ethtool -a')}"
        )
        yield _pause_finding(facts, "link-pause", found, Control.PAUSE, advice)


def storm(facts: Facts) -> Iterator[Finding]:
    window_ns = facts[PauseFacts].window_ns
    if found := [pair for pair in _by_priority(facts) if pair[1].worst_ns > facts.settings[STORM_SHARE] * window_ns]:
        stopped, pauses = found[0]
        others = f" {len(found) - 1:,} more sources or priorities did likewise." if len(found) > 1 else ""
        yield Finding(
            code="pfc-storm",
            severity=Severity.ERROR,
            confidence=Confidence.PROVED if facts.settings.link_speed else Confidence.LIKELY,
            count=len(found),
            frames=[frame for _, some in found for frame in (some.frames[0], some.worst_frame)],
            summary=f"{_who(stopped)} for {pauses.worst_ns / window_ns:.0%} of {duration(window_ns)}, and for "
            f"{duration(pauses.paused_ns)} in all. Almost no traffic of that priority can reach it."
            + others
            + _inferred(facts),
            advice="Follow the pauses downstream to the port that receives none: that is the slow receiver. "
            "Turn on the PFC watchdog. One link cannot show whether this is a deadlock. "
            f"To see which host sends pauses, run on each: {PAUSE_COUNTERS}",
            filter=f"macc.opcode == {Control.PFC.value:#06x}",
            victims=list(facts.derived(_victims)),
            details={"paused_ns": sum(some.paused_ns for _, some in found), "share": pauses.worst_ns / window_ns},
        )


def not_paused(facts: Facts) -> Iterator[Finding]:
    named = {stopped.priority for stopped in facts[PauseFacts].stopped if stopped.priority is not None}
    if not named or facts[PauseFacts].untracked:
        return
    listed, lossy = ", ".join(map(str, sorted(named))), facts.cases_by_connection(*LOSSES)
    for cases in lossy.values():
        flow = cases[0].stream and cases[0].stream.forward
        if flow and (queues := _queues(packed for _, packed in flow.priorities)) and not queues & named:
            yield finding_from(
                "priority-not-paused",
                cases,
                f"{facts.end(cases[0].sender)} lost packets that by their tag or DSCP have priority "
                f"{' or '.join(map(str, sorted(queues)))}, "
                f"while PFC frames name only {listed}.",
                run_on(facts, cases[0].sender.address, _TO_BE_LOSSLESS, QOS_SETTINGS),
                confidence=Confidence.LIKELY,
                priorities=sorted(queues),
                paused_priorities=sorted(named),
            )
    flows = facts.connections.flows
    exposed = [
        packed
        for packed in np.unique(flows["priority"]).tolist()
        if packed >= 0 and _queues([packed]) and not _queues([packed]) & named
    ]
    unharmed = ~np.isin(flows["connection"], [0, *(connection.id for connection in lossy if connection)])
    some = flows[
        np.isin(flows["priority"], exposed) & unharmed & (flows["payload_bytes"] + flows["response_bytes"] > 0)
    ]
    if count := len(np.unique(some["connection"])):
        queues = _queues(np.unique(some["priority"]).tolist())
        yield Finding(
            code="priority-not-paused",
            severity=Severity.NOTE,
            confidence=Confidence.LIKELY,
            count=count,
            frames=some["first_frame"][:FRAMES_KEPT].tolist(),
            summary=f"By tag or DSCP, the data of {counted(count, 'connection')} has priority "
            f"{' or '.join(map(str, sorted(queues)))}, while PFC frames name only {listed}. "
            "None of it was lost yet, but a full queue would drop it.",
            advice=f"{_TO_BE_LOSSLESS}: {QOS_SETTINGS}",
            details={"priorities": sorted(queues), "paused_priorities": sorted(named)},
        )


_UNSEEN = "Most adapters consume pause frames before a capture sees them, so their absence proves nothing."

RULES = (
    Rule(
        code="pfc-storm",
        title="a PFC storm",
        meaning="One source kept one priority paused for nearly all of a stretch of time.",
        traps="It needs the link speed, from --link-speed or from the spacing of packets. A new frame replaces the "
        "timer and a time of 0 resumes, so many frames are not yet a storm. One link cannot prove a deadlock.",
        checks="The slow receiver at the end of the chain, the PFC watchdog, and how far upstream the pauses spread.",
        judge=storm,
        thresholds=(STORM_WINDOW, STORM_SHARE),
    ),
    Rule(
        code="pfc-pause",
        title="PFC pauses",
        meaning="A port asked its neighbour to stop sending some priority. The paused time is the union of the "
        "intervals, at the link speed that is given or inferred. Without a speed it is the sum of the quanta asked "
        "for, of 512 bit times each. Short pauses that held up no sender are a note.",
        traps=f"Frames that only resume are not counted. {_UNSEEN}",
        checks="The receive path behind the pausing port; whether ECN marks early enough to keep PFC rare.",
        judge=pfc_pause,
        thresholds=(COSTLY_SHARE,),
        follows=("pfc-storm",),
    ),
    Rule(
        code="link-pause",
        title="802.3x pauses",
        meaning="A port stopped its whole link, every priority at once, in a capture that holds RDMA.",
        traps=f"Small fabrics use global pause on purpose. {_UNSEEN}",
        checks="ethtool -a on the host, and flow control on the switch port.",
        judge=link_pause,
    ),
    Rule(
        code="priority-not-paused",
        title="RDMA on a priority without PFC",
        meaning="The capture's PFC frames never name a connection's priority. With loss it is a warning.",
        traps="The map from DSCP to priority is not on the wire; both the PCP and DSCP / 8 are tried. "
        "A capture without PFC frames is not judged.",
        checks="Which priorities have PFC on each hop, and each port's trust mode.",
        judge=not_paused,
    ),
)
