"""Matching a million MADs, against tshark printing them."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import RDMASCOPE, Bench, Row, check, versus

LAB = Path(__file__).resolve().parents[2] / "tests/captures/lab"
SOURCES = ("ib_opensm_sweep", "ib_perfquery", "ib_saquery")  # every request in them is answered
PCAP_HEADER = 24
FABRICS = 500  # each round shifts the LIDs, so that this many switches are polled

# A pcap record of ERF type 21 that holds one MAD, with the members that each round changes.
RECORD = np.dtype({
    "names": ["seconds", "erf_seconds", "dlid", "slid", "id_high"],
    "formats": ["<u4", "<u4", ">u2", ">u2", ">u2"],
    "offsets": [0, 20, 34, 38, 68],
    "itemsize": 322,
})  # fmt: skip


def _one_round() -> tuple[bytes, bytes]:
    files = [(LAB / f"{name}.pcap").read_bytes() for name in SOURCES]
    return files[0][:PCAP_HEADER], b"".join(raw[PCAP_HEADER:] for raw in files)


def _make(path: Path, rounds: int) -> None:
    """The lab's traffic again and again, with new IDs, times and LIDs. Neither program checks the stale CRCs."""
    header, records = _one_round()
    with path.open("wb") as out:
        out.write(header)
        for number in range(rounds):
            copy = bytearray(records)
            rows = np.frombuffer(copy, RECORD)
            rows["id_high"] = number % 65536
            for clock in ("seconds", "erf_seconds"):
                rows[clock] += 600 * number
            for end in ("dlid", "slid"):
                rows[end][rows[end] != 0xFFFF] += 8 * (number % FABRICS)
            out.write(copy)


def run(bench: Bench) -> Iterator[Row]:
    per_round = len(_one_round()[1]) // RECORD.itemsize
    rounds = -(-bench.count(1_000_000) // per_round)
    mads = rounds * per_round
    path = bench.made(f"mads_{mads}.pcap", lambda out: _make(out, rounds))

    as_json = bench.time([*RDMASCOPE, "mads", path, "--json"], keep_output=True, repeats=1)
    listed = json.loads(as_json.output)["transactions"]
    check("transactions", len(listed), mads // 2)
    check("answered transactions", sum(row["outcome"] == "answered" for row in listed), mads // 2)
    del listed, as_json

    ours, tshark = bench.in_turns([*RDMASCOPE, "mads", path], ["tshark", "-n", "-r", path])
    yield versus(f"`mads`, {mads:,} MADs", ours, "tshark", tshark, floor=5)
    yield versus("`mads --json`, the same", bench.time([*RDMASCOPE, "mads", path, "--json"]), "tshark", tshark)
    drawn = bench.time([*RDMASCOPE, "topology", path, "--json"], keep_output=True)
    check("links", len(json.loads(drawn.output)["links"]), 6)
    yield versus("`topology`, the same", drawn, "tshark", tshark)
