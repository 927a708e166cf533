"""Plain text in columns, for rows by the million."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rdmascope.decode.found import Ints
from rdmascope.present import grid


class Style(IntEnum):
    DECIMAL = grid.STYLES.index("decimal")
    HEX = grid.STYLES.index("hex")
    SECONDS = grid.STYLES.index("seconds")


class Numbers(NamedTuple):
    """Right-aligned in `width` after a space, or for hex filled with zeros. A negative decimal shows as `absent`."""

    values: Ints
    width: int = 0
    absent: str = ""
    style: Style = Style.DECIMAL


class Phrases(NamedTuple):
    """Row i has `texts[numbers[i]]`."""

    numbers: Ints
    texts: Sequence[str]


Cells = Numbers | Phrases | str  # a string stands in every row


def joined(columns: Sequence[Cells], rows: Ints) -> memoryview:
    """The cells of some rows, one after the other, as UTF-8. `rows` is in order, and not empty."""
    texts: list[bytes] = []
    chosen = rows if len(rows) <= rows[-1] else slice(len(rows))  # all of them need no copy
    plan: list[tuple[int, int, int, int]] = []
    values, room = [np.zeros(len(rows), np.int64)], 0
    for column in columns:
        if isinstance(column, Numbers):
            plan.append((column.style, len(values), len(texts), column.width))
            values.append(column.values[chosen])
            texts.append(column.absent.rjust(column.width).encode())
            room += len(rows) * (grid.WIDEST + len(texts[-1]))
            continue
        own = [text.encode() for text in ([column] if isinstance(column, str) else column.texts)]
        if isinstance(column, Phrases):
            values.append(column.numbers[chosen])
        source = 0 if isinstance(column, str) else len(values) - 1
        plan.append((grid.STYLES.index("phrase"), source, len(texts), 0))
        room += int(np.array([len(text) for text in own])[values[source]].sum())
        texts += own
    out = np.empty(room, np.uint8)
    ends = np.cumsum([0, *map(len, texts)])
    return out[: grid.write_rows(np.array(plan, np.int64), np.stack(values), b"".join(texts), ends, out)].data
