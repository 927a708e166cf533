"""A topology, from the data that `topology --json` prints, as a drawing and as tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import hypot
from statistics import fmean
from typing import Any, NamedTuple

from rdmascope.facts.finding import Finding
from rdmascope.present.html.findings import Anchors
from rdmascope.present.html.page import Cell, Columns, Grid, figure, grid

_Data = dict[str, Any]

MAX_DRAWN = 96
NODE_WIDTH, NODE_HEIGHT, TIER_HEIGHT = 168, 40, 130
LETTER_WIDTH, LABEL_HEIGHT, BEND = 7, 14, 30


class Box(NamedTuple):
    x: float
    y: float
    name: str
    lids: str
    is_switch: bool
    faults: str  # of its ports


class Line(NamedTuple):
    one: Box
    other: Box
    control: tuple[float, float]  # of its quadratic curve
    fault: str
    anchor: str  # of the finding about that
    label: str
    place: tuple[float, float] | None  # of the label, if it has room


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]


def _name(node: _Data) -> str:
    return str(node["description"] or node["guid"])


def _lids(node: _Data) -> str:
    return ", ".join(str(port["lid"]) for port in node["ports"] if port["lid"])


def _tiers(nodes: dict[str, _Data], peers: dict[str, list[str]]) -> list[list[str]]:
    """From the adapters up, by the hops from the nearest one."""
    tier = [guid for guid, node in nodes.items() if node["type"] != "Switch"]
    tiers, left = [], dict.fromkeys(nodes)
    while left:
        tiers.append(tier or list(left))
        left = {guid: None for guid in left if guid not in tiers[-1]}
        tier = [guid for guid in left if any(peer in tiers[-1] for peer in peers[guid])]
    return tiers


def changes(findings: Sequence[Finding], anchors: Anchors) -> list[_Data]:
    """The fabric's links that findings name, each with its `ends`, its `fault`, and the `anchor` of its finding."""
    return [
        {"ends": ends, "fault": _fault(finding), "anchor": anchors[finding] or f"finding-{finding.code}"}
        for finding in findings
        if finding.code == "link-changed" and (ends := [end for end in finding.details["ends"] if end["guid"]])
    ]


def _fault(finding: Finding) -> str:
    return "slow" if finding.details.get("rate") and not finding.details.get("down") else "down"


def _ports(link: _Data) -> set[tuple[str, int]]:
    return {(end["guid"], end["port"]) for end in link["ends"]}


def _links(topology: _Data, changed: Sequence[_Data]) -> list[_Data]:
    """Those at fault first. A link that is down is in no topology, so it comes from its finding."""
    links = [link | {"fault": ""} for link in topology["links"]]
    at_port = {port: link for link in links for port in _ports(link)}
    for change in changed:
        if link := next(filter(None, map(at_port.get, _ports(change))), None):
            link.update(fault="was down" if change["fault"] == "down" else change["fault"], anchor=change["anchor"])
        else:
            links.append(change)
    return sorted(links, key=lambda link: not link["fault"])


def _point(one: Box, other: Box, bend: float, share: float) -> tuple[float, float]:
    """On the curve from one to the other that passes `bend` to the side of their middle."""
    across, down = other.x - one.x, other.y - one.y
    aside = 4 * share * (1 - share) * bend / (hypot(across, down) or 1)
    return round(one.x + share * across + aside * down, 1), round(one.y + share * down - aside * across, 1)


def _lines(links: Sequence[_Data], boxes: dict[str, Box]) -> list[Line]:
    """Links between two nodes share a line if they are in one state. A label that has no room is left out."""
    bundles = defaultdict(list)
    for link in links:
        one, other = sorted(boxes[end["guid"]] for end in link["ends"])
        bundles[one, other, link["fault"]].append(link)
    taken = [(box.x, box.y, NODE_WIDTH, NODE_HEIGHT) for box in boxes.values()]
    earlier: Counter[tuple[Box, Box]] = Counter()
    lines = []
    for (one, other, fault), bundle in bundles.items():
        bend = (BEND if one.y == other.y else 0) + earlier[one, other] * (-2 if one.y == other.y else 1) * BEND
        earlier[one, other] += 1
        words = " ".join(filter(None, (f"{len(bundle)} links" * (len(bundle) > 1), fault)))
        width, place = LETTER_WIDTH * len(words) + 6, None
        for share in (0.5, 0.4, 0.6, 0.3, 0.7) if words else ():
            x, y = _point(one, other, bend, share)
            if all(
                2 * abs(x - at) >= width + wide or 2 * abs(y - up) >= LABEL_HEIGHT + high
                for at, up, wide, high in taken
            ):
                taken.append((*(place := (x, y)), width, LABEL_HEIGHT))
                break
        lines.append(
            Line(one, other, _point(one, other, 2 * bend, 0.5), fault, bundle[0].get("anchor", ""), words, place)
        )
    return lines[::-1]  # those at fault lie on top


def drawing(topology: _Data, changed: Sequence[_Data]) -> Drawing | None:
    nodes, every = {node["guid"]: node for node in topology["nodes"]}, _links(topology, changed)
    links = [link for link in every if sum(end["guid"] in nodes for end in link["ends"]) == 2]
    if not links or len(nodes) > MAX_DRAWN:
        return None
    peers, faults = defaultdict(list), defaultdict(list)
    for link in links:
        one, other = (end["guid"] for end in link["ends"])
        peers[one].append(other)
        peers[other].append(one)
    for link in every:
        for end in link["ends"] if link["fault"] else ():
            faults[end["guid"]].append(f"port {end['port']} {link['fault']}")
    tiers = _tiers(nodes, peers)[::-1]
    width = NODE_WIDTH * max(map(len, tiers))
    boxes: dict[str, Box] = {}
    for depth, tier in enumerate(tiers):
        # Each goes under those it is cabled to, so that few lines cross.
        tier.sort(key=lambda guid: fmean([boxes[peer].x for peer in peers[guid] if peer in boxes] or [0]))
        for place, guid in enumerate(tier):
            node, x = nodes[guid], round((place + 0.5) * width / len(tier))
            y, is_switch = (depth + 0.5) * TIER_HEIGHT, node["type"] == "Switch"
            boxes[guid] = Box(x, y, _name(node), _lids(node), is_switch, ", ".join(faults[guid]))
    return Drawing(width, TIER_HEIGHT * len(tiers), list(boxes.values()), _lines(links, boxes))


def node_table(topology: _Data) -> Grid:
    columns: Columns = {
        "Description": lambda node: node["description"],
        "Type": lambda node: node["type"],
        "GUID": lambda node: node["guid"],
        "LID": _lids,
        "Ports": lambda node: figure(node["port_count"]),
        "Ports down": lambda node: figure(sum(port["state"] == "Down" for port in node["ports"])),
    }
    return grid(columns, topology["nodes"])


def link_table(topology: _Data, changed: Sequence[_Data]) -> Grid:
    names = {node["guid"]: _name(node) for node in topology["nodes"]}

    def end(link: _Data, at: int) -> str:
        ends = link["ends"]
        return f"{names.get(ends[at]['guid'], ends[at]['guid'])} port {ends[at]['port']}" if at < len(ends) else ""

    columns: Columns = {
        "From": lambda link: end(link, 0),
        "To": lambda link: end(link, 1),
        "Fault": lambda link: Cell(link["fault"], link=link["anchor"]) if link["fault"] else None,
        "Width": lambda link: link.get("width"),
        "Speed": lambda link: link.get("speed"),
        "MTU": lambda link: link.get("mtu"),
    }
    return grid(columns, _links(topology, changed)).without_empty_columns()
