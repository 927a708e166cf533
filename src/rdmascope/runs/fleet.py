"""The fleet summary: on which hosts and pairs of hosts the faults of many reports gather."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rdmascope.runs.task import Outcome
from rdmascope.topics.priority import TOPIC as PRIORITY

FAULTS = ("loss", "rnr_naks", "pauses", "priority_faults")
PRIORITY_CODES = {*PRIORITY.codes, "priority-not-paused"}
LOSS_CODES = ("packet-loss", "response-loss", "ack-lost", "uc-loss", "retransmit-timeout")
# What gives a host the chance of each fault. A host is compared with the others for the same amount of it.
EXPOSURE = {"loss": "packets", "rnr_naks": "packets", "pauses": "captures", "priority_faults": "connections"}
TIMES_THE_OTHERS = 4
BY_CHANCE = 0.01
LEAST_HOSTS = 3

_Report = Mapping[str, Any]
_Pair = tuple[str, str]
_Ends = frozenset[tuple[str, int | None]]
_Figures = Counter[str]


def _ends(row: _Report) -> _Ends:
    return frozenset((end["address"], end["qpn"]) for end in row["ends"])


def _pair(ends: _Ends) -> _Pair:
    return min(address for address, _ in ends), max(address for address, _ in ends)


def _faults(report: _Report) -> defaultdict[int | None, _Figures]:
    """By connection."""
    found: defaultdict[int | None, _Figures] = defaultdict(Counter)
    for finding in report["findings"]:
        if finding["code"] in LOSS_CODES:
            found[finding["connection"]]["loss"] += finding["count"]
        elif finding["code"] in PRIORITY_CODES and finding["severity"] != "note":
            found[finding["connection"]]["priority_faults"] += finding["count"]
    return found


def _connections(reports: Sequence[_Report]) -> dict[_Ends, _Figures]:
    """Each connection once, with the highest of each figure that any capture gave it."""
    whole: dict[tuple[_Pair, tuple[str, int | None]], _Ends] = {}
    for ends in (_ends(row) for report in reports for row in report["connections"]):
        if all(qpn is not None for _, qpn in ends):
            whole.update({(_pair(ends), end): ends for end in ends})
    merged: defaultdict[_Ends, _Figures] = defaultdict(Counter)
    for report in reports:
        faults = _faults(report)
        seen: defaultdict[_Ends, _Figures] = defaultdict(Counter)
        for row in report["connections"]:
            ends = _ends(row)
            if len(known := [end for end in ends if end[1] is not None]) == 1:
                ends = whole.get((_pair(ends), known[0]), ends)  # another capture may have paired this flow
            figures = seen[ends]
            figures.update(faults[row["id"]], packets=row["packets"], rnr_naks=row["rnr_naks"])
            figures.update({f"not ready {way['source']}": way["rnr_naks"] for way in row["directions"]})
            figures["connections"] = 1
        for ends, figures in seen.items():
            merged[ends] |= figures
    return merged


def _owners(reports: Mapping[str, _Report]) -> dict[str, str]:
    """The host at which each file was taken: the one in all its connections. If that is unclear, the file's name."""
    choices = {}
    for file, report in reports.items():
        pairs = [set(_pair(_ends(row))) for row in report["connections"]]
        choices[file] = set.intersection(*pairs) if pairs else set()
    taken = {host for hosts in choices.values() if len(hosts) == 1 for host in hosts}
    left = {file: hosts if len(hosts) == 1 else hosts - taken for file, hosts in choices.items()}
    return {file: min(hosts) if len(hosts) == 1 else file for file, hosts in left.items()}


def _outliers(hosts: Mapping[str, _Figures], pairs: Mapping[_Pair, _Figures], totals: _Figures) -> Iterator[_Report]:
    for fault, exposure in EXPOSURE.items():
        peers = Counter(host for pair, figures in pairs.items() if figures[fault] for host in pair)
        for host, own in hosts.items():
            count, others = own[fault], totals[exposure] - own[exposure]
            # With one peer only, a fault that has two ends may be the peer's or the path's.
            either_end = fault in ("loss", "priority_faults") and peers[host] < 2
            if len(hosts) < LEAST_HOSTS or not count or not others or not own[exposure] or either_end:
                continue
            expected = (totals[fault] - count + 1) * own[exposure] / others
            # Chernoff's bound for a Poisson count, as among a thousand hosts one is always unlucky.
            surprise = count * math.log(count / expected) - count + expected
            if count >= TIMES_THE_OTHERS * expected and surprise > math.log(len(hosts) / BY_CHANCE):
                yield {"host": host, "fault": fault, "count": count, "total": totals[fault], "peers": peers[host]}


def _row(figures: _Figures, names: Sequence[str] = FAULTS) -> dict[str, int]:
    return {name: figures[name] for name in ("connections", "packets", *names)}


def _worst_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: [-row.get(fault, 0) for fault in FAULTS])


def summarize(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    reports = {outcome.file: outcome.report for outcome in outcomes if outcome.report}
    hosts: defaultdict[str, _Figures] = defaultdict(Counter)
    pairs: defaultdict[_Pair, _Figures] = defaultdict(Counter)
    totals: _Figures = Counter()
    for ends, figures in _connections(list(reports.values())).items():
        plain = _row(figures)
        totals.update(plain)
        pairs[_pair(ends)].update(plain)
        for host in set(_pair(ends)):
            hosts[host].update(plain | {"rnr_naks": figures[f"not ready {host}"]})
    for file, host in _owners(reports).items():
        pauses = sum(row["pauses"] for row in reports[file]["congestion"]["pauses"])
        local = {**_faults(reports[file])[None], "pauses": pauses}
        totals.update(local, captures=1)
        if host != file or any(local.values()):
            hosts[host].update(local, captures=1)
    by_name, between = dict(sorted(hosts.items())), [fault for fault in FAULTS if fault != "pauses"]
    return {
        "files": len(outcomes),
        "unreadable": [outcome.file for outcome in outcomes if outcome.error],
        "totals": _row(totals),
        "outliers": sorted(_outliers(by_name, pairs, totals), key=lambda row: -row["count"] / row["total"]),
        "hosts": _worst_first([{"host": host, **_row(figures)} for host, figures in by_name.items()]),
        "pairs": _worst_first([{"hosts": list(pair), **_row(pairs[pair], between)} for pair in sorted(pairs)]),
    }
