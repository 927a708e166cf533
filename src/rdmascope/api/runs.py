"""The captures of a run, judged together, and two runs compared."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rdmascope import units
from rdmascope.api.capture import PartialReadError
from rdmascope.errors import RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.streams import FilePath
from rdmascope.reading import Decoding

if TYPE_CHECKING:
    from rdmascope.runs.task import Task
    from rdmascope.topics.evidence.facts import EvidenceFacts


class JobReport:
    """Comes from `rdmascope.job`. Attributes are named as the keys of `job --json`, and hold the same plain data."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.verdict: str = document["verdict"]
        self.findings: list[dict[str, Any]] = document["findings"]
        self.jobs: list[dict[str, Any]] = document["jobs"]
        self.hosts: list[dict[str, Any]] = document["hosts"]
        self.pairs: list[dict[str, Any]] = document["pairs"]
        self.capture_next: list[str] = document["capture_next"]
        self._document = document

    def __repr__(self) -> str:
        return f"<JobReport {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """What `job --json` prints."""
        return self._document


class Comparison:
    """Comes from `rdmascope.compare`. Attributes are named as the keys of `compare --json`."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.verdict: str = document["verdict"]
        self.findings: list[dict[str, Any]] = document["findings"]
        self.gone: list[dict[str, Any]] = document["gone"]
        self.changes: list[dict[str, Any]] = document["changes"]
        self._document = document

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        return self._document


def job(
    paths: FilePath | Iterable[FilePath],
    *,
    cluster: str | None = None,
    link_speed: int | str | None = None,
    thresholds: Mapping[str, float | str] | None = None,
    evidence: FilePath | Iterable[FilePath] = (),
) -> JobReport:
    """What `rdmascope job` finds in these captures and folders. The arguments are its options; `thresholds` is `--set`.

    If a file cannot be read, it raises PartialReadError, whose `partial` is the report on the rest.
    """
    from rdmascope.analysis.tuning import threshold_value
    from rdmascope.runs.evidence import run_evidence
    from rdmascope.runs.job.report import job_tasks

    if not (names := _names(paths)):
        raise RdmascopeError("the list of files is empty")
    settings = Settings(
        None
        if link_speed is None
        else units.parse_speed(link_speed if isinstance(link_speed, str) else f"{link_speed / 1e9}G"),
        thresholds={name: threshold_value(name, value) for name, value in (thresholds or {}).items()},
    )
    tasks = job_tasks(names, "job", Decoding(), settings)
    return _judged(names, tasks, _told(run_evidence(_names(evidence), tasks)), cluster)


def compare(
    good: FilePath | JobReport,
    bad: FilePath | JobReport,
    *,
    cluster: str | None = None,
    evidence: FilePath | Iterable[FilePath] = (),
) -> Comparison:
    """What `rdmascope compare` finds. Each side is a capture, a folder, a saved report, or the result of `job`.

    `evidence` is `--with`: it is of the bad run, and names the hosts of both.
    """
    from rdmascope.runs import comparison
    from rdmascope.runs.evidence import run_evidence, with_evidence
    from rdmascope.runs.job.report import job_tasks
    from rdmascope.runs.sides import Side, saved_side

    given = {"good": good, "bad": bad}
    names = [role if isinstance(run, JobReport) else os.fsdecode(run) for role, run in given.items()]
    saved = [
        Side.of(name, run.to_dict()) if isinstance(run, JobReport) else saved_side(name)
        for name, run in zip(names, given.values(), strict=True)
    ]
    tasks = [
        [] if side else job_tasks([name], "compare", Decoding(), Settings())
        for name, side in zip(names, saved, strict=True)
    ]
    of_bad, sides = _told(run_evidence(_names(evidence), tasks[1])), []
    for name, side, own, its in zip(names, saved, tasks, (run_evidence((), tasks[0], of_bad), of_bad), strict=True):
        if side:
            side.findings.extend(one.to_dict() for one in with_evidence((), its))
        sides.append(side or Side.of(name, _judged([name], own, its, cluster).to_dict()))
    return Comparison(comparison.Comparison(*sides).to_dict())


def _names(paths: FilePath | Iterable[FilePath]) -> list[str]:
    return [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _told(evidence: "EvidenceFacts") -> "EvidenceFacts":
    for problem in evidence.problems:
        warnings.warn(problem, stacklevel=3)
    return evidence


def _judged(names: list[str], tasks: list["Task"], evidence: "EvidenceFacts", cluster: str | None) -> JobReport:
    from rdmascope.cluster.runners import on_cores, on_dask
    from rdmascope.runs.evidence import named_tasks
    from rdmascope.runs.gathering import Gathered
    from rdmascope.runs.job import report

    settings, tasks = tasks[0].settings, named_tasks(tasks, evidence)
    finished = dict(on_cores(tasks) if cluster is None else on_dask(tasks, cluster, warnings.warn))
    gathered = Gathered.of([finished[number] for number in range(len(tasks))], names)
    judged = JobReport(report.JobReport(gathered, settings, evidence).to_dict())
    for warning in gathered.warnings:
        warnings.warn(warning, stacklevel=3)
    if gathered.errors:
        raise PartialReadError("; ".join(gathered.errors), judged)
    return judged
