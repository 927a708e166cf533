"""A topology, from the data that `topology --json` prints, as text or as Graphviz DOT."""

from collections.abc import Iterator
from typing import Any

from rdmascope.present.fitting import aligned
from rdmascope.units import counted, printable

_Data = dict[str, Any]


def _name(node: _Data) -> str:
    return printable(node["description"]) if node["description"] else str(node["guid"])


def _lids(node: _Data) -> str:
    lids = [str(port["lid"]) for port in node["ports"] if port["lid"]]
    return f"LID {', '.join(lids)}" if lids else ""


def _rate(link: _Data) -> str:
    return " ".join(filter(None, (link["width"], link["speed"])))


def text_lines(topology: _Data) -> Iterator[str]:
    nodes = {node["guid"]: node for node in topology["nodes"]}
    peers = {}
    for link in topology["links"]:
        for near, far in (link["ends"], link["ends"][::-1]):
            peers[near["guid"], near["port"]] = far, link
    switches = sum(node["type"] == "Switch" for node in nodes.values())
    yield (
        f"{counted(len(nodes), 'node')} ({counted(switches, 'switch', 'switches')}), "
        f"{counted(len(topology['links']), 'link')}"
    )
    for guid, node in nodes.items():
        described = f'"{_name(node)}"' if node["description"] else ""
        yield ""
        yield "  ".join(filter(None, (node["type"], described, guid, _lids(node), counted(node["port_count"], "port"))))
        table = []
        for port in (port for port in node["ports"] if port["port"]):
            far, link = peers.get((guid, port["port"]), (None, port))
            peer = f"> {_name(nodes[far['guid']])} port {far['port']}" if far else ""
            state = f"Down ({port['physical_state']})" if port["state"] == "Down" else port["state"] or "?"
            table.append(
                [f"  port {port['port']}", state, _rate(link), f"MTU {link['mtu']}" if link["mtu"] else "", peer]
            )
        yield from aligned(table)


def _label(*lines: str) -> str:
    """In a quoted label Graphviz acts on backslashes and on HTML's entities."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'


def dot_lines(topology: _Data) -> Iterator[str]:
    yield "graph fabric {"
    for node in topology["nodes"]:
        shape = "box" if node["type"] == "Switch" else "ellipse"
        yield f'  "{node["guid"]}" [shape={shape}, label={_label(_name(node), _lids(node))}];'
    for link in topology["links"]:
        tail, head = link["ends"]
        ports = f'taillabel="{tail["port"]}", headlabel="{head["port"]}"'
        yield f'  "{tail["guid"]}" -- "{head["guid"]}" [{ports}, label={_label(_rate(link))}];'
    yield "}"
