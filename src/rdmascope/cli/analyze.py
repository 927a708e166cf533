"""Say what went wrong: a verdict, then each finding with the packets that prove it and what to check next.

With --with it also reads logs, name maps and counter snapshots, and needs no capture.
"""

import argparse

from rdmascope.cli import options
from rdmascope.cli.decoding import add_decoding, add_threads
from rdmascope.cli.evidence import add_with
from rdmascope.cli.exports import Exports, add_exports
from rdmascope.cli.judging import (
    add_fail_on,
    add_selection,
    add_settings,
    analyze_files,
    exit_status,
    is_narrowed,
    settings_from,
)
from rdmascope.cli.streams import reader_may_leave
from rdmascope.errors import RdmascopeError
from rdmascope.present.report import print_json, text_lines
from rdmascope.present.terminal import Terminal

EXAMPLES = """
  rdmascope analyze run.pcap
  rdmascope analyze run.pcap --html report.html
  rdmascope analyze piece-1.pcap piece-2.pcap --json
  rdmascope analyze run.pcap --expect-dscp 26 --link-speed 100G --fail-on warning
  rdmascope analyze run.pcap --with /etc/hosts slurm-1234.out
  rdmascope analyze --with logs/ ethtool.before ethtool.after
  rdmascope analyze --each captures/ --cluster tcp://scheduler:8786
  ssh node tcpdump -i mlx5_0 -s 400 -c 1000000 -w - | rdmascope analyze -
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="a capture, or its pieces; - is a pipe")
    add_with(parser)
    add_selection(parser)
    add_output(parser)
    add_exports(parser)
    add_fail_on(parser)
    parser.add_argument("--each", action="store_true", help="report on each file, or each in a folder, and on them all")
    parser.add_argument("--cluster", metavar="ADDRESS", help="do --each on this Dask scheduler, or on a `local` one")
    add_settings(parser)
    add_decoding(parser)
    add_threads(parser)


def add_output(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("--all", action="store_true", help="show every finding in full")
    parser.add_argument("--html", metavar="OUT", help="also write a report with charts, as one file")
    options.add_force(parser)


def run(args: argparse.Namespace) -> int:
    if not args.files and not args.evidence:
        raise RdmascopeError("name a capture, or logs and counters after --with")
    if not args.files and is_narrowed(args):
        raise RdmascopeError("-Y, --since and --until choose packets, so they need a capture")
    exports = Exports(args)
    if args.each or args.cluster is not None:
        if args.evidence:
            raise RdmascopeError("--with does not go with --each or --cluster")
        if args.threads:
            raise RdmascopeError("--threads does not go with --each or --cluster, which use a process for each core")
        if args.html is not None:
            raise RdmascopeError("--html reports on one capture, so it does not go with --each or --cluster")
        if is_narrowed(args):
            raise RdmascopeError("-Y, --since and --until do not go with --each or --cluster")
        from rdmascope.cli import each

        return each.run(args)
    if args.html is None:
        report = analyze_files(args, settings_from(args))
    else:
        from rdmascope.cli.html_report import analyze_to_page

        report = analyze_to_page(args)
    with reader_may_leave():
        if args.json:
            print_json(report.document())
        else:
            print(*text_lines(report, Terminal.of_stdout(), everything=args.all), sep="\n")
    exports.write(report)
    if report.damage:
        raise report.damage
    return exit_status(args, report.findings)
