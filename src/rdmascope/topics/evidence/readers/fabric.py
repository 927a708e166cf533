"""Nodes and links as `ibnetdiscover` and `iblinkinfo` list them."""

import re
from dataclasses import dataclass, field, replace

from rdmascope.facts.ports import Citation, Link, Port
from rdmascope.identify.address import Address
from rdmascope.topics.evidence.readers.names import Lines

_NODE = re.compile(r'(Switch|Ca|Rt)\s+\d+\s+"\w-([0-9a-f]{16})"\s+# "(.*)"(?:.* lid (\d{1,5}))?')
_CABLE = re.compile(
    r'\[(\d{1,3})\](?:\[ext \d+\])?(?:\(([0-9a-f]{1,16})\))?\s+"(\w)-([0-9a-f]{16})"\[(\d{1,3})\][^#]*'
    r'#(?: lid (\d{1,5}) lmc (\d))? "(.*)" lid (\d{1,5})(?: (\d{1,2})x(\w+))?'
)
_HEAD = re.compile(r"(?:Switch:? 0x([0-9a-f]{16})|CA:) ?(.*):$")
_NEAR = re.compile(r'(?:0x([0-9a-f]{16})\s+)?(?:"(.*)"\s+)?(\d{1,5})\s+(\d{1,3})\[[ \d]*\] +==\((.*)')
_FAR = re.compile(r'\s*(?:0x[0-9a-f]{16}\s+)?(\d{1,5})\s+(\d{1,3})\[[ \d]*\] +"(.*)" +\((.*)')
_RATE = re.compile(r"(\d{1,2})X\s+(\d{1,3})(?:\.\d+)? Gbps( \(FDR10\))?")
_SPEEDS = {2: "SDR", 5: "DDR", 10: "QDR", 14: "FDR", 25: "EDR", 53: "HDR", 106: "NDR", 212: "XDR"}
_LINK_LOCAL = bytes.fromhex("fe80000000000000")


@dataclass
class Fabric:
    names: dict[Address, str] = field(default_factory=dict)  # by LID and by link-local GID
    nodes: set[object] = field(default_factory=set)  # `node_of` each that was asked, not only seen from afar
    links: dict[frozenset[object], Link] = field(default_factory=dict)  # each is listed from both ends

    def add(self, link: Link) -> None:
        key = frozenset((node_of(end), end.number) for end in link.ends)
        self.links.setdefault(key, link)
        self.names |= {Address(end.lid): end.node for end in link.ends if end.lid and end.node}


def node_of(port: Port) -> object:
    return port.lid if port.guid is None else port.guid


def ibnetdiscover(file: str, lines: Lines) -> Fabric:
    fabric, node, is_switch = Fabric(), None, False
    for number, line in lines:
        if head := _NODE.match(line):
            node, is_switch = Port(head[3], lid=int(head[4] or 0), guid=int(head[2], 16)), head[1] == "Switch"
            fabric.nodes.add(node.guid)
        elif node and (row := _CABLE.match(line)):
            near = node._replace(number=int(row[1]), lid=int(row[6] or 0) or node.lid or None)
            far = Port(row[8], "", int(row[5]), int(row[9]) or None, int(row[4], 16))
            cited = [Citation(file, number)]
            fabric.add(
                Link((near, far), int(row[10] or 0), row[11] or "", is_switch and row[3] == "S", citations=cited)
            )
            if near.node and near.lid:
                fabric.names |= {Address(near.lid + path): near.node for path in range(1 << min(int(row[7] or 0), 7))}
            if near.node and row[2]:
                fabric.names[Address.of_bytes(_LINK_LOCAL + int(row[2], 16).to_bytes(8, "big"))] = near.node
    return fabric


def iblinkinfo(file: str, lines: Lines) -> Fabric:
    """Its nodes go by LID, as it gives no GUID for the far end."""
    fabric, name, is_switch = Fabric(), None, False
    switches: dict[int | None, int] = {}
    for number, line in lines:
        left, _, right = line.partition(")==>")
        if head := _HEAD.match(line):
            name, is_switch, guid = head[2], bool(head[1]), int(head[1] or "0", 16)
        elif right and (row := _NEAR.match(left)):
            near = Port((row[2] or "").strip() or name, "", int(row[4]), int(row[3]) or None)
            fabric.nodes.add(near.lid)
            if is_switch:
                switches[near.lid] = guid
            if "Down/" not in row[5] and (far := _FAR.match(right)):
                rate = _RATE.search(row[5])
                lanes, speed = (
                    (int(rate[1]), "FDR10" if rate[3] else _SPEEDS.get(int(rate[2]), "")) if rate else (0, "")
                )
                ends = near, Port(far[3].strip(), "", int(far[2]), int(far[1]) or None)
                could_be = " ".join(re.findall(r"Could be ([\w. ]*?(?:X|Gbps))", far[4]))
                fabric.add(Link(ends, lanes, speed, could_be=could_be, citations=[Citation(file, number)]))
    for key, link in fabric.links.items():
        one, other = (end._replace(guid=switches.get(end.lid)) for end in link.ends)
        fabric.links[key] = replace(link, ends=(one, other), between_switches=None not in (one.guid, other.guid))
    return fabric
