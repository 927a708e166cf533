"""Plain text in columns, for output that must not wait for Rich to load."""

from collections.abc import Container, Sequence


def aligned(table: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """A line for each row. The columns whose numbers are in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in table
    ]
