"""The facts of a run: all its captures, put together. The job rules read this and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import Any, NamedTuple, TypeVar

from rdmascope.facts.finding import Finding
from rdmascope.facts.settings import Settings
from rdmascope.runs import pairs
from rdmascope.runs.job.conduct import Conduct
from rdmascope.runs.job.shape import Shape, address_order, shapes_of
from rdmascope.runs.job.tap import Path, Proof, Tap
from rdmascope.runs.pairs import Way

SAME_PERIOD = 0.1
IN_STEP = 0.4  # a late host's iterations may be long and short by turns
HOSTS_NAMED = 4

_Key = TypeVar("_Key")


@dataclass(kw_only=True, slots=True)
class RunFinding:
    """A finding, with the capture that its frames and its `connection` are in."""

    finding: Finding
    file: str
    hosts: Sequence[str] = ()  # of its connection
    headline: str = ""  # its part of the verdict
    capture_next: Sequence[str] = ()
    late_sends: Sequence[int] = ()  # when, by the clock of `file`
    explains: dict[str, set[str]] = field(default_factory=dict)  # by code, the hosts whose findings follow from it

    def to_dict(self) -> dict[str, Any]:
        return self.finding.to_dict() | {"file": self.file, "hosts": list(self.hosts), "explains": list(self.explains)}


class View(NamedTuple):
    """A host, in the capture that shows it best."""

    host: str
    tap: Tap
    conduct: Conduct
    is_sure: bool  # else the capture may be its only peer's, and lack its other traffic


class Job(NamedTuple):
    shape: Shape
    views: list[View]
    period_ns: int | None
    iterations: int | None

    @property
    def in_step(self) -> list[View]:
        return [view for view in self.views if alike(view.conduct.period_ns, self.period_ns, IN_STEP)]

    @property
    def unseen(self) -> list[str]:
        seen = {view.host for view in self.views}
        return [host for host in self.shape.hosts if host not in seen]

    def to_dict(self) -> dict[str, Any]:
        return {
            "hosts": self.shape.hosts,
            "pattern": self.shape.pattern.value,
            "rings": self.shape.rings,
            "iterations": self.iterations,
            "iteration_ns": self.period_ns,
            "not_captured": self.unseen,
        }


def alike(period_ns: int | None, other_ns: int | None, within: float = SAME_PERIOD) -> bool:
    return bool(period_ns and other_ns and abs(period_ns - other_ns) <= within * other_ns)


class Run:
    def __init__(self, taps: Sequence[Tap], settings: Settings) -> None:
        self.taps, self.settings = sorted(taps, key=lambda tap: tap.file), settings
        self.traffic = pairs.merged(tap.traffic for tap in self.taps)
        self.names = {host: name for tap in self.taps for host, name in tap.names.items()}
        self.views = self._views()
        self.jobs = [self._job(shape) for shape in shapes_of(self.traffic, self.views)]

    def host(self, address: str) -> str:
        """As a sentence has it."""
        return self.names.get(address, address)

    def listed(self, hosts: Iterable[str]) -> str:
        names = [self.host(host) for host in sorted(hosts, key=address_order)]
        if len(names) > HOSTS_NAMED:
            names[HOSTS_NAMED - 1 :] = [f"{len(names) - HOSTS_NAMED + 1:,} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def others(self, host: str) -> list[str]:
        """The rest of its job."""
        return [other for job in self.jobs if host in job.shape.hosts for other in job.shape.hosts if other != host]

    @cached_property
    def losses(self) -> dict[Path, Proof]:
        return _highest(item for tap in self.taps for item in tap.losses.items())

    @cached_property
    def slowed(self) -> dict[Way, Proof]:
        return _highest(item for tap in self.taps for item in tap.slowed.items())

    @cached_property
    def packets(self) -> Counter[Path]:
        most: Counter[Path] = Counter()
        for tap in self.taps:
            for path, count in tap.packets.items():
                most[path] = max(most[path], count)
        return most

    @cached_property
    def paused(self) -> dict[str, Proof]:
        """The hosts at whose port pause frames passed."""
        return {
            h: view.tap.pauses for h, view in self.views.items() if view.tap.pauses.times and not view.tap.is_mirror
        }

    def cohorts(self) -> Iterator[list[Job]]:
        """Repeating jobs. Those that run out of sight and keep the same pace may be parts of one, and come together."""
        partial: list[list[Job]] = []
        for job in self.jobs:
            if job.period_ns and not job.unseen:
                yield [job]
            elif job.period_ns:
                if cohort := next((some for some in partial if alike(job.period_ns, some[0].period_ns)), None):
                    cohort.append(job)
                else:
                    partial.append([job])
        yield from partial

    def _views(self) -> dict[str, View]:
        bytes_of: defaultdict[str, int] = defaultdict(int)
        ways_of = defaultdict(list)
        for way, one in self.traffic.items():
            for host in way:
                bytes_of[host] += one.payload_bytes
                ways_of[host].append(way)
        points = self._capture_points()
        best: dict[str, View] = {}
        for tap in sorted(self.taps, key=lambda tap: (tap.file in points, tap.capture["rdma_packets"])):
            for host, conduct in tap.conduct.items():
                # A mirror may lack some of a host's peers.
                missing = sum(self.traffic[way].payload_bytes for way in ways_of[host] if way not in tap.traffic)
                if points.get(tap.file, host) == host and ways_of[host] and missing <= bytes_of[host] / 100:
                    best[host] = View(host, tap, conduct, tap.is_mirror or tap.file in points)
        return best

    def _capture_points(self) -> dict[str, str]:
        """By file, the host at which it was taken. Of two that are in every packet, it is the one that ACKs at once."""
        points = {tap.file: min(tap.conduct) for tap in self.taps if len(tap.conduct) == 1 and not tap.is_mirror}
        taken = set(points.values())
        nearby = [
            traffic.ack_latency_ns
            for tap in self.taps
            for (_, target), traffic in tap.traffic.items()
            if target == points.get(tap.file) and traffic.ack_latency_ns is not None
        ]
        near_ns = median_low(nearby) if nearby else None
        for tap in self.taps:
            if len(tap.conduct) == 2 and not tap.is_mirror:
                answers = {way[1]: ns for way, one in tap.traffic.items() if (ns := one.ack_latency_ns) is not None}
                if len(answers) == 1 and near_ns is not None:
                    # With data one way only, the other host is taken to answer as hosts do at their own port.
                    answers = dict.fromkeys(tap.conduct, 2 * near_ns) | answers
                if len(free := tap.conduct.keys() - taken) == 1:
                    points[tap.file] = min(free)
                elif len(answers) == 2 and max(answers.values()) >= 1.5 * min(answers.values()) > 0:
                    points[tap.file] = min(answers, key=answers.__getitem__)
        return points

    def _job(self, shape: Shape) -> Job:
        job = Job(shape, [self.views[host] for host in shape.hosts if host in self.views], None, None)
        if periods := [view.conduct.period_ns for view in job.views if view.conduct.period_ns]:
            paced = job._replace(period_ns=median_low(periods))
            if 2 * len(paced.in_step) > len(job.views):
                return paced._replace(iterations=median_low(view.conduct.iterations or 0 for view in paced.in_step))
        return job


def _highest(items: Iterable[tuple[_Key, Proof]]) -> dict[_Key, Proof]:
    """What two captures both saw counts once."""
    found: dict[_Key, Proof] = {}
    for key, proof in items:
        if proof.times > found.get(key, Proof()).times:
            found[key] = proof
    return found
