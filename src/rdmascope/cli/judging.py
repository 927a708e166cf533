"""What the commands that run an analysis share: its options, and the run itself."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from rdmascope.analysis import tuning
from rdmascope.analysis.one_pass import analyze
from rdmascope.analysis.report import Report
from rdmascope.cli import DONE, FAIL_ON_MET, options
from rdmascope.cli.decoding import decoding_from
from rdmascope.cli.evidence import evidence_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import warn
from rdmascope.facts.finding import Finding, Severity
from rdmascope.facts.settings import Pair, Settings

if TYPE_CHECKING:
    from rdmascope.files.period import Moment


def add_pairs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pairs",
        metavar="FILE",
        help="which QPs belong together, a line each: ADDRESS QPN ADDRESS QPN",
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_pairs(parser)
    parser.add_argument("--link-speed", type=options.speed, metavar="SPEED", help="such as 100G, to time pause frames")
    parser.add_argument("--expect-pcp", type=options.whole_number(0, 7), metavar="PCP", help="what RDMA should use")
    parser.add_argument("--expect-dscp", type=options.whole_number(0, 63), metavar="DSCP", help="what RDMA should use")
    parser.add_argument(
        "--set",
        dest="thresholds",
        type=options.argument_type(tuning.parse_threshold),
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a threshold; `rdmascope explain CODE` names them",
    )


def add_fail_on(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        type=str.lower,
        choices=[severity.value for severity in Severity],
        metavar="SEVERITY",
        help="exit with 1 if a finding is this severe or worse: error, warning or note",
    )


def exit_status(args: argparse.Namespace, findings: Iterable[Finding]) -> int:
    failed = args.fail_on and any(found.severity.rank <= Severity(args.fail_on).rank for found in findings)
    return FAIL_ON_MET if failed else DONE


def pairs_from(args: argparse.Namespace) -> tuple[Pair, ...]:
    return () if args.pairs is None else tuning.read_pairs(args.pairs)


def settings_from(args: argparse.Namespace) -> Settings:
    return Settings(args.link_speed, args.expect_pcp, args.expect_dscp, pairs_from(args), dict(args.thresholds))


def _moment(text: str) -> "Moment":
    from rdmascope.files.period import parse_moment

    return parse_moment(text)


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-Y", "--filter", metavar="FILTER", help="judge only the connections that have a packet which matches")
    moment = options.argument_type(_moment)
    add(
        "--since",
        type=moment,
        metavar="TIME",
        help="start at 2.5s into the capture, at 14:03:07, or at a date and time",
    )
    add("--until", type=moment, metavar="TIME", help="end there")


def is_narrowed(args: argparse.Namespace) -> bool:
    """False for a command without `add_selection`."""
    return "since" in args and bool(args.since or args.until or (args.filter and args.filter.strip()))


def _analyzed(args: argparse.Namespace, settings: Settings) -> Report:
    if not is_narrowed(args):
        return analyze(WatchedFiles(args.files), decoding_from(args), settings)
    from rdmascope.cli.narrowing import analyze_narrowed

    return analyze_narrowed(args, settings)


def analyze_files(args: argparse.Namespace, settings: Settings) -> Report:
    """The caller prints the report, and then raises its `damage`."""
    if "evidence" in args:
        settings = replace(settings, evidence=evidence_from(args, args.files, beside=not is_narrowed(args)))
    report = _analyzed(args, settings)
    if unused := tuning.unused_pairs_warning(report.unused_pairs):
        warn(unused)
    if "evidence" in args and report.facts.samples and (settings.expect_pcp, settings.expect_dscp) != (None, None):
        warn("--expect-pcp and --expect-dscp were not checked: they need a capture, and these are sFlow samples")
    return report
