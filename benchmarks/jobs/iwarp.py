"""iWARP beside tshark: 16 connections WRITE 64 KiB messages in full segments with CRCs, and every other is ACKed.

Then the same capture at a quarter of the size, for memory; and as much TCP that is not iWARP.
"""

import json
import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from iwarp.peers import CRC, WRITE, Link, fpdu, tagged
from packets import START_NS, pcap

MESSAGES, CONNECTIONS, MESSAGE_BYTES, FPDU_PAYLOAD = 16_000, 16, 65_536, 1428
OFFSETS = range(0, MESSAGE_BYTES, FPDU_PAYLOAD)
FLOOR = 20


def _write_capture(path: Path, messages: int, *, is_iwarp: bool = True) -> None:
    chance = random.Random(1)
    payloads = [chance.randbytes(min(FPDU_PAYLOAD, MESSAGE_BYTES - at)) for at in OFFSETS]
    segments = [tagged(WRITE, some, at, last=at == OFFSETS[-1]) for some, at in zip(payloads, OFFSETS, strict=True)]
    message = [fpdu(segment, crc=True) if is_iwarp else chance.randbytes(1448) for segment in segments]
    first = Link()
    links = [Link(40000 + number, beside=first) for number in range(CONNECTIONS)]
    for link in links if is_iwarp else ():
        link.greet(CRC)
    time_ns = START_NS + 10**9
    with path.open("wb") as out:
        out.write(pcap(first.records))
        for number in range(messages):
            link = links[number % CONNECTIONS]
            for place, piece in enumerate(message):
                for frame in (link.client.frame(piece), *([link.server.frame()] if place % 2 else ())):
                    time_ns += 600
                    out.write(struct.pack("<IIII", *divmod(time_ns, 10**9), len(frame), len(frame)) + frame)


def run(bench: Bench) -> Iterator[Row]:
    messages = bench.count(MESSAGES)
    fewer = max(1, messages // 4)
    path = bench.made(f"iwarp_{messages}.pcap", lambda out: _write_capture(out, messages))
    small = bench.made(f"iwarp_{fewer}.pcap", lambda out: _write_capture(out, fewer))
    other = bench.made(f"tcp_{messages}.pcap", lambda out: _write_capture(out, messages, is_iwarp=False))

    fields = ["-T", "fields", "-e", "iwarp_rdma.opcode", "-e", "tcp.analysis.retransmission"]
    peer = bench.time(["tshark", "-n", "-r", path, "-o", "tcp.try_heuristic_first:TRUE", *fields], repeats=1)
    commands = ([*RDMASCOPE, "analyze", some, "--json"] for some in (path, small, other))
    ours, of_small, of_other = bench.in_turns(*commands, keep_output=True)
    report = json.loads(ours.output)
    check("the count of FPDUs", report["totals"]["fpdus"], messages * len(OFFSETS))
    check("the payload", report["totals"]["payload_bytes"], messages * MESSAGE_BYTES)
    check("the findings", report["findings"], [])
    check("the RDMA packets in other TCP", json.loads(of_other.output)["capture"]["rdma_packets"], 0)
    packets = report["capture"]["packets"]
    yield versus(f"`analyze --json`, {packets:,} iWARP packets with CRCs", ours, "tshark", peer, FLOOR)
    growth = ours.peak_mb / of_small.peak_mb
    yield Row(
        "Its memory, against a quarter of the packets",
        f"{ours.peak_mb:.0f} MB",
        f"{of_small.peak_mb:.0f} MB",
        f"{growth:.2f}x",
    )
    yield Row("`analyze --json`, as many packets of other TCP", f"{of_other.seconds:.2f} s, {of_other.peak_mb:.0f} MB")
