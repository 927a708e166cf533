"""The logs, name maps and counters that go with an analysis."""

import os
from collections.abc import Sequence

from rdmascope.errors import RdmascopeError
from rdmascope.files.sidecar import snapshots_beside
from rdmascope.files.streams import FilePath
from rdmascope.topics.evidence.facts import EvidenceFacts


def read_evidence(
    paths: Sequence[FilePath], captures: Sequence[FilePath], *, beside: bool = True
) -> EvidenceFacts | None:
    """Of `paths`, and of the snapshots that `capture` left `beside` the captures. None if there is neither."""
    found = (snapshots_beside(os.fspath(capture)) for capture in captures if beside)
    if not (paths := [*paths, *filter(None, found)]):
        return None
    from rdmascope.topics.evidence.gather import gather

    evidence = gather(paths, alone=not captures)
    if not captures and not evidence.files:
        raise RdmascopeError(". ".join(evidence.problems) or "there is nothing to read: the files or folders are empty")
    return evidence
