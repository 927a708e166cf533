"""What every page shares: its templates, its tables, and the checks on its file."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from rdmascope import __version__, units
from rdmascope.errors import RdmascopeError
from rdmascope.files.destination import Destination, Existing
from rdmascope.units import printable

_HERE = Path(__file__).parent
MAX_ROWS = 2000
_OPENING = re.compile(rb"<!doctype html>\n.*? - rdmascope</title>\n", re.DOTALL)


class Cell(NamedTuple):
    text: str
    value: float | None = None  # a number's place in the order; without one, the cell sorts as text
    link: str = ""  # the id of an element


Columns = Mapping[str, Callable[[Any], Cell | str | None]]  # by heading, what makes a cell of an item


class Row(NamedTuple):
    cells: Sequence[Cell]
    id: str = ""


class Grid(NamedTuple):
    """A sortable table. `total` counts the rows that were left out too."""

    headings: Sequence[str]
    rows: Sequence[Row]
    total: int


def figure(value: float | None, show: Callable[[Any], str] = "{:,}".format) -> Cell:
    return Cell("-", -1) if value is None else Cell(show(value), value)


def grid(columns: Columns, items: Sequence[Any]) -> Grid:
    """A row for each of the first MAX_ROWS items."""
    cells = ([column(item) for column in columns.values()] for item in items[:MAX_ROWS])
    rows = [Row([cell if isinstance(cell, Cell) else Cell(cell or "-") for cell in row]) for row in cells]
    return Grid(list(columns), rows, len(items))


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
    environment.globals.update(asset=_asset, version=__version__, units=units)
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
