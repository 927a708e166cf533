"""Rules on pause frames."""

from collections.abc import Iterator
from typing import Any

from rdmascope.facts.cases import finding_from
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Confidence, Finding, Rule, Severity
from rdmascope.facts.flows import FlowFacts
from rdmascope.facts.priority import Priority
from rdmascope.facts.settings import Threshold
from rdmascope.tally.seen import LOSSES
from rdmascope.topics.congestion.pauses import STORM_WINDOW, PauseFacts, Pauses, Stopped
from rdmascope.units import counted, duration
from rdmascope.wire.pause import Control

STORM_SHARE = Threshold("pfc-storm.share", 0.9, "share", "How much of that stretch a storm must pause")
SOURCES_NAMED = 3

_Paused = list[tuple[Stopped, Pauses]]


def paused(facts: Facts) -> _Paused:
    """The worst first."""
    found = [(stopped, pauses) for stopped, pauses in facts[PauseFacts].stopped.items() if pauses.count]
    return sorted(found, key=lambda pair: (-pair[1].paused_ns, -pair[1].quanta, pair[1].frames, pair[0].priority))


def pause_row(facts: Facts, stopped: Stopped, pauses: Pauses) -> dict[str, Any]:
    figures = {"pauses": pauses.count, "resumes": pauses.resumes, "quanta": pauses.quanta}
    return stopped._asdict() | figures | {"paused_ns": pauses.paused_ns if facts.settings.link_speed else None}


def _queues(flow: FlowFacts) -> set[int]:
    """The priorities that a switch may have given its packets: by their tag, or by the usual map from DSCP."""
    marks = [Priority.unpack(packed) for _, packed in flow.priorities]
    return {mark.pcp for mark in marks if mark.pcp is not None} | {m.dscp >> 3 for m in marks if m.dscp is not None}


def _who(stopped: Stopped) -> str:
    source = "An unknown source" if stopped.source == "unknown" else stopped.source
    return f"{source} paused {'the whole link' if stopped.priority is None else f'priority {stopped.priority}'}"


def _pause_finding(facts: Facts, code: str, found: _Paused, opcode: Control, advice: str) -> Finding:
    timed = bool(facts.settings.link_speed)
    clauses = [
        f"{_who(stopped)} with {counted(pauses.count, 'frame')}, for "
        + (f"{duration(pauses.paused_ns)} in all" if timed else f"up to {pauses.quanta:,} quanta")
        for stopped, pauses in found[:SOURCES_NAMED]
    ]
    if len(found) > SOURCES_NAMED:
        clauses.append(f"and {len(found) - SOURCES_NAMED:,} more")
    return Finding(
        code=code,
        severity=Severity.WARNING,
        count=sum(pauses.count for _, pauses in found),
        frames=[frame for _, pauses in found for frame in pauses.frames],
        summary=f"{'; '.join(clauses)}.",
        advice=advice + ("" if timed else " Give --link-speed to get times, and to have storms found."),
        filter=f"macc.opcode == {opcode:#06x}",
        details={
            "quanta": sum(pauses.quanta for _, pauses in found),
            "paused_ns": sum(pauses.paused_ns for _, pauses in found) if timed else None,
        },
    )


def _by_priority(facts: Facts) -> _Paused:
    return [(stopped, pauses) for stopped, pauses in paused(facts) if stopped.priority is not None]


def pfc_pause(facts: Facts) -> Iterator[Finding]:
    if found := _by_priority(facts):
        advice = (
            "The sender of these frames, or something behind it, cannot keep up: look at its receive path and queues."
        )
        yield _pause_finding(facts, "pfc-pause", found, Control.PFC, advice)


def link_pause(facts: Facts) -> Iterator[Finding]:
    found = [(stopped, pauses) for stopped, pauses in paused(facts) if stopped.priority is None]
    if found and facts.capture.rdma_packets:
        advice = "802.3x pause stops every priority. Unless that is meant, turn it off (ethtool -A) and use PFC."
        yield _pause_finding(facts, "link-pause", found, Control.PAUSE, advice)


def storm(facts: Facts) -> Iterator[Finding]:
    window_ns = facts[PauseFacts].window_ns
    if found := [pair for pair in _by_priority(facts) if pair[1].worst_ns > facts.settings[STORM_SHARE] * window_ns]:
        stopped, pauses = found[0]
        others = f" {len(found) - 1:,} more sources or priorities did likewise." if len(found) > 1 else ""
        yield Finding(
            code="pfc-storm",
            severity=Severity.ERROR,
            count=len(found),
            frames=[frame for _, some in found for frame in (some.frames[0], some.worst_frame)],
            summary=f"{_who(stopped)} for {pauses.worst_ns / window_ns:.0%} of {duration(window_ns)}, and for "
            f"{duration(pauses.paused_ns)} in all. Next to nothing of that priority can reach it.{others}",
            advice="Follow the pauses downstream to the port that receives none: that is the slow receiver. "
            "Turn on the PFC watchdog. One link cannot show whether this is a deadlock.",
            filter=f"macc.opcode == {Control.PFC:#06x}",
            details={"paused_ns": sum(some.paused_ns for _, some in found), "share": pauses.worst_ns / window_ns},
        )


def not_paused(facts: Facts) -> Iterator[Finding]:
    named = {stopped.priority for stopped in facts[PauseFacts].stopped if stopped.priority is not None}
    if not named or facts[PauseFacts].untracked:
        return
    for cases in facts.cases_by_connection(*LOSSES).values():
        flow = cases[0].stream and cases[0].stream.forward
        if flow and (queues := _queues(flow)) and not queues & named:
            yield finding_from(
                "priority-not-paused",
                cases,
                f"{facts.end(cases[0].sender)} lost packets that by their tag or DSCP have priority "
                f"{' or '.join(map(str, sorted(queues)))}, "
                f"while PFC frames name only {', '.join(map(str, sorted(named)))}.",
                "Put RDMA in the lossless priority, or enable PFC on the one that it uses. "
                "Check the switch's map from DSCP to priority, which the wire does not show.",
                confidence=Confidence.LIKELY,
                priorities=sorted(queues),
                paused_priorities=sorted(named),
            )


_UNSEEN = "Most adapters consume pause frames before a capture sees them, so their absence proves nothing."

RULES = (
    Rule(
        code="pfc-storm",
        title="a PFC storm",
        meaning="One source kept one priority paused for nearly all of a stretch of time.",
        traps="It needs --link-speed. A new frame replaces the timer and a time of 0 resumes, so many frames are not "
        "yet a storm. A deadlock cannot be proved from one link.",
        checks="The slow receiver at the end of the chain, the PFC watchdog, and how far upstream the pauses spread.",
        judge=storm,
        thresholds=(STORM_WINDOW, STORM_SHARE),
    ),
    Rule(
        code="pfc-pause",
        title="PFC pauses",
        meaning="A port asked its neighbour to stop sending some priority. With --link-speed the paused time is the "
        "union of the intervals; without, the sum of the quanta asked for, of 512 bit times each.",
        traps=f"Frames that only resume are not counted. {_UNSEEN}",
        checks="The receive path behind the pausing port; whether ECN marks early enough to keep PFC rare.",
        judge=pfc_pause,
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
        title="loss on a priority without PFC",
        meaning="A connection lost packets, and the capture's PFC frames never name its priority.",
        traps="The map from DSCP to priority is not on the wire; both the PCP and DSCP / 8 are tried. "
        "A capture without PFC frames is not judged.",
        checks="Which priorities have PFC on each hop, and each port's trust mode.",
        judge=not_paused,
    ),
)
