"""`analyze --html`: the analysis, with the traces and the file that a page needs."""

import argparse
from dataclasses import replace

from rdmascope.analysis.report import Report
from rdmascope.cli import options
from rdmascope.cli.evidence import evidence_files
from rdmascope.cli.judging import analyze_files, settings_from
from rdmascope.present.html.page import claim_page
from rdmascope.present.html.report import report_page


def analyze_to_page(args: argparse.Namespace) -> Report:
    inputs = [*args.files, *evidence_files(args), *filter(None, [args.pairs])]
    with claim_page(args.html, inputs, options.existing_files(args)) as page:
        report = analyze_files(args, replace(settings_from(args), charts=True))
        page.write(report_page(report, args.files or args.evidence).encode())
    return report
