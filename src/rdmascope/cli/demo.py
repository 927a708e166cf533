"""Analyse a bundled capture: four Soft-RoCE connections on a link that dropped two packets."""

import argparse
import shlex
import sys
from pathlib import Path

from rdmascope.cli import analyze

EXAMPLES = """
  rdmascope demo
  rdmascope demo --json
"""

CAPTURE = Path(__file__).with_name("demo.pcap")


def configure(parser: argparse.ArgumentParser) -> None:
    defaults = argparse.ArgumentParser()
    analyze.configure(defaults)
    parser.set_defaults(**vars(defaults.parse_args([str(CAPTURE)])))
    analyze.add_output(parser)


def run(args: argparse.Namespace) -> int:
    status = analyze.run(args)
    sys.stdout.flush()
    print(f"\nSee its packets with: rdmascope dump {shlex.quote(str(CAPTURE))}", file=sys.stderr)
    return status
