"""Which host sends late although its input is there.

Every host also idles once an iteration while it computes. That pause is taken out first, at the length that its peers
of the same role have.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.gaps import Gaps
from rdmascope.runs.job.run import IN_STEP, Job, Run, RunFinding, View, alike
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.topics.job.rules import LATE_FLOOR, LATE_SHARE
from rdmascope.units import counted, duration

LEAST_ITERATIONS = 3
TIMES_JITTER = 3
ENOUGH_PEERS = 5
BY_CHANCE = 0.002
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


class Lateness(NamedTuple):
    """For each iteration of a host."""

    total_ns: Ints
    worst_ns: Ints  # of one gap
    worst: Table  # that gap
    after_input: Table  # whether that one began with input that had come after the pause


def stragglers(run: Run, slow: Collection[str], held_back: Collection[str]) -> Iterator[RunFinding]:
    """A `slow` link shifts the gaps of its whole job, and a host that pauses hold back only looks late."""
    for cohort in run.cohorts():
        if any(host in slow for job in cohort for host in job.shape.hosts):
            continue
        members, found = _members(run, cohort), []
        for role in Role:
            peers = [member for member in members if member.role == role]
            found += [one for one in _late_among(run, peers) if one.finding.culprit not in held_back]
        # One host's delay shifts the others' gaps a little, so only delays of a like size are separate faults.
        worst = max((one.finding.details["delay_per_iteration_ns"] for one in found), default=0)
        yield from (one for one in found if 2 * one.finding.details["delay_per_iteration_ns"] >= worst)
        if not found and not any(member.view.host in held_back for member in members):
            yield from _out_of_sight(run, members)


def judged_hosts(run: Run) -> set[str]:
    """Those that could have been found late."""
    found = set()
    for members in (_members(run, cohort) for cohort in run.cohorts()):
        roles = Counter(member.role for member in members)
        for member in members:
            has_peers = roles[member.role] > 1 or member.role in (Role.RELAY, Role.MESH)
            if has_peers and len(member.gaps.steps) >= LEAST_ITERATIONS:
                found.add(member.view.host)
    return found


def _members(run: Run, cohort: list[Job]) -> list[Member]:
    timed = [(view, job, view.conduct.gaps) for job in cohort for view in _keeping_pace(job) if view.conduct.gaps]
    timed = [(view, job, gaps) for view, job, gaps in timed if view.is_sure]
    # A part of a ring and a part of a pipeline have one shape. In a pipeline, most hosts work before every send.
    working = sum(
        middle(gaps.steps) > 2 and middle(_typical_holds(gaps)) >= run.settings[LATE_FLOOR] for *_, gaps in timed
    )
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


def _typical_holds(gaps: Gaps) -> Ints:
    """For each iteration, the median. The longest gap is left out, as it may hold a wait that is out of sight."""
    holds = gaps.longest["hold_ns"]
    known = np.minimum(gaps.steps, holds.shape[1]) - 1
    ranked = -np.sort(-holds[:, 1:], axis=1) if holds.shape[1] > 1 else holds
    return np.where(known > 0, ranked[np.arange(len(holds)), known // 2], holds[:, 0])


def _work(member: Member) -> Ints:
    """A stage's time for one message. Later input may hide it, but not after the pause, when there is no backlog."""
    typical = _typical_holds(member.gaps)
    is_head = not member.job.shape.sources[member.view.host]
    return typical if is_head else np.maximum(typical, member.gaps.longest["hold_ns"][:, 0])


def _floor_ns(run: Run, member: Member) -> float:
    return max(run.settings[LATE_FLOOR], run.settings[LATE_SHARE] * (member.job.period_ns or 0))


def _after_pause(member: Member, pause_ns: int) -> Table:
    """In which iterations the pause was over before the longest gap's input came, so that the hold is not the pause."""
    leads, holds = member.gaps.longest["lead_ns"], member.gaps.longest["hold_ns"][:, 0]
    if member.role == Role.LEAF:
        return np.zeros(len(leads), np.bool_)
    # A host that waits as long in other gaps is waiting for a late one here too.
    alone = leads[:, 0] > 1.5 * leads[:, 1:].max(axis=1, initial=0)
    after: Table = alone & (leads[:, 0] >= np.maximum(pause_ns / 2, holds / 20))
    if member.role == Role.MESH:  # the input of one late host, and then the pause, looks the same but for its senders
        after &= member.gaps.overdue_ns > 0
    else:  # input that had only begun to arrive does not end a hold that spans the silence
        after &= (member.gaps.overdue_ns > 0) | (holds < leads[:, 0])
    return after


def _holds(member: Member, after_pause: Table) -> Ints:
    gaps = member.gaps
    holds: Ints = gaps.longest["hold_ns"].copy()
    if member.role == Role.MESH:
        holds[after_pause, 0] = gaps.overdue_ns[after_pause]
    elif member.role == Role.RELAY:
        bounded = after_pause & (gaps.steps > 1) & (gaps.overdue_ns > 0)
        holds[bounded, 0] = np.minimum(holds[:, 0], gaps.overdue_ns)[bounded]
    return holds


def _pause_ns(member: Member) -> int:
    """How long it computes, from the iterations in which no input interrupts that; 0 if there are none."""
    if member.role == Role.STAGE:
        return middle(_work(member))
    after_pause = _after_pause(member, 0)
    holds, leads = member.gaps.longest["hold_ns"].copy(), member.gaps.longest["lead_ns"]
    holds[after_pause, 0] = 0
    longest = holds.max(axis=1)
    if member.role == Role.LEAF:
        return middle(longest)
    longest = np.sort(longest[20 * longest >= leads.max(axis=1)])
    return int(longest[3 * len(longest) // 4]) if len(longest) else 0  # too short a pause would make others look late


def _lateness(member: Member, pause_ns: int | None) -> Lateness:
    """Without the peers' pause, the host's own longest hold passes for it."""
    gaps = member.gaps
    if member.role == Role.STAGE:
        typical = _work(member)
        excess = np.maximum(typical - (typical if pause_ns is None else pause_ns), 0)
        shown = gaps.longest[np.arange(len(typical)), (gaps.longest["hold_ns"] == typical[:, None]).argmax(axis=1)]
        return Lateness(excess * gaps.steps, excess, shown, np.zeros(len(typical), np.bool_))
    after_pause = _after_pause(member, pause_ns or 0)
    holds = _holds(member, after_pause)
    rows = np.arange(len(holds))
    alone = holds.copy()
    alone[after_pause, 0] = 0
    pause = alone.argmax(axis=1)
    if pause_ns and member.role == Role.MESH:  # its lateness shows against fresh input, and its peers' pause is vague
        pause_ns *= 2
    holds[rows, pause] -= np.minimum(alone[rows, pause], alone[rows, pause] if pause_ns is None else pause_ns)
    worst = holds.argmax(axis=1)
    shown = gaps.longest[rows, worst]
    overdue = after_pause & (worst == 0) & (gaps.overdue_ns == holds[:, 0])
    shown["input_frame"][overdue] = gaps.overdue_frames[overdue]
    return Lateness(holds.sum(axis=1) + gaps.other_holds_ns, holds[rows, worst], shown, after_pause & (worst == 0))


def _without_each(values: Sequence[int], share: float) -> list[int | None]:
    """For each place, a quantile of the values at all other places. Negative values are unknown."""
    ranked = sorted(value for value in values if value >= 0)
    found: list[int | None] = []
    for value in values:
        count = len(ranked) - (value >= 0)
        at = math.ceil(share * (count - 1))
        found.append(ranked[at + (0 <= value <= ranked[at])] if count > 0 else None)
    return found


def _late_among(run: Run, members: list[Member]) -> Iterator[RunFinding]:
    if not members:
        return
    is_even = members[0].role in (Role.LEAF, Role.STAGE)  # each of their iterations shows the pause
    pauses = _without_each([_pause_ns(member) or -1 for member in members], 0.5 if is_even else 0.75)
    late = []
    for member, pause_ns in zip(members, pauses, strict=True):
        # With one step an iteration and peers that only ever wait, there is no pause to take out.
        steps_only = member.role == Role.RELAY and len(members) > 1 and middle(member.gaps.steps) == 1
        is_chain = member.job.shape.pattern == Pattern.RING or member.job.shape.is_open_chain
        late.append(_lateness(member, 0 if pause_ns is None and steps_only and is_chain else pause_ns))
    usual = _without_each([middle(one.total_ns) for one in late], 0.75)
    usual_worst = _without_each([middle(one.worst_ns) for one in late], 0.5)
    jitters = _without_each([int(np.quantile(one.total_ns, 0.7)) - int(one.total_ns.min()) for one in late], 0.5)
    counts = []
    for member, one, usual_ns, jitter_ns in zip(members, late, usual, jitters, strict=True):
        if usual_ns is None:  # no peer is in sight: its other gaps must show that it passes data on at once
            usual_ns = middle(one.total_ns - one.worst_ns)
            prompt = member.role == Role.MESH or (middle(member.gaps.steps) > 2 and 4 * usual_ns < middle(one.worst_ns))
            is_late = one.after_input & prompt & (one.worst_ns > _floor_ns(run, member))
        else:
            is_late = one.total_ns - usual_ns > max(
                _floor_ns(run, member), usual_ns / 2, TIMES_JITTER * (jitter_ns or 0)
            )
        counts.append((is_late, usual_ns))
    rates = _without_each([round(1000 * is_late.mean()) for is_late, _ in counts], 0.75)
    all_late, all_seen = sum(int(is_late.sum()) for is_late, _ in counts), sum(len(is_late) for is_late, _ in counts)
    for at, (member, one, (is_late, usual_ns)) in enumerate(zip(members, late, counts, strict=True)):
        times, of = int(is_late.sum()), len(is_late)
        if times < LEAST_ITERATIONS:
            continue
        # A different host each time is noise: this one must be late far more often than the others.
        others = (all_late - times + 0.5) / (all_seen - of + 1)
        if len(members) < ENOUGH_PEERS:  # hosts that are not compared here may have their turns too
            others = max(others, 1 / len(member.job.shape.hosts))
        beyond_chance = len(members) * _chance(times, of, others) < BY_CHANCE
        nearly_always = times >= 0.8 * of and (rates[at] or 0) <= 100
        if nearly_always or (beyond_chance and times >= of / 4):
            delay_ns = middle(one.worst_ns[is_late]) - (usual_worst[at] or 0)
            total_ns = middle(one.total_ns[is_late]) - usual_ns
            delay_ns = max(delay_ns, total_ns // middle(member.gaps.steps))
            if delay_ns >= run.settings[LATE_FLOOR]:
                yield _finding(run, member, one, is_late, min(delay_ns, total_ns), total_ns, len(members))


def _chance(times: int, of: int, rate: float) -> float:
    """Of so many or more."""
    return sum(math.comb(of, count) * rate**count * (1 - rate) ** (of - count) for count in range(times, of + 1))


def _finding(
    run: Run, member: Member, late: Lateness, is_late: Table, delay_ns: int, total_ns: int, peers: int
) -> RunFinding:
    view, job = member.view, member.job
    host, period_ns, times, of = run.host(view.host), job.period_ns or 1, int(is_late.sum()), len(is_late)
    saved = min(total_ns * times / of / min(period_ns, 1.25 * (view.conduct.period_ns or period_ns)), 0.99)
    steps = round(total_ns / max(delay_ns, 1))
    when = "in each iteration" if times == of else f"in {times:,} of {of:,} iterations"
    when = f"about {steps:,} times {when}" if steps > 1 else when
    headline = f"{host} sends {duration(delay_ns)} late {when}; the job would take {saved:.0%} less time without that"
    gaps = late.worst[is_late]
    evidence = (
        f"{host} takes {duration(delay_ns)} longer from its input to its output than its peers do, {when}."
        if member.role in (Role.LEAF, Role.STAGE)
        else f"{host} has its input and sends nothing for {duration(delay_ns)} longer than its peers, {when}."
    )
    finding = Finding(
        code="straggler",
        severity=Severity.WARNING,
        confidence=Confidence.PROVED if peers > 2 and of >= 2 * LEAST_ITERATIONS - 1 else Confidence.LIKELY,
        count=times,
        frames=np.column_stack([gaps["input_frame"], gaps["sent_frame"]]).ravel().tolist(),
        summary=f"{evidence} The others wait for it: an iteration takes {duration(period_ns)}, and would take about "
        f"{duration(period_ns * (1 - saved))}. The frames are its input and its late send, in turn.",
        advice=NEXT_STEP.format(host=host),
        details={
            "delay_ns": delay_ns,
            "delay_per_iteration_ns": total_ns,
            "late_iterations": times,
            "judged_iterations": of,
            "share": round(saved, 4),
        },
        time_ns=int(gaps["sent_ns"][0]) - delay_ns,
        culprit=view.host,
        victims=run.others(view.host),
    )
    return RunFinding(finding=finding, file=view.tap.file, headline=headline, late_sends=gaps["sent_ns"].tolist())


def _waits(member: Member, floor_ns: float) -> tuple[Table, Ints]:
    """For each iteration: the gap in which it waited for input apart from its pause, and for how long, or 0."""
    gaps = member.gaps.longest
    rows = np.arange(len(gaps))
    if member.role == Role.MESH:
        # The wait and the pause share a gap, as the late host's data is the last of the iteration.
        wait = gaps[:, 0]
        return wait, np.where((member.gaps.overdue_ns < floor_ns) & (wait["hold_ns"] > floor_ns), wait["lead_ns"], 0)
    prompt = gaps["hold_ns"] < np.minimum(floor_ns, gaps["lead_ns"] / 4)
    waits = np.where(prompt, gaps["lead_ns"], 0)
    # Where no long hold shows the pause, the longest silence is taken for it.
    is_hidden = (gaps["hold_ns"].max(axis=1) < floor_ns) & (member.gaps.steps > 1)
    waits[rows[is_hidden], waits.argmax(axis=1)[is_hidden]] = 0
    longest = waits.argmax(axis=1)
    return gaps[rows, longest], waits[rows, longest] * (member.gaps.steps > 1)


def _out_of_sight(run: Run, members: list[Member]) -> Iterator[RunFinding]:
    """Every captured host waits, so the late one is not among them."""
    members = [member for member in members if len(member.gaps.steps) >= LEAST_ITERATIONS]
    in_chain = all(member.job.shape.is_open_chain or member.job.shape.rings for member in members)
    in_chain &= all(member.role == Role.RELAY for member in members)
    if not members or not (in_chain or all(member.role == Role.MESH for member in members)):
        return
    waited, suspects = [], set()
    for member in members:
        floor_ns = _floor_ns(run, member)
        gaps, waits = _waits(member, floor_ns)
        senders = [member.view.tap.ways[route][0] for route in gaps["awaited"][waits > floor_ns].tolist()]
        sender = max(senders, key=senders.count, default=None)
        if sender is None or senders.count(sender) < (0.9 if in_chain else 0.4) * len(waits):
            return
        waited.append((middle(waits[waits > floor_ns]), gaps[waits > floor_ns], member))
        suspects |= {sender} - run.views.keys()
    if not suspects or (not in_chain and len(suspects) > 1):
        return
    wait_ns, gaps, member = min(waited, key=lambda some: some[0])
    names, behind = run.listed(suspects), " or further up the ring" if in_chain else ""
    finding = Finding(
        code="straggler",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        count=len(gaps),
        frames=np.column_stack([gaps["input_frame"], gaps["sent_frame"]]).ravel().tolist(),
        summary=f"In each iteration, data is {duration(wait_ns)} late for {counted(len(members), 'captured host')}"
        f", and none of them causes that. It comes late from {names}, so the late host is there{behind}.",
        advice=f"Capture on {names} too{', or best on every host' if in_chain else ''}, and run this again.",
        details={"delay_ns": wait_ns, "delay_per_iteration_ns": wait_ns},
        time_ns=int(gaps["sent_ns"][0]) - wait_ns,
        victims=[member.view.host for member in members],
    )
    headline = f"the captured hosts wait {duration(wait_ns)} in each iteration for one that was not captured"
    yield RunFinding(
        finding=finding,
        file=member.view.tap.file,
        headline=f"{headline}; capture on {names} next",
        capture_next=sorted(suspects, key=address_order),
    )
