"""`--with` and `--dns`, for the commands that take them."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rdmascope.analysis.evidence import DNS, read_evidence
from rdmascope.cli.streams import warn
from rdmascope.errors import RdmascopeError

if TYPE_CHECKING:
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
    parser.add_argument(
        "--dns", dest="evidence", action="append_const", const=DNS, help="ask DNS for the names that no file gives"
    )


def evidence_files(args: argparse.Namespace) -> list[str]:
    """The inputs that no output may replace."""
    if not args.evidence:
        return []
    from rdmascope.topics.evidence.gather import files_in

    return files_in(path for path in args.evidence if path != DNS)


def evidence_from(args: argparse.Namespace, captures: Sequence[str], *, beside: bool = True) -> "EvidenceFacts | None":
    """Also the snapshots `beside` the captures. What could not be used is said at once."""
    if not captures and set(args.evidence) == {DNS}:
        raise RdmascopeError("--dns needs a capture, or logs after --with")
    if evidence := read_evidence(args.evidence, captures, beside=beside):
        tell_of_evidence(evidence)
    return evidence


def tell_of_evidence(evidence: "EvidenceFacts") -> None:
    for problem in evidence.problems:
        warn(problem)
