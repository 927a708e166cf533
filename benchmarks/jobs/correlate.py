"""Correlating both ends of a lossy path, against tshark only reading them."""

import json
import struct
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus
from make_capture import ACKNOWLEDGE, SYNDROME_NAK_SEQUENCE

PCAP_HEADER = 24
RECORD = struct.Struct("<IIII")
OFFSET_NS, DELAY_NS = 37 * 10**9, 5_000
PEER_SHARE = 10  # tshark reads this fraction of one file, and its time is scaled up


def _write_ends(source: Path, folder: Path) -> None:
    """`near` is on the side of the lower address. A request that draws a NAK is missing at its second tap."""
    raw = source.read_bytes()
    packets, first_copies, lost, at = [], {}, set(), PCAP_HEADER
    while at < len(raw):
        seconds, nanoseconds, captured, wire = RECORD.unpack_from(raw, at)
        start, at = at + RECORD.size, at + RECORD.size + captured
        ip = start + (18 if raw[start + 12] == 0x81 else 14)
        bth = ip + (48 if raw[ip] >> 4 == 6 else 28)
        qpn, psn = int.from_bytes(raw[bth + 5 : bth + 8]), int.from_bytes(raw[bth + 9 : bth + 12])
        if qpn % 2 == 0:  # make_capture.py numbers a connection's requests 2n, and its responses 2n + 1
            first_copies.setdefault(qpn << 24 | psn, start)
        elif raw[bth] == ACKNOWLEDGE and raw[bth + 12] == SYNDROME_NAK_SEQUENCE:
            lost.add(first_copies[qpn - 1 << 24 | psn])
        packets.append((seconds * 10**9 + nanoseconds, start, captured, wire, raw[start + 11] < raw[start + 5]))
    folder.mkdir(exist_ok=True)
    for name, offset_ns, arriving in (("near", 0, False), ("far", OFFSET_NS, True)):
        seen = sorted(
            (time_ns + offset_ns + DELAY_NS * (outward == arriving), start, captured, wire)
            for time_ns, start, captured, wire, outward in packets
            if outward != arriving or start not in lost
        )
        with (folder / f"{name}.pcap").open("wb") as out:
            out.write(raw[:PCAP_HEADER])
            for time_ns, start, captured, wire in seen:
                out.write(RECORD.pack(*divmod(time_ns, 10**9), captured, wire) + raw[start : start + captured])


def run(bench: Bench) -> Iterator[Row]:
    packets = bench.count(2_000_000)
    source, truth = bench.synthetic(packets, "--loss", "0.001")
    with ProcessPoolExecutor(1) as apart:  # or the commands started later would inherit its peak of memory
        folder = bench.made(f"ends_{packets}", lambda out: apart.submit(_write_ends, source, out).result())
    near, far = folder / "near.pcap", folder / "far.pcap"

    ours = bench.time([*RDMASCOPE, "correlate", far, near, "--json"], keep_output=True)
    found = json.loads(ours.output)
    check("lost packets", len(found["lost"]), truth["naks"])
    check("reordered packets", found["totals"]["reordered"], 0)
    check("packets that the captures missed", [tap["missed"] for tap in found["taps"]], [0, 0])
    check("the clock offset", abs(found["clocks"][0]["offset_ns"]), OFFSET_NS)
    tshark = bench.time(["tshark", "-n", "-r", near, "-c", str(packets // PEER_SHARE)], repeats=1)
    job = f"`correlate`, 2 files of {packets:,} packets"
    yield versus(job, ours, f"tshark (scaled from {packets // PEER_SHARE:,})", tshark.scaled(2 * PEER_SHARE), floor=10)
