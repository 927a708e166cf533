"""What the commands that read many files share: where they run, their progress, and what they say of each file."""

import argparse
import os
import sys
from collections.abc import Sequence

from rdmascope.cli.streams import complain, warn
from rdmascope.cluster.runners import on_cores, on_dask
from rdmascope.errors import RdmascopeError
from rdmascope.runs.gathering import Gathered
from rdmascope.runs.task import Outcome, Task
from rdmascope.units import counted, printable

BAR_WIDTH = 24


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", metavar="ADDRESS", help="read the files on this Dask scheduler, or a `local` one")


def perform_all(tasks: Sequence[Task], cluster: str | None, threads: int | None = None) -> list[Outcome]:
    """In the order of the tasks."""
    if threads and cluster is not None:
        raise RdmascopeError("--threads does not go with --cluster, whose workers have their own limits")
    watched = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    outcomes: dict[int, Outcome] = {}

    def draw() -> None:
        if watched:
            bar = ("#" * (BAR_WIDTH * len(outcomes) // len(tasks))).ljust(BAR_WIDTH, ".")
            print(f"\r[{bar}] {len(outcomes):,} of {len(tasks):,} files\x1b[K", end="", file=sys.stderr, flush=True)

    try:
        draw()
        for number, outcome in on_cores(tasks, threads) if cluster is None else on_dask(tasks, cluster, warn):
            outcomes[number] = outcome
            draw()
    finally:
        if watched:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return [outcomes[number] for number in range(len(tasks))]


def tell_of_files(gathered: Gathered) -> None:
    if skipped := gathered.skipped:
        complain(f"passed over {counted(len(skipped), 'file')} of other kinds, such as {printable(skipped[0])}")
    for warning in gathered.warnings:
        warn(warning)
    for error in gathered.errors:
        complain(error)
