"""List the RDMA ports and network interfaces that `capture -i` accepts, and what stands in the way of each."""

import argparse
import json
from dataclasses import asdict

from rdmascope.capture import host
from rdmascope.capture.survey import has_privilege, survey
from rdmascope.cli import DONE, options
from rdmascope.cli.streams import warn
from rdmascope.units import printable

EXAMPLES = """
  rdmascope devices
  rdmascope devices --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    devices = survey()
    if args.json:
        print(json.dumps({"devices": [asdict(device) for device in devices]}, indent=2))
    else:
        rows = [("DEVICE", "LINK LAYER", "STATE", "METHOD", "NOTES")]
        rows += [(printable(d.name), d.link_layer, d.state, d.method, printable("; ".join(d.notes))) for d in devices]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
    if not has_privilege():
        warn(f"this user cannot capture: {host.privilege_advice()}")
    return DONE
