"""Anonymising a capture, which includes analysing it and its copy, against tshark only reading it."""

import json
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from harness import RDMASCOPE, Bench, Row, check, versus

PEER_SHARE = 10  # tshark reads this fraction, and its time is scaled up


def run(bench: Bench) -> Iterator[Row]:
    packets = bench.count(2_000_000)
    source, truth = bench.synthetic(packets, "--loss", "0.001")
    with TemporaryDirectory() as folder:
        ours = bench.time([*RDMASCOPE, "anonymize", source, "-w", f"{folder}/copy.pcap", "--force"])
        report = bench.time([*RDMASCOPE, "analyze", f"{folder}/copy.pcap", "--json"], repeats=1, keep_output=True)
    check("NAKs in the copy", json.loads(report.output)["totals"]["naks"], truth["naks"])
    tshark = bench.time(["tshark", "-n", "-r", source, "-c", str(packets // PEER_SHARE)], repeats=1)
    peer = f"tshark, reading (scaled from {packets // PEER_SHARE:,})"
    yield versus(f"`anonymize`, {packets:,} packets", ours, peer, tshark.scaled(PEER_SHARE), floor=3)
