"""Pause frames, and how long each source kept each priority stopped."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rdmascope.batch import Mask
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Ints
from rdmascope.facts.facts import TopicFacts
from rdmascope.facts.followed import Limit
from rdmascope.facts.settings import Settings, Threshold
from rdmascope.layout import Kind, plain_value
from rdmascope.tally.evidence import FRAMES_KEPT
from rdmascope.tally.timeline import Series, Timeline, covered_before
from rdmascope.wire.fabric import Fabric
from rdmascope.wire.link import EtherType
from rdmascope.wire.pause import PRIORITIES, QUANTUM_BITS

STORM_WINDOW = Threshold("pfc-storm.window", 100_000_000, "duration", "The stretch of time that is judged")
MAX_SOURCES = 1024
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

    def limits(self) -> Sequence[Limit]:
        return [Limit("Pause frames from further sources were not followed.")] if self.untracked else []


class PauseTracker:
    def __init__(self, settings: Settings) -> None:
        self.stopped: dict[Stopped, Pauses] = {}
        self.untracked = 0
        self.window_ns = min(max(1, int(settings[STORM_WINDOW])), _LONGEST_NS)
        self._speed, self._timeline = settings.link_speed, Timeline()
        self._sources: set[tuple[int, int]] = set()

    def observe(self, decoded: Decoded) -> None:
        if not decoded.contents & 1 << Fabric.NONE:
            return
        rows = np.flatnonzero(decoded.layers["ethertype"] == EtherType.MAC_CONTROL.value)
        if len(rows):
            self._observe_controls(decoded.take(rows))

    def freeze(self, *, final: bool) -> PauseFacts:
        ended = self if final else copy.deepcopy(self)
        for stopped, pauses in ended.stopped.items():
            ended._settle(stopped, pauses, *pauses.running)
        return PauseFacts(ended.stopped, ended.untracked, ended.window_ns, ended._timeline)

    def _observe_controls(self, controls: Decoded) -> None:
        frames, plain, cooked = controls.batch.frames, controls.column("eth.src"), controls.column("sll.src.eth")
        addresses = np.select(
            [plain.valid, cooked.valid], [plain.values.view(np.int64), cooked.values.view(np.int64)], -1
        )
        link = controls.column("macc.pause_time")
        timers: dict[int | None, tuple[Ints, Mask]] = {None: (link.values.view(np.int64), link.valid)}
        for priority in PRIORITIES:
            quanta, enabled = (controls.column(f"macc.cbfc.{name}.c{priority}") for name in ("pause_time", "enbv"))
            timers[priority] = quanta.values.view(np.int64), quanta.valid & (enabled.values == 1)
        order = np.lexsort((addresses, frames["interface"]))
        changes = np.flatnonzero(np.diff(addresses[order]) | np.diff(frames["interface"][order])) + 1
        for rows in sorted(np.split(order, changes), key=lambda rows: rows[0]):
            address, interface = int(addresses[rows[0]]), int(frames["interface"][rows[0]])
            if (address, interface) not in self._sources and len(self._sources) >= MAX_SOURCES:
                self.untracked += len(rows)
                continue
            self._sources.add((address, interface))
            source = str(plain_value(Kind.MAC, address)) if address >= 0 else "unknown"
            for named, (times, present) in timers.items():
                if len(own := rows[present[rows]]):
                    self._add(
                        Stopped(source, interface, named), frames["number"][own], frames["time_ns"][own], times[own]
                    )

    def _add(self, stopped: Stopped, numbers: Ints, times: Ints, quanta: Ints) -> None:
        pauses = self.stopped.get(stopped) or self.stopped.setdefault(stopped, Pauses())
        stops = quanta > 0
        count = int(np.count_nonzero(stops))
        pauses.count += count
        pauses.resumes += len(quanta) - count
        pauses.quanta += int(quanta.sum())
        pauses.frames += numbers[stops][: FRAMES_KEPT - len(pauses.frames)].tolist()
        series = Series("pause_frames", source=stopped.source, priority=stopped.priority)
        self._timeline.count([series], np.zeros(count, np.int64), times[stops])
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
