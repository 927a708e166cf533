"""Live capture beside `tcpdump -w` on one replay over a veth pair, and the verbs path against its stand-in.

CPU is the capturing process's own, start-up included. Linux copies packets into either ring in the sender's time.
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import RDMASCOPE, Bench, Row, check

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/capture"))
import rigs

CASES = ("steady", "burst", "verbs")
SENT, BURST = 10_000_000, 500_000
SHARE_OF_TCPDUMP = 0.8
DISTINCT = 20_000
BUFFER_KIB = 65_536  # rdmascope's default; tcpdump gets the same


def run(bench: Bench) -> Iterator[Row]:
    sample, _ = bench.synthetic(DISTINCT)
    if bench.wants("steady"):
        yield from _interface(bench, sample, bench.count(SENT), "")
    if bench.wants("burst"):
        yield from _interface(bench, sample, bench.count(BURST), "a burst of ")
    if bench.wants("verbs"):
        yield _verbs(bench, sample, bench.count(SENT))


def _interface(bench: Bench, sample: Path, sent: int, kind: str) -> Iterator[Row]:
    replay, out = rigs.build_replay(bench.work), bench.work / "captured.pcap"
    with rigs.veth_pair() as enter:
        if not enter or os.geteuid():
            raise SystemExit("the capture job needs root, for tcpdump and a network namespace")

        def once(command: list[str], ready: str, drops: str) -> tuple[float, int]:
            with rigs.capturing([*enter, *command, "-i", rigs.TAP, "-w", out], ready) as process:
                subprocess.run([*enter, replay, rigs.SENDER, sample, str(sent)], check=True)
                time.sleep(1.5)  # tcpdump gets its last block after a second
                process.send_signal(signal.SIGINT)
                said = process.stderr.read().decode().replace(",", "")
                usage = os.wait4(process.pid, 0)[2]
            dropped = int(re.search(drops, said)[1])
            written = int(subprocess.check_output([*RDMASCOPE, "dump", out, "--count"]))
            out.unlink()
            check(f"packets written plus dropped by {command[0]}", written + dropped, sent)
            return (usage.ru_utime + usage.ru_stime) / written * 1e9, dropped

        for job, snaplen in (("whole packets", "0"), ("first 128 bytes", "128")):
            rdmascope = [*RDMASCOPE, "capture", "-s", snaplen]
            tcpdump = ["tcpdump", "-Z", "root", "-B", str(BUFFER_KIB), "-s", snaplen]
            ours, theirs = [], []
            for _ in range(bench.repeats):  # in turns, so that neither always meets a cold page cache
                ours.append(once(rdmascope, "capturing on", r"dropped: (\d+)"))
                theirs.append(once(tcpdump, "listening on", r"(\d+) packets? dropped by kernel"))
            our_ns, their_ns = (min(cpu for cpu, _ in runs) for runs in (ours, theirs))
            our_drops, their_drops = (sum(dropped for _, dropped in runs) for runs in (ours, theirs))
            yield Row(
                f"capture {kind}{sent:,} packets, {job}",
                f"{our_ns:.0f} ns CPU a packet, {our_drops:,} dropped",
                f"tcpdump -w: {their_ns:.0f} ns, {their_drops:,} dropped",
                f"{our_ns / their_ns:.2f} of its CPU",
                f"at most {SHARE_OF_TCPDUMP}; no drop where tcpdump has none",
                our_ns <= SHARE_OF_TCPDUMP * their_ns and (not our_drops or bool(their_drops)),
            )


def _verbs(bench: Bench, sample: Path, sent: int) -> Row:
    settings = {"PCAP": sample, "TOTAL": sent, "BURST": 2048, "LOG": os.devnull}
    environment = rigs.build_verbs(bench.work) | {f"STANDIN_{name}": str(value) for name, value in settings.items()}
    command = [*RDMASCOPE, "capture", "-i", "standin0", "-c", str(sent), "-w", os.devnull]
    seconds = []
    for _ in range(bench.repeats):
        started = time.perf_counter()
        said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        seconds.append(time.perf_counter() - started)
        check("the verbs path's count", f"{sent:,} written" in said and "warning" not in said, True)
    return Row("verbs path on the stand-in library, output discarded", f"{sent / min(seconds):,.0f} packets a second")
