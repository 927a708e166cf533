"""`analyze` on sFlow beside tshark: 64 ports of 8 switches sample 2,000 flows, seven samples to a datagram."""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from packets import pcap
from sflow.agent import Agent, frame, write

DATAGRAMS, SAMPLES_EACH, FLOWS = 100_000, 7, 2000


def _write_capture(path: Path, datagrams: int) -> None:
    chance, agents = random.Random(1), [Agent(f"198.51.100.{number + 1}", 4096) for number in range(8)]
    packets = [write(qp, 4096, qp + 2, src=f"10.0.0.{qp % 64 + 1}", dst=f"10.0.1.{qp % 61 + 1}") for qp in range(FLOWS)]

    def datagram(switch: int) -> bytes:
        flows = (chance.randrange(switch, FLOWS, 8) for _ in range(SAMPLES_EACH))
        return agents[switch].datagram(*(agents[switch].sample(packets[qp], qp % 64 // 8 + 1) for qp in flows))

    path.write_bytes(pcap(frame(datagram(number % 8)) for number in range(datagrams)))


def run(bench: Bench) -> Iterator[Row]:
    datagrams = bench.count(DATAGRAMS)
    samples = datagrams * SAMPLES_EACH
    path = bench.made(f"sflow_{datagrams}.pcap", lambda out: _write_capture(out, datagrams))
    fields = ["-e", "ip.src", "-e", "infiniband.bth.destqp"]
    peer = bench.time(["tshark", "-n", "-r", path, "-T", "fields", *fields], repeats=1)
    ours = bench.time([*RDMASCOPE, "analyze", path, "--json"], keep_output=True)
    check("the count of samples", json.loads(ours.output)["capture"]["rdma_packets"], samples)
    yield versus(f"`analyze --json`, {samples:,} sFlow samples", ours, "tshark", peer)
