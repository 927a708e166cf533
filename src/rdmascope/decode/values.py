"""Columns as Python values, for the few packets that a person looks at."""

from rdmascope.batch import Column
from rdmascope.decode.decoded import Decoded
from rdmascope.layout import Kind, Value, plain_value


def elements(column: Column, row: int) -> list[int]:
    """Which of a column's elements hold this packet's values."""
    span = [row] if column.rows is None else range(*column.rows.searchsorted((row, row + 1)))
    return [element for element in span if column.valid[element]]


def raw_value(decoded: Decoded, column: Column, element: int) -> int | bytes:
    value = int(column.values[element])
    if column.lengths is None:
        return value
    return decoded.batch.data[value : value + int(column.lengths[element])].tobytes()


def packet_values(decoded: Decoded, column: Column, kind: Kind, row: int) -> list[Value]:
    return [plain_value(kind, raw_value(decoded, column, element)) for element in elements(column, row)]
