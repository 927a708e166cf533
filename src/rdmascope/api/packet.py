"""One packet, with its fields by name."""

from functools import lru_cache
from typing import Any

from rdmascope.decode import catalog
from rdmascope.decode.catalog import Entry
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.detail import Details
from rdmascope.decode.values import packet_values


@lru_cache(maxsize=4096)
def _resolve(name: str) -> tuple[Entry, bool]:
    entry = catalog.resolve(name)
    return entry, entry.repeats


class Packet:
    """Comes from `Capture.packets` or `build_packet`. It stays valid after the loop has moved on."""

    __slots__ = ("_decoded", "_row")

    def __init__(self, decoded: Decoded, row: int) -> None:
        self._decoded, self._row = decoded, row

    @property
    def number(self) -> int:
        """Position in the capture, from 1."""
        return int(self._decoded.batch.frames["number"][self._row])

    @property
    def time_ns(self) -> int:
        """Nanoseconds since 1970."""
        return int(self._decoded.batch.frames["time_ns"][self._row])

    def __bytes__(self) -> bytes:
        return self._decoded.batch.packet(self._row)

    def __getitem__(self, name: str) -> Any:
        """An int, str or bytes; a list for a field that can repeat; None if it is absent or was not captured."""
        entry, repeats = _resolve(name)
        values = packet_values(self._decoded, self._decoded.column(entry), entry.kind, self._row)
        return (values if repeats else values[0]) if values else None

    def __contains__(self, name: str) -> bool:
        """Whether the packet has this field or header, as the bare name does in a filter."""
        return self[name] is not None

    __iter__ = None  # or Python would try packet[0], packet[1] and so on

    def to_dict(self) -> dict[str, Any]:
        """Every field that `dump -V` shows, in the packet's order."""
        names = ["frame.number"]
        for node in Details(self._decoded).tree(self._row):
            names += [child.name for child in node.children or [node]]
        return {name: self[name] for name in names}

    def __repr__(self) -> str:
        shown = ("bth.opcode", "bth.destqp", "bth.psn", "frame.len")
        values = [(name, self[name]) for name in shown if name in self]
        text = " ".join(f"{name}={_resolve(name)[0].field.words(value) or value}" for name, value in values)
        return f"<Packet {self.number} {text}>"
