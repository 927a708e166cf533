"""Chosen fields as TSV, CSV or JSON lines."""

import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Column
from rdmascope.decode import catalog
from rdmascope.decode.decoded import Decoded
from rdmascope.decode.values import packet_values
from rdmascope.layout import Kind
from rdmascope.present import cells
from rdmascope.units import printable

_WIDEST_ELEMENT = 48  # an IPv6 address with its quotes and comma


def spreadsheet_safe(text: str) -> str:
    """Text that no spreadsheet runs as a formula, and no terminal acts on."""
    text = printable(text)
    return f"'{text}" if text.lstrip(' "')[:1] in ("=", "+", "-", "@") else text


class Exporter:
    def __init__(self, names: Sequence[str], style: str) -> None:
        self.entries = [catalog.resolve(name) for name in names]
        self._style = style
        self.heading = (",".join(names) + "\n").encode() if style == "csv" else b""
        if style == "jsonl":
            glue = [("," if at else "{") + json.dumps(name) + ":" for at, name in enumerate(names)] + ["}\n"]
        else:
            glue = ["", *["," if style == "csv" else "\t"] * (len(names) - 1), "\n"]
        self._glue = "".join(glue).encode()
        self._glue_ends = np.cumsum([0, *map(len, glue)])

    def lines(self, decoded: Decoded) -> memoryview:
        columns = [decoded.column(entry) for entry in self.entries]
        text = np.empty(sum(_room(column, len(decoded)) for column in columns), np.uint8)
        ends = np.empty((len(columns), len(decoded) + 1), np.int64)
        used = 0
        for entry, column, column_ends in zip(self.entries, columns, ends, strict=True):
            write = self._write_text if entry.kind == Kind.TEXT else self._write_values
            used = write(decoded, entry, column, text, used, column_ends)
        out = np.empty(used + len(self._glue) * len(decoded), np.uint8)
        return out[: cells.join_cells(text, ends, self._glue, self._glue_ends, out)].data

    def _write_values(
        self,
        decoded: Decoded,
        entry: catalog.Entry,
        column: Column,
        text: NDArray[np.uint8],
        at: int,
        ends: NDArray[np.int64],
    ) -> int:
        values, lengths = column.values.view(np.int64), column.lengths
        if column.rows is None and column.valid.all():
            bounds = np.arange(len(decoded) + 1)
        else:
            held = np.flatnonzero(column.valid)
            values, lengths = values[held], None if lengths is None else lengths[held]
            counts = column.valid if column.rows is None else np.bincount(column.rows[held], minlength=len(decoded))
            bounds = np.concatenate(([0], np.cumsum(counts)))
        marks = (b"", b'""' if self._style == "csv" else b"", b"")
        if self._style == "jsonl":
            bare = entry.kind in (Kind.NUMBER, Kind.HEX, Kind.TIME)
            marks = (b"" if bare else b'"', b"[]" if entry.repeats else b"", b"null")
        lengths = values if lengths is None else lengths
        return cells.write_cells(decoded.batch.data, entry.kind, values, lengths, bounds, marks, text, at, ends)

    def _write_text(
        self,
        decoded: Decoded,
        entry: catalog.Entry,
        column: Column,
        text: NDArray[np.uint8],
        at: int,
        ends: NDArray[np.int64],
    ) -> int:
        """Text from the wire is rare and needs escaping, so plain Python writes it."""
        written = [b"null" if self._style == "jsonl" else b""] * len(decoded)
        for row in np.flatnonzero(column.any_per_packet(column.valid, len(decoded))).tolist():
            strings = [str(value) for value in packet_values(decoded, column, Kind.TEXT, row)]
            if self._style == "jsonl":
                cell = json.dumps(strings if entry.repeats else strings[0])
            else:
                cell = spreadsheet_safe(",".join(strings))
                if self._style == "csv" and ("," in cell or '"' in cell or ";" in cell):
                    cell = '"' + cell.replace('"', '""') + '"'
            written[row] = cell.encode()
        ends[:] = at + np.cumsum([0, *map(len, written)])
        text[at : ends[-1]] = np.frombuffer(b"".join(written), np.uint8)
        return int(ends[-1])


def _room(column: Column, packets: int) -> int:
    spans = 0 if column.lengths is None else 6 * int(column.lengths.sum())  # \u0000 is the longest form of a byte
    return 6 * packets + _WIDEST_ELEMENT * len(column.values) + spans
