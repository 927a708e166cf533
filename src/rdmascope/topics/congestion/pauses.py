"""Pause frames, and how long each source kept each priority stopped."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.decode.pauses import PAUSE_ROW, WHOLE_LINK, by_timer, pause_rows
from rdmascope.facts.facts import Facts, TopicFacts
from rdmascope.facts.followed import Limit
from rdmascope.facts.settings import Settings, Threshold
from rdmascope.facts.timing import link_speed
from rdmascope.kernel.rows import Table
from rdmascope.layout import Kind, plain_value
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.tally.timeline import Series, Timeline, covered_before
from rdmascope.wire.pause import QUANTUM_BITS

STORM_WINDOW = Threshold("pfc-storm.window", 100_000_000, "duration", "The stretch of time that is judged")
MAX_SOURCES = 1024
MAX_WAITING = 1 << 19  # rows that are kept until the traffic has shown the link's speed
TAKEN_AT_ONCE = 1 << 15  # rows; each timer among them costs some calls of NumPy
_LONGEST_NS = 10**15  # keeps an absurd link speed or window from overflowing a time


class Stopped(NamedTuple):
    source: str  # a MAC address; "unknown" if the capture lacks it
    interface: int  # a switch may use one address on all its ports
    priority: int | None  # None: 802.3x, which stops the whole link


@dataclass(eq=False, slots=True)
class Pauses:
    """The times stay zero unless the link's speed is known."""

    count: int = 0
    resumes: int = 0
    quanta: int = 0  # as asked for, although a later frame may cut them short
    frames: list[int] = field(default_factory=list)
    paused_ns: int = 0
    worst_ns: int = 0  # of any one storm window
    worst_frame: int = 0  # the last of that window
    running: Ints = field(default_factory=lambda: np.empty((3, 0), np.int64))  # the latest frame's time, end and number
    recent: Ints = field(default_factory=lambda: np.empty((2, 0), np.int64))  # the intervals of the last window


@dataclass(frozen=True, eq=False)
class PauseFacts(TopicFacts):
    stopped: Mapping[Stopped, Pauses]
    untracked: int  # frames from sources past the limit
    window_ns: int
    timeline: Timeline
    speed: int | None  # at which the quanta were timed
    waiting: Sequence[Table]  # without a speed, all pause rows, unless they were too many

    def limits(self) -> Sequence[Limit]:
        return [Limit("Pause frames from further sources were not followed.")] if self.untracked else []


def timed_pauses(facts: Facts) -> PauseFacts:
    """With times, if the link's speed was given or can be inferred. Call it through `facts.derived`."""
    known = facts[PauseFacts]
    if not known.waiting or not (speed := link_speed(facts)):
        return known
    tracker = PauseTracker(replace(facts.settings, link_speed=speed))
    for rows in known.waiting:
        tracker.take(rows)
    return tracker.freeze(final=True)


class PauseTracker:
    def __init__(self, settings: Settings) -> None:
        self.stopped: dict[Stopped, Pauses] = {}
        self.untracked = 0
        self.window_ns = min(max(1, int(settings[STORM_WINDOW])), _LONGEST_NS)
        self._speed, self._timeline = settings.link_speed, Timeline()
        self._sources: set[tuple[int, int]] = set()
        self._untaken = bytearray()
        self._waiting: list[Table] = []
        self._room = 0 if settings.link_speed or settings.endless else MAX_WAITING

    def observe(self, decoded: Decoded) -> None:
        rows = pause_rows(decoded)
        if len(rows):
            self._untaken += rows.data
            if len(self._untaken) >= TAKEN_AT_ONCE * PAUSE_ROW.itemsize:
                self._flush()

    def freeze(self, *, final: bool) -> PauseFacts:
        self._flush()
        ended = self if final else copy.deepcopy(self)
        for stopped, pauses in ended.stopped.items():
            ended._settle(stopped, pauses, *pauses.running)
        return PauseFacts(
            ended.stopped, ended.untracked, ended.window_ns, ended._timeline, ended._speed, ended._waiting
        )

    def _flush(self) -> None:
        if self._untaken:
            rows, self._untaken = np.frombuffer(self._untaken, PAUSE_ROW), bytearray()
            self.take(rows)

    def take(self, rows: Table) -> None:
        self._room -= len(rows)
        if self._room < 0:
            self._waiting.clear()
        else:
            self._waiting.append(rows)
        for places in by_timer(rows):
            address, interface, priority = rows[["source", "interface", "priority"]].item(places[0])
            if (address, interface) not in self._sources and len(self._sources) >= MAX_SOURCES:
                self.untracked += len(places)
                continue
            self._sources.add((address, interface))
            source = str(plain_value(Kind.MAC, address)) if address >= 0 else "unknown"
            stopped = Stopped(source, interface, None if priority == WHOLE_LINK else priority)
            self._add(stopped, rows["frame"][places], rows["time_ns"][places], rows["quanta"][places].astype(np.int64))

    def _add(self, stopped: Stopped, numbers: Ints, times: Ints, quanta: Ints) -> None:
        pauses = self.stopped.get(stopped) or self.stopped.setdefault(stopped, Pauses())
        stops = quanta > 0
        count = int(np.count_nonzero(stops))
        pauses.count += count
        pauses.resumes += len(quanta) - count
        pauses.quanta += int(quanta.sum())
        pauses.frames += numbers[stops][: FRAMES_KEPT - len(pauses.frames)].tolist()
        series = Series("pause_frames", source=stopped.source, priority=stopped.priority)
        self._timeline.count(series, times[stops])
        if self._speed:
            lengths = np.minimum(np.rint(quanta * (QUANTUM_BITS * 1e9 / self._speed)), _LONGEST_NS).astype(np.int64)
            starts, ends, numbers = np.concatenate([pauses.running, [times, times + lengths, numbers]], axis=1)
            starts = np.maximum.accumulate(starts)  # a clock that steps back must not count a stretch twice
            pauses.running = np.array([starts[-1:], ends[-1:], numbers[-1:]])
            # Each frame replaces the timer of the one before.
            self._settle(stopped, pauses, starts[:-1], np.minimum(ends[:-1], starts[1:]), numbers[:-1])

    def _settle(self, stopped: Stopped, pauses: Pauses, starts: Ints, ends: Ints, numbers: Ints) -> None:
        real = ends > starts
        starts, ends, numbers = starts[real], ends[real], numbers[real]
        if not len(starts):
            return
        pauses.paused_ns += int((ends - starts).sum())
        self._timeline.add_intervals(
            Series("paused_ns", source=stopped.source, priority=stopped.priority), starts, ends
        )
        # The fullest window ends where some interval does.
        known = np.concatenate([pauses.recent, [starts, ends]], axis=1)
        within = covered_before(known[0], known[1], ends) - covered_before(known[0], known[1], ends - self.window_ns)
        if within.max() > pauses.worst_ns:
            pauses.worst_ns, pauses.worst_frame = int(within.max()), int(numbers[within.argmax()])
        pauses.recent = known[:, known[1] > ends[-1] - self.window_ns]
