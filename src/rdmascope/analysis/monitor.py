"""An analysis that never ends: rates since the last look, findings as they appear, and no memory of the idle."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rdmascope.analysis.figures import COUNTED, Figures, flow_figures
from rdmascope.analysis.one_pass import Analysis
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import ConnectionRow, connection_row
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.iwarp.streams import Streams
from rdmascope.decode.upper.services import Services
from rdmascope.facts.facts import Facts
from rdmascope.facts.finding import Finding, Severity
from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding

EVENTS_KEPT = 200
ACTIVITIES_KEPT = 500
MOST_HELD = 40_000  # flows and exchanges; past that, the half that has been idle longest is forgotten early

_Subject = tuple[str, int | None]  # a finding's code, and its connection's first frame: ids change with each eviction


class Activity(NamedTuple):
    row: ConnectionRow
    ends: tuple[str, str]  # safe to print
    recent: Counter[str]  # how much each of COUNTED grew since the last look


class Event(NamedTuple):
    """A finding, and when it last grew."""

    time_ns: int
    finding: Finding
    where: str


@dataclass(frozen=True)
class Look:
    time_ns: int
    elapsed_ns: int  # since the last look
    packets: int
    dropped: int | None
    totals: Counter[str]  # of COUNTED, evicted connections included
    recent: Counter[str]  # how much those grew since the last look
    connections: int
    evicted: int
    activities: list[Activity]  # the fastest few, in order
    events: list[Event]  # the newest first
    figures: Figures  # since the start


class Monitor:
    def __init__(self, settings: Settings, decoding: Decoding, idle_ns: int) -> None:
        self.packets = 0
        self.latest_ns = 0  # the time of the newest packet
        self._settings, self._decoding, self._idle_ns = replace(settings, endless=True), decoding, idle_ns
        self._looked_ns = 0
        self._evicted = 0
        self._totals: Counter[str] = Counter()
        self._recent: Counter[str] = Counter()
        self._since_start = Figures()
        self._dropped: int | None = None
        self._events: dict[_Subject, Event] = {}
        self._dropped_before = 0  # this analysis began
        self._renew()

    @property
    def load(self) -> int:
        """How many flows and exchanges it holds."""
        return self._analysis.load

    def feed(self, batch: Batch) -> None:
        if not self.packets:
            self._looked_ns = int(batch.frames["time_ns"][0])
        self.packets += len(batch)
        self.latest_ns = int(batch.frames["time_ns"][-1])
        batch.frames["number"] -= self._packets_before
        # One batch at a time, so that none is held back for a verdict on its upper protocol.
        framed = self._streams.frame(Decoded(batch, self._decoding.roce_port))
        for decoded in (*self._services.add(framed), *self._services.release()):
            self._analysis.feed(decoded)
        if self.load > MOST_HELD:
            self._take_stock(self.latest_ns, self._median_quiet_ns() + 1)

    def look(self, now_ns: int, dropped: int | None = None, *, last: bool = False) -> Look:
        """`now_ns` is on the packets' clock. After the `last` look nothing may be fed."""
        self._dropped = dropped
        facts, recent = self._take_stock(now_ns, None if last else now_ns - self._idle_ns)
        rates, self._recent = self._recent, Counter()
        elapsed_ns, self._looked_ns = now_ns - self._looked_ns, now_ns
        return Look(
            now_ns,
            elapsed_ns,
            self.packets,
            dropped,
            self._totals.copy(),
            rates,
            len(facts.connections),
            self._evicted,
            _activities(facts, recent),
            list(reversed(self._events.values())),
            deepcopy(self._since_start),
        )

    def _median_quiet_ns(self) -> int:
        held = self._analysis.snapshot().connections
        times = np.concatenate([held.flows["quiet_ns"], held.exchanges["last_ns"]])
        return int(np.partition(times, len(times) // 2)[len(times) // 2])

    def _take_stock(self, now_ns: int, idle_before_ns: int | None) -> tuple[Facts, Ints]:
        """Notes all that is new, and then forgets the idle. Without `idle_before_ns`, the capture has ended."""
        analysis, own_drops = self._analysis, self._dropped and self._dropped - self._dropped_before
        if idle_before_ns is None:
            report = analysis.finish(own_drops)
        else:  # a peer that fell silent can be judged only now, and must be before it is forgotten
            analysis.finish_idle(idle_before_ns, now_ns)
            report = Report(analysis.snapshot(own_drops))
        facts = report.facts
        recent = self._count_growth(facts)
        self._note_findings(report, now_ns)
        self._count_episodes(report)
        if self.packets and idle_before_ns is not None:
            connections = facts.connections
            self._evicted += int(np.count_nonzero(connections.summed(connections.flows["quiet_ns"] < idle_before_ns)))
            analysis.forget_idle(idle_before_ns)
            if any(topic.needs_renewal() for topic in facts.topics):
                self._renew()
                self._dropped_before = self._dropped or 0
        return facts, recent

    def _renew(self) -> None:
        """Some trackers evict nothing and stop at their caps. A new analysis, as of a new capture, counts again."""
        self._analysis, self._services = Analysis(self._settings), Services(self._decoding.decode_as)
        self._streams = Streams()
        self._packets_before = self.packets
        self._serials: Ints = np.zeros(0, np.int64)
        self._figures: Ints = np.zeros((0, len(COUNTED)), np.int64)
        self._counts: dict[_Subject, tuple[int, Severity]] = {}
        self._episodes: Counter[tuple[_Subject, Severity, str | None]] = Counter()

    def _count_growth(self, facts: Facts) -> Ints:
        """Returns a row of COUNTED for each flow. By flows, as two connections become one when their flows pair."""
        flows, figures = facts.connections.flows, flow_figures(facts)
        recent: Ints = figures.copy()
        _, now, before = np.intersect1d(flows["serial"], self._serials, assume_unique=True, return_indices=True)
        recent[now] = np.maximum(0, recent[now] - self._figures[before])
        self._serials, self._figures = flows["serial"].copy(), figures
        grown = _counter(recent.sum(axis=0))
        self._totals += grown
        self._recent += grown
        self._since_start.add_traffic(facts, recent)
        return recent

    def _count_episodes(self, report: Report) -> None:
        before, self._episodes = self._episodes, Counter()
        for finding in report.findings:
            self._episodes[_subject(report.facts, finding), finding.severity, finding.culprit] += finding.count
        for ((code, _), severity, culprit), episodes in (self._episodes - before).items():
            self._since_start.add_finding(code, severity, culprit, episodes)

    def _note_findings(self, report: Report, now_ns: int) -> None:
        facts, first_frames = report.facts, report.facts.connections.rows["first_frame"]
        before, self._counts = self._counts, {}
        for finding in reversed(report.findings):  # so that the most severe counts as the newest
            key = _subject(facts, finding)
            self._counts[key] = finding.count, finding.severity
            if self._counts[key] != before.get(key):
                self._events.pop(key, None)
                ends = facts.connections.by_id(finding.connection).ends if finding.connection else ()
                self._events[key] = Event(now_ns, finding, " and ".join(map(facts.end, ends)))
        followed = set(first_frames.tolist())
        for key in before.keys() - self._counts.keys():
            if key[1] in followed:  # later packets gave it another explanation
                self._events.pop(key, None)
        for key in list(self._events)[:-EVENTS_KEPT]:
            del self._events[key]


def _subject(facts: Facts, finding: Finding) -> _Subject:
    first_frames = facts.connections.rows["first_frame"]
    return finding.code, int(first_frames[finding.connection - 1]) if finding.connection else None


def _counter(figures: Ints) -> Counter[str]:
    return +Counter(dict(zip(COUNTED, figures.tolist(), strict=True)))


def _activities(facts: Facts, recent: Ints) -> list[Activity]:
    grown = np.array([facts.connections.summed(column) for column in recent.T]).T
    activities = []
    for index in np.lexsort((-grown[:, 0], -grown[:, 1]))[:ACTIVITIES_KEPT].tolist():
        row = connection_row(facts, facts.connections.by_id(index + 1))
        activities.append(Activity(row, (facts.end(row.ends[0]), facts.end(row.ends[1])), _counter(grown[index])))
    return activities
