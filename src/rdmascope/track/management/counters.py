"""What each port's counters read, from first poll to last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Mask
from rdmascope.decode.found import Ints
from rdmascope.layout import Header
from rdmascope.track.management.messages import Messages, lid_of, place_words
from rdmascope.wire.mad.names import IB_VERSION, Class, attribute_key
from rdmascope.wire.mad.performance import ATTRIBUTES, COUNTER_NAMES, FAULT_COUNTERS

MAX_PORTS = 1 << 17  # for each of the two attributes


class PortCounters:
    def __init__(self) -> None:
        self._polls = {
            attribute_key(IB_VERSION, Class.PERFORMANCE, code): _Polls(header) for code, header in ATTRIBUTES.items()
        }

    def observe(self, messages: Messages, answers: Mask) -> None:
        for key, polls in self._polls.items():
            if len(rows := np.flatnonzero(answers & (messages.attributes == key))):
                polls.add(messages, rows)

    @property
    def overflowed(self) -> bool:
        return any(polls.overflowed for polls in self._polls.values())

    def to_list(self) -> list[dict[str, Any]]:
        """Every counter that was ever above zero: faults first, and rising ones before the others."""
        counters = [counter for polls in self._polls.values() for counter in polls.to_list()]
        return sorted(counters, key=lambda counter: (not counter["fault"], not counter["rise"]))


class _Polls:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._fields = [member for member in header.named.values() if member.name in COUNTER_NAMES]
        self._ports: dict[tuple[bytes, int], int] = {}
        # For each port and counter: how often it was read, its first, last and highest value, and its rise.
        self._figures = np.zeros((5, 0, len(self._fields)), np.uint64)
        self.overflowed = False

    def add(self, messages: Messages, rows: Ints) -> None:
        decoded = messages.decoded.take(rows)
        selected = decoded.column(f"{self._header.name}.portselect")
        keys = zip(messages.subjects["target"][rows].tolist(), selected.values.tolist(), strict=True)
        ports = np.array([self._ports[key] if key in self._ports else self._new_port(key) for key in keys])
        if len(self._ports) > self._figures.shape[1]:
            self._figures = np.pad(self._figures, ((0, 0), (0, len(self._ports)), (0, 0)))
        order = np.argsort(ports, kind="stable")
        order = order[ports[order] >= 0]
        for index, member in enumerate(self._fields):
            column = decoded.column(f"{self._header.name}.{member.name}")
            if len(read := order[column.valid[order]]):
                self._add_readings(index, ports[read], column.values[read])

    def _new_port(self, key: tuple[bytes, int]) -> int:
        if len(self._ports) >= MAX_PORTS:
            self.overflowed = True
            return -1
        return self._ports.setdefault(key, len(self._ports))

    def _add_readings(self, counter: int, ports: Ints, values: NDArray[np.uint64]) -> None:
        """`ports` is sorted, and each port's values are in order."""
        reads, first, last, highest, rise = self._figures[:, :, counter]
        starts = np.flatnonzero(np.diff(ports, prepend=-1))
        ends, ports = np.append(starts[1:], len(values)), ports[starts]
        is_new = reads[ports] == 0
        first[ports[is_new]] = last[ports[is_new]] = values[starts[is_new]]
        before = np.roll(values, 1)
        before[starts] = last[ports]
        # A counter never wraps, so one that fell was cleared, and has risen from zero since.
        rise[ports] += np.add.reduceat(np.where(values >= before, values - before, values), starts)
        highest[ports] = np.maximum(highest[ports], np.maximum.reduceat(values, starts))
        last[ports] = values[ends - 1]
        reads[ports] += (ends - starts).astype(np.uint64)

    def to_list(self) -> list[dict[str, Any]]:
        counters = []
        for (target, port), index in sorted(self._ports.items()):
            for member, (reads, first, last, highest, rise) in zip(
                self._fields, self._figures[:, index].T.tolist(), strict=True
            ):
                if highest:
                    name = COUNTER_NAMES[member.name]
                    counters.append({
                        "target": place_words(target), "lid": lid_of(target), "port": port,
                        "attribute": self._header.title, "counter": name, "fault": name in FAULT_COUNTERS,
                        "readings": reads, "first": first, "last": last, "highest": highest, "rise": rise,
                        "saturated": last == (1 << member.bits) - 1,
                    })  # fmt: skip
        return counters
