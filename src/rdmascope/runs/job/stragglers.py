"""Which host sends late although its input is there.

Every host also idles once an iteration while it computes. That pause is taken out first, at the length that its peers
of the same role have.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.facts.finding import Confidence, Finding, Severity
from rdmascope.kernel.rows import Table
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.gaps import beyond_prompt
from rdmascope.runs.job.members import LEAST_ITERATIONS, NEXT_STEP, Member, Role, least_delay_ns, members_of, work_of
from rdmascope.runs.job.run import Run, RunFinding, alike
from rdmascope.runs.job.shape import Pattern
from rdmascope.runs.job.unseen import out_of_sight
from rdmascope.topics.job.rules import LATE_FLOOR, LATE_SHARE
from rdmascope.units import duration

TIMES_JITTER = 3
ENOUGH_PEERS = 5
BY_CHANCE = 0.002


class Lateness(NamedTuple):
    """For each iteration of a host."""

    total_ns: Ints
    worst_ns: Ints  # of one gap
    worst: Table  # that gap
    after_input: Table  # whether that one began with input that had come after the pause


class Delay(NamedTuple):
    """For each iteration of a host, how much later it is than its peers."""

    member: Member
    is_late: Table
    each_ns: Ints  # before one send
    total_ns: Ints
    gaps: Table  # one that shows it


def stragglers(run: Run, slow: Collection[str], held_back: Collection[str]) -> Iterator[RunFinding]:
    """A `slow` link shifts the gaps of its whole job, and a host that pauses hold back only looks late."""
    for cohort in run.cohorts():
        if any(host in slow for job in cohort for host in job.shape.hosts):
            continue
        members, found, ever_late = members_of(run, cohort), [], []
        for role in Role:
            if peers := [member for member in members if member.role == role]:
                delays = _delays(run, peers, members)
                found += [one for one in _repeating(run, delays) if one.finding.culprit not in held_back]
                ever_late += [int(one.total_ns[one.is_late].max()) for one in delays if one.is_late.any()]
        # One host's delay shifts the others' gaps a little, so only delays of a like size are separate faults.
        worst = max((one.finding.details["delay_per_iteration_ns"] for one in found), default=0)
        yield from (one for one in found if 2 * one.finding.details["delay_per_iteration_ns"] >= worst)
        if not found and not any(member.view.host in held_back for member in members):
            for one in out_of_sight(run, cohort, members):
                # If a captured host is as late now and then, those out of sight may only take turns too.
                if not any(alike(late_ns, one.finding.details["delay_ns"], 0.3) for late_ns in ever_late):
                    yield one


def judged_hosts(run: Run) -> set[str]:
    """Those that could have been found late."""
    found = set()
    for members in (members_of(run, cohort) for cohort in run.cohorts()):
        roles = Counter(member.role for member in members)
        for member in members:
            has_peers = roles[member.role] > 1 or member.role in (Role.RELAY, Role.MESH)
            if has_peers and len(member.gaps.steps) >= LEAST_ITERATIONS:
                found.add(member.view.host)
    return found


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
        after &= (member.gaps.overdue_ns > 0) | (2 * holds < leads[:, 0])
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
        return middle(work_of(member))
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
        typical = work_of(member)
        each = np.maximum(typical - (typical if pause_ns is None else pause_ns), 0)
        # It may be late with its first message only. What a head waits for before that one is out of sight.
        first = np.maximum(gaps.longest["hold_ns"][:, 0] - typical, 0) * bool(
            member.job.shape.sources[member.view.host]
        )
        shown_ns = typical + np.where(first > each * gaps.steps, first, 0)
        shown = gaps.longest[
            np.arange(len(typical)), np.abs(gaps.longest["hold_ns"] - shown_ns[:, None]).argmin(axis=1)
        ]
        return Lateness(each * gaps.steps + first, each + shown_ns - typical, shown, np.zeros(len(typical), np.bool_))
    after_pause = _after_pause(member, pause_ns or 0)
    holds = _holds(member, after_pause)
    is_overdue = after_pause & (gaps.overdue_ns == holds[:, 0])
    if pause_ns and member.role == Role.RELAY:
        # A host that finished its last iteration after its peers is still computing when their data comes.
        beyond = np.maximum(gaps.longest["lead_ns"][:, 0] + np.maximum(holds[:, 0], gaps.overdue_ns) - pause_ns, 0)
        holds[after_pause, 0] = np.minimum(holds[:, 0], beyond)[after_pause]
    rows = np.arange(len(holds))
    alone = holds.copy()
    alone[after_pause, 0] = 0
    pause = alone.argmax(axis=1)
    if pause_ns and member.role == Role.MESH:  # its lateness shows against fresh input, and its peers' pause is vague
        pause_ns *= 2
    holds[rows, pause] -= np.minimum(alone[rows, pause], alone[rows, pause] if pause_ns is None else pause_ns)
    worst = holds.argmax(axis=1)
    shown = gaps.longest[rows, worst]
    overdue = is_overdue & (worst == 0)
    shown["input_frame"][overdue] = gaps.overdue_frames[overdue]
    worst_ns = holds[rows, worst]
    total_ns = worst_ns + beyond_prompt(holds).sum(axis=1) - beyond_prompt(worst_ns) + gaps.other_holds_ns
    return Lateness(total_ns, worst_ns, shown, after_pause & (worst == 0))


def _without_each(values: Sequence[int], share: float) -> list[int | None]:
    """For each place, a quantile of the values at all other places. Negative values are unknown."""
    ranked = sorted(value for value in values if value >= 0)
    found: list[int | None] = []
    for value in values:
        count = len(ranked) - (value >= 0)
        at = math.ceil(share * (count - 1))
        found.append(ranked[at + (0 <= value <= ranked[at])] if count > 0 else None)
    return found


def _peers_pauses(members: list[Member], others: list[Member]) -> list[int | None]:
    role = members[0].role
    if role == Role.LEAF and len(members) == 1:
        # Inside a tree, the silence before a host's first input is the pause of a leaf below it.
        inner = [other for other in others if other.role == Role.RELAY and middle(other.gaps.steps) <= 2]
        return [max((middle(other.gaps.longest["lead_ns"][:, 0]) for other in inner), default=0) or None]
    is_even = role in (Role.LEAF, Role.STAGE)  # each of their iterations shows the pause
    return _without_each([_pause_ns(member) or -1 for member in members], 0.5 if is_even else 0.75)


def _is_prompt_by_role(member: Member, late: Lateness, others: list[Member]) -> bool:
    """Whether a host without peers should pass data on at once. Else it may be a server, which works on each input."""
    if member.role == Role.MESH:
        return True
    leaves = sorted(_pause_ns(other) for other in others if other.role == Role.LEAF)
    in_tree = len(leaves) > 1 and alike(leaves[0], leaves[-1])
    has_quick_gaps = 4 * middle(late.total_ns - late.worst_ns) < middle(late.worst_ns)
    return has_quick_gaps and (in_tree or middle(member.gaps.steps) > 2)


def _delays(run: Run, members: list[Member], others: list[Member]) -> list[Delay]:
    """Of each of `members`, which have one role, against the rest of them."""
    pauses, late = _peers_pauses(members, others), []
    for member, pause_ns in zip(members, pauses, strict=True):
        # With one step an iteration and peers that only ever wait, there is no pause to take out.
        steps_only = member.role == Role.RELAY and len(members) > 1 and middle(member.gaps.steps) == 1
        is_chain = member.job.shape.pattern == Pattern.RING or member.job.shape.is_open_chain
        late.append(_lateness(member, 0 if pause_ns is None and steps_only and is_chain else pause_ns))
    usual = _without_each([middle(one.total_ns) for one in late], 0.75)
    usual_worst = _without_each([middle(one.worst_ns) for one in late], 0.5)
    usual_step = _without_each([middle(member.gaps.typical_ns) for member in members], 0.75)
    jitters = _without_each([int(np.quantile(one.total_ns, 0.7)) - int(one.total_ns.min()) for one in late], 0.5)
    found = []
    for at, (member, one) in enumerate(zip(members, late, strict=True)):
        least_ns, steps, usual_ns = least_delay_ns(run, member), member.gaps.steps, usual[at]
        worst = one.worst_ns - (usual_worst[at] or 0)
        if usual_ns is not None:
            total = one.total_ns - usual_ns
            is_late = total > max(least_ns, usual_ns / 2, TIMES_JITTER * (jitters[at] or 0))
        elif pauses[at]:  # a lone leaf: the others wait for it, and it hardly waits for them
            total = one.total_ns
            is_late = total > np.maximum(2 * least_ns, 4 * one.worst["lead_ns"])
        else:
            total = worst
            is_late = one.after_input & _is_prompt_by_role(member, one, others) & (worst > least_ns)
        total = np.maximum(total, worst)
        if member.role == Role.RELAY and (step_ns := usual_step[at]) is not None and middle(steps) > 2:
            each = member.gaps.typical_ns - step_ns
            at_each_step = (each > max(run.settings[LATE_FLOOR] / 2, 2 * step_ns)) & (each * steps > least_ns)
            at_each_step &= steps > 2
            total = np.where(at_each_step, np.maximum(total, each * steps), total)
            is_late |= at_each_step
        found.append(Delay(member, is_late, np.clip(worst, total // steps, total), total, one.worst))
    return found


def _repeating(run: Run, delays: list[Delay]) -> Iterator[RunFinding]:
    """A different host each time is noise: a straggler is late far more often than the others."""
    rates = _without_each([round(1000 * one.is_late.mean()) for one in delays], 0.75)
    every = np.concatenate([one.total_ns * one.is_late for one in delays])
    for one, rate in zip(delays, rates, strict=True):
        times, of, total_ns = int(one.is_late.sum()), len(one.is_late), middle(one.total_ns[one.is_late])
        if times < max(LEAST_ITERATIONS, of / 4):
            continue
        elsewhere = int((2 * every > total_ns).sum() - (2 * one.total_ns[one.is_late] > total_ns).sum())
        others = (elsewhere + 0.5) / (len(every) - of + 1)
        # Where hosts take turns, not every turn shows, and hosts that are not compared here have theirs too.
        if len(delays) < ENOUGH_PEERS or elsewhere:
            others = max(others, 1 / len(one.member.job.shape.hosts))
        chance, nearly_always = _chance(times, of, others), times >= 0.8 * of
        if elsewhere and not nearly_always:  # that so many of all such delays fall on one host
            chance = max(chance, _chance(times, times + elsewhere, of / len(every)))
        is_costly = total_ns * times / of > run.settings[LATE_SHARE] * (one.member.job.period_ns or 0)
        repeats = (nearly_always and (rate or 0) <= 100) or (len(delays) * chance < BY_CHANCE and is_costly)
        if repeats and middle(one.each_ns[one.is_late]) >= run.settings[LATE_FLOOR] / 2:
            yield _finding(run, one, len(delays))


def _chance(times: int, of: int, rate: float) -> float:
    """Of so many or more."""
    if rate >= 1:
        return 1
    counts = np.arange(of + 1)
    ways = np.append(0, np.cumsum(np.log(counts[:0:-1] / counts[1:])))  # in logarithms, as `of` may be thousands
    return float(np.exp(ways + counts * math.log(rate) + counts[::-1] * math.log1p(-rate))[times:].sum())


def _finding(run: Run, delay: Delay, peers: int) -> RunFinding:
    member, is_late = delay.member, delay.is_late
    delay_ns, total_ns = middle(delay.each_ns[is_late]), middle(delay.total_ns[is_late])
    view, job = member.view, member.job
    host, period_ns, times, of = run.host(view.host), job.period_ns or 1, int(is_late.sum()), len(is_late)
    saved = min(total_ns * times / of / min(period_ns, 1.25 * (view.conduct.period_ns or period_ns)), 0.99)
    steps = round(total_ns / max(delay_ns, 1))
    when = "in each iteration" if times == of else f"in {times:,} of {of:,} iterations"
    when = f"about {steps:,} times {when}" if steps > 1 else when
    headline = f"{host} sends {duration(delay_ns)} late {when}; the job would take {saved:.0%} less time without that"
    gaps = delay.gaps[is_late]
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
