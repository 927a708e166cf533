"""Compare captures of the same traffic from several taps, and say between which two each packet was lost."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import reader_may_leave
from rdmascope.correlate.paths import correlate
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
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
    parser.add_argument("files", nargs="+", metavar="FILE", help="one from each capture point, in any order")
    options.add_json(parser)
    parser.add_argument("--html", metavar="OUT", help="also write the result as one self-contained page")
    parser.add_argument("--all", action="store_true", help="list every segment and every lost packet")
    options.add_force(parser)
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    if len(args.files) < 2:
        raise RdmascopeError("correlate needs two capture points or more; for one, use `rdmascope analyze`")
    places = [os.path.realpath(name) for name in args.files]
    for name, place in zip(args.files, places, strict=True):
        if places.count(place) > 1:
            raise RdmascopeError(f"{printable(name)} is given twice")
    with _page(args) as page:
        found = correlate([WatchedFiles([name]) for name in args.files], decoding_from(args))
        with reader_may_leave():
            if args.json:
                print_json(found.to_dict())
            else:
                print(*text_lines(found, Terminal.of_stdout(), everything=args.all), sep="\n")
        if page:
            page.write(html_page(found).encode())
    if found.damage:
        raise found.damage
    return DONE


def _page(args: argparse.Namespace) -> AbstractContextManager[Destination | None]:
    if args.html is None:
        return nullcontext()
    from rdmascope.present.html.page import claim_page  # Jinja2 is slow to load

    return claim_page(args.html, args.files, options.existing_files(args))
