"""Logs, name maps and counter snapshots, with a capture or without one."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rdmascope.api.report import Report
from rdmascope.errors import RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.files.streams import FilePath

if TYPE_CHECKING:
    from rdmascope.facts.facts import TopicFacts


def analyze_evidence(paths: FilePath | Iterable[FilePath]) -> Report:
    """What `rdmascope analyze --with PATH...` finds without a capture."""
    from rdmascope.analysis.one_pass import Analysis

    if not (evidence := evidence_of(paths, ())):
        raise RdmascopeError("the list of files is empty")
    return Report(Analysis(Settings(evidence=evidence)).finish())


def evidence_of(paths: FilePath | Iterable[FilePath], captures: Sequence[FilePath]) -> "TopicFacts | None":
    from rdmascope.analysis.evidence import read_evidence

    evidence = read_evidence([paths] if isinstance(paths, str | os.PathLike) else list(paths), captures)
    for problem in evidence.problems if evidence else ():
        warnings.warn(problem, stacklevel=3)
    return evidence
