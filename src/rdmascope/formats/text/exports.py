"""Wireshark's exports that are no hex dump: JSON and K12 text, which hold the bytes, and those that do not."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rdmascope.formats.framer import Damage
from rdmascope.formats.text.dumps import Dump
from rdmascope.formats.text.heading import Heading
from rdmascope.wire.numbers import MAX_PACKET_BYTES

MAX_JSON_CHARACTERS = 1 << 25  # of one packet: each field of each layer repeats its bytes

_JSON_OPENING = re.compile(r'\s*(?:\[\s*\{\s*"_index"|\{"index":\s*\{"_index")')
_BETWEEN_OBJECTS = re.compile(r"[\s\[\],]*")
_K12_TIME = re.compile(r"\s*(\d\d:\d\d:\d\d),(\d{3}),(\d{3})\s+\w")
_K12_BYTES = re.compile(r"\s*\|0\s+\|((?:[0-9a-f]{2}\|)+)", re.I)
_ADD_BYTES = "Save the capture itself, or export it again with tshark -x"
_WITHOUT_BYTES = (
    (re.compile(r"Frame \d+: .*bytes on wire"), "Wireshark's packet details (-V)"),
    (re.compile(r"\s*<p[ds]ml\b"), "Wireshark's XML"),
    (re.compile(r'"?No\."?[\s,]+"?Time|\s*\d+\s+\d[\d.:,]+\s.* (?:→|->) '), "Wireshark's summary lines"),
)
NO_HEX = "it is text, but no line of it is a packet in hex (tcpdump needs -xx, and tshark -x)"


def lacking_bytes(kind: str) -> str:
    return f"it is {kind}, without the packets' bytes. {_ADD_BYTES}"


def why_no_bytes(line: str) -> str | None:
    """If the line shows which kind of text this is."""
    return next((lacking_bytes(kind) for pattern, kind in _WITHOUT_BYTES if pattern.match(line)), None)


def from_k12(line: str) -> str:
    """A line of K12 text as tcpdump would have it; any other line as it is."""
    if stamp := _K12_TIME.match(line):
        return f"{stamp[1]}.{stamp[2]}{stamp[3]} K12"
    octets = _K12_BYTES.match(line)
    return octets[1].replace("|", "") if octets else line


def is_json(opening: str) -> bool:
    return bool(_JSON_OPENING.match(opening))


class JsonPackets:
    """`tshark -x` with `-T json`, `jsonraw` or `ek`, an object at a time."""

    def __init__(self) -> None:
        self.rest = ""  # the start of an object
        self.line = 1  # on which that stands

    def add(self, text: str) -> Iterator[Dump]:
        text, at, decoder = self.rest + text, 0, json.JSONDecoder()
        while start := _BETWEEN_OBJECTS.match(text, at):
            self.line += start[0].count("\n")
            try:
                packet, at = decoder.raw_decode(text, start.end())
            except (ValueError, RecursionError):
                self.rest = text[start.end() :]
                break
            if dump := self._dump(packet):
                yield dump
            self.line += text.count("\n", start.end(), at)
        if len(self.rest) > MAX_JSON_CHARACTERS or self.rest.count('"_index"') > 1:
            raise Damage("the JSON of this packet is damaged")

    def _dump(self, packet: Any) -> Dump | None:
        try:
            layers = packet.get("_source", packet).get("layers", {})
            if not (raw := layers.get("frame_raw")):
                return None
            octets = bytearray.fromhex(raw if isinstance(raw, str) else raw[0])
            frame = {name.replace("frame_frame_", "frame."): value for name, value in layers.get("frame", {}).items()}
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Damage("this is not a packet as tshark writes it in JSON") from None
        if len(octets) > MAX_PACKET_BYTES:
            raise Damage(f"the packet is longer than the limit of {MAX_PACKET_BYTES:,} bytes")
        heading = f"Frame 1: {frame.get('frame.len', len(octets))} bytes on wire"
        return Dump(self.line, True, octets, Heading(f"{heading} Epoch Time: {frame.get('frame.time_epoch')}"))
