"""What every page shares: its templates, its tables, and the checks on its file."""

import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from heapq import nlargest
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from rdmascope import __version__, units
from rdmascope.errors import RdmascopeError
from rdmascope.facts.priority import Priority
from rdmascope.files.destination import Destination, Existing
from rdmascope.units import printable

_HERE = Path(__file__).parent
MAX_ROWS = 2000
ROWS_A_COLUMN = 50  # of a longer table, those with the highest figures in each column stay
_OPENING = re.compile(rb"<!doctype html>\n.*? - rdmascope</title>\n", re.DOTALL)


Chart = dict[str, Any]  # what a script draws, as JSON


class Cell(NamedTuple):
    text: str
    value: float | None = None  # a number's place in the order; without one, the cell sorts as text
    link: str = ""  # the id of an element
    links: Sequence[tuple[str, str]] = ()  # shown in place of the text: each a text, and the id that it leads to
    bar: Sequence[tuple[str, float]] = ()  # a stacked bar before the text: each part's name, and its share


Columns = Mapping[str, Callable[[Any], Cell | str | None]]  # by heading, what makes a cell of an item


class Row(NamedTuple):
    cells: Sequence[Cell]
    id: str = ""
    tag: str = ""  # by which a script can choose it


class Grid(NamedTuple):
    """A sortable table. `total` counts the rows that were left out too."""

    headings: Sequence[str]
    rows: Sequence[Row]
    total: int

    def without_empty_columns(self, kept: Container[str] = ()) -> "Grid":
        used = [
            at
            for at, heading in enumerate(self.headings)
            if heading in kept or any(row.cells[at].text not in ("-", "0") for row in self.rows)
        ]
        rows = [row._replace(cells=[row.cells[at] for at in used]) for row in self.rows]
        return Grid([self.headings[at] for at in used], rows, self.total)


def figure(value: float | None, show: Callable[[Any], str] = "{:,}".format) -> Cell:
    return Cell("-", -1) if value is None else Cell(show(value), value)


def grid(columns: Columns, items: Sequence[Any]) -> Grid:
    """A row for each of the first MAX_ROWS items, and for any other that a sort would bring to the top."""
    rows = [row_of(columns, item) for item in items]
    kept = set(range(min(len(rows), MAX_ROWS)))
    for cells in zip(*(row.cells for row in rows), strict=True) if len(rows) > MAX_ROWS else ():
        figures = {at: cell.value for at, cell in enumerate(cells) if cell.value is not None}
        kept.update(nlargest(ROWS_A_COLUMN, figures, key=figures.__getitem__))
    return Grid(list(columns), [rows[at] for at in sorted(kept)], len(items))


def row_of(columns: Columns, item: Any) -> Row:
    cells = (column(item) for column in columns.values())
    return Row([cell if isinstance(cell, Cell) else Cell(cell or "-") for cell in cells])


def priority_words(marks: Priority) -> str:
    return ", ".join(
        f"{name.upper()} {value}" for name in ("pcp", "dscp", "sl") if (value := getattr(marks, name)) is not None
    )


def percent(share: float) -> str:
    """Three digits at most. Only the whole is 100%."""
    digits = Decimal(f"{100 * share:.3g}") if share < 0.999 or share >= 1 else Decimal("99.9")
    return f"{digits:f}%"


def instant(time_ns: int, *, dated: bool = False) -> str:
    """In the local zone, as the terminal, logs and `--since` have it. It is named: the page may be read anywhere."""
    when = (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time_ns // 1000)).astimezone()
    zone = f"{when:%Z} (UTC{when:%z})" if when.utcoffset() else "UTC"
    return f"{when:%Y-%m-%d %H:%M:%S.%f} {zone}" if dated else f"{when:%H:%M:%S.%f} {zone}"


def _asset(name: str) -> Markup:
    return Markup((_HERE / "assets" / name).read_text(encoding="utf-8"))


def _as_text(value: object) -> object:
    """Before escaping: spells out control characters, and those that reorder the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=_as_text,
        optimized=False,  # folding constants takes longer than it saves in one rendering
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        asset=_asset, version=__version__, units=units, instant=instant, percent=percent, rows_a_column=ROWS_A_COLUMN
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(values)


def claim_page(path: str, inputs: Iterable[str], existing: Existing) -> Destination:
    """Call it before the work starts. An earlier page of ours is renewed."""
    if path in ("", "-"):
        raise RdmascopeError("--html needs the name of a file, such as report.html")
    return Destination(path, inputs, Existing.REPLACE if _is_our_page(path) else existing)


def _is_our_page(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return bool(_OPENING.match(file.read(4096)))
