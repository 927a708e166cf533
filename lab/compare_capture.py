"""Capture real rping traffic in a guest with rdmascope and tcpdump at once, and require the same packets.

Run it with the Python in which rdmascope is installed: the guest borrows that Python's folders, read-only.
"""

import argparse
import importlib.util
import os
import shlex
import struct
import sys
import time
from pathlib import Path

from guests import booted
from image import WORK
from roce import run_step
from scenarios import B_VLAN, B, rping
from wire import bth_start

SOURCE = Path(importlib.util.find_spec("rdmascope").origin).parents[1]
FOLDERS = sorted({"/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(SOURCE)})
RDMASCOPE = f"PYTHONPATH={shlex.quote(str(SOURCE))} chroot /host {shlex.quote(sys.executable)} -B -m rdmascope"


def records(path):
    """Nanoseconds, wire length and bytes, read without rdmascope's help."""
    raw, at = path.read_bytes(), 24
    while at < len(raw):
        seconds, nanoseconds, captured, wire = struct.unpack_from("<IIII", raw, at)
        yield seconds * 10**9 + nanoseconds, wire, raw[at + 16 : at + 16 + captured]
        at += 16 + captured


def capture(work, out):
    """Returns how many RoCE frames crossed the wire."""
    shared = {f"host{number}": os.path.realpath(folder) for number, folder in enumerate(FOLDERS)}
    with booted(work, out, shared) as (guests, wire):
        a = guests["a"]
        for tag, folder in zip(shared, FOLDERS, strict=True):
            target = shlex.quote(f"/host{folder}")
            a.run(f"mkdir -p {target}; mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 {tag} {target}")
        a.run("for part in proc sys dev out; do mkdir /host/$part; mount -o bind /$part /host/$part; done")
        print(a.run(f"{RDMASCOPE} devices"), flush=True)
        a.run(f"{RDMASCOPE} capture -i rxe0 -w /out/rdmascope.pcap 2>/tmp/ours & ours=$!")
        a.run("tcpdump -Z root -i eth0 -U -B 32768 --nano -w /out/tcpdump.pcap 2>/tmp/theirs & theirs=$!")
        a.run("while kill -0 $ours && ! grep -q capturing /tmp/ours; do sleep 1; done")
        a.wait_for("grep -q listening /tmp/theirs")
        wire.reset([])
        for peer in (B, B_VLAN):
            run_step(guests, *rping(peer))
        time.sleep(1.5)  # libpcap hands over its last block after one second
        print(a.run("kill $ours $theirs; wait $ours $theirs; cat /tmp/ours; tail -n 3 /tmp/theirs"))
        return sum(counts["sent"] for counts in wire.counts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=WORK)
    work = parser.parse_args().work.resolve()
    crossed = capture(work, work / "compare")
    ours, theirs = (
        [record for record in records(work / f"compare/{tool}.pcap") if bth_start(record[2])]
        for tool in ("rdmascope", "tcpdump")
    )
    print(f"RoCE frames: {crossed} on the wire, {len(ours)} by rdmascope, {len(theirs)} by tcpdump")
    if not crossed or len(ours) != crossed or [record[1:] for record in ours] != [record[1:] for record in theirs]:
        sys.exit("the captures differ")
    tagged = sum(record[2][12:14] == b"\x81\x00" for record in ours)
    apart = max(abs(one[0] - other[0]) for one, other in zip(ours, theirs, strict=True))
    print(f"same bytes in the same order, {tagged} of them VLAN-tagged; times at most {apart} ns apart")


if __name__ == "__main__":
    main()
