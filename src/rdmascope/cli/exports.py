"""The files that a command may write beside its report: metrics, and a capture with comments."""

import argparse
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from rdmascope.analysis.report import Report
from rdmascope.cli import options
from rdmascope.cli.evidence import evidence_files
from rdmascope.errors import CaptureError, RdmascopeError
from rdmascope.files.compression import format_ending
from rdmascope.files.source import FileSource
from rdmascope.units import printable

if TYPE_CHECKING:
    from rdmascope.files.destination import Destination
    from rdmascope.present.publishing import Publisher


def add_prometheus(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prometheus", metavar="OUT", help="also write metrics, for node_exporter's textfile collector"
    )


def add_exports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--annotate", metavar="OUT", help="also copy the capture to pcapng, with findings as comments")
    add_prometheus(parser)


def publisher_for(args: argparse.Namespace, inputs: Iterable[str | None]) -> "Publisher":
    from rdmascope.present.publishing import Publisher  # its library is slow to load

    if args.prometheus and getattr(args, "html", None) == args.prometheus:
        raise RdmascopeError("--prometheus and --html each need a file of their own")
    return Publisher(args.prometheus, filter(None, inputs), options.existing_files(args))


class Exports:
    """Those of `analyze`. Make it before the analysis, so that a bad name costs no time."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._inputs = args, [*args.files, *evidence_files(args), *filter(None, [args.pairs])]
        if (args.annotate, args.prometheus) != (None, None) and (args.each or args.cluster is not None):
            raise RdmascopeError("--annotate and --prometheus are for one capture, not for --each or --cluster")
        outputs = [os.path.realpath(name) for name in (args.annotate, args.prometheus, args.html) if name]
        if len(set(outputs)) < len(outputs):
            raise RdmascopeError("--annotate, --prometheus and --html each need a file of their own")
        self._publisher = None if args.prometheus is None else publisher_for(args, self._inputs)
        if args.annotate is not None:
            from rdmascope.files.destination import is_pipe

            if args.annotate in ("", "-") or format_ending(args.annotate) == "pcap":
                raise RdmascopeError("only pcapng holds comments: give --annotate a name like findings.pcapng")
            if not args.files or any(map(is_pipe, args.files)):
                raise RdmascopeError("--annotate reads the capture twice, so it needs a file: save the capture first")
            self._claim().close()

    def write(self, report: Report) -> None:
        if self._publisher:
            from rdmascope.present.metrics import report_metrics

            self._publisher.publish(report_metrics(report))
        if self._args.annotate is not None:
            self._annotate(report)

    def _claim(self) -> "Destination":
        from rdmascope.files.destination import Destination

        return Destination(self._args.annotate, self._inputs, options.existing_files(self._args))

    def _annotate(self, report: Report) -> None:
        from rdmascope.files.writer import CaptureWriter
        from rdmascope.formats.encoders import Style
        from rdmascope.present.comments import comments_of

        source, packets = FileSource(self._args.files), 0
        with self._claim() as output:
            writer = CaptureWriter(output, style=Style(pcapng=True, comments=comments_of(report)))
            with suppress(CaptureError):  # the report has the same damage, and the command ends with it
                for batch in source.batches():
                    writer.write(batch)
                    packets += len(batch)
            writer.close(source.dropped())
        if packets < report.capture["packets"]:
            raise RdmascopeError(f"{printable(self._args.files[0])} changed while it was read; {output.name} is short")
