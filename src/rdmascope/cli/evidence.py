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


def evidence_from(args: argparse.Namespace, captures: Iterable[str]) -> EvidenceFacts | None:
    """Also the snapshots that lie beside the captures. What could not be used is said at once."""
    evidence = read_evidence(args.evidence, list(captures))
    for problem in evidence.problems if evidence else ():
        warn(problem)
    return evidence
