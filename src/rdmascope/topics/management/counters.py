"""What each port's counters read, from first poll to last."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.facts.ports import CounterChange, Port
from rdmascope.layout import Header
from rdmascope.topics.management import keep
from rdmascope.topics.management.numbering import Numbering, with_room
from rdmascope.topics.management.places import Places, lid_of, place_words
from rdmascope.topics.management.tables import Picks, Subject
from rdmascope.wire.mad.general import DATA_OFFSETS
from rdmascope.wire.mad.names import Class
from rdmascope.wire.mad.performance import COUNTER_NAMES, FAULT_COUNTERS, PORT_COUNTERS, PORT_COUNTERS_EXTENDED

MAX_PORTS = 1 << 17  # for each of the two attributes
_DATA = DATA_OFFSETS[Class.PERFORMANCE]


class PortCounters:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._polls = {
            Subject.COUNTERS: _Polls(PORT_COUNTERS),
            Subject.EXTENDED_COUNTERS: _Polls(PORT_COUNTERS_EXTENDED),
        }

    def add(self, subject: Subject, buffer: NDArray[np.uint8], answers: Picks) -> None:
        self._polls[subject].add(buffer, answers)

    @property
    def overflowed(self) -> bool:
        return any(polls.ports.overflowed for polls in self._polls.values())

    def to_list(self) -> list[dict[str, Any]]:
        """Every counter that was ever above zero: faults first, and rising ones before the others."""
        counters = [counter for polls in self._polls.values() for counter in polls.above_zero(self._places)]
        return sorted(counters, key=lambda counter: (not counter["fault"], not counter["rise"]))

    def changes(self, names: Mapping[int, str]) -> list[CounterChange]:
        """Of the fault counters that were read twice and are above zero. The wider of two readings counts."""
        every = (change for polls in self._polls.values() for change in polls.changes(self._places, names))
        widest = sorted(every, key=lambda change: (change.change, not change.saturated))
        return list({(change.port, change.name): change for change in widest}.values())


class _Polls:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._fields = [member for member in header.named.values() if member.name in COUNTER_NAMES]
        windows = ((*member.window(), (1 << member.bits) - 1) for member in self._fields)
        layout = [(_DATA + first + size, shift, mask) for first, size, shift, mask in windows]
        self._layout = np.array(layout, np.uint64).view(np.int64)
        self._figures = np.zeros((0, len(self._fields) * len(keep.FIGURES)), np.int64)
        self._frames = np.zeros((0, 2), np.int64)  # of each port's first and last reading
        self.ports = Numbering(MAX_PORTS)

    def add(self, buffer: NDArray[np.uint8], answers: Picks) -> None:
        ports, _ = self.ports.number(answers.keys)
        self._frames = with_room(self._frames, len(self.ports.keys))
        self._figures = with_room(self._figures, len(self.ports.keys))
        keep.add_readings(buffer, np.array(answers), ports, self._layout, self._figures, self._frames)

    def changes(self, places: Places, names: Mapping[int, str]) -> Iterator[CounterChange]:
        figures = self._figures.view(np.uint64).reshape(-1, len(self._fields), len(keep.FIGURES))
        is_fault = np.array([COUNTER_NAMES[member.name] in FAULT_COUNTERS for member in self._fields])
        keys = list(self.ports.keys)
        for index, at in np.argwhere((figures[:, :, 0] > 1) & (figures[:, :, 3] > 0) & is_fault).tolist():
            _, _, last, _, rise = figures[index, at].tolist()
            place, member = places[keys[index] >> 8], self._fields[at]
            lid = lid_of(place)
            port = Port(names.get(lid) if lid else place_words(place), "", keys[index] & 0xFF, lid)
            saturated = last == (1 << member.bits) - 1
            frames = self._frames[index].tolist()
            yield CounterChange(port, COUNTER_NAMES[member.name], rise, saturated=saturated, frames=frames)

    def above_zero(self, places: Places) -> Iterator[dict[str, Any]]:
        figures = self._figures.view(np.uint64).reshape(-1, len(self._fields), len(keep.FIGURES))
        for place, port, index in sorted((places[key >> 8], key & 0xFF, at) for at, key in enumerate(self.ports.keys)):
            target, lid = place_words(place), lid_of(place)
            for member, (reads, first, last, highest, rise) in zip(self._fields, figures[index].tolist(), strict=True):
                if highest:
                    name = COUNTER_NAMES[member.name]
                    yield {
                        "target": target, "lid": lid, "port": port, "attribute": self._header.title, "counter": name,
                        "fault": name in FAULT_COUNTERS, "readings": reads, "first": first, "last": last,
                        "highest": highest, "rise": rise, "saturated": last == (1 << member.bits) - 1,
                    }  # fmt: skip
