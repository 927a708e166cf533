"""Titled tables that read the same in a terminal and on a page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rdmascope.present.fitting import aligned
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

    @property
    def numeric(self) -> set[int]:
        return {at for at, heading in enumerate(self.headings) if heading.endswith(">")}

    def table(self, most: int | None) -> list[list[str]]:
        """The headings, and then the first rows."""
        body = ([printable(str(cell)) for cell in row] for row in islice(self.rows, most))
        return [[heading.rstrip(">") for heading in self.headings], *body]


def section_lines(sections: Iterable[Section], terminal: Terminal, most: int | None) -> Iterator[str]:
    for section in sections:
        if section.count:
            yield from ("", terminal.styled(section.title, "bold"))
            yield from (f"  {line}" for line in aligned(section.table(most), section.numeric))
            if most and section.count > most:
                yield f"  and {section.count - most:,} more; --all lists them"
            yield from (terminal.styled(line, "dim") for line in terminal.wrapped(section.note, "  "))
