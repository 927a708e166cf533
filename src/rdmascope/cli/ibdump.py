"""Capture an RDMA port with ibdump's flags, defaults and file layout."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rdmascope import __version__
from rdmascope.batch import Batch, LinkType
from rdmascope.capture import host, sources
from rdmascope.capture.device import Device, Tuning
from rdmascope.capture.output import Output
from rdmascope.capture.recording import Kept, Plan
from rdmascope.capture.ring import Ring
from rdmascope.capture.stream import Stream
from rdmascope.cli import DONE, options
from rdmascope.cli.drop_in import drop_in_parser
from rdmascope.cli.live import caution, claimer
from rdmascope.cli.recorder import Recorder
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Existing
from rdmascope.files.writer import is_named_pcapng
from rdmascope.filter.literals import integer
from rdmascope.formats.encoders import PcapEncoder, Style
from rdmascope.wire.numbers import INFINIBAND_MIRROR

EXAMPLES = """
  rdmascope ibdump -d mlx5_0 -i 1 -w sniffer.pcap
  rdmascope ibdump -d mlx4_0 -b 13 -w - | wireshark -k -i -
"""

STYLE = Style(snaplen=65535, microseconds=True)
BURST_BITS = 12
# What a switch puts around a mirrored packet: an LRH, a raw header with its EtherType and a prefix; then a VCRC.
MIRROR_TYPE_AT, MIRROR_HEAD, MIRROR_TAIL = 10, 16, 2


def configure(parser: argparse.ArgumentParser) -> None:
    def number(lowest: int, highest: int) -> Callable[[str], int]:
        in_range = options.whole_number(lowest, highest)
        return lambda text: in_range(text if (value := integer(text)) is None else str(value))  # 010 is 8, as in C

    add, size = parser.add_argument, number(0, 2**62)
    add("-d", "--ib-dev", metavar="DEV", help="the RDMA device (default: the first)")
    add("-i", "--ib-port", type=number(1, 255), metavar="N", help="its port (default 1)")
    add("--from", dest="capture", metavar="FILE", help="take packets from a capture in place of the device")
    add("-w", "--write", "-o", "--output", default="sniffer.pcap", metavar="FILE", help="(default %(default)s); or -")
    add("-b", "--max-burst", type=number(0, 20), metavar="N", help=f"a ring of 2^N slots (default {BURST_BITS})")
    add("-j", "--jumbo-mtu", action="store_true", default=None, help="slots of 16 KiB")
    add("-s", "--silent", action="store_true", help="show no progress")
    add("-M", "--mem-mode", type=size, metavar="BYTES", help="hold records in memory, and stop when they reach BYTES")
    add("-E", "--decap", action="store_true", help="strip a switch's mirror headers")
    add("--erf", type=int, choices=(0, 1), help="wrap records in ERF (default: on InfiniBand only)")
    add("-p", "--writer-thread", type=size, metavar="BYTES", help="no effect: writes are batched anyway")
    add("-T", "--conti", action="store_true", help="no effect")
    add("-m", "--mst-dev", metavar="DEV", help="only where the vendor's ibdump does the capture")
    vendor = "refused: ibdump obeys it only on ConnectX-2 and older"
    add("-I", "--direction", choices=("tx", "rx"), help=vendor)
    add("-q", "--src_qp", metavar="A,B", help=vendor)
    add("--a0-mode", action="store_true", default=None, help=vendor)
    add("-v", "--version", action="version", version=f"ibdump of rdmascope {__version__}")


def main(argv: Sequence[str]) -> int:
    parser = drop_in_parser("ibdump", __doc__, EXAMPLES)
    configure(parser)
    return run(parser.parse_args(argv))


def run(args: argparse.Namespace) -> int:
    if args.mem_mode and args.writer_thread:
        raise RdmascopeError("-M (--mem-mode) does not go with -p (--writer-thread)")
    if args.writer_thread is not None:
        caution("-p (--writer-thread) has no effect: rdmascope writes in batches")
    if args.conti:
        caution("-T (--conti) has no effect: rdmascope needs no contiguous pages")
    style = replace(STYLE, all_erf=args.erf == 1, pcapng=is_named_pcapng(args.write))
    Recorder(
        Plan(snaplen=STYLE.snaplen),
        Output(args.write, claimer(args.capture, Existing.SET_ASIDE), style, link=LinkType.INFINIBAND),
        Ring(2**62) if args.mem_mode else None,
        stage=partial(_records, args=args, style=style),
        status_line=not args.silent and args.write != "-",
    ).run(lambda: _open(args))
    return DONE


def _given(args: argparse.Namespace, **flags: str) -> dict[str, str]:
    """For each of these options that was used: its names for a message, and the word that passes it on."""
    found = {}
    for name, short in flags.items():
        if (value := getattr(args, name)) is not None:
            long = "--" + (name if name == "src_qp" else name.replace("_", "-"))
            found[f"{short} ({long})" if short else long] = long if value is True else f"{long}={value}"
    return found


def _open(args: argparse.Namespace) -> Device:
    selecting = _given(args, direction="-I", src_qp="-q", a0_mode="")
    firmware = _given(args, mst_dev="-m")
    ring = _given(args, max_burst="-b", jumbo_mtu="-j")
    if args.capture is not None:
        _not_applicable(selecting, firmware | ring | _given(args, ib_dev="-d", ib_port="-i"), "with --from")
        return Stream(args.capture)
    sources.require_linux()
    _not_applicable(selecting, {}, "on ConnectX-3 and later, where ibdump too captures everything")
    name, number = args.ib_dev or sources.first_rdma_device(), args.ib_port or 1
    if not any(port.needs_vendor_tool for port in host.rdma_ports() if port.name == f"{name}:{number}"):
        _not_applicable({}, firmware, "except on native InfiniBand with ConnectX-4 and later")
    tuning = Tuning(
        slots=1 << (BURST_BITS if args.max_burst is None else args.max_burst),
        jumbo=bool(args.jumbo_mtu),
        vendor_flags=tuple((firmware | _given(args, jumbo_mtu="-j")).values()),
    )
    device = sources.open_port(name, number, tuning)
    if args.erf == 0 and device.link == LinkType.INFINIBAND:
        device.close()
        raise _needs_erf()
    return device


def _not_applicable(refused: dict[str, str], noted: dict[str, str], where: str) -> None:
    """A flag that would change which packets are captured is refused; the others are only noted."""
    if refused:
        raise RdmascopeError(f"{', '.join(refused)} cannot apply {where}; `rdmascope capture -Y` filters packets")
    for flag in noted:
        caution(f"{flag} has no effect {where}")


def _needs_erf() -> RdmascopeError:
    return RdmascopeError("--erf 0 cannot apply to InfiniBand: Wireshark reads it only inside ERF")


def _records(arriving: Iterator[Kept], args: argparse.Namespace, style: Style) -> Iterator[Kept]:
    """The packets as ibdump stores them, until -M's memory is full."""
    room = args.mem_mode
    for kept in arriving:
        batch = Batch(kept.batch.data, frames := kept.batch.frames.copy(), kept.batch.origin_ns)
        frames["interface"] = 0
        frames["link"][frames["link"] == LinkType.ERF_ETHERNET] = LinkType.ETHERNET
        if args.erf == 0 and (frames["link"] == LinkType.INFINIBAND).any():
            raise _needs_erf()
        if args.decap:
            _unwrap_mirrored(batch)
        kept = replace(kept, batch=batch)
        if room:
            sizes = PcapEncoder(int(frames["link"][0]), style).record_sizes(frames)
            kept = replace(kept, mask=np.cumsum(sizes) - sizes < room)  # the last record may overshoot
            if (room := room - int(sizes.sum())) <= 0:
                yield kept
                return
        yield kept


def _unwrap_mirrored(batch: Batch) -> None:
    frames = batch.frames
    rows = np.flatnonzero((frames["link"] == LinkType.INFINIBAND) & (frames["captured"] > MIRROR_HEAD + MIRROR_TAIL))
    starts = frames["offset"][rows]
    ethertypes = batch.data[starts + MIRROR_TYPE_AT].astype(np.int64) << 8 | batch.data[starts + MIRROR_TYPE_AT + 1]
    rows = rows[(batch.data[starts + 1] & 3 == 0) & (ethertypes == INFINIBAND_MIRROR)]
    frames["offset"][rows] += MIRROR_HEAD
    frames["wire"][rows] -= MIRROR_HEAD + MIRROR_TAIL
    frames["captured"][rows] = np.minimum(frames["captured"][rows] - MIRROR_HEAD, frames["wire"][rows])
    frames["interface"][rows] = 1
