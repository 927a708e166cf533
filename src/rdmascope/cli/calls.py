"""List NVMe-oF commands, RPC (NFS) calls and SMB2 calls with their replies, then figures by operation."""

import argparse
import sys

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.samples import telling_of_samples
from rdmascope.cli.streams import reader_may_leave, warn
from rdmascope.decode.upper.flows import MAX_FLOWS
from rdmascope.errors import RdmascopeError
from rdmascope.present import calls as present
from rdmascope.reading import decode_ahead
from rdmascope.topics.calls.facts import CallFacts
from rdmascope.topics.calls.log import CallLog
from rdmascope.units import counted
from rdmascope.wire.upper.services import SERVICE_TITLES, Service

EXAMPLES = """
  rdmascope calls nvme.pcap --slowest -c 10
  rdmascope calls nfs.pcap --summary
  rdmascope calls nvme.pcap --failed --json
  rdmascope calls mid-run.pcap --decode-as 192.0.2.2/360=nvme
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    parser.add_argument("--slowest", action="store_true", help="list the slowest first")
    parser.add_argument("--failed", action="store_true", help="list only failed and unanswered calls")
    parser.add_argument("-c", dest="limit", type=options.whole_number(1), metavar="N", help="list at most N")
    parser.add_argument("--summary", action="store_true", help="list none: give only the figures by operation")
    options.add_json(parser)
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    with CallLog(listing=not args.summary) as log:
        try:
            log.read(telling_of_samples(decode_ahead(WatchedFiles(args.files).batches(), decoding_from(args))))
        except RdmascopeError:
            if log.facts.operations():  # the calls before a damaged record are still reported
                _report(log, args)
            raise
        _report(log, args)
    return DONE


def _report(log: CallLog, args: argparse.Namespace) -> None:
    facts, operations = log.facts, log.facts.operations()
    pages = log.pages(slowest=args.slowest, failed=args.failed, limit=args.limit)
    with reader_may_leave():
        if args.json:
            rest = {"operations": operations, "unmatched_replies": facts.strays}
            sys.stdout.writelines(present.json_pieces(pages, rest))
        elif operations:
            if not args.summary:
                sys.stdout.write(present.HEADING)
                sys.stdout.writelines(present.call_lines(page, log.origin_ns) for page in pages)
                print()
            sys.stdout.write(present.operation_lines(operations))
            if facts.strays:
                print(f"\nNot counted: {counted(facts.strays, 'reply', 'replies')} whose request the capture lacks.")
        else:
            print(_why_none(facts))
    if facts.sealed.count:
        warn(f"t{facts.sealed_words[1:]}")
    if facts.is_full:
        warn(f"more than {MAX_FLOWS:,} flows; the calls of later connections are missing")


def _why_none(facts: CallFacts) -> str:
    carried = [SERVICE_TITLES[Service(code)] for code in sorted(set(facts.flows["service"].tolist()) - {0})]
    if carried:
        return f"No calls. The capture holds {', '.join(carried)}; calls are the requests of NVMe-oF, RPC and SMB2."
    return "No calls: no connection was recognised as NVMe-oF, RPC or SMB Direct. If one is, name it with --decode-as."
