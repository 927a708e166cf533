"""Whether a job stopped in the middle of a step, and who owed the next message."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.ending import Ending
from rdmascope.runs.job.run import Job, Run, RunFinding, View
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.topics.job.rules import STALL_FLOOR, STALL_ITERATIONS
from rdmascope.units import duration

EVEN = 1e-6


class Ended(NamedTuple):
    job: Job
    view: View
    ending: Ending

    @property
    def peer(self) -> str:
        """To which, or from which, the next data was due."""
        return self.view.tap.ways[self.ending.due or 0][self.ending.owes]


def stalls(run: Run) -> Iterator[RunFinding]:
    for cohort in (*run.cohorts(), *([job] for job in run.jobs if not job.period_ns)):
        if any(len(job.shape.hosts) > 2 or job.unseen for job in cohort) and (found := _stall(run, cohort)):
            yield found


def _stall(run: Run, cohort: list[Job]) -> RunFinding | None:
    least_ns = max(run.settings[STALL_FLOOR], run.settings[STALL_ITERATIONS] * (cohort[0].period_ns or 0))
    ended = [
        Ended(job, view, view.conduct.ending)
        for job in cohort
        for view in job.views
        if view.is_sure and view.conduct.ending and view.conduct.quiet_ns >= least_ns
    ]
    paced = [one for one in ended if one.job.period_ns and one.ending.due is not None]
    chains = [job for job in cohort if not all(job.shape.sources[host] for host in job.shape.hosts)]
    # A host that waits for its receiver's clear-to-send has input left over too.
    stuck = [one for one in paced if chains and _holds_up_chain(*one) and not _is_answered(run, one)]
    if len(stuck) == 1:
        return _named(run, stuck[0].view, stuck[0].ending._replace(owes=False))
    if any(job.shape.pattern == Pattern.PIPELINE for job in chains):
        paced = []  # its stages end one after another, also when all is well
    short = [one for one in paced if not one.ending.owes and (one.ending.balance or 0) < -EVEN]
    all_wait_for_one = len(short) > 1 and len({one.peer for one in short}) == 1
    piled = [one for one in ended if one.ending.piled_up]
    if paced and (2 * sum(one.ending.mid_step for one in paced) >= len(paced) or piled or all_wait_for_one):
        awaited = {one.peer for one in paced if not one.ending.owes}
        owing = [one for one in paced if one.ending.owes]
        # It got more than it passed on, or others did the reverse and wait for it, or for a host out of sight.
        behind = [one for one in owing if (one.ending.balance or 0) > EVEN or (short and one.view.host in awaited)]
        if not behind and len(short) > 1 and awaited - run.views.keys():
            behind = [one for one in owing if one.peer not in run.views and not one.ending.has_holes]
        if not behind and cohort[0].shape.pattern == Pattern.ALL_TO_ALL:  # holes may blur the culprit's own capture
            waiting = Counter(one.peer for one in short)
            ahead = [one for one in paced if (one.ending.balance or 0) > 0.5]
            behind = [one for one in ahead if 2 * waiting[one.view.host] > len(short) > 1]
        if len(behind) == 1:
            return _named(run, behind[0].view, behind[0].ending)
        if short and not owing and not any(_has_two_pauses(one.view) for one in short):
            return _unnamed(
                run, [one.view.host for one in paced], short[0].view, short[0].ending, awaited - run.views.keys()
            )
    if len(piled) == 1 and len(ended) > 1 and piled[0] not in paced and not _is_answered(run, piled[0]):
        shape = piled[0].job.shape
        if shape.pattern in (Pattern.RING, Pattern.ALL_TO_ALL, Pattern.PIPELINE):
            return _named(run, piled[0].view, piled[0].ending._replace(owes=False), Confidence.LIKELY)
    return None


def _has_two_pauses(view: View) -> bool:
    """Then it is unclear which one ends an iteration, and a job that finished may seem to lack its last input."""
    if not (gaps := view.conduct.gaps) or gaps.longest.shape[1] < 2:
        return False
    idle = np.maximum(gaps.longest["hold_ns"], gaps.longest["lead_ns"])
    return 4 * middle(idle[:, 1]) > middle(idle[:, 0])


def _is_answered(run: Run, one: Ended) -> bool:
    """Whether a host that only receives its data also sends it small messages, such as clear-to-send."""
    shape, host = one.job.shape, one.view.host
    return any((target, host) in run.traffic for target in shape.targets[host] - shape.sources[host])


def _holds_up_chain(job: Job, view: View, ending: Ending) -> bool:
    """It passed on less than it got. The head of a chain gets nothing, and must have left an iteration unfinished."""
    if not view.conduct.gaps or (steps := middle(view.conduct.gaps.steps)) <= 2:
        return False
    short = (ending.balance or 0) if job.shape.sources[view.host] else ending.unsent
    return short * steps > (1.5 if ending.has_holes else 0.5)  # the capture may have missed its last message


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
        "Look for GPU errors, and find the process that owns the QPs, to take its stack with py-spy or gdb. "
        f"On {host}: dmesg | grep -i xid; rdma resource show qp",
        confidence=confidence,
        culprit=view.host,
        victims=run.others(view.host),
    )
    headline = f"the job stopped: {host} had its input and sent nothing for {silence}"
    return RunFinding(finding=finding, file=view.tap.file, headline=headline)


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
