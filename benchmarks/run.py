"""Run each job beside its peer, check its answers, and print Markdown tables.

Exits with 1 if a floor is missed, and with 2 if a job fails or gives a wrong answer. The other jobs still run.
"""

import argparse
import importlib
import re
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import record
from harness import Bench, compile_package

JOBS = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[!_]*.py"))
FLOOR_MISSED, FAILED = 1, 2


class Choice(NamedTuple):
    job: str
    cases: tuple[str, ...] = ()
    scale: float | None = None


def load(job: str) -> ModuleType:
    return importlib.import_module(f"jobs.{job}")


def choice(text: str) -> Choice:
    match = re.fullmatch(r"(\w+)(?::([\w,-]+))?(?:@(\d*\.?\d+))?", text)
    if not match or match[1] not in JOBS:
        raise argparse.ArgumentTypeError(f"{text!r} is not JOB[:CASE,...][@SCALE]; the jobs are {', '.join(JOBS)}")
    cases = tuple(match[2].split(",")) if match[2] else ()
    if cases and not set(cases) <= set(known := getattr(load(match[1]), "CASES", ())):
        raise argparse.ArgumentTypeError(f"the cases of {match[1]} are: {', '.join(known) or 'none'}")
    return Choice(match[1], cases, float(match[3]) if match[3] else None)


def measure(chosen: Choice, args: argparse.Namespace) -> int:
    bench = Bench(args.work, chosen.scale or args.scale, args.repeats, chosen.cases)
    module, lines, status, started = load(chosen.job), [], 0, time.monotonic()
    print(f"\n### {chosen.job}\n\n{record.HEADING}", end="", flush=True)
    try:
        for row in module.run(bench):
            lines.append(record.line(row, bench.scale))
            print(lines[-1], end="", flush=True)
            status = FLOOR_MISSED if row.met is False else status
    except SystemExit as failure:
        print(f"{chosen.job}: {failure}", file=sys.stderr)
        status = FAILED
    print(f"{chosen.job} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    if args.record and lines:
        page, whole = record.PAGE.read_text(encoding="utf-8"), not chosen.cases and status != FAILED
        record.PAGE.write_text(record.updated(page, chosen.job, module.__doc__, lines, whole=whole), encoding="utf-8")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", type=choice, metavar="JOB[:CASE,...][@SCALE]", help="default: every job")
    parser.add_argument("--list", action="store_true", help="name the jobs and their cases")
    parser.add_argument("--record", action="store_true", help="write the measured rows into docs/benchmark.md")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "rdmascope-benchmark"))
    parser.add_argument("--scale", type=float, default=1, help="input size, as a share of the published one")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if args.list:
        for job in JOBS:
            print(job, *getattr(load(job), "CASES", ()))
        return 0
    args.work.mkdir(parents=True, exist_ok=True)
    compile_package()
    return max([measure(chosen, args) for chosen in args.chosen or map(Choice, JOBS)])


if __name__ == "__main__":
    sys.exit(main())
