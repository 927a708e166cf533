"""`calls` on NVMe-oF beside tshark: four I/O queues, 32 commands deep, half reads and half writes of 4 KiB."""

import json
import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check, versus

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from packets import pcap
from upper.traffic import READ, WRITE, Wire, nvme_command, nvme_completion, nvme_link

COMMANDS, QUEUES, DEPTH, SIZE = 100_000, 4, 32, 4096
HEADER_BYTES = len(pcap([]))


def _write_capture(path: Path, rounds: int) -> None:
    wire, chance = Wire(step_ns=500), random.Random(1)
    links = [nvme_link(wire, queue, mtu=SIZE) for queue in range(1, QUEUES + 1)]
    with path.open("wb") as out:
        out.write(pcap([]))
        for turn in range(rounds):
            commands = [(link, turn % 16 << 12 | tag, (READ, WRITE)[tag % 2]) for link in links for tag in range(DEPTH)]
            for link, cid, opcode in commands:
                link.client.send(nvme_command(opcode, cid, lba=8 * chance.getrandbits(24), size=SIZE, key=cid + 1))
            chance.shuffle(commands)
            for link, cid, opcode in commands:
                (link.server.write if opcode == READ else link.server.read)(cid + 1, 0, struct.pack("<Q", cid) * 512)
                link.server.send(nvme_completion(cid))
            out.write(pcap(wire.packets)[HEADER_BYTES:])
            wire.packets.clear()


def run(bench: Bench) -> Iterator[Row]:
    rounds = -(-bench.count(COMMANDS) // (QUEUES * DEPTH))
    commands = rounds * QUEUES * DEPTH
    path = bench.made(f"nvme_{commands}.pcap", lambda out: _write_capture(out, rounds))

    fields = ["-e", "frame.number", "-e", "nvme.cmd_pkt", "-e", "nvme.cmd_latency", "-e", "nvme.cqe.status"]
    peer = bench.time(
        ["tshark", "-n", "-r", path, "-Y", "nvme.cqe.cid", "-T", "fields", *fields], keep_output=True, repeats=1
    )
    theirs = {(int(line.split("\t")[1]), int(line.split("\t")[0])) for line in peer.output.splitlines()}
    check("tshark's count of completions", len(theirs), commands)

    as_json = bench.time([*RDMASCOPE, "calls", path, "--json"], keep_output=True)
    calls = json.loads(as_json.output)["calls"]
    check("whether the pairs are tshark's", {(c["request_frame"], c["response_frame"]) for c in calls} == theirs, True)
    check("the bytes moved", sum(call["rdma_bytes"] for call in calls), commands * SIZE)

    subject = f"{commands:,} NVMe-oF commands"
    yield versus(f"`calls`, {subject}", bench.time([*RDMASCOPE, "calls", path]), "tshark", peer, 10)
    yield versus(f"`calls --json`, {subject}", as_json, "tshark", peer, 10)
    yield versus(f"`calls --summary`, {subject}", bench.time([*RDMASCOPE, "calls", path, "--summary"]), "tshark", peer)
