"""`analyze --html`: the analysis, with the watcher and the file that a page needs."""

import argparse

from rdmascope.cli.judging import analyze_files, settings_from
from rdmascope.diagnose.report import Report
from rdmascope.present.html.page import check_output, write_page
from rdmascope.present.html.report import report_page
from rdmascope.track.traces import Traces


def analyze_to_page(args: argparse.Namespace) -> Report:
    check_output(args.html, args.files)
    traces = Traces()
    report = analyze_files(args, settings_from(args), [traces.watch])
    write_page(args.html, report_page(report, traces, args.files))
    return report
