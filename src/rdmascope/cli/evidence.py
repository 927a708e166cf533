"""`--with`, for the commands that take it."""

import argparse
from collections.abc import Iterable

from rdmascope.analysis.evidence import read_evidence
from rdmascope.cli.streams import warn
from rdmascope.topics.evidence.facts import EvidenceFacts


def add_with(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--with",
        dest="evidence",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="logs, hosts files and counter snapshots, or folders of them",
    )


def evidence_files(args: argparse.Namespace) -> list[str]:
    """The inputs that no output may replace."""
    if not args.evidence:
        return []
    from rdmascope.topics.evidence.gather import files_in

    return files_in(args.evidence)


def evidence_from(args: argparse.Namespace, captures: Iterable[str], *, beside: bool = True) -> EvidenceFacts | None:
    """Also the snapshots `beside` the captures. What could not be used is said at once."""
    if evidence := read_evidence(args.evidence, list(captures), beside=beside):
        tell_of_evidence(evidence)
    return evidence


def tell_of_evidence(evidence: EvidenceFacts) -> None:
    for problem in evidence.problems:
        warn(problem)
