"""Find the host or link that slows or stops a job, from captures of one run: of every host, a few, or a mirror.

The captures' clocks need not agree.
"""

import argparse
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from rdmascope.cli import BAD_INPUT, options
from rdmascope.cli.analyze import add_output
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.evidence import add_with, evidence_files, tell_of_evidence
from rdmascope.cli.exports import add_prometheus, publisher_for
from rdmascope.cli.judging import add_fail_on, add_settings, exit_status, settings_from
from rdmascope.cli.many import add_cluster, perform_all, tell_of_files
from rdmascope.cli.streams import reader_may_leave
from rdmascope.files.destination import Destination
from rdmascope.present.job import text_lines
from rdmascope.present.report import print_json
from rdmascope.present.terminal import Terminal
from rdmascope.runs.evidence import named_tasks, run_evidence
from rdmascope.runs.gathering import Gathered
from rdmascope.runs.job.report import JobReport, job_tasks

EXAMPLES = """
  rdmascope job captures/
  rdmascope job node*.pcapng --html job.html
  rdmascope job mirror.pcap --json > today.json
  rdmascope job captures/ --cluster tcp://scheduler:8786 --fail-on warning
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a capture from each host or mirror, or their folder")
    add_options(parser)
    add_prometheus(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that `compare` has too."""
    add_with(parser)
    add_output(parser)
    add_fail_on(parser)
    add_cluster(parser)
    add_settings(parser)
    add_decoding(parser)
    add_threads(parser)


def page_for(args: argparse.Namespace, inputs: Iterable[str]) -> AbstractContextManager[Destination | None]:
    if args.html is None:
        return nullcontext()
    from rdmascope.present.html.page import claim_page  # Jinja2 is slow to load

    return claim_page(
        args.html, [*inputs, *evidence_files(args), *filter(None, [args.pairs])], options.existing_files(args)
    )


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    tasks = job_tasks(args.files, "job", decoding_from(args), settings)
    tell_of_evidence(evidence := run_evidence(args.evidence, tasks))
    tasks = named_tasks(tasks, evidence)
    files = [task.file for task in tasks]
    publisher = None if args.prometheus is None else publisher_for(args, [*files, args.pairs, *evidence_files(args)])
    with page_for(args, files) as page:
        outcomes = perform_all(tasks, args.cluster, args.threads)
        report = JobReport(Gathered.of(outcomes, args.files), settings, evidence)
        if page:
            from rdmascope.present.html.job import job_page

            page.write(job_page(report).encode())
    with reader_may_leave():
        if args.json:
            print_json(report.document())
        else:
            print(*text_lines(report, Terminal.of_stdout(), everything=args.all), sep="\n")
    if publisher:
        from rdmascope.present.metrics import job_metrics

        publisher.publish(job_metrics(report))
    tell_of_files(report.gathered)
    return BAD_INPUT if report.gathered.errors else exit_status(args, (one.finding for one in report.findings))
