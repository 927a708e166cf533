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
    from rdmascope.runs.sides import Side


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
    from rdmascope.cluster.runners import on_cores, on_dask
    from rdmascope.runs.evidence import named_tasks, run_evidence
    from rdmascope.runs.gathering import Gathered
    from rdmascope.runs.job import report

    if not (names := [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]):
        raise RdmascopeError("the list of files is empty")
    settings = Settings(
        None
        if link_speed is None
        else units.parse_speed(link_speed if isinstance(link_speed, str) else f"{link_speed / 1e9}G"),
        thresholds={name: threshold_value(name, value) for name, value in (thresholds or {}).items()},
    )
    tasks = report.job_tasks(names, "job", Decoding(), settings)
    read = run_evidence([evidence] if isinstance(evidence, str | os.PathLike) else list(evidence), tasks)
    tasks = named_tasks(tasks, read)
    finished = dict(on_cores(tasks) if cluster is None else on_dask(tasks, cluster, warnings.warn))
    gathered = Gathered.of([finished[number] for number in range(len(tasks))], names)
    judged = JobReport(report.JobReport(gathered, settings, read).to_dict())
    for warning in (*read.problems, *gathered.warnings):
        warnings.warn(warning, stacklevel=2)
    if gathered.errors:
        raise PartialReadError("; ".join(gathered.errors), judged)
    return judged


def compare(good: FilePath | JobReport, bad: FilePath | JobReport, *, cluster: str | None = None) -> Comparison:
    """What `rdmascope compare` finds. Each side is a capture, a folder, a saved report, or the result of `job`."""
    from rdmascope.runs import comparison

    return Comparison(comparison.Comparison(_side(good, "good", cluster), _side(bad, "bad", cluster)).to_dict())


def _side(given: FilePath | JobReport, name: str, cluster: str | None) -> "Side":
    from rdmascope.runs.sides import Side, saved_side

    if isinstance(given, JobReport):
        return Side.of(name, given.to_dict())
    name = os.fsdecode(given)
    return saved_side(name) or Side.of(name, job(name, cluster=cluster).to_dict())
