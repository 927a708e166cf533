"""The work on one file. What goes to a worker and what comes back are plain data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rdmascope.analysis.one_pass import analyze
from rdmascope.analysis.report import Report
from rdmascope.errors import NotACapture, RdmascopeError
from rdmascope.facts.settings import Pair, Settings
from rdmascope.files.source import FileSource
from rdmascope.reading import Decoding
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.runs.job.tap import Tap


@dataclass(frozen=True)
class Outcome:
    """A damaged file has both a report and an error."""

    file: str
    report: dict[str, Any] | None = None
    text: str = ""
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    unused_pairs: list[Pair] = field(default_factory=list)
    is_capture: bool = True
    tap: "Tap | None" = None  # in place of `report`, for a task that asks for it

    def to_dict(self) -> dict[str, Any]:
        return {"file": self.file, "error": self.error, **(self.report or {})}


@dataclass(frozen=True)
class Task:
    file: str  # as the user wrote it
    path: str  # absolute, as a worker has a working directory of its own
    decoding: Decoding
    settings: Settings
    describe: Callable[[Report], str] | None = None
    is_of_job: bool = False

    def failed(self, cause: str) -> Outcome:
        return Outcome(self.file, error=f"{printable(self.file)}: {cause}")


def perform(task: Task) -> Outcome:
    def named(message: object) -> str:
        return str(message).replace(printable(task.path), printable(task.file), 1)

    source, tap = FileSource([task.path]), None
    try:
        if task.is_of_job:
            from rdmascope.runs.job.tap import read_tap

            report, tap = read_tap(task.file, source, task.decoding, task.settings)
        else:
            report = analyze(source, task.decoding, task.settings)
    except RdmascopeError as error:
        return Outcome(task.file, error=named(error), is_capture=not isinstance(error, NotACapture))
    except OSError as error:
        return task.failed(error.strerror or str(error))
    text = task.describe(report) if task.describe else ""
    damage = named(report.damage) if report.damage else None
    warnings = list(map(named, source.warnings()))
    return Outcome(task.file, None if tap else report.to_dict(), text, damage, warnings, report.unused_pairs, tap=tap)
