"""A topology, from the data that `topology --json` prints, as a drawing and as tables."""

from collections import defaultdict
from statistics import fmean
from typing import Any, NamedTuple

from rdmascope.present.html.page import Columns, Grid, figure, grid

_Data = dict[str, Any]

MAX_DRAWN = 96
NODE_WIDTH, TIER_HEIGHT = 168, 110


class Box(NamedTuple):
    x: float
    y: float
    name: str
    lids: str
    is_switch: bool


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    lines: list[tuple[Box, Box, int]]  # with the number of links that each stands for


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


def drawing(topology: _Data) -> Drawing | None:
    nodes = {node["guid"]: node for node in topology["nodes"]}
    if not topology["links"] or len(nodes) > MAX_DRAWN:
        return None
    peers = defaultdict(list)
    for link in topology["links"]:
        one, other = (end["guid"] for end in link["ends"])
        peers[one].append(other)
        peers[other].append(one)
    tiers = _tiers(nodes, peers)[::-1]
    width = NODE_WIDTH * max(map(len, tiers))
    boxes: dict[str, Box] = {}
    for depth, tier in enumerate(tiers):
        # Each goes under those it is cabled to, so that few lines cross.
        tier.sort(key=lambda guid: fmean([boxes[peer].x for peer in peers[guid] if peer in boxes] or [0]))
        for place, guid in enumerate(tier):
            node, x = nodes[guid], round((place + 0.5) * width / len(tier))
            boxes[guid] = Box(x, (depth + 0.5) * TIER_HEIGHT, _name(node), _lids(node), node["type"] == "Switch")
    lines = [
        (boxes[one], boxes[other], others.count(other))
        for one, others in peers.items()
        for other in dict.fromkeys(others)
        if one < other
    ]
    return Drawing(width, TIER_HEIGHT * len(tiers), list(boxes.values()), lines)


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


def link_table(topology: _Data) -> Grid:
    names = {node["guid"]: _name(node) for node in topology["nodes"]}
    columns: Columns = {
        "From": lambda link: f"{names[link['ends'][0]['guid']]} port {link['ends'][0]['port']}",
        "To": lambda link: f"{names[link['ends'][1]['guid']]} port {link['ends'][1]['port']}",
        "Width": lambda link: link["width"],
        "Speed": lambda link: link["speed"],
        "MTU": lambda link: link["mtu"],
    }
    return grid(columns, topology["links"])
