"""`same_output.py FOLDER [CAPTURE...]` saves what every reporting command prints for every known capture.

Run it before and after a change that should alter no output, and compare the two folders with `diff -r`.
"""

import contextlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from rdmascope.cli import main
from support import ROOT, SHARED

COMMANDS = (
    "analyze --all",
    "analyze --link-speed 100G --expect-dscp 26",
    "analyze --json --link-speed 100G --html {page}",
    "connections -V",
    "priorities --json",
    "calls --json",
    "mads --json",
    "topology",
    "top -r",
)


def save(folder, capture):
    name = f"{capture.parent.parent.name}-{capture.parent.name}-{capture.name}"
    runs = [[*command.format(page=folder / f"{name}.html").split(), str(capture)] for command in COMMANDS]
    if (other := capture.with_name(capture.name.replace(".a.", ".b."))) != capture and other.exists():
        runs += [["correlate", "--json", str(capture), str(other)], ["analyze", "--each", str(capture), str(other)]]
    with open(folder / name, "w") as out, contextlib.redirect_stdout(out), contextlib.redirect_stderr(out):
        for run in runs:
            print("$", run[0], flush=True)
            print("status", main(run), flush=True)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    known = [path for root in (ROOT / "tests", SHARED / "captures") for path in root.rglob("*.pcap*")]
    known += (SHARED / "captures/text").glob("*.txt")
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(save, folder), [*map(Path, sys.argv[2:]), *known]))
