"""A batch with its layers found. Headers are located, and fields read, only when something asks for them."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rdmascope.batch import Batch, Column, Mask, Rows
from rdmascope.decode import catalog, crc, extract, walk
from rdmascope.decode.catalog import Entry
from rdmascope.decode.found import Copies, Found, Ints, merged
from rdmascope.decode.labels import Labels
from rdmascope.kernel.rows import LAYERS, NDArray, Table
from rdmascope.layout import Field, Header, Is, Kind, Lookup, Place, Repeat, Scaled
from rdmascope.wire.fabric import HOLDS_DC, HOLDS_MAD, OMNI_PATH, Fabric, Note
from rdmascope.wire.numbers import ROCE_PORT

if TYPE_CHECKING:
    from rdmascope.decode.iwarp.framing import Framing

MAX_REPEATS = 4096
_RARE: dict[Header | str, int] = {"mad": HOLDS_MAD, "dc": HOLDS_DC}
_HAS_ICRC = bytes(note & Note.HAS_ICRC for note in range(256))


class Walked(NamedTuple):
    """The two columns of bytes let a pass skip most packets without reading their layers."""

    layers: Table
    opcodes: NDArray[np.uint8]  # NO_OPCODE where there is none
    notes: NDArray[np.uint8]  # of Note
    contents: int  # what the batch may hold, in the bits of wire/fabric.py


def _walk(batch: Batch, roce_port: int) -> Walked:
    count = len(batch)
    layers, opcodes, notes = np.empty(count, LAYERS), np.empty(count, np.uint8), np.empty(count, np.uint8)
    return Walked(layers, opcodes, notes, walk.walk(batch.data, batch.frames, layers, opcodes, notes, roce_port))


class Decoded:
    def __init__(self, batch: Batch, roce_port: int = ROCE_PORT, walked: Walked | None = None) -> None:
        self.batch: Batch = batch
        self.roce_port = roce_port
        walked = walked or _walk(batch, roce_port)
        self.layers: Table = walked.layers
        self.opcodes, self.notes, self.contents = walked[1:]
        # What one packet's bytes cannot tell. reading.py sets it before any read, if the batch has an upper protocol.
        self.upper: Labels | None = None
        self.iwarp: Framing | None = None  # likewise
        self.verbs: Decoded | None = None  # its iWARP messages as RoCE packets, for upper protocols (iwarp/verbs.py)
        self.pauses: Table | None = None  # kept here by pauses.py
        self._icrc: NDArray[np.uint8] | None = None
        self._found: dict[Header | str, Found | None] = {}
        self._columns: dict[str, Column] = {}
        self._conditions: dict[Is, Mask] = {}

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, rows: Rows) -> "Decoded":
        walked = Walked(self.layers.take(rows), self.opcodes.take(rows), self.notes.take(rows), self.contents)
        taken = Decoded(self.batch.take(rows), self.roce_port, walked)
        taken.upper = self.upper and self.upper.take(rows)
        taken.iwarp = self.iwarp and self.iwarp.take(rows)
        return taken

    def set_iwarp(self, framing: "Framing") -> "Framing":
        self.iwarp = framing
        self.contents |= 1 << Fabric.IWARP
        return framing

    @cached_property
    def offsets(self) -> Ints:
        return np.ascontiguousarray(self.batch.frames["offset"])

    @cached_property
    def is_rdma(self) -> Mask:
        mask: Mask = self.notes != 0
        return mask

    @property
    def icrc(self) -> NDArray[np.uint8]:
        """A `Check` for each packet."""
        return self.check_icrcs() if self._icrc is None else self._icrc

    def check_icrcs(self) -> NDArray[np.uint8]:
        """Not a `cached_property`, which in Python 3.11 holds one lock for all batches."""
        checks = np.zeros(len(self), np.uint8)
        if len(rows := extract.rows_where(self.notes, _HAS_ICRC)):
            crc.check_icrcs(self.batch.data, self.batch.frames, self.layers, rows, checks)
        self._icrc = checks
        return checks

    @cached_property
    def vcrc(self) -> NDArray[np.uint8]:
        checks = np.empty(len(self), np.uint8)
        crc.check_vcrcs(self.batch.data, self.batch.frames, self.layers, checks)
        return checks

    def column(self, field: str | Entry) -> Column:
        entry = catalog.resolve(field) if isinstance(field, str) else field
        if entry.name not in self._columns:
            self._columns[entry.name] = self._read_entry(entry)
        return self._columns[entry.name]

    def meets(self, condition: Is) -> Mask:
        if condition not in self._conditions:
            column = self.column(condition.name)
            self._conditions[condition] = column.any_per_packet(_among(column.values, condition), len(self))
        return self._conditions[condition]

    def locate(self, header: Header | str) -> Found | None:
        """None if no packet of the batch has it."""
        if header not in self._found:
            if isinstance(header, str):
                self._found[header] = self._slot(header)
            else:
                placed = [found for place in catalog.PLACES_OF[header] if (found := self._place(place))]
                self._found[header] = merged(placed)
        return self._found[header]

    def read(self, found: Found, member: Field) -> Column:
        """One field of a located header."""
        if found.copies:
            return self._read_copy(found, member, found.copies)
        starts = np.where(found.starts < 0, -1, found.starts + found.spread(self.offsets))
        if member.when:
            starts[~self._holds(member.when, found)] = -1
        ends = found.spread(self._captured_ends if found.trailer else self._header_ends)
        if member.is_span:
            return self._read_span(found, member, starts, ends)
        elements = [self._read_number(member, at, starts, ends, found.missing) for at in member.element_bits]
        if member.count == 1:
            values, valid = elements[0]
            return Column(values, valid, rows=found.rows)
        values, valid = (np.stack(parts, axis=1).ravel() for parts in zip(*elements, strict=True))
        return Column(values, valid, rows=np.repeat(found.spread(np.arange(len(self))), member.count))

    @cached_property
    def _header_ends(self) -> Ints:
        ends: Ints = self.offsets + self.layers["limit"]
        return ends

    @cached_property
    def _captured_ends(self) -> Ints:
        ends: Ints = self.offsets + self.batch.frames["captured"]
        return ends

    def _read_copy(self, found: Found, member: Field, copies: Copies) -> Column:
        present = found.starts >= 0
        if member.when:
            present &= self._holds(member.when, found)
        if not member.is_span:
            starts = np.where(present, found.starts + copies.shifts, -1)
            return Column(*self._read_number(member, member.at, starts, copies.ends, data=copies.data), rows=found.rows)
        starts = np.where(present & copies.inside, found.starts + found.spread(self.offsets), -1)
        column = self._read_span(found, member, starts, found.spread(self._header_ends))
        return column if member.name else column._replace(valid=present)  # a header is there, even without its bytes

    def _read_number(
        self,
        member: Field,
        at: int,
        starts: Ints,
        ends: Ints,
        missing: Ints | None = None,
        data: NDArray[np.uint8] | None = None,
    ) -> tuple[NDArray[np.uint64], Mask]:
        first, size, shift = member.window(at)
        if missing is not None:
            starts, first = np.where((starts >= 0) & (first >= missing), starts + first - missing, -1), 0
        values, valid = np.empty(len(starts), np.int64), np.empty(len(starts), np.uint8)
        data = self.batch.data if data is None else data
        extract.read_bits(data, starts, ends, (first, size, shift), member.bits, member.little, values, valid)
        if member.high:
            high, whole = self._read_number(member.high, member.high.at, starts, ends)
            return values.view(np.uint64) | high << np.uint64(member.bits), valid.view(np.bool_) & whole
        return values.view(np.uint64), valid.view(np.bool_)

    def _read_span(self, found: Found, member: Field, starts: Ints, ends: Ints) -> Column:
        first: Ints | int = member.at // 8
        size, valid = member.bits // 8, starts >= 0
        if found.missing is not None and member.name:
            first = first - found.missing
            valid &= first >= 0
        room = ends - starts - first
        lengths = (
            np.minimum(room, size if found.missing is None or member.name else size - found.missing) if size else room
        )
        # A header, or a span of no fixed size, shows what was captured; any other field is whole or null.
        needed: Ints | int = size if size and member.name else 1
        if member.length:
            stated, known = self._quantity(member.length, found)
            needed = lengths = np.clip(stated, 0, size) if size else np.maximum(stated, 0)
            valid &= known
        valid &= room >= needed
        values, lengths = (starts + first) * valid, lengths * valid
        if member.kind == Kind.TEXT:
            extract.trim_at_nul(self.batch.data, values, lengths)
        return Column(values, valid, lengths, found.rows)

    def _read_entry(self, entry: Entry) -> Column:
        if direct := self._read_directly(entry):
            column = direct
        elif entry.sources:
            parts = [self.read(found, member) for header, member in entry.sources if (found := self.locate(header))]
            column = _merge_columns(parts, len(self), entry)
        else:
            from rdmascope.decode.computed import COMPUTED

            column = COMPUTED[entry.field.name](self)
        if entry.omni_path_only:
            on_fabric = self.meets(OMNI_PATH)
            valid = column.valid & (on_fabric if column.rows is None else on_fabric[column.rows])
            column = Column(column.values, valid, column.lengths, column.rows)
        return column

    def _read_directly(self, entry: Entry) -> Column | None:
        """In one pass, for the usual field: a plain number with one place in this batch, which the walk has found."""
        from rdmascope.decode.direct import direct_route

        direct = []
        for header, member in entry.sources:
            for place in catalog.PLACES_OF[header]:
                if self._may_hold(place) and (route := direct_route(place, member)):
                    direct.append((route, member))
                elif self._place(place):
                    return None
        if len(direct) != 1:
            return None
        ((route, member),) = direct
        values, valid = np.zeros(len(self), np.int64), np.zeros(len(self), np.uint8)
        layers = self.layers.view(np.int32).reshape(len(self), LAYERS.itemsize // 4)
        if len(rows := extract.rows_where(self.opcodes, route.opcodes)):
            data, frames = self.batch.data, self.batch.frames
            extract.read_placed(data, frames, layers, self.opcodes, rows, *route[1:], member.bits, values, valid)
        return Column(values.view(np.uint64), valid.view(np.bool_))

    def _may_hold(self, place: Place) -> bool:
        from rdmascope.decode.direct import fabrics_of

        return bool(self.contents & fabrics_of(place)) and bool(self.contents & _RARE.get(place.parent, -1))

    def _slot(self, name: str) -> Found | None:
        from rdmascope.decode.records import locate_records
        from rdmascope.wire import iwarp
        from rdmascope.wire.mad.administration import RECORD_SLOT

        if name == "frame":
            return Found(np.zeros(len(self), np.int64))
        if name == RECORD_SLOT:
            return locate_records(self)
        if name in iwarp.ANCHORS:
            return self.iwarp.locate(name) if self.iwarp else None
        if name in (LAYERS.names or ()):
            starts: Ints | None = self.layers[name].astype(np.int64)
        else:
            starts = self.upper.starts(name) if self.upper else None
        return None if starts is None or starts.max(initial=-1) < 0 else Found(starts)

    def _place(self, place: Place) -> Found | None:
        parent = self.locate(place.parent) if self._may_hold(place) else None
        if parent is None:
            return None
        present = parent.starts >= 0
        for condition in place.when:
            present &= self._holds(condition, parent)
            if not present.any():
                return None
        starts, missing = parent.starts, parent.missing
        if place.offset:
            offsets, known = self._quantity(place.offset, parent)
            present &= known
            if missing is not None:
                offsets, missing = np.maximum(offsets - missing, 0), np.maximum(missing - offsets, 0)
            starts = starts + offsets
        if missing is not None:
            present &= missing < place.header.size
        found = Found(np.where(present, starts, -1), parent.rows, place.trailer, missing, parent.copies)
        if not present.any():
            return None
        return self._repeated(found, place.repeat, place.header) if place.repeat else found

    def _repeated(self, first: Found, repeat: Repeat, header: Header) -> Found | None:
        strides, known = self._quantity(repeat.stride, first)
        known = known & (first.starts >= 0) & (strides > 0)
        strides = np.where(known, strides, 1)
        room = first.spread(self.layers["limit"]) - first.starts
        if repeat.count is None:
            counts = (room - header.size) // strides + 1
        else:
            counts, stated = self._quantity(repeat.count, first)
            counts, known = np.minimum(counts, -(-room // strides)), known & stated
        counts = np.clip(counts, 0, MAX_REPEATS) * known
        if counts.max() <= 1:
            return Found(np.where(counts, first.starts, -1), first.rows) if counts.any() else None
        owners = np.repeat(np.arange(len(counts)), counts)
        positions = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        return Found(first.starts[owners] + positions * strides[owners], first.spread(np.arange(len(self)))[owners])

    def _aligned(self, name: str, found: Found) -> tuple[NDArray[np.uint64], Mask]:
        """A field's value for each occurrence of a header: that occurrence's own, or else its packet's first."""
        column = self.column(name)
        if column.rows is found.rows:
            return column.values, column.valid
        values, valid = column.values, column.valid
        if column.rows is not None:
            rows = column.rows[valid][::-1]
            values, valid = np.zeros(len(self), np.uint64), np.zeros(len(self), np.bool_)
            values[rows], valid[rows] = column.values[column.valid][::-1], True
        return found.spread(values), found.spread(valid)

    def _holds(self, condition: Is, found: Found) -> Mask:
        if found.rows is None:
            return self.meets(condition)
        values, valid = self._aligned(condition.name, found)
        return valid & _among(values, condition)

    def _quantity(self, amount: int | Scaled | Lookup, found: Found) -> tuple[Ints, Mask]:
        if isinstance(amount, int):
            return np.full(len(found.starts), amount), np.ones(len(found.starts), np.bool_)
        values, valid = self._aligned(amount.name, found)
        if isinstance(amount, Scaled):
            return values.view(np.int64) * amount.times + amount.plus, valid
        offsets = _offset_table(amount).take(values.view(np.int64), mode="clip")
        return offsets, valid & (offsets >= 0)


@cache
def _offset_table(lookup: Lookup) -> Ints:
    table = np.full(max(lookup.offsets) + 2, -1)
    table[list(lookup.offsets)] = list(lookup.offsets.values())
    return table


def _among(values: NDArray[np.uint64], condition: Is) -> Mask:
    if len(condition.values) > 4:
        return np.isin(values, np.fromiter(condition.values, np.uint64))
    hits = np.zeros(len(values), np.bool_)
    for value in condition.values:
        hits |= values == value
    return hits


def _merge_columns(parts: list[Column], packets: int, entry: Entry) -> Column:
    spans = entry.field.is_span
    if not parts:
        nothing = np.zeros(packets, np.int64)
        return Column(nothing if spans else nothing.view(np.uint64), nothing != 0, nothing if spans else None)
    if len(parts) == 1:
        return parts[0]
    lengths = [part.lengths for part in parts if part.lengths is not None]
    if entry.gathers or any(part.rows is not None for part in parts):
        rows = np.concatenate([np.arange(packets) if part.rows is None else part.rows for part in parts])
        kept = np.flatnonzero(np.concatenate([part.valid for part in parts]))
        kept = kept[np.argsort(rows[kept], kind="stable")]
        values = np.concatenate([part.values for part in parts])[kept]
        return Column(
            values, np.ones(len(kept), np.bool_), np.concatenate(lengths)[kept] if spans else None, rows[kept]
        )
    valid = [part.valid for part in parts]
    values = np.select(valid, [part.values for part in parts])
    return Column(values, np.logical_or.reduce(valid), np.select(valid, lengths) if spans else None)
