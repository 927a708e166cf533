"""The hosts of a job that can be timed, and their roles. Only hosts of one role are alike."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.gaps import Gaps
from rdmascope.runs.job.run import IN_STEP, Job, Run, View, alike
from rdmascope.runs.job.shape import Pattern
from rdmascope.topics.job.rules import LATE_FLOOR, LATE_SHARE

LEAST_ITERATIONS = 3
NEXT_STEP = (
    "The network is not the cause. Check what comes before the send: GPU clocks and throttling, other processes on its "
    "cores, the data loader, and NUMA placement. On {host}: nvidia-smi -q -d PERFORMANCE"
)


class Role(Enum):
    RELAY = auto()  # in a ring or inside a tree: it passes data on at once
    MESH = auto()  # it sends to all, and needs nobody's data of this iteration for that
    LEAF = auto()  # of a tree: it computes between its input and its output
    STAGE = auto()  # of a pipeline: it does so for each message


class Member(NamedTuple):
    view: View
    job: Job
    role: Role
    gaps: Gaps


def members_of(run: Run, cohort: list[Job]) -> list[Member]:
    timed = [(view, job, view.conduct.gaps) for job in cohort for view in _keeping_pace(job) if view.conduct.gaps]
    timed = [(view, job, gaps) for view, job, gaps in timed if view.is_sure]
    # A part of a ring and a part of a pipeline have one shape. In a pipeline, most hosts work before every send.
    working = sum(middle(gaps.steps) > 2 and middle(gaps.typical_ns) >= run.settings[LATE_FLOOR] for *_, gaps in timed)
    in_stages = 2 * working > len(timed)
    return [Member(view, job, role, gaps) for view, job, gaps in timed if (role := _role(job, view, gaps, in_stages))]


def _keeping_pace(job: Job) -> list[View]:
    """A host that is late before each of its few sends seems to have that many iterations for one of the job's."""
    return [
        view
        for view in job.views
        if alike(view.conduct.period_ns, job.period_ns, IN_STEP)
        or any(alike(parts * (view.conduct.period_ns or 0), job.period_ns, IN_STEP / 2) for parts in (2, 3))
    ]


def _role(job: Job, view: View, gaps: Gaps, in_stages: bool) -> Role | None:
    shape, steps = job.shape, middle(gaps.steps)
    peers, sources = shape.peers(view.host), shape.sources[view.host]
    if not sources:  # what the head of a pipeline waits for between two iterations is out of sight
        return Role.STAGE if steps > 2 and (shape.pattern == Pattern.PIPELINE or job.unseen) else None
    if shape.pattern == Pattern.ALL_TO_ALL:
        return Role.MESH
    if len(peers) == 1:
        # The clients of one server need not wait for each other, and a pipeline's two ends do different work.
        is_leaf = shape.pattern == Pattern.TREE or (steps == 1 and (shape.pattern == Pattern.PIPELINE or job.unseen))
        return Role.LEAF if is_leaf else None
    if len(peers) == len(shape.hosts) - 1 > 3:
        return Role.MESH if job.unseen else None
    if len(sources) == 1 and (shape.pattern == Pattern.PIPELINE or (shape.is_open_chain and in_stages)):
        return Role.STAGE
    return Role.RELAY


def least_delay_ns(run: Run, member: Member) -> float:
    return max(run.settings[LATE_FLOOR], run.settings[LATE_SHARE] * (member.job.period_ns or 0))


def work_of(member: Member) -> Ints:
    """A stage's time for one message. Later input may hide it, but not after the pause, when there is no backlog."""
    gaps = member.gaps
    is_plain = gaps.is_counted or not member.job.shape.sources[member.view.host]
    return gaps.typical_ns if is_plain else np.maximum(gaps.typical_ns, gaps.longest["hold_ns"][:, 0])
