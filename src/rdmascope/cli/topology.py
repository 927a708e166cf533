"""Rebuild nodes, ports and links from a captured sweep by a subnet manager or ibnetdiscover, or from SA tables."""

import argparse
import json

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads
from rdmascope.cli.mads import Pipeline
from rdmascope.cli.streams import reader_may_leave, warn
from rdmascope.facts.settings import Settings
from rdmascope.present.topology import dot_lines, text_lines

EXAMPLES = """
  rdmascope topology sweep.pcap
  rdmascope topology sweep.pcap --dot | dot -Tsvg > fabric.svg
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--dot", action="store_true", help="print Graphviz DOT")
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    pipeline = Pipeline(args, Settings())
    for _ in pipeline.settling():
        pass
    topology = pipeline.tracker.topology()
    with reader_may_leave():
        if args.json:
            print(json.dumps(topology, indent=1))
        else:
            print("\n".join(dot_lines(topology) if args.dot else text_lines(topology)))
    if not topology["nodes"]:
        warn("no whole InfiniBand NodeInfo or NodeRecord was captured; run ibnetdiscover on the port while you capture")
    if not topology["complete"]:
        warn("the subnet is too large to keep, so later nodes and ports are left out")
    if pipeline.damage:
        raise pipeline.damage
    return DONE
