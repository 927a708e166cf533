"""`analyze` on other kinds of file, beside tshark and beside the time that `cat` takes to read them."""

import struct
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, versus
from jobs.core import LOSS, beside_tshark, check_report


def _as_infiniband(source: Path, path: Path) -> None:
    """The same transport packets behind an LRH, in ERF records of type 21 as ibdump writes them."""
    raw, at = source.read_bytes(), 24
    with path.open("wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 197))
        while at < len(raw):
            seconds, nanoseconds, captured, wire = struct.unpack_from("<IIII", raw, at)
            frame, at = raw[at + 16 : at + 16 + captured], at + 16 + captured
            ip = 18 if frame[12] == 0x81 else 14
            bth = ip + (48 if frame[ip] >> 4 == 6 else 28)
            packet = struct.pack(">BBHHH", 0, 2, frame[5], (8 + wire - bth) // 4, frame[11]) + frame[bth:]
            if captured == wire:
                masked = b"\xf0" + packet[1:12] + b"\xff" + packet[13:-4]
                packet = packet[:-4] + struct.pack("<IH", zlib.crc32(masked), 0)
            stamp, size = seconds << 32 | (nanoseconds << 32) // 10**9, 8 + wire - bth + 2
            erf = struct.pack("<Q", stamp) + struct.pack(">BBHHH", 21, 4, 16 + len(packet), 0, size)
            out.write(struct.pack("<IIII", seconds, nanoseconds, 16 + len(packet), 16 + size) + erf + packet)


def _convert(*command: str | Path) -> None:
    subprocess.run(command, check=True)


_KINDS = {
    "pcapng": ("pcapng", lambda source, out: _convert("editcap", "-F", "pcapng", source, out)),
    "pcap in zstd": ("pcap.zst", lambda source, out: _convert("zstd", "-q", source, "-o", out)),
    "InfiniBand in ERF": ("erf.pcap", _as_infiniband),
}


def _row(bench: Bench, job: str, path: Path, truth: dict[str, int], short: Path, short_packets: int) -> Row:
    check_report(bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True, repeats=1).output, truth)
    factor = truth["packets"] / short_packets
    ours, cat, peer = beside_tshark(
        bench, [[*RDMASCOPE, "analyze", path], ["cat", path]], short, factor, "-q", "-z", "io,stat,0"
    )
    row = versus(f"{job}, {truth['packets']:,} packets", ours, "tshark", peer)
    return Row(row.job, row.ours, f"{row.peer}; cat: {cat.seconds:.2f} s", row.result)


def run(bench: Bench) -> Iterator[Row]:
    (source, truth), (short, short_truth) = (bench.synthetic(bench.count(n), *LOSS) for n in (3_000_000, 100_000))
    for job, (suffix, make) in _KINDS.items():
        path, shorter = (
            bench.made(f"{plain.stem}.{suffix}", lambda out, plain=plain, make=make: make(plain, out))
            for plain in (source, short)
        )
        yield _row(bench, job, path, truth, shorter, short_truth["packets"])

    whole = (*LOSS, "--snaplen", "65535", "--mtu", "4096")
    (path, truth), (short, short_truth) = (bench.synthetic(bench.count(n), *whole) for n in (400_000, 40_000))
    yield _row(bench, "Whole packets of 4,096 bytes, every ICRC checked", path, truth, short, short_truth["packets"])
