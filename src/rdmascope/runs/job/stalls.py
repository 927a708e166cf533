"""Whether a job stopped in the middle of a step, and who owed the next message."""

from collections.abc import Iterator
from typing import Any

from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.ending import Ending
from rdmascope.runs.job.run import Job, Run, RunFinding, View
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.topics.job.rules import STALL_FLOOR, STALL_ITERATIONS
from rdmascope.units import duration

EVEN = 1e-6


def stalls(run: Run) -> Iterator[RunFinding]:
    found = [one for job in run.jobs if (len(job.shape.hosts) > 2 or job.unseen) and (one := _stall(run, job))]
    # Parts of one job stop together. Where one part shows the culprit, the others add nothing.
    partial = {host for job in run.jobs if job.unseen for host in job.shape.hosts}
    solved = any(one.finding.culprit in partial for one in found)
    yield from (one for one in found if one.finding.culprit or not (solved and one.capture_next))


def _stall(run: Run, job: Job) -> RunFinding | None:
    least_ns = max(run.settings[STALL_FLOOR], run.settings[STALL_ITERATIONS] * (job.period_ns or 0))
    ended = [
        (view, view.conduct.ending) for view in job.views if view.conduct.ending and view.conduct.quiet_ns >= least_ns
    ]
    if not ended:
        return None
    piled = [(view, ending) for view, ending in ended if ending.piled_up]
    paced = [(view, ending) for view, ending in ended if job.period_ns and ending.due is not None]
    if any(not job.shape.sources[host] for host in job.shape.hosts):  # a one-way chain
        if len(stuck := [(view, ending) for view, ending in paced if _holds_up_chain(job, view, ending)]) == 1:
            return _named(run, job, stuck[0][0], stuck[0][1]._replace(owes=False))
        if not job.shape.is_open_chain:
            paced = []  # the stages of a pipeline end one after another, also when all is well
    short = [(view, ending) for view, ending in paced if not ending.owes and (ending.balance or 0) < -EVEN]
    all_wait_for_one = len(short) > 1 and len({_peer(*one) for one in short}) == 1
    if paced and (2 * sum(ending.mid_step for _, ending in paced) >= len(paced) or piled or all_wait_for_one):
        awaited = {_peer(view, ending) for view, ending in paced if not ending.owes}
        owing = [(view, ending) for view, ending in paced if ending.owes and _is_behind(job, view, ending, awaited)]
        if len(owing) == 1:
            return _named(run, job, *owing[0])
        if not owing and short and not any(ending.owes for _, ending in paced):
            return _unnamed(run, job, *short[0], awaited - run.views.keys())
    is_collective = job.shape.pattern != Pattern.OTHER or job.shape.is_open_chain
    if len(piled) == 1 and is_collective and len(ended) > 1:
        return _named(run, job, *piled[0], Confidence.LIKELY)
    return None


def _holds_up_chain(job: Job, view: View, ending: Ending) -> bool:
    """It passed on less than it got. The head of a chain gets nothing, and must have left an iteration unfinished."""
    if not view.conduct.gaps or (steps := middle(view.conduct.gaps.steps)) <= 2:
        return False
    short = (ending.balance or 0) if job.shape.sources[view.host] else ending.unsent
    return short * steps > (1.5 if ending.has_holes else 0.5)  # the capture may have missed its last message


def _peer(view: View, ending: Ending) -> str:
    return view.tap.ways[ending.due or 0][ending.owes]


def _is_behind(job: Job, view: View, ending: Ending, awaited: set[str]) -> bool:
    """It got more than it passed on. A leaf gets nothing before it sends, so its parent must be waiting,
    or be out of sight."""
    if len(job.shape.peers(view.host)) == 1:
        return view.host in awaited or (len(job.views) > 2 and _peer(view, ending) in job.unseen)
    return (ending.balance or 0) > EVEN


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


def _named(run: Run, job: Job, view: View, ending: Ending, confidence: Confidence = Confidence.PROVED) -> RunFinding:
    host, silence = run.host(view.host), duration(view.conduct.quiet_ns)
    owed = f" to {run.host(_peer(view, ending))}" if ending.owes else ""
    finding = _finding(
        view,
        ending,
        f"The job stopped in mid-step, and its capture ran on for {silence}. {host} had its input and owed the next "
        f"message{owed}. The others only wait for it. The frames are its last send and its last input.",
        f"On {host}, see where the process is (py-spy dump --pid PID, or gdb -p PID) and look for GPU errors "
        "(dmesg | grep -i xid).",
        confidence=confidence,
        culprit=view.host,
        victims=run.others(view.host),
    )
    headline = f"the job stopped: {host} had its input and sent nothing for {silence}"
    return RunFinding(finding=finding, file=view.tap.file, headline=headline)


def _unnamed(run: Run, job: Job, view: View, ending: Ending, suspects: set[str]) -> RunFinding:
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
        victims=[view.host for view in job.views],
    )
    headline = f"the job stopped, and every captured host is waiting{f'; look at {names} next' if suspects else ''}"
    following = sorted(suspects, key=address_order)
    return RunFinding(finding=finding, file=view.tap.file, headline=headline, capture_next=following)
