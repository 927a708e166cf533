"""Making packets, and writing packets to a capture."""

import operator
from collections.abc import Iterable, Mapping
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from rdmascope.api.packet import Packet
from rdmascope.batch import Batch
from rdmascope.decode import catalog
from rdmascope.decode.catalog import Entry
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.encode import encode
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination
from rdmascope.files.streams import FilePath
from rdmascope.files.writer import CaptureWriter
from rdmascope.filter.literals import Numbers, parse_literal
from rdmascope.layout import Kind
from rdmascope.wire.numbers import ROCE_PORT


def build_packet(fields: Mapping[str, Any], payload: bytes = b"", *, time_ns: int = 0) -> Packet:
    """A packet with these field values. Lengths, padding, checksums and CRCs are right unless they are given.

    It is RoCE v2 over IPv4 unless the fields name `ipv6`, `grh` (RoCE v1) or `lrh` (InfiniBand). A value is a number,
    bytes, or a string as a filter takes it.
    """
    values = {}
    for name, value in fields.items():
        entry = catalog.resolve(name)
        if not entry.sources or entry.gathers or not entry.field.name:
            raise RdmascopeError(f"{name} is not one field of a header, so it cannot be set")
        values[entry] = _wire_values(entry, value)
    link, raw = encode(values, bytes(memoryview(payload)))
    port = values.get(catalog.FIELDS["udp.dstport"], ROCE_PORT)
    return Packet(Decoded(Batch.of([raw], link, time_ns=time_ns), port), 0)


def _wire_values(entry: Entry, value: Any) -> Any:
    try:
        if not isinstance(value, list | tuple):
            return _wire_value(entry, value)
        if not 0 < len(value) <= entry.field.count:
            raise ValueError(f"{entry.name} takes 1 to {entry.field.count} values, not {len(value)}")
        elements = [_wire_value(entry, element) for element in value]
        return elements if entry.field.count > 1 else elements[0]
    except ValueError as error:
        raise RdmascopeError(str(error)) from None


def _wire_value(entry: Entry, value: Any) -> int | bytes:
    if entry.field.is_span and isinstance(value, bytes | bytearray):
        raw = bytes(value)
    else:
        text = str(operator.index(value)) if hasattr(value, "__index__") else str(value)
        literal, *others = parse_literal(entry, text, quoted=entry.kind == Kind.TEXT)
        if others or (literal.low != literal.high if isinstance(literal, Numbers) else literal.prefix_bits >= 0):
            raise ValueError(f"{entry.name} needs one value, and {text!r} stands for several")
        if isinstance(literal, Numbers):
            return literal.low
        raw = literal.value
    if 0 < entry.bits < len(raw) * 8:
        raise ValueError(f"{entry.name} holds {entry.bits // 8} bytes, not {len(raw)}")
    return raw


def write(path: FilePath, packets: Iterable[Packet]) -> None:
    """Write built or captured packets to a new file, as `dump -w` does, in the format that its name says."""
    with Destination(path, remedy="remove it") as destination:
        packets = iter(packets)
        first = list(islice(packets, 1))  # unreadable input leaves no file behind
        _write(CaptureWriter(destination), chain(first, packets))


def _write(writer: CaptureWriter, packets: Iterable[Packet]) -> None:
    with writer:
        rows: list[int] = []
        for decoded, run in groupby(packets, lambda packet: packet._decoded):
            try:
                for packet in run:
                    rows.append(packet._row)
            finally:  # the packets before a damaged record are kept
                writer.write(decoded.batch.take(np.array(rows)))
                rows.clear()
