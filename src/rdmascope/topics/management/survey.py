"""The latest answer to each question about a node or port, kept as it came. topology.py makes a fabric of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdmascope.decode.found import Ints
from rdmascope.topics.management import keep
from rdmascope.topics.management.numbering import Numbering, with_room
from rdmascope.topics.management.places import Places, lid_of, path_of
from rdmascope.topics.management.reassembly import Transfer
from rdmascope.topics.management.tables import Picks
from rdmascope.wire.mad.administration import RECORDS, Record, record_key
from rdmascope.wire.mad.general import DATA_OFFSETS
from rdmascope.wire.mad.names import Class
from rdmascope.wire.mad.subnet import NODE_INFO, SMP_DATA, Attribute

MAX_ANSWERS = 1 << 20  # of SMPs, and as many records

SURVEYED_RECORDS = [record_key(record) for record in (Record.NODE, Record.PORT_INFO, Record.LINK)]
_RECORD_BYTES = {key: sum(header.size for header in RECORDS[key & 0xFFFF]) for key in SURVEYED_RECORDS}
_RECORD_AT = DATA_OFFSETS[Class.ADMINISTRATION]
_GUID_BYTES = np.arange(8) + NODE_INFO["nodeguid"].at // 8

_Octets = NDArray[np.uint8]
# The LID that a route starts from, the port by which it enters the first node after that, and its exit ports.
# Every origin calls its own neighbour 0,1: the entry port tells their paths apart.
Route = tuple[int, int, bytes]


class Answer(NamedTuple):
    frame: int
    route: Route
    attribute: int
    port: int  # the attribute modifier
    data: bytes
    changed: int  # of a NodeInfo: the frame in which another node than before answered on this route, or 0


class _Latest:
    """The bytes and the frame that each key last came with."""

    def __init__(self, width: int) -> None:
        self.numbering = Numbering(MAX_ANSWERS)
        self.data, self.frames = np.zeros((0, width), np.uint8), np.zeros(0, np.int64)

    def slots(self, keys: Ints) -> Ints:
        slots, _ = self.numbering.number(keys)
        self.data = with_room(self.data, len(self.numbering.keys))
        self.frames = with_room(self.frames, len(self.numbering.keys))
        return slots

    def put(self, slots: Ints, frames: Ints, buffer: _Octets, starts: Ints, lengths: Ints) -> None:
        kept = np.flatnonzero((slots >= 0) & (frames >= self.frames[slots]))
        np.maximum.at(self.frames, slots[kept], frames[kept])
        keep.copy_spans(buffer, starts[kept], lengths[kept], slots[kept], self.data.shape[1], self.data.ravel())

    def items(self) -> Iterator[tuple[int, int, bytes]]:
        data = self.data.view(f"V{self.data.shape[1]}").ravel().tolist()
        return zip(self.numbering.keys, self.frames.tolist(), data, strict=False)


class SubnetAnswers:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._smps, self._records = _Latest(SMP_DATA), _Latest(max(_RECORD_BYTES.values()))
        self._changes: dict[int, int] = {}

    @property
    def overflowed(self) -> bool:
        return self._places.overflowed or self._smps.numbering.overflowed or self._records.numbering.overflowed

    def add_smps(self, buffer: _Octets, answers: Picks) -> None:
        slots, starts = self._smps.slots(answers.keys), answers.starts + SMP_DATA
        nodes = np.flatnonzero((answers.keys >> 16 & 0xFF == Attribute.NODE_INFO) & (slots >= 0))
        self._note_changes(slots[nodes], answers.frames[nodes], buffer[starts[nodes, None] + _GUID_BYTES])
        self._smps.put(slots, answers.frames, buffer, starts, answers.held - SMP_DATA)

    def add_records(self, buffer: _Octets, answers: Picks) -> None:
        slots = self._records.slots(answers.keys)
        self._records.put(slots, answers.frames, buffer, answers.starts + _RECORD_AT, answers.held - _RECORD_AT)

    def add_table(self, transfer: Transfer) -> None:
        size = _RECORD_BYTES[transfer.attribute]
        if whole := [record[:size] for record in transfer.records() if len(record) >= size]:
            keys = np.array([(transfer.attribute & 0xFF) << 24 | int.from_bytes(record[:3], "big") for record in whole])
            buffer, each = np.frombuffer(b"".join(whole), np.uint8), np.ones(len(whole), np.int64)
            starts = np.arange(len(whole)) * size
            self._records.put(self._records.slots(keys), each * transfer.frame, buffer, starts, each * size)

    def _note_changes(self, slots: Ints, frames: Ints, guids: _Octets) -> None:
        order = np.argsort(slots, kind="stable")
        slots, now = slots[order], guids.view(np.int64).ravel()[order]
        follows = np.diff(slots, prepend=-1) == 0
        stored = self._smps.data[slots[:, None], _GUID_BYTES].view(np.int64).ravel()
        changed = np.where(follows, now != np.roll(now, 1), (now != stored) & (self._smps.frames[slots] > 0))
        self._changes.update(zip(slots[changed].tolist(), frames[order][changed].tolist(), strict=True))

    def answers(self) -> Iterator[Answer]:
        for slot, (key, frame, data) in enumerate(self._smps.items()):
            target = self._places[key >> 32]
            path = path_of(target)[1:]
            route = (lid_of(target) or 0, key >> 24 & 0xFF if path else 0, path)
            yield Answer(frame, route, key >> 16 & 0xFF, key >> 8 & 0xFF, data, self._changes.get(slot, 0))

    def records(self, kind: Record) -> list[tuple[int, bytes]]:
        """Each with its frame, oldest first."""
        return sorted((frame, data) for key, frame, data in self._records.items() if key >> 24 == kind)
