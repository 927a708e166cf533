"""`analyze --html`: the analysis, with the watcher and the file that a page needs."""

import argparse

from rdmascope.analysis.report import Report
from rdmascope.cli import options
from rdmascope.cli.judging import analyze_files, settings_from
from rdmascope.present.html.page import claim_page
from rdmascope.present.html.report import report_page
from rdmascope.transports.bth.traces import Traces


def analyze_to_page(args: argparse.Namespace) -> Report:
    inputs = [*args.files, *filter(None, [args.pairs])]
    with claim_page(args.html, inputs, options.existing_files(args)) as page:
        traces = Traces()
        report = analyze_files(args, settings_from(args), [traces.watch])
        page.write(report_page(report, traces, args.files).encode())
    return report
