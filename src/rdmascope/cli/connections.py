"""List connections with their goodput, latency, retransmissions and what limits them."""

import argparse

from rdmascope.analysis.report import SCHEMA
from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads
from rdmascope.cli.judging import add_pairs, analyze_files, pairs_from
from rdmascope.cli.streams import reader_may_leave
from rdmascope.errors import RdmascopeError
from rdmascope.facts.settings import Settings
from rdmascope.present.connections import ORDERS, detail_lines, table_lines
from rdmascope.present.report import print_json
from rdmascope.present.terminal import Terminal

EXAMPLES = """
  rdmascope connections run.pcap
  rdmascope connections run.pcap --sort resends -c 10
  rdmascope connections run.pcap --id 3 -V
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_json(parser)
    parser.add_argument("--sort", choices=ORDERS, default="id", metavar="KEY", help=f"one of {', '.join(ORDERS)}")
    parser.add_argument("-c", dest="limit", type=options.whole_number(1), metavar="N", help="list only the first N")
    parser.add_argument("--id", type=options.whole_number(1), action="append", help="only this connection; repeatable")
    parser.add_argument("-V", dest="verbose", action="store_true", help="show each direction in full, with a filter")
    add_pairs(parser)
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    report = analyze_files(args, Settings(pairs=pairs_from(args)))
    if args.id and max(args.id) > len(report.connections):
        raise RdmascopeError(f"there is no connection {max(args.id)}: the capture has {len(report.connections):,}")
    rows = [row for row in report.connections if not args.id or row.id in args.id]
    rows = sorted(rows, key=ORDERS[args.sort])[: args.limit]
    terminal = Terminal.of_stdout()
    with reader_may_leave():
        if args.json:
            print_json({"schema": SCHEMA, "connections": (row.to_dict() for row in rows)})
        elif not rows:
            print("No connections.")
        elif args.verbose:
            print(*("\n".join(detail_lines(report.facts, row, terminal)) for row in rows), sep="\n\n")
        else:
            print(*table_lines(report.facts, rows, paired_by=True, width=terminal.columns, order=args.sort), sep="\n")
    if report.damage:
        raise report.damage
    return DONE
