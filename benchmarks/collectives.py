"""A seeded model of collectives, which writes the captures of a run. It knows nothing of how rdmascope judges them.

Hosts compute, and then exchange messages that depend on each other, over 100G links with a switch between them. Each
host has a clock of its own. There is no congestion control, and a lost packet costs its message one resend.

    python benchmarks/collectives.py FOLDER [--pattern ring] [--hosts 8] [--fault late] ...
"""

import argparse
import gzip
import struct
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

PATTERNS = ("ring", "tree", "all-to-all", "pipeline")
MTU = 4096
PACKET_NS = (MTU + 82) * 8 / 100
KEPT_BYTES = 58
EPOCH_NS = 1_780_000_000 * 10**9
MICROBATCHES = 6
SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY, ACK = 0, 1, 2, 4, 17

MESSAGE = np.dtype([
    ("source", int), ("target", int), ("lane", int), ("left", float), ("arrived", float), ("lost", bool),
])  # fmt: skip
PACKET = np.dtype([
    ("time", float), ("source", int), ("target", int), ("lane", int), ("opcode", int), ("psn", int), ("syndrome", int),
])  # fmt: skip
RECORD = np.dtype([
    ("seconds", "<u4"), ("nanoseconds", "<u4"), ("kept", "<u4"), ("wire", "<u4"), ("macs", ">u2", 6), ("type", ">u2"),
    ("ip", ">u2", 6), ("source", ">u4"), ("target", ">u4"), ("udp", ">u2", 4), ("opcode", "u1"), ("flags", "u1"),
    ("pkey", ">u2"), ("qpn", ">u4"), ("psn", ">u4"), ("aeth", ">u4"),
])  # fmt: skip


@dataclass(frozen=True)
class Scenario:
    """Faults: `late` computes longer, `late-steps` is slow before each send, `slow-link` has 25G, `hang` stops,
    `bad-cable` loses packets at one host, `bad-path` on one QP of a few pairs. `noise` delays another host each time.
    """

    seed: int = 0
    pattern: str = "ring"
    hosts: int = 8
    iterations: int = 6
    packets: int = 8  # in a message
    lanes: int = 1  # QPs for each direction of a pair
    clear_to_send: bool = False  # in a ring, as in NCCL: data waits for a small message from its receiver
    compute_ns: int = 2_000_000
    jitter: float = 0.01  # the standard deviation of the time for computing, as a share of it
    bias: float = 0.0  # likewise, between hosts: some are always a little faster
    fault: str = "none"
    delay_ns: int = 600_000
    tapped: float = 1.0  # the share of the hosts with a capture
    culprit_tapped: bool = True
    mirror: bool = False  # one capture, of what each host sends
    holes: float = 0.0  # the share of the packets that each capture lacks, half singly and half in stretches
    trimmed: bool = False  # each capture starts and stops at a time of its own, in mid-run
    runs_on: bool = False  # another kind of frame shows that the captures lasted a second longer


class Model:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.random = scenario, np.random.default_rng(scenario.seed)
        count = scenario.hosts
        self.everyone = np.arange(count)
        self.addresses = (10 << 24) + 257 + self.random.permutation(4 * count)[:count]
        self.culprit = int(
            self.random.integers(count - (scenario.pattern == "pipeline"))
        )  # its last stage sends nothing
        self.is_culprit = self.everyone == self.culprit
        self.packet_ns = PACKET_NS * np.where(self.is_culprit & (scenario.fault == "slow-link"), 4, 1)
        self.latency_ns = self.random.uniform(1500, 5000)
        self.speeds = 1 + scenario.bias * self.random.standard_normal(count)
        self.hang_at = self.random.integers(max(1, scenario.iterations - 3), scenario.iterations)
        self.free = np.zeros(count)  # when each host's link can take its next message
        self._sent: list[np.ndarray] = []
        self._turn = 0
        self._permits = [np.zeros(0, MESSAGE)]
        step = {"ring": self._ring, "tree": self._tree, "all-to-all": self._mesh, "pipeline": self._pipeline}
        done = self.random.uniform(0, 20_000, count)
        for self.iteration in range(scenario.iterations):
            done = step[scenario.pattern](done)
        messages = np.concatenate(self._sent)
        self.messages = messages[np.isfinite(messages["left"])]

    def address(self, host: int) -> str:
        return ".".join(map(str, int(self.addresses[host]).to_bytes(4)))

    def _computing(self) -> np.ndarray:
        scenario = self.scenario
        times = scenario.compute_ns * (self.speeds + scenario.jitter * self.random.standard_normal(scenario.hosts))
        if scenario.fault == "late":
            times[self.culprit] += scenario.delay_ns
        elif scenario.fault == "noise":
            times[self.random.integers(scenario.hosts)] += scenario.delay_ns
        elif scenario.fault == "hang" and self.iteration == self.hang_at:
            times[self.culprit] = np.inf
        return times

    def _send(self, sources, targets, ready, *, posted=True) -> np.ndarray:
        """One message from each source. It returns the rows, whose `arrived` is that of the last packet."""
        scenario = self.scenario
        rows = np.zeros(len(sources), MESSAGE)
        rows["source"], rows["target"], rows["lane"] = sources, targets, self._turn % scenario.lanes
        if posted:
            ready = ready + self.random.uniform(2500, 6000, len(sources))
            ready += scenario.delay_ns * (self.is_culprit[sources] & (scenario.fault == "late-steps"))
        if scenario.fault == "bad-cable":
            rows["lost"] = (self.is_culprit[sources] | self.is_culprit[targets]) & (self.random.random(len(rows)) < 0.2)
        elif scenario.fault == "bad-path":
            rows["lost"] = (rows["source"] % 3 == 0) & (rows["lane"] == 0) & (self.random.random(len(rows)) < 0.5)
        first_try = rows["lost"] * self._first_try_ns(rows)
        rows["left"] = np.maximum(ready, self.free[sources]) + first_try
        self.free[sources] = rows["left"] + scenario.packets * self.packet_ns[sources]
        rows["arrived"] = rows["left"] + self.latency_ns + (scenario.packets - 1) * self._arrival_spacing(rows)
        self._sent.append(rows)
        return rows

    def _arrival_spacing(self, rows) -> np.ndarray:
        return np.maximum(self.packet_ns[rows["source"]], self.packet_ns[rows["target"]])

    def _first_try_ns(self, rows) -> np.ndarray:
        return self.scenario.packets * self._arrival_spacing(rows) + 2 * self.latency_ns + 1000

    def _queue_at_receivers(self, rounds: list[np.ndarray]) -> None:
        """Messages that reach one host together take turns on its link."""
        rows = np.concatenate(rounds)
        order = np.lexsort((rows["arrived"], rows["target"]))
        lengths = (self.scenario.packets * self._arrival_spacing(rows))[order]
        arrived = rows["arrived"][order]
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows["target"][order])) + 1):
            total = np.cumsum(lengths[own])
            arrived[own] = np.maximum.accumulate(arrived[own] - total) + total
        rows["arrived"][order] = arrived
        for some, times in zip(rounds, np.split(rows["arrived"], np.cumsum([len(r) for r in rounds])), strict=False):
            some["arrived"] = times

    def _ring(self, done):
        ready = done + self._computing()
        for step in range(2 * (self.scenario.hosts - 1)):
            self._turn += 1
            if self.scenario.clear_to_send:
                rows = np.zeros(len(ready), MESSAGE)
                rows["source"], rows["target"], rows["lane"] = self.everyone, np.roll(self.everyone, 1), -1
                rows["left"] = np.maximum(ready, self.free) + 300
                rows["arrived"] = rows["left"] + self.latency_ns
                self._permits.append(rows)
                # Later ones are sent ahead of need.
                ready = ready if step else np.maximum(ready, np.roll(rows["arrived"], -1))
            rows = self._send(self.everyone, np.roll(self.everyone, -1), ready)
            ready = np.maximum(np.roll(rows["arrived"], 1), rows["arrived"] - self.latency_ns)
        return ready

    def _mesh(self, done):
        ready = done + self._computing()
        self._turn += 1
        shifts = range(1, self.scenario.hosts)
        rounds = [self._send(self.everyone, np.roll(self.everyone, -at), ready, posted=at == 1) for at in shifts]
        self._queue_at_receivers(rounds)
        done = self.free.copy()
        for rows in rounds:
            done[rows["target"]] = np.maximum(done[rows["target"]], rows["arrived"])
        return done

    def _tree(self, done):
        """Up a binary tree, and down again."""
        ready, count = done + self._computing(), self.scenario.hosts
        self._turn += 1
        levels = [np.arange(2**depth - 1, min(2 ** (depth + 1) - 1, count)) for depth in range(1, count.bit_length())]
        for level in reversed(levels):
            rows = self._send(level, (level - 1) // 2, ready[level])
            self._queue_at_receivers([rows])
            np.maximum.at(ready, rows["target"], rows["arrived"])
        for level in levels:
            for side, children in enumerate((level[::2], level[1::2])):
                parents = (children - 1) // 2
                ready[children] = self._send(parents, children, ready[parents], posted=not side)["arrived"]
        return np.maximum(ready, self.free)

    def _pipeline(self, done):
        """Each stage works on a few microbatches in turn, and the next iteration starts when the last is through."""
        count = self.scenario.hosts
        work = np.array([self._computing() for _ in range(MICROBATCHES)])
        before_hang = work[: self.random.integers(1, MICROBATCHES - 1)]
        before_hang[np.isinf(before_hang)] = self.scenario.compute_ns
        busy, given = np.full(count, done.max()), np.zeros((MICROBATCHES, count))
        for wave in range(count + MICROBATCHES - 1):
            self._turn += 1
            stages = np.arange(max(0, wave - MICROBATCHES + 1), min(count, wave + 1))
            busy[stages] = np.maximum(busy[stages], given[wave - stages, stages]) + work[wave - stages, stages]
            if len(stages := stages[stages < count - 1]):
                rows = self._send(stages, stages + 1, busy[stages])
                given[wave - stages, stages + 1], busy[stages] = rows["arrived"], rows["left"]
        return busy

    def taps(self) -> list[int]:
        scenario = self.scenario
        others = self.random.permutation(self.everyone[~self.is_culprit])
        count = max(3, round(scenario.tapped * scenario.hosts))
        return sorted([self.culprit, *others[: count - 1]] if scenario.culprit_tapped else others[:count])

    def write(self, folder: Path, suffix: str = ".pcap") -> list[Path]:
        messages, scenario, paths = self.messages, self.scenario, []
        flows = (messages["source"] * scenario.hosts + messages["target"]) * scenario.lanes + messages["lane"]
        order = np.argsort(flows, kind="stable")
        numbers = np.empty(len(order), int)
        numbers[order] = np.arange(len(order)) - np.searchsorted(flows[order], flows[order])
        psns = flows * 7_919_993 + numbers * scenario.packets
        sources, targets = (np.ascontiguousarray(messages[end]) for end in ("source", "target"))
        for host in [0] if scenario.mirror else self.taps():
            sent = np.full(len(messages), True) if scenario.mirror else sources == host
            received = ~sent if scenario.mirror else targets == host
            parts = [
                *self._packets(messages[sent], psns[sent], True),
                *self._packets(messages[received], psns[received], False),
            ]
            parts += self._permit_packets(host)
            paths.append(folder / f"{'mirror' if scenario.mirror else f'node{host + 1:03}'}{suffix}")
            raw = self._capture(np.concatenate(parts))
            paths[-1].write_bytes(gzip.compress(raw, mtime=0) if suffix.endswith(".gz") else raw)
        return paths

    def _packets(self, messages, psns, at_sender: bool):
        """The data, the answers, and for a lost packet the first try and its NAK."""
        count, lost = self.scenario.packets, messages["lost"]
        spacing = self.packet_ns[messages["source"]] if at_sender else self._arrival_spacing(messages)
        first = messages["left"] if at_sender else messages["arrived"] - (count - 1) * spacing
        data = np.zeros((len(messages), count), PACKET)
        answers = np.zeros(len(messages), PACKET)
        for rows, ends in ((data.T, ("source", "target")), (answers, ("target", "source"))):
            rows["source"], rows["target"], rows["lane"] = messages[ends[0]], messages[ends[1]], messages["lane"]
        data["time"] = first[:, None] + spacing[:, None] * np.arange(count)
        data["psn"] = psns[:, None] + np.arange(count)
        data["opcode"] = [SEND_FIRST, *[SEND_MIDDLE] * (count - 2), SEND_LAST] if count > 1 else SEND_ONLY
        answers["time"] = messages["arrived"] + 400 + self.latency_ns * at_sender
        answers["opcode"], answers["psn"], answers["syndrome"] = ACK, psns + count - 1, 0x1F
        tries, naks = data[lost], answers[lost]
        early = self._first_try_ns(messages[lost])
        tries["time"] -= early[:, None]
        naks["time"], naks["psn"], naks["syndrome"] = naks["time"] - early, psns[lost], 0x60
        return data.ravel(), answers, tries[:, 0 if at_sender else 1 :].ravel(), naks

    def _permit_packets(self, host: int):
        rows = np.concatenate(self._permits)
        psns = np.arange(len(rows)) // self.scenario.hosts
        for end, time in (("source", "left"), ("target", "arrived")):
            own = np.isfinite(rows["left"]) & (end == "source" if self.scenario.mirror else rows[end] == host)
            data = np.zeros(own.sum(), PACKET)
            data["time"], data["psn"], data["opcode"], data["lane"] = rows[time][own], psns[own], SEND_ONLY, -1
            answers = data.copy()
            data["source"] = answers["target"] = rows["source"][own]
            data["target"] = answers["source"] = rows["target"][own]
            answers["time"] = rows["arrived"][own] + 400 + self.latency_ns * (end == "source")
            answers["opcode"], answers["syndrome"] = ACK, 0x1F
            yield from (data, answers)

    def _capture(self, packets) -> bytes:
        scenario, random = self.scenario, self.random
        packets = packets[np.argsort(packets["time"], kind="stable")]
        kept = random.random(len(packets)) >= scenario.holes / 2
        for start in random.integers(len(packets), size=2):
            kept[start : start + int(len(packets) * scenario.holes / 4)] = False
        if scenario.trimmed:
            each = len(packets) / scenario.iterations
            kept[: int(random.uniform(0, each))] = False
            kept[len(packets) - int(random.uniform(0, each)) * (scenario.fault != "hang") :] = False
        packets = packets[kept]
        is_ack = packets["opcode"] == ACK
        records = np.zeros(len(packets) + 1, RECORD)
        times = np.append(packets["time"], packets["time"][-1] + 1e9) * (1 + random.uniform(-2e-5, 2e-5))
        times = times.astype(np.int64) + EPOCH_NS + random.integers(10**8)
        records["seconds"], records["nanoseconds"] = np.divmod(times, 10**9)
        records["kept"], records["wire"][-1], records["type"][-1] = KEPT_BYTES, KEPT_BYTES, 0x88B5
        rows = records[:-1]
        rows["wire"], rows["type"] = KEPT_BYTES + np.where(is_ack, 4, np.where(packets["lane"] < 0, 64, MTU)), 0x0800
        rows["source"], rows["target"] = self.addresses[packets["source"]], self.addresses[packets["target"]]
        rows["macs"][:, ::3], rows["macs"][:, 2], rows["macs"][:, 5] = 0x0200, packets["target"], packets["source"]
        rows["ip"] = 0x456A, 0, 0, 0x4000, 0x4011, 0
        rows["ip"][:, 1] = rows["wire"] - 14
        total = rows["ip"].sum(axis=1) + sum((rows[end] >> 16) + (rows[end] & 0xFFFF) for end in ("source", "target"))
        rows["ip"][:, 5] = 0xFFFF - total % 0xFFFF
        # Each direction's data has QPs of its own, as in NCCL.
        rows["qpn"] = 100 + (packets["source"] * (scenario.lanes + 1) + packets["lane"]) * 2 + is_ack
        rows["udp"][:, 0] = 49152 + (rows["qpn"].astype(int) * 2_654_435_761 + packets["target"] * 40_503) % 16381
        rows["udp"][:, 1], rows["udp"][:, 2] = 4791, rows["wire"] - 34
        rows["opcode"], rows["pkey"], rows["aeth"] = packets["opcode"], 0xFFFF, packets["syndrome"] << 24
        rows["psn"] = packets["psn"] & 0xFFFFFF | np.isin(packets["opcode"], (SEND_LAST, SEND_ONLY)) << 31
        header = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, KEPT_BYTES, 1)
        return header + (records if scenario.runs_on else rows).tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--suffix", default=".pcap", choices=(".pcap", ".pcap.gz"))
    for one in fields(Scenario):
        how = {"action": argparse.BooleanOptionalAction} if one.type is bool else {"type": one.type}
        parser.add_argument(f"--{one.name.replace('_', '-')}", default=one.default, **how)
    args = parser.parse_args()
    model = Model(Scenario(**{one.name: getattr(args, one.name) for one in fields(Scenario)}))
    args.folder.mkdir(parents=True, exist_ok=True)
    model.write(args.folder, args.suffix)
    print(model.address(model.culprit))


if __name__ == "__main__":
    main()
