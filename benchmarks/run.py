"""Run each job beside its peer, check its answers, and print Markdown tables. Exits with 1 if a floor is missed."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from harness import Bench

GROUPS = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[!_]*.py"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of: {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "rdmascope-benchmark"))
    parser.add_argument("--scale", type=float, default=1, help="input size, as a share of the published one")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group is named {', '.join(unknown)}")
    args.work.mkdir(parents=True, exist_ok=True)
    missed = 0
    for group in args.groups or GROUPS:
        print(f"\n### {group}\n\n| Job | rdmascope | Peer | Result | Floor |\n|---|---|---|---|---|", flush=True)
        for row in importlib.import_module(f"jobs.{group}").run(Bench(args.work, args.scale, args.repeats)):
            floor = f"{row.floor} **missed**" if row.met is False else row.floor
            print(f"| {row.job} | {row.ours} | {row.peer} | {row.result} | {floor} |", flush=True)
            missed += row.met is False
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
