"""Small tables, and how they are made to fit a width."""

from collections.abc import Container, Iterable, Mapping, Sequence

SHORTEST_ADDRESS = 12
KEPT_BEFORE_CUTTING = 3  # of the spare columns; after those, long addresses give way


def aligned(table: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """A line for each row. The columns whose numbers are in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    form = "  ".join(f"%{width if at in right else -width}s" for at, width in enumerate(widths))
    return [(form % tuple(row)).rstrip() for row in table]


def fitted(
    columns: Mapping[str, Sequence[str]],
    width: int | None,
    *,
    right: Container[str] = (),
    spare: Iterable[str] = (),
    addresses: Sequence[str] = (),
) -> list[str]:
    """A line of headings, and one for each row. The `spare` columns are dropped in their order until it fits."""
    table = {heading: [heading, *cells] for heading, cells in columns.items()}
    widths = {heading: max(map(len, cells)) for heading, cells in table.items()}
    spare = [heading for heading in spare if heading in table]

    def excess() -> int:
        return 0 if width is None else sum(widths[heading] + 2 for heading in table) - 2 - width

    def drop(keeping: int) -> None:
        while excess() > 0 and len(spare) > keeping:
            del table[spare.pop(0)]

    if excess() > 0:
        for heading in addresses:
            table[heading] = [cell.replace(" QP ", "/") for cell in table[heading]]
            widths[heading] = max(map(len, table[heading]))
    drop(KEPT_BEFORE_CUTTING)
    while addresses and excess() > 0 and widths[widest := max(addresses, key=widths.__getitem__)] > SHORTEST_ADDRESS:
        widths[widest] -= 1
    for heading in addresses:  # their ends tell hosts apart
        most = widths[heading]
        table[heading] = [cell if len(cell) <= most else f"..{cell[2 - most :]}" for cell in table[heading]]
    drop(0)
    return aligned(
        list(zip(*table.values(), strict=True)), {at for at, heading in enumerate(table) if heading in right}
    )
