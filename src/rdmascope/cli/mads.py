"""Match management requests with their responses, then sum them up and show the port counters that were read."""

import argparse
import json
import sys
from collections import deque
from collections.abc import Iterator

import numpy as np

from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.samples import telling_of_samples
from rdmascope.cli.streams import reader_may_leave, warn
from rdmascope.errors import RdmascopeError, UntilDamage
from rdmascope.facts.settings import Settings
from rdmascope.present import transactions
from rdmascope.present.columns import Phrases, joined
from rdmascope.reading import decode
from rdmascope.threads import read_ahead
from rdmascope.topics.management.ledger import Settled
from rdmascope.topics.management.reassembly import Transfer
from rdmascope.topics.management.tracker import TIMEOUT, ManagementTracker, Scanned
from rdmascope.units import counted, duration

EXAMPLES = """
  rdmascope mads sweep.pcap
  rdmascope mads sweep.pcap --failed
  rdmascope mads saquery.pcap --records --json
"""

_Settling = tuple[Settled, dict[int, Transfer]]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_files(parser)
    options.add_json(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--failed", action="store_true", help="list only what did not succeed at the first try")
    which.add_argument("--summary", action="store_true", help="list no transactions")
    parser.add_argument("--records", action="store_true", help="show each attribute's fields, with RMPP reassembled")
    parser.add_argument(
        "--timeout",
        type=options.duration,
        default=TIMEOUT.default,
        metavar="TIME",
        help=f"how long the capture must go on to call a request unanswered (default {duration(TIMEOUT.default)})",
    )
    add_decoding(parser)
    add_threads(parser)


def run(args: argparse.Namespace) -> int:
    if args.summary and args.records:
        raise RdmascopeError("--records does not go with --summary")
    listing = _Listing(as_json=args.json, failed_only=args.failed, with_records=args.records)
    settings = Settings(thresholds={TIMEOUT.name: args.timeout})
    pipeline = Pipeline(args, settings, keep_data=args.records)
    for settled, data in read_ahead(pipeline.settling()):
        if not args.summary:
            listing.add(settled, data, pipeline.origin_ns)
    tracker = pipeline.tracker
    with reader_may_leave():
        if args.json:
            rest = json.dumps({"summary": tracker.summary(), "port_counters": tracker.counters.to_list()})
            print("\n], " if listing.started else '{"transactions": [], ', rest[1:], sep="")
        else:
            print("\n\n" * listing.started + "\n".join(_closing_lines(tracker)))
    if tracker.cut_short:
        warn(f"{counted(tracker.cut_short, 'MAD')} without a whole common header could not be matched")
    if tracker.transfers.overflowed:
        warn("too much data was waiting at once, so some records are left out")
    if tracker.places.overflowed:
        warn("too many addresses and paths were seen, so the later ones are shown as unknown")
    if tracker.counters.overflowed:
        warn("too many ports were polled, so the counters of the later ones are left out")
    if pipeline.damage:
        raise pipeline.damage
    return DONE


class Pipeline:
    """Takes the command's files through a tracker. Reading and scanning have a thread of their own."""

    def __init__(self, args: argparse.Namespace, settings: Settings, *, keep_data: bool = False) -> None:
        self._batches = telling_of_samples(decode(WatchedFiles(args.files).batches(), decoding_from(args), ()))
        self._ready: deque[_Settling] = deque()
        self.tracker = ManagementTracker(settings, lambda *both: self._ready.append(both), keep_data=keep_data)
        self.origin_ns = 0
        self.damage: RdmascopeError | None = None  # met after some packets, which are reported before it is raised

    def settling(self) -> Iterator[_Settling]:
        began = False
        with UntilDamage(lambda: began) as reading:
            for scanned in read_ahead(map(Scanned, self._batches)):
                began, self.origin_ns = True, scanned.decoded.batch.origin_ns
                self.tracker.follow(scanned)
                while self._ready:
                    yield self._ready.popleft()
        self.damage = reading.damage
        self.tracker.finish()
        yield from self._ready


def _closing_lines(tracker: ManagementTracker) -> Iterator[str]:
    summary = tracker.summary()
    yield from transactions.summary_lines(summary) if summary else ["No management transactions."]
    if counters := tracker.counters.to_list():
        yield from ("", "Port counters above zero", *transactions.counter_lines(counters, tracker.names))
    if tracker.cm_messages:
        yield f"Not listed: {counted(tracker.cm_messages, 'CM message')}. See `rdmascope connections`."


class _Listing:
    """Prints transactions as they settle."""

    def __init__(self, *, as_json: bool, failed_only: bool, with_records: bool) -> None:
        self._as_json, self._failed_only, self._with_records = as_json, failed_only, with_records
        self.started = False

    def add(self, settled: Settled, data: dict[int, Transfer], origin_ns: int) -> None:
        wanted = np.flatnonzero(transactions.troubled(settled)) if self._failed_only else np.arange(len(settled))
        if not len(wanted):
            return
        cells = transactions.json_cells(settled) if self._as_json else transactions.text_cells(settled, origin_ns)
        if self._with_records:
            numbers = np.zeros(len(settled), np.int64)
            numbers[wanted] = np.arange(len(wanted))
            cells.append(Phrases(numbers, [self._records(data.get(settled.first + at)) for at in wanted.tolist()]))
        text = joined([",\n{", *cells, "}"] if self._as_json else ["\n", *cells], wanted)
        if not self.started:
            sys.stdout.buffer.write(b'{"transactions": [' if self._as_json else transactions.HEADING.encode())
            text, self.started = text[self._as_json :], True
        sys.stdout.buffer.write(text)

    def _records(self, transfer: Transfer | None) -> str:
        if self._as_json:
            return f', "records": {json.dumps(list(transactions.record_dicts(transfer)) if transfer else [])}'
        return "".join(f"\n{line}" for line in transactions.record_lines(transfer)) if transfer else ""
