"""A late host that was not captured: from which side the captured ones get their data late."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.members import LEAST_ITERATIONS, NEXT_STEP, Member, Role, least_delay_ns, work_of
from rdmascope.runs.job.run import Job, Run, RunFinding, alike
from rdmascope.runs.job.shape import address_order
from rdmascope.topics.job.rules import LATE_FLOOR
from rdmascope.units import counted, duration

MOST = 0.75  # of the iterations, and of the hosts: holes and jitter hide some waits


def _waits(member: Member, floor_ns: float) -> tuple[Table, Ints]:
    """For each iteration: the gap in which it waited for input apart from its pause, and for how long, or 0."""
    gaps = member.gaps.longest
    rows = np.arange(len(gaps))
    if member.role == Role.MESH:
        return member.gaps.laggard, member.gaps.laggard["lead_ns"]
    prompt = gaps["hold_ns"] < np.minimum(floor_ns, gaps["lead_ns"] / 4)
    waits = np.where(prompt, gaps["lead_ns"], 0)
    # Where no long hold shows the pause, the longest silence is taken for it.
    is_hidden = (gaps["hold_ns"].max(axis=1) < floor_ns) & (member.gaps.steps > 1)
    waits[rows[is_hidden], waits.argmax(axis=1)[is_hidden]] = 0
    longest = waits.argmax(axis=1)
    return gaps[rows, longest], waits[rows, longest] * (member.gaps.steps > 1)


def unseen_head(members: list[Member]) -> str | None:
    """The first stage of a pipeline whose other senders are all timed, as on a mirror.

    Its input would be out of sight, so the iteration must leave no time for another stage before it.
    """
    job = members[0].job
    timed = {member.view.host: member for member in members if member.role == Role.STAGE and member.job is job}
    rest = [host for host in job.shape.hosts if job.shape.targets[host] and host not in timed]
    if (
        len(timed) < max(2, len(members))
        or len(rest) != 1
        or job.shape.sources[head := rest[0]]
        or head not in job.unseen
    ):
        return None
    if not (second := timed.get(min(job.shape.targets[head]))):
        return None
    works = [middle(work_of(member)) for member in members]
    left_ns = (job.period_ns or 0) - middle(second.gaps.steps) * middle(second.gaps.spacing_ns) - sum(works)
    return head if alike(left_ns, median_low(works), 0.6) else None  # the last stage takes that


def _upstream(run: Run, cohort: list[Job], stages: list[Member]) -> Iterator[RunFinding]:
    """A pipeline runs at the pace of its slowest stage, and those after that one wait before each message."""
    slowest_ns = max(middle(work_of(stage)) for stage in stages)
    # The last stage sends nothing, so its pace is that of its input.
    last = [
        Member(view, job, Role.STAGE, arrivals)
        for job in cohort
        for view in job.in_step
        if view.is_sure
        and (arrivals := view.conduct.arrivals)
        and middle(arrivals.steps) == middle(stages[0].gaps.steps)
    ]
    waiting = []
    for stage in (*stages, *last):
        waits, sources = stage.gaps.spacing_ns - slowest_ns, stage.job.shape.sources[stage.view.host]
        # The silence before its input proves that it waits, and is not busy sending.
        silent = 2 * np.median(stage.gaps.longest["lead_ns"], axis=1) >= waits
        silent |= stage.view.conduct.gaps is None
        is_late = silent & (waits > max(run.settings[LATE_FLOOR], slowest_ns / 10))
        is_late &= waits * stage.gaps.steps > least_delay_ns(run, stage)
        if sources - run.views.keys() and is_late.mean() >= 0.8 and np.quantile(waits, 0.25) > 0.7 * middle(waits):
            waiting.append((stage, is_late, middle(waits)))
    if not waiting:
        return
    stage, is_late, wait_ns = waiting[0]
    suspects = {host for one, *_ in waiting for host in one.job.shape.sources[one.view.host]}
    gaps, steps = stage.gaps.longest[is_late, :2][:, -1], middle(stage.gaps.steps)
    found = _finding(run, [one for one, *_ in waiting], stage, gaps, wait_ns * steps, suspects, "pipeline")
    found.finding.details["delay_ns"] = wait_ns
    if head := unseen_head(stages):
        host = run.host(head)
        saved = wait_ns * steps / (stage.job.period_ns or 1)
        found.headline = (
            f"{host} sends {duration(wait_ns)} late about {steps:,} times in each iteration; the job would take "
            f"{saved:.0%} less time without that"
        )
        found.finding = replace(
            found.finding,
            summary=f"{host} takes {duration(wait_ns)} longer for each message than the stages after it, which wait "
            "for it. Its input is out of sight, but an iteration leaves no time for a stage before it.",
            advice=NEXT_STEP.format(host=host),
            details=found.finding.details | {"share": round(saved, 4)},
            culprit=head,
            victims=run.others(head),
        )
    yield found


def out_of_sight(run: Run, cohort: list[Job], members: list[Member]) -> Iterator[RunFinding]:
    """Every captured host waits, so the late one is not among them."""
    members = [member for member in members if len(member.gaps.steps) >= LEAST_ITERATIONS]
    if members and all(member.role == Role.STAGE for member in members):
        yield from _upstream(run, cohort, members)
    in_chain = all(member.job.shape.is_open_chain or member.job.shape.rings for member in members)
    in_chain &= all(member.role == Role.RELAY for member in members)
    if not members or not (in_chain or all(member.role == Role.MESH for member in members)):
        return
    waited, suspects = [], set()
    for member in members:
        floor_ns = least_delay_ns(run, member)
        gaps, waits = _waits(member, floor_ns)
        senders = [member.view.tap.ways[route][0] for route in gaps["awaited"][waits > floor_ns].tolist()]
        sender = max(senders, key=senders.count, default=None)
        # Hosts that take turns at being late blur the iterations, and each capture then finds another length.
        is_steady = alike(member.view.conduct.period_ns, member.job.period_ns)
        if sender and is_steady and senders.count(sender) >= MOST * len(waits):
            waited.append((middle(waits[waits > floor_ns]), gaps[waits > floor_ns], member))
            suspects |= {sender} - run.views.keys()
    if len(waited) < MOST * len(members) or not suspects or (not in_chain and len(suspects) > 1):
        return
    wait_ns, gaps, member = sorted(waited, key=lambda some: some[0])[(len(waited) - 1) // 2]
    yield _finding(run, members, member, gaps, wait_ns, suspects, "ring" if in_chain else "")


def _finding(
    run: Run, members: list[Member], member: Member, gaps: Table, wait_ns: int, suspects: set[str], chain: str
) -> RunFinding:
    names, behind = run.listed(suspects), f" or further up the {chain}" if chain else ""
    finding = Finding(
        code="straggler",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        count=len(gaps),
        frames=[frame for gap in gaps[["input_frame", "sent_frame"]].tolist() for frame in gap if frame],
        summary=f"In each iteration, data is {duration(wait_ns)} late for {counted(len(members), 'captured host')}"
        f", and none of them causes that. It comes late from {names}, so the late host is there{behind}.",
        advice=f"Capture on {names} too{', or best on every host' if chain else ''}, and run this again.",
        details={"delay_ns": wait_ns, "delay_per_iteration_ns": wait_ns},
        time_ns=int(gaps["sent_ns"][0]) - wait_ns,
        victims=[member.view.host for member in members],
    )
    headline = f"the captured hosts wait {duration(wait_ns)} in each iteration for one that was not captured"
    return RunFinding(
        finding=finding,
        file=member.view.tap.file,
        headline=f"{headline}; capture on {names} next",
        capture_next=sorted(suspects, key=address_order),
    )
