"""`analyze` on other kinds of file, beside tshark and beside the time that `cat` takes to read them."""

import struct
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, Timing, check, versus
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


# A title, the published number of packets, the file's ending, how to make it, and the floor against tshark.
_KINDS = {
    "pcapng": ("pcapng", 3_000_000, "pcapng", lambda old, new: _convert("editcap", "-F", "pcapng", old, new), None),
    "zstd": ("pcap in zstd", 3_000_000, "pcap.zst", lambda old, new: _convert("zstd", "-q", old, "-o", new), None),
    "erf": ("InfiniBand in ERF", 10_000_000, "erf.pcap", _as_infiniband, 25),
}
CASES = (*_KINDS, "icrc", "hex")
TIMES_CAT = 2.5


def _timed(bench: Bench, path: Path, truth: dict[str, int], short: Path, short_packets: int) -> list[Timing]:
    """Of rdmascope, cat and tshark."""
    check_report(bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True, repeats=1).output, truth)
    commands = [[*RDMASCOPE, "analyze", path], ["cat", path]]
    return beside_tshark(bench, commands, short, truth["packets"] / short_packets, "-q", "-z", "io,stat,0")


def _converted(bench: Bench, kind: str) -> Row:
    title, packets, ending, make, floor = _KINDS[kind]
    (source, truth), (short, short_truth) = (bench.synthetic(bench.count(n), *LOSS) for n in (packets, packets // 10))
    path, shorter = (bench.made(f"{plain.stem}.{ending}", partial(make, plain)) for plain in (source, short))
    ours, cat, peer = _timed(bench, path, truth, shorter, short_truth["packets"])
    row = versus(f"{title}, {truth['packets']:,} packets", ours, "tshark", peer, floor)
    return replace(row, peer=f"{row.peer}; cat: {cat.seconds:.2f} s")


def _whole_packets(bench: Bench, packets: int) -> Row:
    whole = (*LOSS, "--snaplen", "65535", "--mtu", "4096")
    (path, truth), (short, short_truth) = (bench.synthetic(bench.count(n), *whole) for n in (packets, 40_000))
    ours, cat, peer = _timed(bench, path, truth, short, short_truth["packets"])
    row = versus(
        f"Whole packets of 4,096 bytes, every ICRC checked, {truth['packets']:,} packets", ours, "tshark", peer
    )
    ratio = ours.seconds / cat.seconds
    return replace(
        row,
        peer=f"{row.peer}; cat: {cat.seconds:.2f} s",
        result=f"{row.result}; {ratio:.2g} times cat's time",
        floor=f"{TIMES_CAT} times cat's time",
        met=ratio <= TIMES_CAT,
    )


def _as_hex(source: Path, path: Path) -> None:
    """As `tshark -x` prints it, under a line with the time. Both rdmascope and text2pcap read that."""
    raw, at = source.read_bytes(), 24
    shown = bytes(code if 32 <= code < 127 else ord(".") for code in range(256))
    with path.open("w") as out:
        while at < len(raw):
            seconds, nanoseconds, captured, _ = struct.unpack_from("<IIII", raw, at)
            frame, at = raw[at + 16 : at + 16 + captured], at + 16 + captured
            out.write(f"{seconds}.{nanoseconds:09}\n")
            for offset in range(0, captured, 16):
                row = frame[offset : offset + 16]
                out.write(f"{offset:04x}  {row.hex(' '):47}   {row.translate(shown).decode()}\n")
            out.write("\n")


def _hex_dump(bench: Bench) -> Row:
    source, truth = bench.synthetic(max(10_000, bench.count(100_000)), *LOSS)
    path = bench.made(f"{source.stem}.txt", partial(_as_hex, source))
    both = 'set -o pipefail; text2pcap -q -a -t %s.%f "$0" - | tshark -n -r - -q -z io,stat,0'
    ours, peer = bench.in_turns([*RDMASCOPE, "analyze", path, "--json"], ["bash", "-c", both, path], keep_output=True)
    check_report(ours.output, truth)
    check("tshark's count", f" {truth['packets']} " in peer.output, True)
    return versus(f"A hex dump as text, {truth['packets']:,} packets", ours, "text2pcap into tshark", peer, floor=1)


def run(bench: Bench) -> Iterator[Row]:
    yield from (_converted(bench, kind) for kind in _KINDS if bench.wants(kind))
    if bench.wants("icrc"):
        yield from (_whole_packets(bench, packets) for packets in (400_000, 1_600_000))
    if bench.wants("hex"):
        yield _hex_dump(bench)
