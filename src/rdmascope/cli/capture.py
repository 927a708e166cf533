"""Capture from a network interface, an RDMA device or a pipe, and say how many packets the capture lost.

Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 all end it with a whole file. The RDMA port's counters from before and after are
saved beside the file, where `analyze` finds them.
"""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from rdmascope.capture import host
from rdmascope.capture.device import BUFFER_BYTES, TRIGGER_LAG, Device, Tuning
from rdmascope.capture.sources import is_interface, open_device, open_interface
from rdmascope.cli import DONE, options
from rdmascope.cli.decoding import add_decoding, decoding_from
from rdmascope.cli.live import NO_RDMA, Signals, StatusLine, caution, claimer, tell_end, tell_start, unrecorded_drops
from rdmascope.errors import RdmascopeError
from rdmascope.files import sidecar
from rdmascope.files.compression import compressor_for, format_ending
from rdmascope.files.destination import Destination, Existing, is_pipe
from rdmascope.wire.numbers import MAX_PACKET_BYTES

if TYPE_CHECKING:
    from rdmascope.capture.output import Output
    from rdmascope.capture.recording import Plan
    from rdmascope.filter.evaluate import Filter

EXAMPLES = """
  rdmascope capture -i mlx5_0 -w run.pcapng --duration 30s
  rdmascope capture -i eth2 -w nak.pcapng --ring 1G --trigger 'aeth.syndrome.opcode == NAK'
  rdmascope capture -i eth2 -w run.pcapng --rotate-size 500M --max-files 10
  ssh node tcpdump -U -i eth2 -w - | rdmascope capture -r - -Y mad
"""

HEADERS = "headers"
Record = Callable[[], Sequence[str]]  # runs the capture, and gives the paths of its files
_NOT_STRAIGHT = ("filter", "trigger", "count", "ring", "rotate_size", "rotate_time", "pcapng")

# The option on the left means nothing without one of those on the right.
_NEEDS = {
    "trigger_lag": ("trigger",),
    "rotate_size": ("write",),
    "rotate_time": ("write",),
    "pcapng": ("write",),
    "max_files": ("rotate_size", "rotate_time"),
    "buffer": ("interface",),
    "no_promiscuous": ("interface",),
}


def _snaplen(text: str) -> int | str:
    return HEADERS if text.strip().lower() == HEADERS else options.whole_number(0, MAX_PACKET_BYTES)(text)


def configure(parser: argparse.ArgumentParser) -> None:
    whole = options.whole_number
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("-i", "--interface", metavar="DEVICE", help="eth0, mlx5_0, mlx4_0:2; see `rdmascope devices`")
    source.add_argument("-r", "--read", metavar="FILE", help="take packets from a capture; - is a pipe")
    add = parser.add_argument
    add(
        "-w",
        "--write",
        metavar="OUT",
        help="pcap, or as named: .pcapng.gz; - is a pipe (default: print lines)",
    )
    add("--pcapng", action="store_true", default=None, help="write pcapng whatever the name")
    options.add_force(parser)
    options.add_filter(parser)
    kept = f"keep so much of a packet: 0 is all; {HEADERS}, the default with -i, is all but WRITE and READ data"
    add("-s", "--snaplen", type=_snaplen, metavar="BYTES", help=kept)
    add("-c", dest="count", type=whole(1), metavar="N", help="stop after N matches")
    add("--duration", type=options.duration, metavar="T", help="stop after this long: 30s, 10m")
    add("--ring", type=options.size, metavar="SIZE", help="hold the newest packets in memory, and write at the end")
    add("--trigger", metavar="FILTER", help="stop once a packet matches this, whether -Y keeps it or not")
    add("--trigger-lag", type=whole(0), metavar="N", help=f"read N more packets first (default {TRIGGER_LAG})")
    add("--rotate-size", type=options.size, metavar="SIZE", help="start a new numbered file at this size")
    add("--rotate-time", type=options.duration, metavar="T", help="start a new numbered file after this long")
    add("--max-files", type=whole(1), metavar="N", help="keep only the newest N of those files")
    add("-B", "--buffer", type=options.size, metavar="SIZE", help=f"room for bursts (default {BUFFER_BYTES >> 20}M)")
    add("-p", "--no-promiscuous", action="store_true", default=None, help="leave an interface's mode alone")
    add("--no-snapshots", action="store_true", help=f"do not save the counters in OUT{sidecar.ENDING}")
    add("-q", "--quiet", action="store_true", help="say nothing but warnings")
    add_decoding(parser)


def run(args: argparse.Namespace) -> int:
    _check_usage(args)
    record = _prepare_straight(args) if _goes_straight(args) else _prepare(args)
    wants_snapshots = args.interface and args.write is not None and not is_pipe(args.write) and not args.no_snapshots
    if not (ports := host.ports_of(args.interface) if wants_snapshots else []):
        record()
        return DONE
    from rdmascope.capture.snapshot import snapshot

    sniffed = any(args.interface in (port.name, port.device) and not port.software for port in ports)
    before = snapshot(ports, sniffed=sniffed)
    if paths := record():
        _save_beside(paths[-1], before + snapshot(ports, sniffed=sniffed), args)
    return DONE


def _save_beside(capture: str, snapshots: str, args: argparse.Namespace) -> None:
    """The capture is whole by now, and a failure here does not fail it."""
    try:
        with claimer(None, options.existing_files(args))(capture + sidecar.ENDING) as file:
            file.write((snapshots + sidecar.closing_line(capture)).encode(errors="backslashreplace"))
    except RdmascopeError as error:
        caution(f"the counters were not saved: {error}")


def _check_usage(args: argparse.Namespace) -> None:
    def flag(name: str) -> str:
        return "--" + name.replace("_", "-")

    for name, needs in _NEEDS.items():
        if getattr(args, name) is not None and all(getattr(args, other) is None for other in needs):
            raise RdmascopeError(f"{flag(name)} needs {' or '.join(map(flag, needs))}")
    for name in ("duration", "ring", "rotate_size", "rotate_time", "buffer"):
        if (value := getattr(args, name)) is not None and not 0 < value < 2**62:
            raise RdmascopeError(f"{flag(name)} {'is too large' if value else 'cannot be zero'}")
    if args.trigger is not None and not args.trigger.strip():
        raise RdmascopeError("--trigger is empty")


def _goes_straight(args: argparse.Namespace) -> bool:
    """Whether nothing has to look at the packets between an interface and one plain pcap file."""
    if args.interface is None or args.write is None or args.snaplen in (None, HEADERS):
        return False
    if any(getattr(args, name) is not None for name in _NOT_STRAIGHT) or is_pipe(args.write):
        return False
    return format_ending(args.write) != "pcapng" and not compressor_for(args.write) and is_interface(args.interface)


def _prepare_straight(args: argparse.Namespace) -> Record:
    return partial(_record_straight, args, claimer(None, options.existing_files(args))(args.write))


def _record_straight(args: argparse.Namespace, file: Destination) -> Sequence[str]:
    from rdmascope.capture.straight import StraightCopy

    tuning = _tuning(args, args.snaplen or MAX_PACKET_BYTES)
    with (
        Signals(may_block=False) as signals,
        file,
        closing(open_interface(host.interface(args.interface), tuning)) as device,
    ):
        signals.attach(device)
        copy = StraightCopy(device, file, tuning.snaplen, args.roce_port)
        tell_start(device, args.quiet)
        status = StatusLine(copy, not args.quiet)
        try:
            copy.run(args.duration, status.update)
        finally:
            status.clear()
            dropped = device.dropped_among_delivered()
            tell_end(copy.read, [f"{copy.written:,} written to {file.name}"], dropped, args.quiet)
            for warning in device.remarks() + [unrecorded_drops(dropped)] * (dropped > 0):
                caution(warning)
    if copy.read and not args.quiet and not copy.holds_rdma():
        caution(NO_RDMA)
    return [file.path]


def _prepare(args: argparse.Namespace) -> Record:
    from rdmascope.capture.recording import Plan
    from rdmascope.capture.ring import Ring
    from rdmascope.cli.recorder import Recorder

    trims = args.snaplen == HEADERS or (args.snaplen is None and args.interface is not None)
    plan = Plan(
        wanted=_filter(args.filter),
        trigger=_filter(args.trigger),
        trigger_lag=TRIGGER_LAG if args.trigger_lag is None else args.trigger_lag,
        count=args.count,
        duration_ns=args.duration,
        snaplen=MAX_PACKET_BYTES if trims else args.snaplen or MAX_PACKET_BYTES,
        decoding=decoding_from(args),
        trims=trims and args.write is not None,
    )
    ring = Ring(args.ring) if args.ring else None
    output = _output(args, plan)
    recorder = Recorder(plan, output, ring, status_line=not args.quiet, quiet=args.quiet)

    def record() -> Sequence[str]:
        recorder.run(lambda: _open(args, plan))
        return output.paths if output else ()

    return record


def _filter(text: str | None) -> "Filter | None":
    if text is None:
        return None
    from rdmascope.filter.evaluate import optional_filter

    return optional_filter(text)


def _tuning(args: argparse.Namespace, snaplen: int) -> Tuning:
    return Tuning(snaplen, args.buffer or BUFFER_BYTES, promiscuous=not args.no_promiscuous)


def _output(args: argparse.Namespace, plan: "Plan") -> "Output | None":
    from rdmascope.capture.output import Output, Rotation
    from rdmascope.files.writer import is_named_pcapng
    from rdmascope.formats.encoders import Style

    if args.write is None:
        return None
    rotation = None
    if args.rotate_size or args.rotate_time:
        rotation = Rotation(args.rotate_size, args.rotate_time, args.max_files)
    claim = claimer(args.read, Existing.REFUSE if rotation else options.existing_files(args))
    return Output(args.write, claim, Style(bool(args.pcapng) or is_named_pcapng(args.write), plan.snaplen), rotation)


def _open(args: argparse.Namespace, plan: "Plan") -> Device:
    if args.read is not None:
        from rdmascope.capture.stream import Stream

        return Stream(args.read)
    return open_device(args.interface, tuning=_tuning(args, plan.source_snaplen))
