"""Logs and counters beside the captures of a run. Every capture gets their names, and they are judged once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rdmascope.analysis.evidence import read_evidence
from rdmascope.analysis.judging import RULES
from rdmascope.analysis.one_pass import Analysis
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Severity
from rdmascope.facts.settings import Settings
from rdmascope.files.streams import FilePath
from rdmascope.runs.job.run import RunFinding
from rdmascope.runs.task import Task
from rdmascope.topics.evidence.counter_rules import ALSO
from rdmascope.topics.evidence.facts import EvidenceFacts
from rdmascope.topics.evidence.failure_rules import accusations
from rdmascope.topics.evidence.logged import Logged
from rdmascope.units import counted

# The findings of a run in which a counter's events show.
_OF_THE_RUN = {
    "packet-loss": ("host-loss", "path-loss"),
    "retransmit-timeout": ("host-loss", "path-loss", "job-stalled"),
    "pfc-pause": ("pause-spreading", "incast"),
    "ecn-congestion": ("incast", "path-collision"),
}


def run_evidence(
    paths: Sequence[FilePath], tasks: Sequence[Task], named_as: EvidenceFacts | None = None
) -> EvidenceFacts:
    """Of `paths` and of the snapshots beside the captures. `named_as` lends the hosts' names of another run."""
    own = read_evidence(paths, [task.file for task in tasks]) or EvidenceFacts()
    return replace(own, names={**named_as.names, **own.names}, resolver=named_as.resolver) if named_as else own


def named_tasks(tasks: Sequence[Task], evidence: EvidenceFacts) -> list[Task]:
    """A worker gets what names the ends, and the failures to look for. Logs among the captures are no tasks."""
    names = EvidenceFacts(
        files=evidence.files[:1],
        names=evidence.names,
        logged=Logged(evidence.logged.processes, evidence.logged.queue_pairs, evidence.logged.failures),
        queue_pairs=evidence.queue_pairs,
        resolver=evidence.resolver,
        accusations=list(accusations(evidence)),
    )
    used = set(evidence.files)
    captures = [task for task in tasks if task.file not in used] or tasks
    return [replace(task, settings=replace(task.settings, evidence=names)) for task in captures]


def with_evidence(findings: Sequence[RunFinding], evidence: EvidenceFacts) -> list[RunFinding]:
    """Lines and counters of what the captures show are told in that finding. All else is a finding of its own."""
    if not evidence.files and not evidence.problems:
        return list(findings)
    errors = (one.finding for one in findings if one.finding.severity == Severity.ERROR)
    tied = frozenset(line for finding in errors for line in finding.evidence)
    report, added = Analysis(Settings(evidence=replace(evidence, alone=True, tied=tied))).finish(), []
    _name_culprits(findings, report.facts)
    for found in report.findings:
        if shown := _shown(found, findings):
            shown.summary += f" {found.summary}"
            shown.evidence = [*shown.evidence, *found.evidence]
        elif found.evidence or found.code == "evidence-unused":
            headline = f"{RULES[found.code].title} at {report.facts.host(found.culprit)}" if found.culprit else ""
            file = found.evidence[0].file if found.evidence else ""
            added.append(RunFinding(finding=found, file=file, headline=headline))
    return sorted([*findings, *added], key=lambda one: one.finding.severity.rank)


def _name_culprits(findings: Sequence[RunFinding], facts: Facts) -> None:
    """One host may fail connections in many captures. The first that a log confirms stands for the rest."""
    alike = defaultdict(list)
    for one in findings:
        if one.finding.evidence and one.finding.culprit and not one.finding.caused_by and not one.headline:
            alike[one.finding.code, one.finding.culprit].append(one)
    for (code, culprit), (first, *others) in alike.items():
        first.headline = f"{RULES[code].title} at {facts.host(culprit)}"
        if others:
            first.finding.summary += f" Logs and captures show the same on {counted(len(others), 'more connection')}."
        for other in others:
            other.finding.caused_by = code


def _shown(found: Finding, findings: Sequence[RunFinding]) -> Finding | None:
    if found.code == "port-errors" or "counters" not in found.details:
        return None
    codes = {found.code, *ALSO.get(found.code, ()), *_OF_THE_RUN.get(found.code, ())}
    alike = (one.finding for one in findings if one.finding.code in codes or codes & one.explains.keys())
    return next((finding for finding in alike if finding.severity.rank <= found.severity.rank), None)
