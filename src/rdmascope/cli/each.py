"""`analyze --each`: a report for each file, under a summary of them all."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rdmascope.analysis.report import SCHEMA, Report
from rdmascope.analysis.tuning import unused_pairs_warning
from rdmascope.cli import BAD_INPUT, DONE, FAIL_ON_MET
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.judging import settings_from
from rdmascope.cli.streams import complain, reader_may_leave, warn
from rdmascope.cluster.runners import Finished, on_cores, on_dask
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Severity
from rdmascope.present.fleet import fleet_lines
from rdmascope.present.report import print_json, text_lines
from rdmascope.present.terminal import Terminal
from rdmascope.runs.fleet import summarize
from rdmascope.runs.task import Outcome, Task
from rdmascope.units import counted, printable

_CAPTURE_NAME = re.compile(r"\.(?:p?cap|pcapng|erf)\d*(?:\.(?:gz|zstd?|xz|lz4))?$", re.IGNORECASE)


def _files(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        if name == "-":
            raise RdmascopeError("--each reads files and folders, not standard input")
        if not os.path.isdir(name):
            yield name
            continue
        inside = (path for path in sorted(Path(name).rglob("*")) if not path.is_dir())
        shown = [str(p) for p in inside if not any(part.startswith(".") for part in p.relative_to(name).parts)]
        if not shown:
            raise RdmascopeError(f"{printable(name)}: the folder holds no files")
        yield from shown


def _is_other_file(outcome: Outcome, named: Sequence[str]) -> bool:
    """A log or the like, which only lay in a folder. One that is named as a capture is a damaged capture."""
    return not (outcome.is_capture or outcome.file in named or _CAPTURE_NAME.search(os.path.basename(outcome.file)))


def _text(report: Report, terminal: Terminal, everything: bool) -> str:
    return "\n".join(text_lines(report, terminal, everything=everything))


def _in_order(finished: Finished, total: int) -> list[Outcome]:
    watched = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    outcomes = {}
    for number, outcome in finished:
        outcomes[number] = outcome
        if watched:
            progress = f"{len(outcomes):,} of {total:,} files" if len(outcomes) < total else ""
            print(f"\r{progress}\x1b[K", end="", file=sys.stderr, flush=True)
    return [outcomes[number] for number in range(total)]


def _reaching(outcomes: Sequence[Outcome], severity: Severity) -> list[Outcome]:
    return [
        outcome
        for outcome in outcomes
        if outcome.report and any(Severity(one["severity"]).rank <= severity.rank for one in outcome.report["findings"])
    ]


def run(args: argparse.Namespace) -> int:
    terminal = Terminal.of_stdout()
    describe = None if args.json else partial(_text, terminal=terminal, everything=args.all)
    how = decoding_from(args), settings_from(args), describe
    tasks = [Task(file, os.path.abspath(file), *how) for file in _files(args.files)]
    finished = on_cores(tasks) if args.cluster is None else on_dask(tasks, args.cluster, warn)
    outcomes = _in_order(finished, len(tasks))
    skipped = [outcome.file for outcome in outcomes if _is_other_file(outcome, args.files)]
    if not (outcomes := [outcome for outcome in outcomes if not _is_other_file(outcome, args.files)]):
        raise RdmascopeError(f"none of the {counted(len(skipped), 'file')} is a capture")
    fleet = summarize(outcomes) | {"skipped": skipped}
    with reader_may_leave():
        if args.json:
            print_json({"schema": SCHEMA, "fleet": fleet, "reports": [outcome.to_dict() for outcome in outcomes]})
        else:
            faulty = [outcome.to_dict() for outcome in _reaching(outcomes, Severity.WARNING)]
            print(*fleet_lines(fleet, faulty, terminal, everything=args.all), sep="\n")
            for outcome in outcomes:
                heading = terminal.styled(f"== {printable(outcome.file)}", "bold")
                print("", heading, outcome.text or f"Not read: {outcome.error}", sep="\n")
    if skipped:
        complain(f"passed over {counted(len(skipped), 'file')} of other kinds, such as {printable(skipped[0])}")
    unused = [set(outcome.unused_pairs) for outcome in outcomes if outcome.report]
    if unused and (nowhere := unused_pairs_warning(sorted(set.intersection(*unused)))):
        warn(nowhere)
    for outcome in outcomes:
        for warning in outcome.warnings:
            warn(warning)
        if outcome.error:
            complain(outcome.error)
    if fleet["unreadable"]:
        return BAD_INPUT
    return FAIL_ON_MET if args.fail_on and _reaching(outcomes, Severity(args.fail_on)) else DONE
