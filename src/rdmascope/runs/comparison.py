"""What differs between a good run and a bad one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from statistics import median_low
from typing import Any, NamedTuple

from rdmascope import units
from rdmascope.analysis.judging import RULES
from rdmascope.analysis.report import SCHEMA
from rdmascope.facts.finding import Severity
from rdmascope.runs.pairs import Traffic, Way
from rdmascope.runs.sides import Side
from rdmascope.topics.job import TOPIC as JOB
from rdmascope.topics.sampling import TOPIC as SAMPLING

LEAST_PACKETS = 32
LEAST_EVENTS = 5
TIMES_AS_OFTEN = 4
LEAST_LATENCY_NS = 5000
ITERATION_FACTOR = 1.05
# By how much a figure must differ. Below that, two healthy runs differ too.
FACTORS = {"rate_bps": 1.25, "goodput_bps": 1.25, "ack_latency_ns": 2, "message_bytes": 2}
EVENTS = ("retransmitted_packets", "rnr_naks", "cnps")
TITLES = {
    "delay_ns": "delay before sending",
    "iteration_ns": "iteration",
    "rate_bps": "rate while sending",
    "goodput_bps": "goodput",
    "ack_latency_ns": "ACK latency",
    "message_bytes": "message size",
    "retransmitted_packets": "retransmitted packets",
    "rnr_naks": "RNR NAKs",
    "cnps": "CNPs",
}

_Finding = Mapping[str, Any]


class Change(NamedTuple):
    """Without a source and a destination, it is one of a whole job or run."""

    source: str | None
    destination: str | None
    figure: str
    before: int
    after: int

    @property
    def is_worse(self) -> bool:
        return (self.after < self.before) == self.figure.endswith(("_bps", "_bytes"))

    @property
    def size(self) -> float:
        return abs(math.log((abs(self.after) + 1) / (abs(self.before) + 1)))

    def shown(self, value: int) -> str:
        show = {"ns": units.duration, "bps": units.speed, "bytes": units.size}.get(self.figure.rpartition("_")[2])
        return show(value) if show and value else f"{value:,}"

    def words(self, host: Callable[[str], str]) -> str:
        where = f" from {host(self.source)} to {host(self.destination)}" if self.source and self.destination else ""
        return f"{TITLES[self.figure]}{where} went from {self.shown(self.before)} to {self.shown(self.after)}"


def title_of(code: str) -> str:
    """A saved report may have a code that this release lacks."""
    return RULES[code].title if code in RULES else code


def _lacking(these: Sequence[_Finding], others: Sequence[_Finding]) -> list[dict[str, Any]]:
    """Those of `these` that `others` do not have, as severe, on the same hosts."""
    worst: dict[tuple[str, object], int] = {}
    for one in others:
        rank = Severity(one["severity"]).rank
        # Old reports name no culprit, so theirs stand for any, and any for theirs.
        places = [tuple(one["hosts"])] if one["hosts"] else [one.get("culprit", ...), "any"]
        for key in ((one["code"], place) for place in places):
            worst[key] = min(rank, worst.get(key, rank))
    folded = {(code, one.get("culprit")) for one in others for code in one.get("explains", ())}

    def is_there(one: _Finding) -> bool:
        places = [tuple(one["hosts"])] if one["hosts"] else [one.get("culprit", "any"), ...]
        if any((one["code"], host) in folded for host in (*one["hosts"], None)):
            return True
        return any(worst.get((one["code"], place), math.inf) <= Severity(one["severity"]).rank for place in places)

    found = {
        (one["code"], one.get("culprit"), *one["hosts"], one["summary"]): one for one in these if not is_there(one)
    }
    return sorted(map(dict, found.values()), key=lambda one: Severity(one["severity"]).rank)


def _differs(before: int | None, after: int | None, factor: float) -> bool:
    return bool(before and after and max(before, after) >= factor * min(before, after) > 0)


def _changes(way: tuple[str | None, str | None], good: Traffic, bad: Traffic, left_out: set[str]) -> Iterator[Change]:
    if min(good.packets, bad.packets) >= LEAST_PACKETS:
        for figure, factor in FACTORS.items():
            before, after = getattr(good, figure), getattr(bad, figure)
            if figure in left_out or not _differs(before, after, factor):
                continue
            if figure != "ack_latency_ns" or abs(after - before) >= LEAST_LATENCY_NS:
                yield Change(*way, figure, before, after)
    for figure in (figure for figure in EVENTS if figure not in left_out):
        before, after = getattr(good, figure), getattr(bad, figure)
        # For the same number of packets, as one capture may be longer.
        scale = max(1, bad.packets) / max(1, good.packets)
        rose = after >= max(LEAST_EVENTS, TIMES_AS_OFTEN * (before + 1) * scale)
        if rose or before >= max(LEAST_EVENTS, TIMES_AS_OFTEN * (after + 1) / scale):
            yield Change(*way, figure, before, after)


def _typical(traffic: Mapping[Way, Traffic]) -> Traffic:
    """Counts are summed, and of each other figure the median is taken."""
    figures: dict[str, Any] = {}
    for name in Traffic._fields:
        known = [value for one in traffic.values() if (value := getattr(one, name)) is not None]
        figures[name] = (median_low(known) if known else None) if name in FACTORS else sum(known)
    return Traffic(**figures)


class Comparison:
    def __init__(self, good: Side, bad: Side) -> None:
        self.good, self.bad = good, bad
        self.findings, self.gone = _lacking(bad.findings, good.findings), _lacking(good.findings, bad.findings)
        if bad.jobs is None:  # it was never looked for
            self.gone = [one for one in self.gone if one["code"] not in JOB.codes]
        if bad.is_sampled:  # and samples show few faults
            self.gone = [one for one in self.gone if one["code"] in SAMPLING.codes]
        self.common = sorted(good.traffic.keys() & bad.traffic.keys())

    def host(self, address: str) -> str:
        """As a sentence has it."""
        name = self.bad.names.get(address) or self.good.names.get(address)
        return f"{units.printable(name)} ({'LID ' * address.isdigit()}{address})" if name else address

    @cached_property
    def paces(self) -> list[tuple[int, int]]:
        """The iteration before and after, of each job that both runs have."""
        good, bad = ([job for job in side.jobs or () if job["iteration_ns"]] for side in (self.good, self.bad))
        before = {host: job["iteration_ns"] for job in good for host in job["hosts"]}
        if len(good) == len(bad) == 1:  # perhaps on other hosts
            return [(good[0]["iteration_ns"], bad[0]["iteration_ns"])]
        known = (([before[host] for host in job["hosts"] if host in before], job["iteration_ns"]) for job in bad)
        return [(median_low(earlier), after) for earlier, after in known if earlier]

    @cached_property
    def changes(self) -> list[Change]:
        """The most telling first: a culprit's, then that of a whole job, then what got worse, by how much."""
        good, bad = self.good, self.bad
        found = [Change(None, None, "iteration_ns", *pace) for pace in self.paces if _differs(*pace, ITERATION_FACTOR)]
        # The goodput of a repeating job says what its iteration does, blurred by where the capture begins and ends.
        left_out = {"goodput_bps"} if self.paces else set()
        if good.is_sampled or bad.is_sampled:
            left_out |= {*EVENTS, *FACTORS} - {"goodput_bps"}
        for way in self.common:
            hosts = [side.hosts.get(way[0], {}) for side in (good, bad)]
            # ACK latency depends on the capture point.
            moved = all(hosts) and bool(hosts[0].get("file")) != bool(hosts[1].get("file"))
            found += _changes(
                way, good.traffic[way], bad.traffic[way], left_out | ({"ack_latency_ns"} if moved else set())
            )
        busiest = {way[0]: way for way in sorted(self.common, key=lambda way: bad.traffic[way].payload_bytes)}
        for host, way in busiest.items():
            before, after = (side.hosts.get(host, {}).get("delay_ns") for side in (good, bad))
            if before is not None and after is not None and max(before, after) > 1.5 * min(before, after):
                found.append(Change(*way, "delay_ns", before, after))
        if not self.common and good.traffic and bad.traffic:
            found += _changes((None, None), _typical(good.traffic), _typical(bad.traffic), left_out)
        culprits = {one.get("culprit") for one in _faults(self.findings) or _faults(self.gone)} - {None}

        def place(one: Change) -> tuple[float, ...]:
            of_others = one.source not in culprits, one.destination not in culprits
            return *of_others, bool(one.source), not one.is_worse, -one.size

        return sorted(found, key=place)

    @cached_property
    def caveats(self) -> list[str]:
        good, bad, found = self.good, self.bad, []
        for side, other in ((good, bad), (bad, good)):
            if side.jobs is None and any(one["code"] in JOB.codes for one in other.findings):
                found.append(f"{side.name} is a report of `analyze`, which does not look for the findings of `job`.")
            if side.is_sampled:
                found.append(f"{side.name} holds sFlow samples, which show no retransmissions, timeouts or latency.")
            if not side.is_complete:
                found.append(f"Some of {side.name} could not be read.")
            if not side.traffic:
                found.append(f"{side.name} holds no RDMA data.")
            elif self.common and (alone := len(side.traffic) - len(self.common)):
                found.append(f"Not compared: {units.counted(alone, 'pair')} of hosts that only {side.name} has.")
        if not self.common and good.traffic and bad.traffic:
            found.append("The runs have no pair of hosts in common, so each run's typical pair is compared.")
        return found

    @property
    def severity(self) -> Severity | None:
        if faults := _faults(self.findings):
            return Severity(faults[0]["severity"])
        return Severity.WARNING if any(change.is_worse for change in self.changes) and not _faults(self.gone) else None

    @property
    def verdict(self) -> str:
        """One line."""
        new, gone = _faults(self.findings), _faults(self.gone)
        pace = [change for change in self.changes if change.figure == "iteration_ns"]
        worse = [change for change in self.changes if change.is_worse]
        if new:
            told = "".join(f"; {change.words(self.host)}" for change in dict.fromkeys([*worse[:1], *pace[:1]]))
            return f"{new[0]['severity'].capitalize()}: new in the second run: {self._named(new)}{told}."
        if gone and not any(change.is_worse for change in pace):
            told = "".join(f"; {change.words(self.host)}" for change in pace[:1])
            return f"Better: the second run no longer has {self._named(gone)}{told}."
        if worse:
            return f"Worse, with no new finding: {worse[0].words(self.host)}."
        if self.changes:
            return f"Better: {self.changes[0].words(self.host)}."
        if not self.good.traffic or not self.bad.traffic:
            return "Cannot compare the traffic: one of the runs holds no RDMA data."
        both = f" Both runs have {self._named(faults)}." if (faults := _faults(self.bad.findings)) else ""
        where = units.counted(len(self.common), "pair") + " of hosts" if self.common else "the typical pair of hosts"
        doubt = "; samples miss most faults" * (self.good.is_sampled or self.bad.is_sampled)
        return f"No difference found in {where}{doubt}.{both}"

    def _named(self, findings: Sequence[_Finding]) -> str:
        causes = [one for one in findings if not one.get("caused_by")] or findings
        phrases = dict.fromkeys(title_of(one["code"]) + self._culprit(one.get("culprit")) for one in causes)
        return ", ".join([*phrases][:2]) + (f" and {len(phrases) - 2:,} more" if len(phrases) > 2 else "")

    def _culprit(self, address: str | None) -> str:
        if not address:
            return ""
        return f" ({address})" if self.host(address) == address else f" at {self.host(address)}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "good": self.good.name,
            "bad": self.bad.name,
            "findings": self.findings,
            "gone": self.gone,
            "changes": [change._asdict() for change in self.changes],
            "caveats": self.caveats,
        }


def _faults(findings: Sequence[_Finding]) -> list[_Finding]:
    return [one for one in findings if one["severity"] != Severity.NOTE]
