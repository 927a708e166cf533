"""Analyse a bundled capture: four Soft-RoCE connections on a link that dropped two packets.

`demo job` judges a modelled all-reduce on a ring of six hosts, one of which is late.
"""

import argparse
import importlib
import shlex
import sys
from pathlib import Path

from rdmascope.cli import analyze

EXAMPLES = """
  rdmascope demo
  rdmascope demo --json
  rdmascope demo job --html job.html
"""

CAPTURE = Path(__file__).with_name("demo.pcap")
RUN = Path(__file__).with_name("demo-job")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shown", nargs="?", choices=("analyze", "job"), default="analyze", help="the command to show")
    analyze.add_output(parser)


def run(args: argparse.Namespace) -> int:
    command, path = importlib.import_module(f"rdmascope.cli.{args.shown}"), RUN if args.shown == "job" else CAPTURE
    defaults = argparse.ArgumentParser()
    command.configure(defaults)
    status = int(command.run(defaults.parse_args([str(path)], args)))
    sys.stdout.flush()
    hint = "Run it yourself with: rdmascope job" if args.shown == "job" else "See its packets with: rdmascope dump"
    print(f"\n{hint} {shlex.quote(str(path))}", file=sys.stderr)
    return status
