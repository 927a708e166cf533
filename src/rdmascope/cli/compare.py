"""Say what changed between a good run and a bad one. Each is a capture, a folder of captures, or a saved report."""

import argparse

from rdmascope.cli import BAD_INPUT, DONE, FAIL_ON_MET
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.evidence import tell_of_evidence
from rdmascope.cli.job import add_options, page_for
from rdmascope.cli.judging import settings_from
from rdmascope.cli.many import perform_all, tell_of_files
from rdmascope.cli.streams import reader_may_leave
from rdmascope.facts.finding import Severity
from rdmascope.present.comparison import text_lines
from rdmascope.present.report import print_json
from rdmascope.present.terminal import Terminal
from rdmascope.runs.comparison import Comparison
from rdmascope.runs.evidence import named_tasks, run_evidence, with_evidence
from rdmascope.runs.gathering import Gathered
from rdmascope.runs.job.report import JobReport, job_tasks
from rdmascope.runs.sides import Side, saved_side

EXAMPLES = """
  rdmascope compare yesterday/ today/
  rdmascope compare good.pcap bad.pcap --html changes.html
  rdmascope compare baseline.json today/ --fail-on warning
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a capture, a folder, or the --json of `analyze` or `job`")
    parser.add_argument("bad", metavar="BAD", help="likewise")
    add_options(parser)


def run(args: argparse.Namespace) -> int:
    names, settings = (args.good, args.bad), settings_from(args)
    saved = [saved_side(name) for name in names]
    tasks = [
        [] if side else job_tasks([name], "compare", decoding_from(args), settings)
        for name, side in zip(names, saved, strict=True)
    ]
    # --with is of the bad run, and names the hosts of both.
    tell_of_evidence(of_bad := run_evidence(args.evidence, tasks[1]))
    evidence = run_evidence((), tasks[0], of_bad), of_bad
    tasks = list(map(named_tasks, tasks, evidence))
    every, read, sides = [*tasks[0], *tasks[1]], [], []
    with page_for(args, [*names, *(task.file for task in every)]) as page:
        outcomes = iter(perform_all(every, args.cluster, args.threads) if every else ())
        for name, side, own, its in zip(names, saved, tasks, evidence, strict=True):
            if side is None:
                read.append(Gathered.of([next(outcomes) for _ in own], [name]))
                side = Side.of(name, JobReport(read[-1], settings, its).document())
            else:
                side.findings.extend(one.to_dict() for one in with_evidence((), its))
            sides.append(side)
        comparison = Comparison(*sides)
        if page:
            from rdmascope.present.html.comparison import comparison_page

            page.write(comparison_page(comparison).encode())
    with reader_may_leave():
        if args.json:
            print_json(comparison.to_dict())
        else:
            print(*text_lines(comparison, Terminal.of_stdout(), everything=args.all), sep="\n")
    for gathered in read:
        tell_of_files(gathered)
    if any(gathered.errors for gathered in read):
        return BAD_INPUT
    # A figure that got worse counts as a warning.
    worst = comparison.severity or (Severity.NOTE if comparison.findings else None)
    return FAIL_ON_MET if args.fail_on and worst and worst.rank <= Severity(args.fail_on).rank else DONE
