"""Correlating both ends of a lossy path, against tshark only reading them."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus

PCAP_HEADER = 24
RECORD = struct.Struct("<IIII")
OFFSET_NS, DELAY_NS = 37 * 10**9, 5_000
PEER_SHARE = 10  # tshark reads this fraction of one file, and its time is scaled up


def _far_end(near: Path, far: Path, truth: Path) -> None:
    """The same packets a little later or earlier, by another clock, without the requests that draw a NAK."""
    raw = near.read_bytes()
    packets, first_copies, lost, at = [], {}, set(), PCAP_HEADER
    while at < len(raw):
        seconds, nanoseconds, captured, wire = RECORD.unpack_from(raw, at)
        start, at = at + RECORD.size, at + RECORD.size + captured
        ip = start + (18 if raw[start + 12] == 0x81 else 14)
        bth = ip + (48 if raw[ip] >> 4 == 6 else 28)
        qpn, psn = int.from_bytes(raw[bth + 5 : bth + 8]), int.from_bytes(raw[bth + 9 : bth + 12])
        response = qpn & 1  # make_capture.py numbers the two directions of a connection 2n and 2n + 1
        if not response:
            first_copies.setdefault(qpn << 24 | psn, start)
        elif raw[bth] == 17 and raw[bth + 12] == 0x60:
            lost.add(first_copies[qpn - 1 << 24 | psn])
        time_ns = seconds * 10**9 + nanoseconds + OFFSET_NS + (-DELAY_NS if response else DELAY_NS)
        packets.append((time_ns, start, captured, wire))
    packets.sort()
    with far.open("wb") as out:
        out.write(raw[:PCAP_HEADER])
        for time_ns, start, captured, wire in packets:
            if start not in lost:
                out.write(RECORD.pack(*divmod(time_ns, 10**9), captured, wire) + raw[start : start + captured])
    truth.write_text(str(len(lost)))


def run(bench: Bench) -> Iterator[Row]:
    packets = bench.count(2_000_000)
    near, _ = bench.synthetic(packets, "--loss", "0.001")
    truth = bench.work / f"far_{packets}.txt"
    far = bench.made(f"far_{packets}.pcap", lambda out: _far_end(near, out, truth))

    ours = bench.time([*RDMASCOPE, "correlate", far, near, "--json"], keep_output=True)
    found = json.loads(ours.output)
    check("lost packets", len(found["lost"]), int(truth.read_text()))
    check("the file that lacks them", {packet["missing_in"] for packet in found["lost"]}, {str(far)})
    check("the clock offset", abs(found["clocks"][0]["offset_ns"]), OFFSET_NS)
    tshark = bench.time(["tshark", "-n", "-r", near, "-c", str(packets // PEER_SHARE)], repeats=1)
    job = f"`correlate`, 2 files of {packets:,} packets"
    yield versus(job, ours, f"tshark (scaled from {packets // PEER_SHARE:,})", tshark.scaled(2 * PEER_SHARE), floor=10)
