"""Titled tables that read the same in a terminal and on a page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rdmascope.present.fitting import fitted
from rdmascope.present.terminal import Terminal
from rdmascope.units import printable


@dataclass(frozen=True)
class Section:
    """A heading that ends in `>` is that of a column of numbers. `rows` is read once."""

    title: str
    headings: Sequence[str]
    rows: Iterable[Sequence[object]]
    count: int
    note: str = ""
    spare: Sequence[str] = ()  # the headings of the columns that a narrow terminal drops, in that order

    @property
    def numeric(self) -> set[int]:
        return {at for at, heading in enumerate(self.headings) if heading.endswith(">")}

    def table(self, most: int | None) -> list[list[str]]:
        """The headings, and then the first rows."""
        body = ([printable(str(cell)) for cell in row] for row in islice(self.rows, most))
        return [[heading.rstrip(">") for heading in self.headings], *body]


def _table_lines(section: Section, most: int | None, terminal: Terminal) -> Iterator[str]:
    headings, *rows = section.table(most)
    columns = {heading: [row[at] for row in rows] for at, heading in enumerate(headings)}
    room = terminal.columns and terminal.columns - 2
    lines = fitted(columns, room, right=[headings[at] for at in section.numeric], spare=section.spare)
    if room is None or max(map(len, lines)) <= room:
        yield from (f"  {line}" for line in lines)
        return
    for row in rows:  # what is left may all hold the answer, so each row becomes a paragraph
        first, *others = (f"{heading}: {cell}" for heading, cell in zip(headings, row, strict=True) if cell)
        yield from terminal.wrapped(first, "  ")
        yield from terminal.wrapped("; ".join(others), "    ")


def section_lines(sections: Iterable[Section], terminal: Terminal, most: int | None) -> Iterator[str]:
    for section in sections:
        if section.count:
            yield from ("", terminal.styled(section.title, "bold"))
            yield from _table_lines(section, most, terminal)
            if most and section.count > most:
                yield f"  and {section.count - most:,} more; --all lists them"
            yield from (terminal.styled(line, "dim") for line in terminal.wrapped(section.note, "  "))
