"""The logs, name maps and counters that go with an analysis."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rdmascope.errors import RdmascopeError
from rdmascope.files.sidecar import snapshots_beside
from rdmascope.files.streams import FilePath

if TYPE_CHECKING:
    from rdmascope.topics.evidence.facts import EvidenceFacts

DNS = "dns:"  # among the paths, it asks for the names that no file gives


def read_evidence(
    paths: Sequence[FilePath], captures: Sequence[FilePath], *, beside: bool = True
) -> "EvidenceFacts | None":
    """Of `paths`, and of the snapshots that `capture` left `beside` the captures. None if there is neither."""
    found = (snapshots_beside(os.fspath(capture)) for capture in captures if beside)
    if not (paths := [*paths, *filter(None, found)]):
        return None
    from rdmascope.topics.evidence.gather import gather

    files = [path for path in paths if path != DNS]
    evidence = gather(files, alone=not captures)
    if files and not captures and not evidence.files:
        raise RdmascopeError(". ".join(evidence.problems) or "there is nothing to read: the files or folders are empty")
    if DNS not in paths:
        return evidence
    from rdmascope.analysis.dns import reverse_names
    from rdmascope.topics.evidence.addresses import in_logs

    return replace(evidence, resolver=reverse_names).resolved(in_logs(evidence.logged))
