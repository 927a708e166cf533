"""Reading a gigabyte of NCCL's log, against grep finding the failed completions in it."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check

RANKS = 512
FLOOR_MB_A_SECOND = 100


def _head(rank: int, colour: bool) -> str:
    prefix = f"\x1b[36m(Worker pid={4000 + rank})\x1b[0m " if colour else f"[default{rank % 8}]:"
    return f"{prefix}gpu{rank // 8}:{4000 + rank}:{5000 + rank} [{rank % 8}] "


def _make(path: Path, size: int, colour: bool) -> None:
    """A start-up, collectives as NCCL_DEBUG_SUBSYS=COLL logs them, and then two hosts that time out on a third."""
    with path.open("w") as out:
        for rank in range(RANKS):
            head = f"{_head(rank, colour)}NCCL INFO"
            out.write(f"{head} NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0:198.51.100.{rank // 8}<0>\n")
            out.write(f"{head} comm 0x55d0 rank {rank} nranks {RANKS} cudaDev {rank % 8} busId 18000 - Init COMPLETE\n")
        step = 0
        while out.tell() < size:
            step += 1
            out.writelines(
                f"{_head(rank, colour)}NCCL INFO AllReduce: opCount {step:x} sendbuff 0x7f3a2c000000 recvbuff "
                f"0x7f3a2c000000 count 6553600 datatype 7 op 0 root 0 comm 0x55d0 [nranks={RANKS}] stream 0x55e1\n"
                for rank in range(RANKS)
            )
            out.write(f"step {step} | loss 2.3104 | lr 3.0e-04 | 41210 tokens/s\n")
        for rank in (39, 48):
            out.write(
                f"{_head(rank, colour)}net_ib.cc:2113 NCCL WARN NET/IB: Got completion from peer 198.51.100.5<47011> "
                f"with status=12 opcode=0 len=0 vendor err 129 (Send) localGid ::ffff:192.0.2.{rank // 8} "
                "remoteGids::ffff:192.0.2.5 hca mlx5_0\n"
            )


def run(bench: Bench) -> Iterator[Row]:
    size = bench.count(10**9)
    for colour, words in ((False, ""), (True, " with colour codes on every line")):
        path = bench.made(f"nccl_{size}_{colour}.log", lambda out, colour=colour: _make(out, size, colour))
        ours, grep = bench.in_turns(
            [*RDMASCOPE, "analyze", "--json", "--with", path], ["grep", "Got completion", path], keep_output=True
        )
        check("the culprit", [it["culprit"] for it in json.loads(ours.output)["findings"]], ["192.0.2.5"])
        megabytes = path.stat().st_size / 1e6
        yield Row(
            f"`analyze --with`, {megabytes:,.0f} MB of NCCL's log{words}",
            f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB",
            f"grep: {grep.seconds:.2f} s",
            f"{megabytes / ours.seconds:.0f} MB/s",
            f"{FLOOR_MB_A_SECOND} MB/s",
            megabytes / ours.seconds >= FLOOR_MB_A_SECOND,
        )
