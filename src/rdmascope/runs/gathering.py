"""From the names that a user gives to the files to read, and from their outcomes back to the captures among them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rdmascope.analysis.tuning import unused_pairs_warning
from rdmascope.errors import RdmascopeError
from rdmascope.runs.task import Outcome
from rdmascope.units import counted, printable

_CAPTURE_NAME = re.compile(r"\.(?:p?cap|pcapng|erf)\d*(?:\.(?:gz|zstd?|xz|lz4))?$", re.IGNORECASE)


def files_of(names: Sequence[str], command: str) -> Iterator[str]:
    """A folder stands for the files in it and below it, except hidden ones."""
    for name in names:
        if name == "-":
            raise RdmascopeError(f"{command} reads files and folders, not standard input")
        if not os.path.isdir(name):
            yield name
            continue
        inside = (path for path in sorted(Path(name).rglob("*")) if not path.is_dir())
        shown = [str(p) for p in inside if not any(part.startswith(".") for part in p.relative_to(name).parts)]
        if not shown:
            raise RdmascopeError(f"{printable(name)}: the folder holds no files")
        yield from shown


class Gathered(NamedTuple):
    outcomes: list[Outcome]  # of the captures, readable or not
    skipped: list[str]  # files of other kinds

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], named: Sequence[str]) -> "Gathered":
        """A log that only lay in a folder is skipped. A file that is named as a capture is a damaged capture."""
        gathered, given = cls([], []), set(named)
        for outcome in outcomes:
            if outcome.is_capture or outcome.file in given or _CAPTURE_NAME.search(os.path.basename(outcome.file)):
                gathered.outcomes.append(outcome)
            else:
                gathered.skipped.append(outcome.file)
        if not gathered.outcomes:
            raise RdmascopeError(f"none of the {counted(len(gathered.skipped), 'file')} is a capture")
        return gathered

    @property
    def errors(self) -> list[str]:
        return [outcome.error for outcome in self.outcomes if outcome.error]

    @property
    def warnings(self) -> list[str]:
        unused = [set(outcome.unused_pairs) for outcome in self.outcomes if outcome.report or outcome.tap]
        nowhere = unused_pairs_warning(sorted(set.intersection(*unused))) if unused else None
        return [*filter(None, [nowhere]), *(warning for outcome in self.outcomes for warning in outcome.warnings)]
