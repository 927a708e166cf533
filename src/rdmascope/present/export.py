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
from rdmascope.present.tshark import Printing, hex_digits
from rdmascope.units import printable

_WIDEST_ELEMENT = 48  # an IPv6 address with its quotes and comma


def spreadsheet_safe(text: str) -> str:
    """Text that no spreadsheet runs as a formula, and no terminal acts on."""
    text = printable(text)
    return f"'{text}" if text.lstrip(' "')[:1] in ("=", "+", "-", "@") else text


class Exporter:
    """With `printing`, the style is tshark's `-T fields`."""

    def __init__(self, names: Sequence[str], style: str, printing: Printing | None = None) -> None:
        self.entries = [catalog.resolve(name) for name in names]
        self._style, self._printing = style, printing
        separator = printing.separator if printing else "," if style == "csv" else "\t"
        heading = separator.join(names) + "\n" if style == "csv" or (printing and printing.header) else ""
        self.heading = heading.encode("utf-8-sig" if printing and printing.bom else "utf-8")
        if style == "jsonl":
            glue = [("," if at else "{") + json.dumps(name) + ":" for at, name in enumerate(names)] + ["}\n"]
        else:
            glue = ["", *[separator] * (len(names) - 1), "\n"]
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
        lengths = values if lengths is None else lengths
        if self._printing and self._printing.occurrence != "a":
            present = np.diff(bounds) > 0
            chosen = bounds[:-1][present] if self._printing.occurrence == "f" else bounds[1:][present] - 1
            values, lengths, bounds = values[chosen], lengths[chosen], np.concatenate(([0], np.cumsum(present)))
        kind = Kind.BYTES if self._printing and entry.kind == Kind.PATH else entry.kind
        return cells.write_cells(decoded.batch.data, kind, values, lengths, bounds, self._marks(entry), text, at, ends)

    def _marks(self, entry: catalog.Entry) -> cells.Marks:
        if printing := self._printing:
            brackets, between = 2 * printing.quote.encode(), printing.aggregator.encode()
            return cells.Marks(brackets=brackets, between=between, hex_digits=hex_digits(entry))
        if self._style == "jsonl":
            bare = entry.kind in (Kind.NUMBER, Kind.HEX, Kind.TIME)
            return cells.Marks(b"" if bare else b'"', b"[]" if entry.repeats else b"", null=b"null")
        if self._style == "csv":
            return cells.Marks(brackets=b'""', bracket_from=1 if entry.kind == Kind.PATH else 2)
        return cells.Marks()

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
            elif printing := self._printing:
                strings = {"a": strings, "f": strings[:1], "l": strings[-1:]}[printing.occurrence]
                cell, quote = spreadsheet_safe(printing.aggregator.join(strings)), printing.quote
                cell = quote + cell.replace(quote, 2 * quote) + quote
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
