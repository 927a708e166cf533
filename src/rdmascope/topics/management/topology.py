"""Nodes, ports and links, from a survey."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rdmascope.facts.ports import Link
from rdmascope.facts.ports import Port as NamedPort
from rdmascope.layout import Kind, View, plain_value
from rdmascope.topics.management.survey import Answer, Route, SubnetAnswers
from rdmascope.wire.mad.administration import LINK_RECORD, NODE_RECORD, PORT_INFO_RECORD, Record
from rdmascope.wire.mad.subnet import (
    DOWN,
    NODE_DESCRIPTION,
    NODE_INFO,
    NODE_TYPES,
    PORT_INFO,
    SWITCH,
    WIDTHS,
    Attribute,
    speed_words,
)

FIRST_MULTICAST_LID = 0xC000

End = tuple[int, int]  # a node's GUID, and a port


@dataclass(slots=True)
class Port:
    guid: int | None = None
    lid: int | None = None
    lmc: int = 0
    info: View | None = None  # the latest PortInfo...
    frame: int = 0  # ...and its frame

    @property
    def is_down(self) -> bool:
        return self.info is not None and self.info["portstate"] == DOWN

    def link_figures(self) -> dict[str, str | None]:
        """A port that is down still reports a width and a speed, which mean nothing."""
        if self.info is None or self.is_down:
            return {"width": None, "speed": None, "mtu": None}
        width = WIDTHS.get(self.info["linkwidthactive"])
        mtu = PORT_INFO["neighbormtu"].words(self.info["neighbormtu"])
        return {"width": width, "speed": speed_words(self.info), "mtu": mtu}


@dataclass(slots=True)
class Node:
    info: View
    description: str | None = None
    ports: dict[int, Port] = field(default_factory=dict)

    @property
    def is_switch(self) -> bool:
        return bool(self.info["nodetype"] == SWITCH)

    def port(self, number: int) -> Port:
        return self.ports.setdefault(number, Port())


def _guid_text(guid: int) -> str:
    return f"{guid:#018x}"


def _unicast(lid: int) -> int | None:
    return lid if 0 < lid < FIRST_MULTICAST_LID else None


def _text(raw: bytes) -> str:
    return str(plain_value(Kind.TEXT, raw))


class Topology:
    """The fabric as it last answered: a later answer replaces an earlier one."""

    def __init__(self, survey: SubnetAnswers) -> None:
        self._nodes: dict[int, Node] = {}
        self._peers: dict[End, End] = {}
        self._lost: dict[tuple[End, End], int] = {}  # links that went down, and the frame that last crossed each
        self._complete = not survey.overflowed
        self.names: dict[int, str] = {}
        answers = sorted(survey.answers(), key=lambda answer: answer.frame)
        identities = {answer.route: answer for answer in answers if answer.attribute == Attribute.NODE_INFO}
        links = [*self._read_records(survey), *self._read_routes(identities)]
        for answer in answers:
            self._read_answer(answer, identities.get(answer.route))
        for frame, one, other in sorted(links):
            self._connect(frame, one, other)
        described = [(port, node.description) for node in self._nodes.values() for port in node.ports.values()]
        for port, description in sorted(described, key=lambda pair: pair[0].frame):
            if port.lid and description:
                self.names |= dict.fromkeys(range(port.lid, port.lid + (1 << port.lmc)), description)

    def _meet(self, info: View, lid: int | None) -> Node:
        node = self._nodes.setdefault(info["nodeguid"], Node(info))
        port = node.port(0 if node.is_switch else info["localportnum"])
        port.guid, port.lid = info["portguid"], lid or port.lid
        return node

    def _read_records(self, survey: SubnetAnswers) -> Iterator[tuple[int, End, End]]:
        by_lid = {}
        for _, raw in survey.records(Record.NODE):
            lid = NODE_RECORD.view(raw)["lid"]
            node = by_lid[lid] = self._meet(NODE_INFO.view(raw, NODE_RECORD.size), _unicast(lid))
            node.description = _text(raw[NODE_RECORD.size + NODE_INFO.size :][: NODE_DESCRIPTION.size])
        for frame, raw in survey.records(Record.PORT_INFO):
            whose = PORT_INFO_RECORD.view(raw)
            if whose["endportlid"] in by_lid:
                _read_port(
                    by_lid[whose["endportlid"]], whose["portnum"], frame, PORT_INFO.view(raw, PORT_INFO_RECORD.size)
                )
        for frame, raw in survey.records(Record.LINK):
            link = LINK_RECORD.view(raw)
            if link["fromlid"] in by_lid and link["tolid"] in by_lid:
                one, other = (by_lid[link[end]].info["nodeguid"] for end in ("fromlid", "tolid"))
                yield frame, (one, link["fromport"]), (other, link["toport"])

    def _read_routes(self, identities: Mapping[Route, Answer]) -> Iterator[tuple[int, End, End]]:
        for (lid, entry, path), answer in identities.items():
            info = NODE_INFO.view(answer.data)
            node = self._meet(info, None if path else _unicast(lid))
            previous = identities.get((lid, entry if len(path) > 1 else 0, path[:-1])) if path else None
            if previous and previous.changed < answer.frame:
                one = (NODE_INFO.view(previous.data)["nodeguid"], path[-1])
                other = (info["nodeguid"], info["localportnum"])
                # An adapter that seems cabled to itself was being probed by its neighbour.
                if one != other and (node.is_switch or one[0] != other[0]):
                    yield answer.frame, one, other

    def _read_answer(self, answer: Answer, identity: Answer | None) -> None:
        lid, _, path = answer.route
        is_name = answer.attribute == Attribute.NODE_DESCRIPTION
        if is_name and not path and _unicast(lid) and (name := _text(answer.data)):
            self.names[lid] = name
        if identity and identity.changed < answer.frame:  # or else a node that has gone gave this answer
            node = self._nodes[NODE_INFO.view(identity.data)["nodeguid"]]
            if is_name:
                node.description = _text(answer.data)
            elif answer.attribute == Attribute.PORT_INFO:
                _read_port(node, answer.port, answer.frame, PORT_INFO.view(answer.data))

    def _connect(self, frame: int, one: End, other: End) -> None:
        for end in (one, other):
            if former := self._peers.pop(end, None):
                self._peers.pop(former, None)
        ports = [self._nodes[guid].port(number) for guid, number in (one, other)]
        if not any(port.is_down and port.frame > frame for port in ports):
            self._peers[one], self._peers[other] = other, one
        else:
            self._lost[min(one, other), max(one, other)] = frame

    def links(self) -> list[Link]:
        """Those that are up, and those that were up and then had a port down."""
        up = sorted((one, other) for one, other in self._peers.items() if one < other)
        return [*(self._link(ends, None) for ends in up), *(self._link(*lost) for lost in sorted(self._lost.items()))]

    def _link(self, ends: tuple[End, End], lost_after: int | None) -> Link:
        nodes = [self._nodes[guid] for guid, _ in ends]
        ports = [self._nodes[guid].ports[number] for guid, number in ends]
        one, other = (
            NamedPort(node.description, "", number, node.ports.get(0, port).lid if node.is_switch else port.lid, guid)
            for node, port, (guid, number) in zip(nodes, ports, ends, strict=True)
        )
        if lost_after is not None:
            return Link((one, other), went_down=True, frames=[port.frame for port in ports if port.is_down])
        figures = self._link_dict(ends)
        lanes, between_switches = int((figures["width"] or "0X")[:-1]), all(node.is_switch for node in nodes)
        return Link(
            (one, other), lanes, figures["speed"] or "", between_switches, frames=[port.frame for port in ports]
        )

    def to_dict(self) -> dict[str, Any]:
        """What `topology --json` prints. Switches come first."""
        order = sorted(self._nodes, key=lambda guid: (not self._nodes[guid].is_switch, guid))
        pairs = sorted((one, other) for one, other in self._peers.items() if one < other)
        return {
            "nodes": [_node_dict(self._nodes[guid]) for guid in order],
            "links": [self._link_dict(pair) for pair in pairs],
            "complete": self._complete,
        }

    def _link_dict(self, ends: tuple[End, End]) -> dict[str, Any]:
        ports = [self._nodes[guid].ports[number] for guid, number in ends]
        latest = max(ports, key=lambda port: (port.info is not None and not port.is_down, port.frame))
        return {"ends": [{"guid": _guid_text(guid), "port": number} for guid, number in ends]} | latest.link_figures()


def _read_port(node: Node, number: int, frame: int, info: View) -> None:
    port = node.port(number if node.is_switch else number or info["localportnum"])
    if frame >= port.frame:
        port.info, port.frame = info, frame
        if not (node.is_switch and number):  # a switch has one LID, at port 0
            port.lid, port.lmc = _unicast(info["lid"]), info["lmc"]


def _node_dict(node: Node) -> dict[str, Any]:
    info = node.info
    return {
        "guid": _guid_text(info["nodeguid"]),
        "type": NODE_TYPES.get(info["nodetype"], str(info["nodetype"])),
        "description": node.description,
        "port_count": info["numports"],
        "vendor_id": info["vendorid"],
        "device_id": info["deviceid"],
        "ports": [
            {
                "port": number,
                "guid": None if port.guid is None else _guid_text(port.guid),
                "lid": port.lid,
                "lmc": port.lmc if port.lid else None,
                "state": port.info.text("portstate") if port.info else None,
                "physical_state": port.info.text("portphysicalstate") if port.info else None,
            }
            | port.link_figures()
            for number, port in sorted(node.ports.items())
        ],
    }
