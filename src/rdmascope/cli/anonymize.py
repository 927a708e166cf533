"""Write a copy that may be sent to a vendor: addresses and names replaced, payload and keys wiped, the same findings.

Times, sizes, QPNs, LIDs, ports, VLANs, P_Keys and who talks to whom stay as they are.
"""

import argparse
import csv
import io
import os
from contextlib import ExitStack

from rdmascope.anonymize.key import key_in, new_key
from rdmascope.anonymize.pseudonyms import Pseudonyms
from rdmascope.anonymize.run import anonymize
from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import complain, warn
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
from rdmascope.units import counted, printable

EXAMPLES = """
  rdmascope anonymize run.pcap -w vendor.pcapng.zst
  rdmascope anonymize client.pcap -w a.pcapng --key site.key --map names.csv
  rdmascope anonymize server.pcap -w b.pcapng --key site.key
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    add = parser.add_argument
    add("-w", dest="output", metavar="OUT", required=True, help="the copy: pcap, or pcapng if so named")
    add("--key", metavar="FILE", help="gives several captures the same pseudonyms; made if it does not exist")
    add("--map", metavar="OUT", help="also list each original with its pseudonym, as CSV, for your own use")
    options.add_force(parser)
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    _refuse_shared_names(args)
    source, existing = WatchedFiles(args.files), options.existing_files(args)
    inputs = [*args.files, *filter(None, [args.key])]
    with ExitStack() as files:
        output = files.enter_context(Destination(args.output, args.files, existing))
        names = args.map is not None and files.enter_context(Destination(args.map, inputs, existing, private=True))
        pseudonyms = Pseudonyms(new_key() if args.key is None else key_in(args.key))
        outcome = anonymize(source, decoding_from(args), pseudonyms, output)
        if names:
            names.write(_table(pseudonyms))
    replaced = counted(len(pseudonyms.mapping()), "address or name", "addresses and names")
    same = "" if outcome.changed else " It gives the same findings."
    complain(f"wrote {counted(outcome.packets, 'packet')} to {output.name}, with {replaced} replaced.{same}")
    if outcome.changed:
        warn(f"the copy differs from the original in these findings: {', '.join(outcome.changed)}")
    if outcome.unrecorded_drops:
        warn(f"pcap cannot say that the capture dropped {counted(outcome.unrecorded_drops, 'packet')}; pcapng can")
    if outcome.damage:
        raise outcome.damage
    return DONE


def _refuse_shared_names(args: argparse.Namespace) -> None:
    """Or the key or the mapping could end up in the copy, or the copy replace the key."""
    named = [name for name in (args.output, args.key, args.map) if name is not None]
    paths = ["/dev/stdout" if name == "-" else name for name in named]
    places = [os.stat(path)[1:3] if os.path.exists(path) else os.path.realpath(path) for path in paths]
    for name, place in zip(named, places, strict=True):
        if places.count(place) > 1:
            raise RdmascopeError(f"-w, --key and --map each need a file of their own, and two name {printable(name)}")


def _table(pseudonyms: Pseudonyms) -> bytes:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(("kind", "original", "pseudonym"))
    for kind, original, pseudonym in pseudonyms.mapping():
        is_formula = original.startswith(("=", "+", "-", "@"))  # to a spreadsheet
        table.writerow((kind, "'" * is_formula + printable(original), pseudonym))
    return text.getvalue().encode()
