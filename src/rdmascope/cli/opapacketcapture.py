"""Capture Omni-Path packets into a ring, with opapacketcapture's flags, defaults, rule files and file layout."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from rdmascope.batch import LinkType
from rdmascope.capture import hfi1, host, sources
from rdmascope.capture.device import TRIGGER_LAG, Device, Tuning
from rdmascope.capture.output import Output
from rdmascope.capture.recording import Kept, Plan
from rdmascope.capture.ring import Ring
from rdmascope.capture.rules import RuleFile, read_rules
from rdmascope.capture.stream import Stream
from rdmascope.cli import DONE, options
from rdmascope.cli.drop_in import drop_in_parser
from rdmascope.cli.live import caution, claimer
from rdmascope.cli.recorder import LinePrinter, Recorder
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Existing
from rdmascope.files.writer import is_named_pcapng
from rdmascope.filter.evaluate import Filter
from rdmascope.formats.encoders import Style
from rdmascope.units import printable

EXAMPLES = """
  rdmascope opapacketcapture -a 30
  rdmascope opapacketcapture -f filter.txt -t trigger.txt -l 100 -o stall.pcap
"""

STYLE = Style(snaplen=65535)
RING_UNIT = 64 << 20
DEBUG_TOOL_MODE = 1
SUMMARIES, KEPT_BYTES, ALL_BYTES = 2, 3, 4  # levels of -v


def configure(parser: argparse.ArgumentParser) -> None:
    add, whole = parser.add_argument, options.whole_number
    add("-o", dest="output", default="packetDump.pcap", metavar="FILE", help="where to write (default %(default)s)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("-d", dest="device", metavar="DEV", help="such as /dev/hfi1_diagpkt0 (default: the only one)")
    source.add_argument("--from", dest="capture", metavar="FILE", help="take packets from a capture instead")
    add("-f", dest="filter", metavar="FILE", help="keep the packets that match these rules")
    add("-t", dest="trigger", metavar="FILE", help="stop once a packet matches these rules")
    add("-l", dest="lag", type=whole(0), metavar="N", help=f"packets to read after the trigger (default {TRIGGER_LAG})")
    add("-a", dest="alarm", type=options.duration, metavar="T", help="stop after T seconds, or 5m, 2h, 1d; 0 is never")
    add("-p", dest="count", type=whole(0), metavar="N", help="stop once N packets have passed the filter")
    add("-s", dest="ring", type=whole(1), default=2, metavar="N", help="a ring of N times 64 MiB (default 2)")
    add("-v", dest="verbosity", action="count", default=0, help="1: count; 2: lines; 3: bytes kept; 4: bytes read")
    add("-m", dest="mode", type=int, choices=(1, 2), help="1: debug tool; 2: HFI (default: by the device's name)")


def main(argv: Sequence[str]) -> int:
    parser = drop_in_parser("opapacketcapture", __doc__, EXAMPLES)
    configure(parser)
    return run(parser.parse_args(argv))


def run(args: argparse.Namespace) -> int:
    wanted, trigger = (None if path is None else read_rules(path) for path in (args.filter, args.trigger))
    for warning in [*(wanted.warnings if wanted else ()), *(trigger.warnings if trigger else ())]:
        caution(warning)
    if args.lag is not None and not trigger:
        caution("-l has no effect without -t")
    if args.mode and args.capture:
        caution("-m has no effect with --from")
    if args.output == "-" and args.verbosity >= SUMMARIES:
        raise RdmascopeError("-vv and -o - would share standard output")
    plan = Plan(
        wanted=Filter(wanted.as_filter()) if wanted else None,
        trigger=Filter(trigger.as_trigger()) if trigger else None,
        trigger_lag=TRIGGER_LAG if args.lag is None else args.lag,
        count=args.count or None,
        duration_ns=min(args.alarm or 0, 2**62),
        snaplen=STYLE.snaplen,
    )
    claim = claimer(args.capture, Existing.SET_ASIDE, args.filter, args.trigger)
    style = replace(STYLE, pcapng=is_named_pcapng(args.output))
    Recorder(
        plan,
        Output(args.output, claim, style, link=LinkType.OPA_SNC),
        Ring(args.ring * RING_UNIT),
        stage=partial(_show, verbosity=args.verbosity) if args.verbosity >= SUMMARIES else None,
        status_line=args.verbosity == 1,
    ).run(lambda: _open(args, None if trigger else wanted))  # a trigger must see what the filter rejects
    return DONE


def _open(args: argparse.Namespace, for_driver: RuleFile | None) -> Device:
    if args.capture is not None:
        return Stream(args.capture)
    sources.require_linux()
    device = hfi1.Hfi1(_device_file(args.device), Tuning(), args.mode == DEBUG_TOOL_MODE if args.mode else None)
    if for_driver and (rule := for_driver.driver_filter()):
        device.narrow(rule)
    return device


def _device_file(named: str | None) -> str:
    if named and hfi1.is_device_file(named):
        return hfi1.full_path(named)
    for port in host.rdma_ports():
        if named in (port.device, port.name) and port.link_layer == host.OMNI_PATH:
            return sources.omni_path_file(port)
    files = hfi1.device_files()
    known = f"name one of {', '.join(files)} with -d" if files else hfi1.NO_DEVICE
    if named:
        raise RdmascopeError(f"{printable(named)} is no capture device: {known}")
    if len(files) != 1:
        raise RdmascopeError(f"there {'are several capture devices' if files else 'is no capture device'}: {known}")
    return files[0]


def _show(arriving: Iterator[Kept], verbosity: int) -> Iterator[Kept]:
    printer = LinePrinter(octets=verbosity >= KEPT_BYTES)
    for kept in arriving:
        printer.print(replace(kept, mask=None) if verbosity >= ALL_BYTES else kept)
        yield kept
