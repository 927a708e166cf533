"""`analyze --each`: a report for each file, under a summary of them all."""

import argparse
import os
from collections.abc import Sequence
from functools import partial

from rdmascope.analysis.report import SCHEMA, Report
from rdmascope.cli import BAD_INPUT, DONE, FAIL_ON_MET
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.judging import settings_from
from rdmascope.cli.many import perform_all, tell_of_files
from rdmascope.cli.streams import reader_may_leave
from rdmascope.facts.finding import Severity
from rdmascope.present.fleet import fleet_lines
from rdmascope.present.report import print_json, text_lines
from rdmascope.present.terminal import Terminal
from rdmascope.runs.fleet import summarize
from rdmascope.runs.gathering import Gathered, files_of
from rdmascope.runs.task import Outcome, Task
from rdmascope.units import printable


def _text(report: Report, terminal: Terminal, everything: bool) -> str:
    return "\n".join(text_lines(report, terminal, everything=everything))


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
    tasks = [Task(file, os.path.abspath(file), *how) for file in files_of(args.files, "--each")]
    gathered = Gathered.of(perform_all(tasks, args.cluster), args.files)
    outcomes = gathered.outcomes
    fleet = summarize(outcomes) | {"skipped": gathered.skipped}
    with reader_may_leave():
        if args.json:
            print_json({"schema": SCHEMA, "fleet": fleet, "reports": [outcome.to_dict() for outcome in outcomes]})
        else:
            faulty = [outcome.to_dict() for outcome in _reaching(outcomes, Severity.WARNING)]
            print(*fleet_lines(fleet, faulty, terminal, everything=args.all), sep="\n")
            for outcome in outcomes:
                heading = terminal.styled(f"== {printable(outcome.file)}", "bold")
                print("", heading, outcome.text or f"Not read: {outcome.error}", sep="\n")
    tell_of_files(gathered)
    if gathered.errors:
        return BAD_INPUT
    return FAIL_ON_MET if args.fail_on and _reaching(outcomes, Severity(args.fail_on)) else DONE
