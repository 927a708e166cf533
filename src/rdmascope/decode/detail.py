"""The tree of everything in one packet, with the bytes that each field takes."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter

from rdmascope.batch import Column
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.found import Found
from rdmascope.decode.values import elements, raw_value
from rdmascope.layout import Field, Header, Kind, Others, plain_value
from rdmascope.units import counted, printable
from rdmascope.wire.fabric import FABRIC_TITLES, Check, Status
from rdmascope.wire.iwarp import FPDU_CRC

_SHOWN_BYTES = 48
_STATUS_WORDS = {
    Status.SNAPPED: "snapped by the capture",
    Status.SHORT: "shorter on the wire than its length field says",
    Status.MALFORMED: "malformed: its length field leaves no room for its headers",
}


@dataclass(frozen=True, slots=True)
class Node:
    """`name` is what a filter calls it. `text` is safe to print."""

    name: str
    text: str
    start: int
    size: int
    children: tuple["Node", ...] = ()


def value_text(member: Field, value: int | bytes, others: Others | None = None) -> str:
    if isinstance(value, bytes) and member.kind == Kind.BYTES:
        if len(value) > 8 and not any(value):
            return f"{len(value)} zero bytes"
        return value.hex() if len(value) <= _SHOWN_BYTES else f"{value[:_SHOWN_BYTES].hex()}... ({len(value)} bytes)"
    if isinstance(value, bytes) or member.kind > Kind.HEX:
        return printable(str(plain_value(member.kind, value)))
    number = f"{value:#0{2 + (member.bits + 3) // 4}x}" if member.kind == Kind.HEX else str(value)
    words = member.words(value, others)
    return f"{words} ({number})" if words else number


class Details:
    """Trees for the packets of one batch. Each field is read once for all of them."""

    def __init__(self, decoded: Decoded) -> None:
        self._decoded = decoded
        self._present = [(header, found) for header in list(catalog.PLACES_OF) if (found := decoded.locate(header))]
        self._columns: dict[tuple[Header, Field], Column] = {}

    def tree(self, row: int) -> list[Node]:
        nodes: list[Node] = []
        pdus: list[tuple[int, Node]] = []
        for header, found in self._present:
            occurrences = [row] if found.rows is None else range(*found.rows.searchsorted((row, row + 1)))
            if found.copies:
                pdus += [(at, self._copy(header, found, row, at)) for at in occurrences if found.starts[at] >= 0]
            else:
                nodes += [self._header(header, found, row, at) for at in occurrences if found.starts[at] >= 0]
        nodes = [node for node in nodes if node.children]
        layers = self._decoded.layers[row]
        if layers["payload_len"] > 0 and layers["mad"] < 0:
            start, length = int(layers["payload"]), int(layers["payload_len"])
            held = max(0, min(length, int(layers["limit"]) - start))
            text = f"Payload, {counted(length, 'byte')}" + (f" ({held} captured)" if held < length else "")
            nodes.append(Node("payload", text, start, held))
        nodes.sort(key=lambda node: (node.start, node.name != "payload", -node.size))
        if pdus:  # the headers of an upper protocol follow them
            outer = sum(node.start <= layers["tcp"] for node in nodes)
            nodes[outer:outer] = [node for _, node in sorted(pdus, key=itemgetter(0)) if node.children]
        return [self._frame(row), *nodes]

    def _frame(self, row: int) -> Node:
        frame, layers = self._decoded.batch.frames[row], self._decoded.layers[row]
        seconds, fraction = divmod(int(frame["time_ns"]), 10**9)
        day = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
        facts = {
            "frame.time_epoch": f"{day:%Y-%m-%d %H:%M:%S}.{fraction:09} UTC ({seconds}.{fraction:09})",
            "frame.len": frame["wire"],
            "frame.cap_len": frame["captured"],
            "frame.interface_id": frame["interface"],
        }
        if layers["fabric"]:
            facts["rdma.fabric"] = FABRIC_TITLES[layers["fabric"]]
            facts["rdma.status"] = _STATUS_WORDS.get(layers["status"], "whole")
        children = tuple(Node(name, f"{name}: {text}", 0, 0) for name, text in facts.items())
        return Node("frame", f"Frame {frame['number']}", 0, int(frame["captured"]), children)

    def _header(self, header: Header, found: Found, row: int, occurrence: int) -> Node:
        start = int(found.starts[occurrence])
        missing = 0 if found.missing is None else int(found.missing[occurrence])
        children = []
        for member in header.named.values():
            if (header, member) not in self._columns:
                self._columns[header, member] = self._decoded.read(found, member)
            column = self._columns[header, member]
            held = [at for at in range(occurrence * member.count, (occurrence + 1) * member.count) if column.valid[at]]
            if not held or "reserved" in member.name:
                continue
            values = [raw_value(self._decoded, column, element) for element in held]
            text = ", ".join(value_text(member, value, partial(self._other, row)) for value in values)
            first = member.element_bits[held[0] % member.count] // 8
            last = (member.element_bits[held[-1] % member.count] + member.bits + 7) // 8
            size = len(values[0]) if isinstance(values[0], bytes) else last - first
            name = f"{header.name}.{member.name}"
            children.append(Node(name, f"{name}: {text}{self._verdict(name, row)}", start + first - missing, size))
        return Node(header.name, header.title, start, header.size - missing, tuple(children))

    def _copy(self, header: Header, found: Found, row: int, occurrence: int) -> Node:
        """A header of a PDU in a TCP stream. It takes no bytes of this packet unless it lies there."""
        node = self._header(header, found, row, occurrence)
        if header is FPDU_CRC and self._decoded.iwarp and node.children:
            check = Check(self._decoded.iwarp.own[0].rows["check"][occurrence]).name.lower()
            node = replace(node, children=(replace(node.children[0], text=f"{node.children[0].text} [{check}]"),))
        if found.copies and found.copies.inside[occurrence]:
            return node
        children = tuple(replace(child, start=0, size=0) for child in node.children)
        return replace(node, start=0, size=0, children=children)

    def _other(self, row: int, name: str) -> int:
        column = self._decoded.column(name)
        return next((int(column.values[element]) for element in elements(column, row)), 0)

    def _verdict(self, name: str, row: int) -> str:
        if name not in ("invariant.crc", "variant.crc"):
            return ""
        checks = self._decoded.icrc if name == "invariant.crc" else self._decoded.vcrc
        return f" [{Check(checks[row]).name.lower()}]"
