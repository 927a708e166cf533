"""Show the PCP, DSCP and SL of each exchange by packet role and direction, and flag what differs."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

from rdmascope.analysis.report import SCHEMA
from rdmascope.cli import options
from rdmascope.cli.decoding import add_decoding, add_threads
from rdmascope.cli.judging import add_fail_on, add_settings, analyze_files, exit_status, settings_from
from rdmascope.cli.streams import reader_may_leave
from rdmascope.errors import RdmascopeError
from rdmascope.facts.finding import Finding
from rdmascope.present.priorities import audited, table_lines
from rdmascope.present.report import print_json
from rdmascope.present.terminal import Terminal
from rdmascope.units import counted

EXAMPLES = """
  rdmascope priorities run.pcap
  rdmascope priorities mail.txt --flagged
  rdmascope priorities run.pcap --expect-pcp 3 --expect-dscp 26 --fail-on warning
"""

# These say that the audit saw nothing, or not everything.
_BLIND_SPOTS = ("capture-no-rdma", "capture-limit", "capture-sampled")
_OF_SAMPLES = "Cannot tell: sFlow samples make no exchanges, so none was audited."


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_json(parser)
    parser.add_argument("--flagged", action="store_true", help="list only the exchanges in which something differs")
    add_fail_on(parser)
    add_settings(parser)
    add_decoding(parser)
    add_threads(parser)


def _finding_lines(findings: list[Finding], terminal: Terminal) -> Iterator[str]:
    by_code = defaultdict(list)
    for finding in findings:
        if not finding.caused_by:
            by_code[finding.code].append(finding)
    for first, *others in by_code.values():
        where = f" on connection {first.connection}" if first.connection else ""
        more = f" and {len(others):,} more" if others else ""
        yield f"\n{terminal.styled(first.severity.upper(), first.severity)} {first.code}{where}{more}"
        yield from terminal.wrapped(first.summary, "  ")
        yield from terminal.wrapped(first.advice, "  Next: ")


def run(args: argparse.Namespace) -> int:
    report = analyze_files(args, settings_from(args))
    findings = [found for found in report.findings if found.code.startswith(("priority-", *_BLIND_SPOTS))]
    rows = list(audited(report.facts))
    flagged = [row for row in rows if row.faults]
    listed = flagged if args.flagged else rows
    with reader_may_leave():
        if args.json:
            exchanges = [row.to_dict() for row in listed]
            print_json({"schema": SCHEMA, "exchanges": exchanges, "findings": [found.to_dict() for found in findings]})
        else:
            print(
                *(table_lines(report.facts, listed, Terminal.of_stdout()) if listed else ()),
                _OF_SAMPLES
                if report.facts.samples
                else f"Flagged: {len(flagged):,} of {counted(len(rows), 'exchange')}.",
                *_finding_lines(findings, Terminal.of_stdout()),
                sep="\n",
            )
    if report.damage:
        raise report.damage
    if report.facts.samples and (args.expect_pcp, args.expect_dscp) != (None, None):
        raise RdmascopeError(
            "--expect-pcp and --expect-dscp were not checked: they need a capture, and these are sFlow samples. "
            "`details.ports` of capture-sampled in --json has the priorities at every switch port"
        )
    return exit_status(args, findings)
