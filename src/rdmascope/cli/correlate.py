"""Compare captures of the same traffic from several taps, and say between which two each packet was lost."""

import argparse
import os

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.correlate.paths import correlate
from rdmascope.errors import RdmascopeError
from rdmascope.present.correlation import html_page, text_lines
from rdmascope.present.report import print_json
from rdmascope.present.terminal import Terminal
from rdmascope.units import printable

EXAMPLES = """
  rdmascope correlate client.pcap server.pcap
  rdmascope correlate client.pcap leaf.pcap spine.pcap server.pcap --json
  rdmascope correlate client.pcap server.pcap --html loss.html
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a capture from each tap, in any order")
    options.add_json(parser)
    parser.add_argument("--html", metavar="OUT", help="also write the result as one self-contained page")
    parser.add_argument("--all", action="store_true", help="list every segment and every lost packet")
    add_decoding(parser)


def run(args: argparse.Namespace) -> int:
    if len(args.files) < 2:
        raise RdmascopeError("correlate needs captures from two taps or more; for one, use `rdmascope analyze`")
    places = [os.path.realpath(name) for name in args.files]
    for name, place in zip(args.files, places, strict=True):
        if places.count(place) > 1:
            raise RdmascopeError(f"{printable(name)} is given twice")
    if args.html is not None:
        from rdmascope.present.html import page  # Jinja2 is slow to load

        page.check_output(args.html, args.files)
    found = correlate([WatchedFiles([name]) for name in args.files], decoding_from(args))
    if args.json:
        print_json(found.to_dict())
    else:
        print(*text_lines(found, Terminal.of_stdout(), everything=args.all), sep="\n", flush=True)
    if args.html:
        page.write_page(args.html, html_page(found))
    if found.damage:
        raise found.damage
    return DONE
