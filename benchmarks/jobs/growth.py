"""Ten times the connections, with the same packets in each."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import RDMASCOPE, Bench, Row, Timing, check
from jobs.core import LOSS, check_report

PACKETS_EACH = 200
MEMORY_MB = 500
ROUNDS = 10

# A pcap record cut after the BTH and four more bytes, with the members that change.
RECORD = np.dtype({
    "names": ["seconds", "nanoseconds", "source", "destination", "opcode", "qpn", "psn", "aeth"],
    "formats": ["<u4", "<u4", "u1", "u1", "u1", ">u4", ">u4", ">u4"],
    "offsets": [0, 4, 45, 49, 58, 62, 66, 70],
    "itemsize": 74,
})  # fmt: skip


def _in_step(path: Path, connections: int) -> None:
    """One pair of hosts and one UDP port. Every QP starts at PSN 0, and all send before any is answered."""
    ip = struct.pack(">BBHHHBBH", 0x45, 2, 48, 0, 0x4000, 64, 17, 0) + bytes([192, 0, 2, 0]) * 2
    frame = bytes(12) + b"\x08\x00" + ip + struct.pack(">HHHH", 49152, 4791, 28, 0) + b"\0\0\xff\xff" + bytes(12)
    rows = np.frombuffer(bytearray(struct.pack("<IIII", 0, 0, 58, 62) + frame) * (2 * ROUNDS * connections), RECORD)
    turn, index = np.divmod(np.arange(len(rows)), connections)
    psn, is_ack = np.divmod(turn, 2)
    rows["seconds"], rows["nanoseconds"] = 1_700_000_000, np.arange(len(rows)) * 100
    rows["source"], rows["destination"], rows["opcode"] = 1 + is_ack, 2 - is_ack, np.where(is_ack, 17, 4)
    rows["qpn"], rows["psn"], rows["aeth"] = 256 + 2 * index + is_ack, psn, 0x1F << 24 | psn + 1
    path.write_bytes(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 58, 1) + rows.tobytes())


def _mixed(bench: Bench, connections: int) -> Timing:
    path, truth = bench.synthetic(PACKETS_EACH * connections, *LOSS, "--flows", str(connections))
    timing = bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True, repeats=1)
    check_report(timing.output, truth)
    return timing


def _one_pair(bench: Bench, connections: int) -> Timing:
    path = bench.made(f"in_step_{connections}.pcap", lambda out: _in_step(out, connections))
    timing = bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True, repeats=1)
    report = json.loads(timing.output)
    check("messages", report["totals"]["messages"], ROUNDS * connections)
    check(
        "warnings",
        {found["code"] for found in report["findings"] if found["severity"] != "note"} - {"ecmp-low-entropy"},
        set(),
    )
    return timing


def run(bench: Bench) -> Iterator[Row]:
    few, many = bench.count(5_000), bench.count(50_000)
    for kind, job in (("among 32 hosts", _mixed), ("between two hosts, all from PSN 0", _one_pair)):
        small, large = job(bench, few), job(bench, many)
        growth = large.seconds / small.seconds
        yield Row(
            f"`analyze --json`, {many:,} connections {kind}",
            f"{large.seconds:.2f} s, {large.peak_mb:.0f} MB",
            f"{few:,} connections: {small.seconds:.2f} s",
            f"{growth:.3g}x the time",
            f"12x, {MEMORY_MB} MB",
            growth <= 12 and large.peak_mb < MEMORY_MB,
        )
