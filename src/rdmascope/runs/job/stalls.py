"""Whether a job stopped in the middle of a step, and who owed the next message."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.ending import Ending
from rdmascope.runs.job.members import Member, Role, members_of
from rdmascope.runs.job.run import Job, Run, RunFinding, View
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.runs.job.unseen import unseen_head
from rdmascope.topics.job.rules import STALL_FLOOR, STALL_ITERATIONS
from rdmascope.units import duration

EVEN = 1e-6
MOST_MISSED = 0.75  # of an iteration; more ahead is the same as a little behind
NEXT_STEP = (
    "Look for GPU errors, and find the process that owns the QPs, to take its stack with py-spy or gdb. "
    "On {host}: dmesg | grep -i xid; rdma resource show qp"
)


class Ended(NamedTuple):
    job: Job
    view: View
    ending: Ending

    @property
    def peer(self) -> str:
        """To which, or from which, the next data was due."""
        return self.view.tap.ways[self.ending.due or 0][self.ending.owes]

    @property
    def is_paced(self) -> bool:
        return bool(self.job.period_ns) and self.ending.due is not None

    @property
    def balance(self) -> float:
        return self.ending.balance or 0

    def messages(self, share: float) -> float:
        """How many of its sends that share of an iteration is."""
        return share * middle(gaps.steps) if (gaps := self.view.conduct.gaps) else 0


def stalls(run: Run) -> Iterator[RunFinding]:
    for cohort in (*run.cohorts(), *([job] for job in run.jobs if not job.period_ns)):
        if any(len(job.shape.hosts) > 2 or job.unseen for job in cohort) and (found := _stall(run, cohort)):
            yield found


def _stall(run: Run, cohort: list[Job]) -> RunFinding | None:
    def silent_for(usual_ns: int) -> float:
        return max(run.settings[STALL_FLOOR], run.settings[STALL_ITERATIONS] * usual_ns)

    every = [
        Ended(job, view, view.conduct.ending)
        for job in cohort
        for view in job.views
        if view.is_sure and view.conduct.ending
    ]
    ended = [one for one in every if one.view.conduct.quiet_ns >= silent_for(cohort[0].period_ns or 0)]
    paced = [one for one in ended if one.is_paced]
    chains = [job for job in cohort if not all(job.shape.sources[host] for host in job.shape.hosts)]
    if chains and chains[0].period_ns:
        # A long pipeline's iteration takes far longer than a stage ever needs for its next message.
        members = members_of(run, cohort)
        steps = {one.view.host: _longest_step_ns(one) for one in members if one.role == Role.STAGE}
        stopped = [
            one
            for one in every
            if one.is_paced and one.view.conduct.quiet_ns >= silent_for(steps.get(one.view.host, chains[0].period_ns))
        ]
        if found := _in_chain(run, stopped, members):
            return found
        if 2 * len(steps) > len(members) or any(job.shape.pattern == Pattern.PIPELINE for job in chains):
            paced = []  # its stages end one after another, also when all is well
    if paced and (found := _in_collective(run, paced)):
        return found
    piled = [one for one in ended if one.ending.piled_up]
    if len(piled) == 1 and len(ended) > 1 and piled[0] not in paced and not _is_answered(run, piled[0]):
        shape = piled[0].job.shape
        if shape.pattern in (Pattern.RING, Pattern.ALL_TO_ALL, Pattern.PIPELINE):
            return _named(run, piled[0].view, piled[0].ending._replace(owes=False), Confidence.LIKELY)
    return None


def _longest_step_ns(stage: Member) -> int:
    """Of all its gaps but the pause between iterations."""
    return middle(stage.gaps.longest["idle_ns"][:, 1:].max(axis=1, initial=0))


def _in_chain(run: Run, stopped: list[Ended], members: list[Member]) -> RunFinding | None:
    stages = {member.view.host for member in members if member.role == Role.STAGE}
    # A host that waits for its receiver's clear-to-send has input left over too.
    stuck = [one for one in stopped if _holds_up_chain(one, stopped) and not _is_answered(run, one)]
    stuck = [one for one in stuck if one.view.host in stages or one.ending.piled_up or not _is_vague(one)]
    if len(stuck) == 1:
        return _named(run, stuck[0].view, stuck[0].ending._replace(owes=False))
    starved = [
        one
        for one in stopped
        if one.view.host in stages and 0.5 < one.messages(one.ending.unsent) < one.messages(1) - 0.5
    ]
    # Only the stages after the culprit are cut short. One alone may be a hole at the end of its capture.
    first = [one for one in starved if one.job.shape.sources[one.view.host] - run.views.keys()]
    if stuck or not first or (len(starved) < 2 and first[0].ending.has_holes):
        return None
    view, ending = first[0].view, first[0].ending
    if head := unseen_head(members):
        return _head_named(run, head, view, ending)
    suspects = {host for one in first for host in one.job.shape.sources[one.view.host]}
    return _unnamed(run, [one.view.host for one in starved], view, ending, suspects)


def _holds_up_chain(one: Ended, others: list[Ended]) -> bool:
    """It passed on less than it got. The head of a chain gets nothing, and must have left an iteration unfinished."""
    short = one.balance if one.job.shape.sources[one.view.host] else one.ending.unsent
    if one.messages(1) <= 2 or short <= 0:
        return False
    # Where captures have holes, this one may have missed its last message.
    least = 1.5 if any(other.ending.has_holes for other in others) else 0.5
    return one.messages(short - _missed(one, others)) > least


def _missed(one: Ended, others: list[Ended]) -> float:
    """The share of an iteration that it seems to owe, and that the next host of its chain has passed on."""
    for other in others:
        if other.is_paced and {other.view.host} == one.job.shape.targets[one.view.host]:
            ahead = (one.ending.unsent - other.ending.unsent) % 1
            return ahead if ahead < MOST_MISSED else 0
    return 0


def _in_collective(run: Run, paced: list[Ended]) -> RunFinding | None:
    waiting = [one for one in paced if not one.ending.owes]
    short = [one for one in waiting if one.balance < -EVEN]
    awaited = {one.peer for one in waiting}
    # In a job that finished, every host got and sent all of its last iteration.
    unfinished = [one for one in waiting if one.balance < -EVEN or one.ending.mid_step]
    # That is plain only where each iteration has one pause, and some host stopped short of it.
    is_plain = any(one.ending.mid_step for one in waiting) and not any(map(_has_two_pauses, unfinished))
    if not (
        2 * sum(one.ending.mid_step for one in paced) >= len(paced)
        or any(one.ending.piled_up for one in paced)
        or (len(short) > 1 and len({one.peer for one in short}) == 1)
        or (is_plain and len(unfinished) > 1 and 2 * len(unfinished) >= len(paced) - 1)
    ):
        return None
    if paced[0].job.shape.pattern == Pattern.ALL_TO_ALL and any(one.ending.has_holes for one in paced):
        # Holes blur who is due in each capture, so only what most of them agree on counts.
        votes = Counter(one.peer for one in short)
        if not (most := [host for host, count in votes.items() if count > 1 and 3 * count > len(paced) - 1]):
            return None
        awaited = set(most)
        behind = [one for one in paced if one.view.host in most and (one.ending.owes or one.balance > 0.5)]
    else:
        behind = [one for one in paced if _is_behind(one, waiting, unfinished if is_plain else short, run.views)]

    def evidence(one: Ended) -> tuple[bool, ...]:
        ending = one.ending
        is_awaited = any((other.view.host, other.peer) == (one.peer, one.view.host) for other in waiting)
        return is_awaited, ending.piled_up, one.balance > EVEN, not ending.mid_step, not ending.has_holes

    behind.sort(key=evidence, reverse=True)
    if len(behind) == 1 or (behind and is_plain and evidence(behind[0]) > evidence(behind[1])):
        if _is_vague(behind[0]) and not any(one.ending.piled_up for one in paced):
            return None
        return _named(run, behind[0].view, behind[0].ending, Confidence.LIKELY if behind[1:] else Confidence.PROVED)
    suspects = awaited - run.views.keys()
    if behind or (len(waiting) < len(paced) and not suspects):
        return None
    if (short or len(unfinished) > 1) and not any(map(_has_two_pauses, short or unfinished)):
        shown = (short or unfinished)[0]
        return _unnamed(run, [one.view.host for one in paced], shown.view, shown.ending, suspects)
    return None


def _is_behind(one: Ended, waiting: list[Ended], unfinished: list[Ended], seen: Collection[str]) -> bool:
    """Whether it owes data that others wait for. A capture with holes may only lack its last send."""
    ending = one.ending
    if not ending.owes or one.balance < -EVEN:
        return False
    is_awaited = any(other.peer == one.view.host for other in waiting)
    if one.balance > EVEN:
        return is_awaited or not ending.has_holes or one.peer not in seen
    if ending.has_holes and ending.mid_step and 0.5 < one.messages(ending.unsent) < one.messages(1) - 0.5:
        return False
    return bool(unfinished) if is_awaited else len(unfinished) > 1 and one.peer not in seen


def _is_vague(one: Ended) -> bool:
    """Where a wait passes for the pause, a host that finished seems to be a few messages behind."""
    return _has_two_pauses(one) and one.balance < 0.25


def _has_two_pauses(one: Ended) -> bool:
    """Then it is unclear which one ends an iteration, and a job that finished may seem to lack its last input."""
    if not (gaps := one.view.conduct.gaps) or gaps.longest.shape[1] < 2:
        return False
    idle = np.maximum(gaps.longest["hold_ns"], gaps.longest["lead_ns"])
    return 4 * middle(idle[:, 1]) > middle(idle[:, 0])


def _is_answered(run: Run, one: Ended) -> bool:
    """Whether a host that only receives its data also sends it small messages, such as clear-to-send."""
    shape, host = one.job.shape, one.view.host
    return any((target, host) in run.traffic for target in shape.targets[host] - shape.sources[host])


def _finding(view: View, ending: Ending, summary: str, advice: str, **more: Any) -> Finding:
    return Finding(
        code="job-stalled",
        severity=Severity.ERROR,
        frames=ending.frames,
        summary=summary,
        advice=advice,
        details={"silence_ns": view.conduct.quiet_ns},
        time_ns=ending.time_ns,
        **more,
    )


def _named(run: Run, view: View, ending: Ending, confidence: Confidence = Confidence.PROVED) -> RunFinding:
    host, silence = run.host(view.host), duration(view.conduct.quiet_ns)
    owed = f" to {run.host(view.tap.ways[ending.due or 0][1])}" if ending.owes else ""
    finding = _finding(
        view,
        ending,
        f"The job stopped in mid-step, and its capture ran on for {silence}. {host} had its input and owed the next "
        f"message{owed}. The others only wait for it. The frames are its last send and its last input.",
        NEXT_STEP.format(host=host),
        confidence=confidence,
        culprit=view.host,
        victims=run.others(view.host),
    )
    headline = f"the job stopped: {host} had its input and sent nothing for {silence}"
    return RunFinding(finding=finding, file=view.tap.file, headline=headline)


def _head_named(run: Run, head: str, view: View, ending: Ending) -> RunFinding:
    host, silence = run.host(head), duration(view.conduct.quiet_ns)
    finding = _finding(
        view,
        ending,
        f"The job stopped in mid-step, and its capture ran on for {silence}. Every captured stage is waiting for data "
        f"from {host}. Its input is out of sight, but an iteration leaves no time for a stage before it.",
        NEXT_STEP.format(host=host),
        confidence=Confidence.LIKELY,
        culprit=head,
        victims=run.others(head),
    )
    headline = f"the job stopped: {host}, its first stage, sent nothing for {silence}"
    return RunFinding(finding=finding, file=view.tap.file, headline=headline, capture_next=[head])


def _unnamed(run: Run, waiting: list[str], view: View, ending: Ending, suspects: set[str]) -> RunFinding:
    names = run.listed(suspects)
    finding = _finding(
        view,
        ending,
        f"The job stopped in mid-step, and its capture ran on for {duration(view.conduct.quiet_ns)}. Every captured "
        f"host is waiting for data{f', which was to come through {names}' if suspects else ''}.",
        f"Look at the process on {names}, and at the hosts that send to it. Capture there next time."
        if suspects
        else "A message was sent and never arrived. Run rdmascope analyze --each on the same files, and look for "
        "peer-silent or retransmit-timeout.",
        confidence=Confidence.LIKELY,
        victims=waiting,
    )
    headline = f"the job stopped, and every captured host is waiting{f'; look at {names} next' if suspects else ''}"
    following = sorted(suspects, key=address_order)
    return RunFinding(finding=finding, file=view.tap.file, headline=headline, capture_next=following)
