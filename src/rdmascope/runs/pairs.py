"""Traffic by pair of hosts, which is what two runs have in common: their QPNs differ."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

Way = tuple[str, str]  # a source and a destination


class Traffic(NamedTuple):
    """The data that one host sent to another. NAKs and CNPs are those that came back."""

    packets: int
    messages: int
    payload_bytes: int
    goodput_bps: int | None
    rate_bps: int | None  # while it was sending
    message_bytes: int | None
    ack_latency_ns: int | None
    retransmitted_packets: int
    naks: int
    rnr_naks: int
    cnps: int
    time_lost_ns: int


def _weighted_median(pairs: list[tuple[int, int]]) -> int | None:
    left = sum(weight for _, weight in pairs) / 2
    for value, weight in sorted(pairs):
        if (left := left - weight) <= 0:
            return value
    return None


def traffic_of(connections: Iterable[Mapping[str, Any]]) -> dict[Way, Traffic]:
    """From the `connections` of a report, which may come from any release."""
    sums: defaultdict[Way, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    medians: defaultdict[tuple[Way, str], list[tuple[int, int]]] = defaultdict(list)
    spans: dict[Way, tuple[int, int]] = {}
    for row in connections:
        start_ns, end_ns = row["start_ns"], row["start_ns"] + row["duration_ns"]
        for one in row["directions"]:
            way = str(one["source"]), str(one["destination"])
            for name in ("naks", "rnr_naks", "cnps"):
                sums[way[::-1]][name] += one[name]
            if not one["messages"] and not one["payload_bytes"]:
                continue
            for name in ("packets", "messages", "retransmitted_packets", "time_lost_ns"):
                sums[way][name] += one[name]
            sums[way]["payload_bytes"] += one.get("estimated_bytes") or one["payload_bytes"]
            first_ns, last_ns = spans.get(way, (start_ns, end_ns))
            spans[way] = min(first_ns, start_ns), max(last_ns, end_ns)
            if one.get("rate_bps"):
                medians[way, "rate_bps"].append((one["rate_bps"], one["payload_bytes"]))
            for name in ("message_bytes", "ack_latency_ns"):
                if one[name]:
                    medians[way, name].append((one[name]["median"], one[name]["samples"]))
    found = {}
    for way, (first_ns, last_ns) in spans.items():
        figures: dict[str, Any] = {name: sums[way][name] for name in Traffic._fields}
        figures |= {
            name: _weighted_median(medians[way, name]) for name in ("rate_bps", "message_bytes", "ack_latency_ns")
        }
        figures["goodput_bps"] = figures["payload_bytes"] * 8 * 10**9 // span if (span := last_ns - first_ns) else None
        found[way] = Traffic(**figures)
    return found


def merged(captures: Iterable[Mapping[Way, Traffic]]) -> dict[Way, Traffic]:
    """A packet that two captures hold counts once: each figure is the highest that any gives.

    For the ACK latency, that is the one from nearest the sender.
    """
    found: dict[Way, Traffic] = {}
    for traffic in captures:
        for way, one in traffic.items():
            other = found.get(way)
            highest = (
                b if a is None or (b is not None and b > a) else a for a, b in zip(one, other or one, strict=True)
            )
            found[way] = Traffic._make(highest) if other else one
    return dict(sorted(found.items()))
