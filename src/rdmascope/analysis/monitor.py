"""An analysis that never ends: rates since the last look, findings as they appear, and no memory of the idle."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from rdmascope.analysis.one_pass import Analysis
from rdmascope.analysis.report import Report
from rdmascope.analysis.rows import ConnectionRow
from rdmascope.batch import Batch
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.upper.services import Services
from rdmascope.facts.finding import Finding, Severity
from rdmascope.facts.settings import Settings
from rdmascope.reading import Decoding
from rdmascope.transports.bth.flow import FlowState
from rdmascope.transports.bth.pairing.connection import Connection

EVENTS_KEPT = 200
COUNTED = ("packets", "payload_bytes", "retransmitted_packets", "naks", "rnr_naks", "cnps")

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
    evicted: int
    activities: list[Activity]  # the fastest first
    events: list[Event]  # the newest first


class Monitor:
    def __init__(self, settings: Settings, decoding: Decoding, idle_ns: int) -> None:
        self.packets = 0
        self.latest_ns = 0  # the time of the newest packet
        self._settings, self._decoding, self._idle_ns = settings, decoding, idle_ns
        self._looked_ns = 0
        self._evicted = 0
        self._totals: Counter[str] = Counter()
        self._events: dict[_Subject, Event] = {}
        self._dropped_before = 0  # this analysis began
        self._renew()

    def feed(self, batch: Batch) -> None:
        if not self.packets:
            self._looked_ns = int(batch.frames["time_ns"][0])
        self.packets += len(batch)
        self.latest_ns = int(batch.frames["time_ns"][-1])
        batch.frames["number"] -= self._packets_before
        # One batch at a time, so that none is held back for a verdict on its upper protocol.
        for decoded in self._services.labelled([Decoded(batch, self._decoding.roce_port)]):
            self._analysis.feed(decoded)

    def look(self, now_ns: int, dropped: int | None = None, *, last: bool = False) -> Look:
        """`now_ns` is on the packets' clock. After the `last` look nothing may be fed."""
        own_drops = dropped and dropped - self._dropped_before
        report = self._analysis.finish(own_drops) if last else self._analysis.snapshot(own_drops)
        idle = [
            connection
            for connection, row in zip(report.facts.connections, report.connections, strict=True)
            if not last and _last_ns(connection, row) < now_ns - self._idle_ns
        ]
        if idle:  # a peer that fell silent can be judged only now, and must be before it is forgotten
            for connection in idle:
                connection.finish(now_ns)
            report = self._analysis.snapshot(own_drops)
        activities = self._activities(report)
        self._note_findings(report, now_ns)
        elapsed_ns, self._looked_ns = now_ns - self._looked_ns, now_ns
        self._evicted += len(idle)
        if self.packets and not last:
            self._analysis.forget_before(now_ns - self._idle_ns)
            if report.facts.upper.is_full or report.facts.bursts.untracked:
                self._renew()
                self._dropped_before = dropped or 0
        events = list(reversed(self._events.values()))
        return Look(now_ns, elapsed_ns, self.packets, dropped, self._totals.copy(), self._evicted, activities, events)

    def _renew(self) -> None:
        """Some trackers evict nothing and stop at their caps. A new analysis, as of a new capture, counts again."""
        self._analysis, self._services = Analysis(self._settings), Services(self._decoding.decode_as)
        self._packets_before = self.packets
        self._figures: dict[FlowState, Counter[str]] = {}
        self._counts: dict[_Subject, tuple[int, Severity]] = {}

    def _activities(self, report: Report) -> list[Activity]:
        """By flows, as two connections become one when their flows pair."""
        before, self._figures, activities = self._figures, {}, []
        for connection, row in zip(report.facts.connections, report.connections, strict=True):
            recent: Counter[str] = Counter()
            for flow, direction in zip(connection.flows, row.directions, strict=True):
                self._figures[flow] = Counter({name: getattr(direction, name) for name in COUNTED})
                recent += self._figures[flow] - before.get(flow, Counter())
            self._totals += recent
            activities.append(Activity(row, (report.facts.end(row.ends[0]), report.facts.end(row.ends[1])), recent))
        return sorted(activities, key=lambda activity: (-activity.recent["payload_bytes"], -activity.recent["packets"]))

    def _note_findings(self, report: Report, now_ns: int) -> None:
        before, self._counts = self._counts, {}
        for finding in reversed(report.findings):  # so that the most severe counts as the newest
            row = report.connections[finding.connection - 1] if finding.connection else None
            key = finding.code, row.first_frame if row else None
            self._counts[key] = finding.count, finding.severity
            if self._counts[key] != before.get(key):
                self._events.pop(key, None)
                where = " and ".join(map(report.facts.end, row.ends)) if row else ""
                self._events[key] = Event(now_ns, finding, where)
        followed = {row.first_frame for row in report.connections}
        for key in before.keys() - self._counts.keys():
            if key[1] in followed:  # later packets gave it another explanation
                self._events.pop(key, None)
        for key in list(self._events)[:-EVENTS_KEPT]:
            del self._events[key]


def _last_ns(connection: Connection, row: ConnectionRow) -> int:
    return max(row.start_ns + row.duration_ns, connection.exchange.last_ns if connection.exchange else 0)
