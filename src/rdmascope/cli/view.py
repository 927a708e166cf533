"""Browse a capture in the terminal: packets with their fields and bytes, findings, and connections.

1, 2 and 3 choose a tab, / types a filter, Enter jumps from a finding or connection to its packets, and q quits.
"""

import argparse
import gc
import os
import sys

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.judging import add_settings, settings_from
from rdmascope.errors import RdmascopeError
from rdmascope.files.revisit import RevisitableFiles
from rdmascope.filter.evaluate import optional_filter
from rdmascope.present.browser.index import Index
from rdmascope.present.browser.listing import Listing

EXAMPLES = """
  rdmascope view run.pcap
  rdmascope view run.pcap.zst -Y 'aeth.syndrome.opcode == NAK'
  ssh node cat run.pcap | rdmascope view -
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_filter(parser)
    add_settings(parser)
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    wanted = optional_filter(args.filter)
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        raise RdmascopeError("view needs a terminal; `rdmascope dump` prints the same packets to a pipe")
    if not os.isatty(0):
        _take_keys_from_terminal()
    index = Index(RevisitableFiles(args.files), decoding_from(args), settings_from(args))

    gc.disable()  # importing makes no garbage, and looking for some delays the first screen
    from rdmascope.present.browser.app import Browser

    gc.freeze()
    gc.enable()
    browser = Browser(index, Listing(index, wanted), os.path.basename(args.files[0]))
    browser.run()
    if failure := browser.bug or (index.report and index.report.damage):
        raise failure
    return browser.return_code or DONE


def _take_keys_from_terminal() -> None:
    """Textual reads keys from `sys.__stdin__`, and descriptor 0 stays free for the capture."""
    try:
        sys.__stdin__ = open("/dev/tty")  # type: ignore[misc]  # noqa: SIM115
    except OSError as error:
        raise RdmascopeError(f"cannot read keys from the terminal: {error.strerror}") from None
