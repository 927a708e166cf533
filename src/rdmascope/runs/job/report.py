"""The result of judging a run."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import SCHEMA
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Severity
from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding
from rdmascope.runs.evidence import with_evidence
from rdmascope.runs.gathering import Gathered, files_of
from rdmascope.runs.job.activity import middle
from rdmascope.runs.job.links import slow_links
from rdmascope.runs.job.network import network_faults
from rdmascope.runs.job.run import Job, Run, RunFinding
from rdmascope.runs.job.shape import Pattern, address_order
from rdmascope.runs.job.stalls import stalls
from rdmascope.runs.job.stragglers import judged_hosts, stragglers
from rdmascope.runs.task import Task
from rdmascope.topics.capture import TOPIC as CAPTURE
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.units import counted, duration

CAUSES_IN_VERDICT = 2
_KINDS = {Pattern.ALL_TO_ALL: "an all-to-all", Pattern.OTHER: "a job"}


def job_tasks(names: Sequence[str], command: str, decoding: Decoding, settings: Settings) -> list[Task]:
    """A file that is given twice, perhaps through its folder, is read once."""
    files = {os.path.realpath(file): file for file in files_of(names, command)}
    return [Task(file, os.path.abspath(file), decoding, settings, is_of_job=True) for file in files.values()]


def judge(run: Run) -> list[RunFinding]:
    """The most severe first, and among those the run's own before those of single captures."""
    slow = list(slow_links(run))
    slow_hosts = {one.finding.culprit for one in slow if one.finding.culprit}
    # A host that the network holds back between two messages only looks late.
    held_back = {host for host, proof in run.paused.items() if proof.times >= (run.views[host].conduct.iterations or 0)}
    own = [*stalls(run), *slow, *network_faults(run, slow_hosts), *stragglers(run, slow_hosts, held_back)]
    return sorted([*own, *_of_captures(run, own)], key=lambda one: one.finding.severity.rank)


def _of_captures(run: Run, own: Sequence[RunFinding]) -> list[RunFinding]:
    """Those that nothing in `own` explains. What two captures show of the same two hosts comes from one of them."""
    explained: defaultdict[str, set[str]] = defaultdict(set)
    for one in own:
        for code, some in one.explains.items():
            explained[code] |= some
    ports = defaultdict(list)
    for host, view in run.views.items():
        ports[view.tap.file].append(host)
    found: defaultdict[tuple[str, object], defaultdict[str, list[RunFinding]]] = defaultdict(lambda: defaultdict(list))
    for tap in run.taps:
        for finding, hosts in tap.findings:
            about = {*hosts} or ({finding.culprit} if finding.culprit else {*ports[tap.file]})
            if not about & (explained[finding.code] | explained[finding.caused_by or ""]):
                one = RunFinding(finding=finding, file=tap.file, hosts=hosts)
                found[finding.code, hosts or finding.culprit or tap.file][tap.file].append(one)
    fullest = (max(files.values(), key=lambda some: sum(one.finding.count for one in some)) for files in found.values())
    places = {code: place for place, code in enumerate(RULES)}
    return sorted((one for some in fullest for one in some), key=lambda f: (places[f.finding.code], -f.finding.count))


class JobReport:
    def __init__(self, gathered: Gathered, settings: Settings, evidence: EvidenceFacts | None = None) -> None:
        if not (taps := [outcome.tap for outcome in gathered.outcomes if outcome.tap]):
            more = f"; nor can the other {len(gathered.errors) - 1:,} be read" if len(gathered.errors) > 1 else ""
            raise RdmascopeError(gathered.errors[0] + more)
        self.gathered, self.run = gathered, Run(taps, settings)
        self.evidence = evidence or EvidenceFacts()
        self.findings = with_evidence(judge(self.run), self.evidence)

    @cached_property
    def jobs(self) -> list[Job]:
        """The largest first."""
        return sorted(self.run.jobs, key=lambda job: -len(job.shape.hosts))

    @cached_property
    def causes(self) -> list[list[RunFinding]]:
        """The findings that follow from no other. Those of single captures are grouped by code and severity."""
        grouped = defaultdict(list)
        for at, one in enumerate(self.findings):
            if not one.finding.caused_by:
                grouped[at if one.headline else (one.finding.code, one.finding.severity)].append(one)
        return list(grouped.values())

    @property
    def severity(self) -> Severity | None:
        return self.findings[0].finding.severity if self.findings else None

    @cached_property
    def timed(self) -> set[str]:
        """The hosts that could have been found late."""
        return judged_hosts(self.run)

    @property
    def capture_next(self) -> list[str]:
        return sorted({host for one in self.findings for host in one.capture_next}, key=address_order)

    @property
    def verdict(self) -> str:
        """One line."""
        scope = " in what could be read" if self.gathered.errors else ""
        faults = [group[0] for group in self.causes if group[0].finding.severity != Severity.NOTE]
        if not faults:
            return self._without_faults(f"fault found{scope}")
        phrases = [one.headline or RULES[one.finding.code].title for one in faults[:CAUSES_IN_VERDICT]]
        if len(faults) > CAUSES_IN_VERDICT:
            phrases.append(f"{len(faults) - CAUSES_IN_VERDICT:,} more")
        told = f"{faults[0].finding.severity.value.capitalize()}{scope}: {'. Also: '.join(phrases)}."
        is_of_captures = self.jobs and all(one.finding.code in CAPTURE.codes for one in faults)
        return f"{told} {self._without_faults('other fault found')}" if is_of_captures else told

    def _without_faults(self, found: str) -> str:
        hosts = sum(len(job.shape.hosts) for job in self.jobs)
        if any(one.finding.code == "capture-sampled" for one in self.findings) and not self.run.views:
            return f"Cannot tell if a host is late: sFlow samples time nobody. No {found}, but samples miss most."
        if not (repeating := [job for job in self.jobs if job.period_ns]):
            return f"Cannot tell if a host is late: no repeating pattern among {counted(hosts, 'host')}. No {found}."
        what = described(repeating[0]) if len(repeating) == 1 else f"{len(repeating):,} repeating jobs"
        if not self.timed:
            return f"Cannot tell if a host is late: none has peers to compare it with, in {what}. No {found}."
        if len(self.timed) < sum(bool(job.shape.targets[host]) for job in self.jobs for host in job.shape.hosts):
            return f"No {found} at the {len(self.timed):,} of {hosts:,} hosts that could be timed: {what}."
        return f"No {found}: {what}."

    def hosts(self) -> Iterator[dict[str, Any]]:
        sent: Counter[str] = Counter()
        received: Counter[str] = Counter()
        for (source, destination), traffic in self.run.traffic.items():
            sent[source] += traffic.payload_bytes
            received[destination] += traffic.payload_bytes
        late = {one.finding.culprit: one.finding.details for one in self.findings if one.finding.code == "straggler"}
        for number, job in enumerate(self.jobs, 1):
            for host in job.shape.hosts:
                view = self.run.views.get(host)
                sending, gaps = (view.conduct.sending, view.conduct.gaps) if view else (None, None)
                yield {
                    "address": host,
                    "host": self.run.names[host].rpartition(" (")[0] or None if host in self.run.names else None,
                    "job": number,
                    "file": view.tap.file if view else None,
                    "sent_bytes": sent[host],
                    "received_bytes": received[host],
                    "rate_bps": sending.usual_bps if sending else None,
                    "iteration_ns": view.conduct.period_ns if view else None,
                    "longest_hold_ns": middle(gaps.longest["hold_ns"].max(axis=1)) if gaps else None,
                    "delay_ns": late[host]["delay_ns"] if host in late else 0 if host in self.timed else None,
                }

    def document(self) -> dict[str, Any]:
        """`to_dict`, with iterators in place of its long lists."""
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "findings": (one.to_dict() for one in self.findings),
            "jobs": [job.to_dict() for job in self.jobs],
            "capture_next": self.capture_next,
            "hosts": self.hosts(),
            "pairs": (
                {"source": source, "destination": destination, **traffic._asdict()}
                for (source, destination), traffic in self.run.traffic.items()
            ),
            "counters": self.evidence.counter_rows(),
            "files": [
                {"file": outcome.file, "error": outcome.error, "capture": outcome.tap.capture if outcome.tap else None}
                for outcome in self.gathered.outcomes
            ],
            "skipped": self.gathered.skipped,
        }

    def to_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, Iterator) else value for key, value in self.document().items()}


def described(job: Job) -> str:
    kind = _KINDS.get(job.shape.pattern, f"a {job.shape.pattern}")
    pace = f"{counted(job.iterations or 0, 'iteration')} of {duration(job.period_ns)}" if job.period_ns else ""
    return f"{kind} of {counted(len(job.shape.hosts), 'host')}, {pace or 'with no repeating pattern'}"
