"""What nodes said about themselves, kept as it came. topology.py makes a fabric of it."""

from dataclasses import dataclass, field

import numpy as np

from rdmascope.batch import Mask
from rdmascope.layout import Field
from rdmascope.track.management.messages import Messages, as_blobs
from rdmascope.track.management.reassembly import Transfer
from rdmascope.wire.mad.administration import RECORDS, Record, record_key
from rdmascope.wire.mad.common import PERMISSIVE_LID
from rdmascope.wire.mad.names import IB_VERSION, SMP_CLASSES, Class, attribute_key
from rdmascope.wire.mad.subnet import DIRECTED, MAX_PATH, NODE_INFO, PORT_INFO, SMP_DATA, Attribute

MAX_ENTRIES = 1 << 21  # routes, nodes, ports and records together

SURVEYED_SMPS = [attribute_key(IB_VERSION, code, attribute) for code in SMP_CLASSES for attribute in Attribute]
SURVEYED_RECORDS = [record_key(record) for record in (Record.NODE, Record.PORT_INFO, Record.LINK)]

# The LID that a route starts from, the port by which it enters the first node after that, and its exit ports.
# Every origin calls its own neighbour 0,1: the entry port tells their paths apart.
Route = tuple[int, int, bytes]
Answer = tuple[int, bytes]  # a frame, and an attribute


def _span(member: Field) -> slice:
    return slice(member.at // 8, (member.at + member.bits) // 8)


_GUID = _span(NODE_INFO["nodeguid"])
_ENTRY_PORT = _span(PORT_INFO["localportnum"]).start
_PATH, _RETURN_PATH = _span(DIRECTED["initialpath"]).start, _span(DIRECTED["returnpath"]).start


@dataclass(slots=True, eq=False)
class Responder:
    """A node, or whatever answers at a route until a NodeInfo says which node that is."""

    description: bytes | None = None
    # By attribute modifier and, as 0 may mean "the port that this came in by", that port.
    ports: dict[tuple[int, int], Answer] = field(default_factory=dict)


@dataclass(slots=True)
class Destination:
    """What is at the end of a route."""

    responder: Responder
    info: Answer | None = None  # the latest NodeInfo
    changed: int = 0  # the frame in which another node first answered here


class Survey:
    def __init__(self) -> None:
        self.routes: dict[Route, Destination] = {}
        self.nodes: dict[bytes, Responder] = {}
        self.records: dict[tuple[int, bytes], Answer] = {}  # by kind of record and what it describes
        self.overflowed = False
        self._entries = 0

    def observe(self, messages: Messages, answers: Mask) -> None:
        chosen = answers & np.isin(messages.attributes, SURVEYED_SMPS)
        if not chosen.any():
            return
        directed = messages.classes == Class.DIRECTED
        hops = messages.numbers("smpdirected.hopcount")
        ends_with_path = (messages.numbers("smpdirected.drdlid") == PERMISSIVE_LID) & (hops < MAX_PATH)
        chosen &= np.where(directed, ends_with_path & (messages.held > _RETURN_PATH + 1), messages.held >= 2 * SMP_DATA)
        rows = np.flatnonzero(chosen)
        unrouted = messages.numbers("smpdirected.drslid") == PERMISSIVE_LID
        columns = (
            np.where(unrouted, PERMISSIVE_LID, messages.numbers("lrh.slid"))[rows],
            messages.copies(rows, _RETURN_PATH + 1, 1)[:, 0] * (hops[rows] > 0),
            as_blobs(messages.copies(rows, _PATH + 1, MAX_PATH - 1)),
            hops[rows],
            messages.attributes[rows] & 0xFFFF,
            messages.subjects["modifier"][rows] & 0xFF,
            messages.mads["frame"][rows],
            as_blobs(messages.copies(rows, SMP_DATA, SMP_DATA)),
        )
        node_info, port_info = int(Attribute.NODE_INFO), int(Attribute.PORT_INFO)
        for lid, entry, path, length, attribute, port, frame, data in zip(*(c.tolist() for c in columns), strict=True):
            route = (lid, entry, path[:length])
            if (found := self.routes.get(route)) is None:
                if not self._has_room():
                    continue
                found = self.routes[route] = Destination(Responder())
            if attribute == port_info:
                key = (port, 0 if port else data[_ENTRY_PORT])
                if key in found.responder.ports or self._has_room():
                    found.responder.ports[key] = frame, data
            elif attribute != node_info:
                found.responder.description = data
            elif (found.info and found.info[1] == data) or self._identify(found, frame, data[_GUID]):
                found.info = frame, data

    def _identify(self, found: Destination, frame: int, guid: bytes) -> bool:
        if guid not in self.nodes and not self._has_room():
            return False
        node = self.nodes.setdefault(guid, Responder())
        if found.info is None:
            node.description = found.responder.description or node.description
            node.ports |= {key: max(told, node.ports.get(key, told)) for key, told in found.responder.ports.items()}
        elif found.responder is not node:
            found.changed = frame
        found.responder = node
        return True

    def add_records(self, transfer: Transfer) -> None:
        for key, answer in records_of(transfer).items():
            if key in self.records or self._has_room():
                self.records[key] = answer

    def _has_room(self) -> bool:
        self._entries += 1
        self.overflowed = self._entries > MAX_ENTRIES
        return not self.overflowed


def records_of(transfer: Transfer) -> dict[tuple[int, bytes], Answer]:
    """The whole records of a response, as `Survey.records` holds them. Each opens with its LID and port."""
    kind = transfer.attribute & 0xFFFF
    size = sum(header.size for header in RECORDS[kind])
    return {(kind, record[:3]): (transfer.frame, record) for record in transfer.records() if len(record) >= size}
