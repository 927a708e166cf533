"""Record real RoCE v2 traffic between two Soft-RoCE guests, with ground truth from outside the capture.

build               make the guest from Debian 12 packages
list                name the scenarios
run [PATTERN ...]   boot the guests and record scenarios (default: all)
"""

import argparse
import collections
import fnmatch
import json
import re
import sys
import time
from pathlib import Path

from guests import booted
from image import WORK, build
from scenarios import SCENARIOS


def run_step(guests, server, client):
    a, b = guests["a"], guests["b"]
    # $GID is the GID table index of 192.0.2.x on eth0.
    if server:
        b.run(f"timeout 30 {server} >/tmp/log 2>&1 & server=$!")
        b.wait_for("{ netstat -ltn; rdma resource show cm_id; } 2>/dev/null | grep -qE ':18515 |state LISTEN.*pid'")
    failed = a.run(f"timeout 150 sh -c '{client}' >/tmp/log 2>&1; status=$?; echo $status") != "0"
    if server:
        b.run(f"{'kill $server;' * failed} wait $server; status=$?")
    step = {}
    for side, command in (("a", client), ("b", server)):
        if command:
            text = guests[side].run("cat /tmp/log")
            qps = re.findall(r"local address:.*?QPN (0x\w+),? PSN (0x\w+)", text)
            step[side] = {
                "command": command,
                "exit": int(guests[side].run("echo $status")),
                "local_qps": [{"qpn": int(q, 16), "psn": int(p, 16)} for q, p in qps],
                "output": [" ".join(x.split()) for x in text.splitlines() if x.strip("- \t")],
            }
    return step


def kernel_truth(guest, before):
    delta = collections.defaultdict(dict)
    for key, value in guest.counters().items():
        group, counter = key.split("/")
        if group == "hw_counters" or value != before[key]:
            delta[group][counter] = value - before[key]
    trace = guest.run("cat /sys/kernel/tracing/trace")
    peers = re.findall(r"qp_connect: .* psn=(\d+) qpn=(\d+)", trace)
    return {
        **delta,
        "peer_qps": [{"qpn": int(q), "first_psn": int(p) & 0xFFFFFF} for p, q in peers],
        "rdma_cm_trace": re.findall(r"cm_\w+: .*", trace),
        "dmesg": guest.run("dmesg | grep -vE 'speed is unknown|promiscuous|crng'").splitlines(),
    }


def record(name, spec, guests, wire, out):
    taps = {s: f"{name}.{s}.pcap" if len(spec["capture"]) > 1 else f"{name}.pcap" for s in spec["capture"]}
    for side, guest in guests.items():
        if text := guest.run(spec["setup"].get(side, ":")):
            print(f"{name}: setup on {side}: {text}")
        guest.run("echo >/sys/kernel/tracing/trace; dmesg -c >/dev/null")
    for side in taps:
        guests[side].run(
            f": >/tmp/dump; tcpdump -Z root -n -U -B 32768 {spec['tcpdump']} -w /tmp/pcap 2>/tmp/dump & dump=$!"
        )
    for side in taps:
        guests[side].wait_for("grep -q listening /tmp/dump")
    before = {s: g.counters() for s, g in guests.items()}
    wire.reset(spec["faults"])

    steps = [run_step(guests, *step) for step in spec["steps"]]
    time.sleep(1.3)  # libpcap hands over its last block after one second
    truth = {
        "name": name,
        "shows": spec["shows"],
        "kernel": guests["a"].run("uname -r"),
        "workload": spec["workload"],
        "setup": spec["setup"],
        "steps": steps,
        "wire": {"roce_frames": wire.counts, "injected": wire.injected},
    }
    for side, guest in guests.items():
        truth[side] = kernel_truth(guest, before[side])
        if side in taps:
            log = guest.run(f"kill $dump; wait $dump; cp /tmp/pcap /out/{taps[side]}; tail -n 3 /tmp/dump")
            truth[side]["capture"] = {"file": taps[side], "tcpdump": spec["tcpdump"], "statistics": log.splitlines()}
    for side, guest in guests.items():
        guest.run(spec["teardown"].get(side, ":"))
    (out / f"{name}.truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    return any(side["exit"] for step in steps for side in step.values()) == spec["fails"]


def run(work, out, patterns):
    names = [n for n in SCENARIOS if any(fnmatch.fnmatch(n, p) for p in patterns or ["*"])]
    if not names:
        sys.exit("no such scenario")
    with booted(work, out) as (guests, wire):
        for name in names:
            start = time.monotonic()
            # With -R, perftest's client sometimes connects before its server listens: try again.
            if not any(record(name, SCENARIOS[name], guests, wire, out) for _ in range(4)):
                sys.exit(f"{name}: unexpected exit status; see {name}.truth.json")
            print(
                f"{name} {time.monotonic() - start:.0f} s, RoCE frames",
                {s: c["sent"] for s, c in wire.counts.items()},
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["build", "list", "run"])
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--out", type=Path, default=WORK / "captures")
    args = parser.parse_intermixed_args()
    if args.action == "build":
        build(args.work.resolve())
    elif args.action == "list":
        for scenario, details in SCENARIOS.items():
            print(f"{scenario:26} {details['shows']}")
    else:
        run(args.work.resolve(), args.out.resolve(), args.patterns)
