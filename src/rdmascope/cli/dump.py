"""Print one line a packet, or count, export or copy the packets that match a filter."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import BinaryIO, cast

import numpy as np

from rdmascope.batch import Mask
from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, add_threads, decoding_from
from rdmascope.cli.progress import WatchedFiles
from rdmascope.cli.streams import reader_may_leave
from rdmascope.decode.catalog import Entry
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.sflow.samples import whole_frames, with_samples
from rdmascope.errors import CaptureError, RdmascopeError
from rdmascope.files.compression import format_ending
from rdmascope.files.destination import Destination
from rdmascope.files.source import CHUNK_BYTES, FileSource
from rdmascope.filter.evaluate import optional_filter
from rdmascope.present.tshark import Printing, printing_option
from rdmascope.reading import map_decoded
from rdmascope.threads import in_parallel, workers

EXAMPLES = """
  rdmascope dump run.pcap -c 20
  rdmascope dump run.pcap -Y 'aeth.syndrome.opcode == NAK' -V
  rdmascope dump run.pcap -Y 'bth.destqp == 331' -w one-qp.pcapng
  rdmascope dump run.pcap -e frame.time_epoch -e bth.psn --format csv
  rdmascope dump run.pcap -e frame.time_epoch -e bth.psn --format parquet -w psns.parquet
  rdmascope dump -n -r run.pcap -T fields -E header=y -e infiniband.bth.destqp
"""

CLOCKS = ("r", "e", "d", "dd", "a", "ad", "adoy", "u", "ud", "udoy")
FORMATS = ("tsv", "csv", "jsonl", "parquet")

# A batch, and which of its packets are wanted; None is all of them.
Selection = tuple[Decoded, Mask | None]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="a capture, or its pieces; - is a pipe")
    options.add_filter(parser)
    parser.add_argument("-c", dest="limit", type=options.whole_number(1), metavar="N", help="stop after N matches")
    parser.add_argument("-V", dest="tree", action="store_true", help="show every field")
    parser.add_argument("-x", dest="octets", action="store_true", help="show the bytes")
    parser.add_argument("--count", action="store_true", help="print only the number of matches")
    parser.add_argument(
        "-w", dest="output", metavar="OUT", help="write the matches as pcap, or pcapng if so named; with -e, the fields"
    )
    parser.add_argument("-e", dest="fields", action="append", metavar="FIELD", help="print this field; repeatable")
    parser.add_argument("--format", choices=FORMATS, help="the form of -e's output (default: as OUT ends, else tsv)")
    options.add_force(parser)
    add_decoding(parser)
    add_threads(parser)
    add = parser.add_argument_group("as in tshark").add_argument
    add("-r", dest="read", action="append", default=[], metavar="FILE", help="the same as FILE")
    add("-n", "-l", dest="unused", action="store_true", help="no effect: no name is looked up, and no line held back")
    add("-T", dest="form", choices=("fields", "text"), help="with fields, print -e's values as tshark does")
    add(
        "-E",
        dest="printing",
        type=options.argument_type(printing_option),
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="for -T fields: header=y, separator=, quote=d, occurrence=f, aggregator=/s or bom=y",
    )
    add("-t", dest="clock", choices=CLOCKS, default="r", help="the time in each line (default: since the first packet)")


def run(args: argparse.Namespace) -> int:
    args.files = [*args.read, *args.files]
    _check_usage(args)
    wanted = optional_filter(args.filter)
    progress = args.count or bool(args.output) or not sys.stdout.isatty()
    # Text takes several times a batch's memory, in each thread.
    chunk_bytes = CHUNK_BYTES if args.count else CHUNK_BYTES // max(2, workers())
    source = WatchedFiles(args.files, progress, chunk_bytes, may_overlap=bool(args.fields or not args.output))

    def select(decoded: Decoded) -> Selection:
        decoded = with_samples(decoded)
        return decoded, wanted(decoded) if wanted else None

    def selected(fields: Iterable[Entry] | None) -> Iterator[Selection]:
        needed = None if fields is None else [*fields, *(wanted.fields() if wanted else ())]
        return _limited(map_decoded(select, source.batches(), decoding_from(args), needed), args.limit)

    if args.fields:
        _export(args, lambda fields: _matches(selected(fields)))
    elif args.output:
        with _destination(args) as output:
            _count(_write(selected(()), source, output), shown=args.count)
    elif args.count:
        _count(selected(()), shown=True)
    else:
        _print(_lines(selected(None), args.clock, tree=args.tree, octets=args.octets), sys.stdout.buffer)
    return DONE


def _check_usage(args: argparse.Namespace) -> None:
    if not args.files:
        raise RdmascopeError("name a capture: rdmascope dump FILE, or - for a pipe")
    if args.form and (args.form == "fields") != bool(args.fields):
        raise RdmascopeError("-T text does not go with -e" if args.fields else "-T fields needs -e FIELD")
    if args.form and args.format:
        raise RdmascopeError("-T does not go with --format")
    if args.printing and args.form != "fields":
        raise RdmascopeError("-E needs -T fields")
    copies = args.output and not args.fields
    outputs = {
        "-e": args.fields,
        "-V or -x": args.tree or args.octets,
        "-w" if copies else "--count": copies or args.count,
    }
    if len(chosen := [name for name, given in outputs.items() if given]) > 1:
        raise RdmascopeError(f"{chosen[0]} does not go with {chosen[1]}")
    if args.format and not args.fields:
        raise RdmascopeError("--format needs fields: name each with -e")
    if args.count and args.output == "-":
        raise RdmascopeError("--count and -w - would share standard output")


def _limited(selections: Iterable[Selection], limit: int | None) -> Iterator[Selection]:
    for decoded, mask in selections:
        if limit is not None:
            mask = np.ones(len(decoded), np.bool_) if mask is None else mask
            mask = mask & (np.cumsum(mask) <= limit)
            limit -= int(np.count_nonzero(mask))
        yield decoded, mask
        if limit == 0:
            return


def _matches(selections: Iterable[Selection]) -> Iterator[Decoded]:
    return (decoded if mask is None else decoded.take(np.flatnonzero(mask)) for decoded, mask in selections)


def _count(selections: Iterable[Selection], *, shown: bool) -> None:
    count = None
    try:
        for decoded, mask in selections:
            count = (count or 0) + (len(decoded) if mask is None else int(np.count_nonzero(mask)))
    except CaptureError:  # the packets before a damaged record still count
        if shown and count is not None:
            with reader_may_leave():
                print(count)
        raise
    if shown:
        print(count or 0)


def _export(args: argparse.Namespace, matches: Callable[[list[Entry]], Iterator[Decoded]]) -> None:
    ending = format_ending(args.output or "")
    if ending in ("pcap", "pcapng"):
        raise RdmascopeError(f"-e writes fields, not a capture: leave it out, or do not end the name in .{ending}")
    if args.form and ending in ("jsonl", "parquet"):
        raise RdmascopeError(f"-T fields writes plain text: leave it out, or do not end the name in .{ending}")
    style = args.format or (ending if ending in FORMATS and not args.form else "tsv")
    if style == "parquet":
        from rdmascope.api.arrow import ArrowColumns
        from rdmascope.present.parquet import write_parquet

        columns = ArrowColumns(args.fields)
        with _output(args, matches(columns.entries)) as (output, batches):
            if output.isatty():
                raise RdmascopeError("will not write Parquet to a terminal; redirect it, or name a file with -w")
            write_parquet(batches, columns, output)
    else:
        from rdmascope.present.export import Exporter

        exporter = Exporter(args.fields, style, Printing(**dict(args.printing)) if args.form else None)
        with _output(args, matches(exporter.entries)) as (output, batches):
            _print(chain([exporter.heading], in_parallel(exporter.lines, batches)), output)


def _destination(args: argparse.Namespace) -> Destination:
    return Destination(args.output or "-", args.files, options.existing_files(args))


@contextmanager
def _output(args: argparse.Namespace, batches: Iterator[Decoded]) -> Iterator[tuple[BinaryIO, Iterator[Decoded]]]:
    with _destination(args) as output:
        batches = _started(batches)
        output.begin()
        yield cast(BinaryIO, output), batches


def _started(batches: Iterator[Decoded]) -> Iterator[Decoded]:
    """An unreadable input fails here, before any output is opened or begun."""
    return chain(list(islice(batches, 1)), batches)


def _write(selections: Iterator[Selection], source: FileSource, output: Destination) -> Iterator[Selection]:
    from rdmascope.files.writer import CaptureWriter

    first = list(islice(selections, 1))  # an unreadable input must not cost the user an existing output
    writer = CaptureWriter(output, int(first[0][0].batch.frames["link"][0])) if first else CaptureWriter(output)
    reported = 0
    try:
        for decoded, mask in chain(first, selections):
            saved = whole_frames(decoded.batch, mask)
            batch = decoded.batch if saved is None else decoded.batch.take(np.flatnonzero(saved))
            if len(batch):
                lost = max(0, (source.dropped() or 0) - reported)
                writer.write(batch, lost)
                reported += lost
            yield decoded, mask
    finally:
        writer.close(source.dropped())


def _lines(selections: Iterable[Selection], clock: str, *, tree: bool, octets: bool) -> Iterator[bytes | memoryview]:
    from rdmascope.present.clocks import ClockedLines
    from rdmascope.present.lines import Lines

    lines = Lines() if clock == "r" else ClockedLines(clock)
    if not (tree or octets):
        return in_parallel(lambda job: job(), (lines.plan(decoded, mask) for decoded, mask in selections))
    texts = (lines.expanded(decoded, mask, tree=tree, octets=octets) for decoded, mask in selections)
    return (text.encode() for some in texts for text in some)


def _print(chunks: Iterable[bytes | memoryview], output: BinaryIO) -> None:
    for chunk in chunks:
        output.write(chunk)
        output.flush()
