"""Runs a filter over a batch. A comparison with null is false; an array matches on any element (`!=`: on all)."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from rdmascope.batch import Column, Mask
from rdmascope.decode import extract
from rdmascope.decode.catalog import Entry
from rdmascope.decode.decoded import Decoded
from rdmascope.filter.literals import Literal, Octets
from rdmascope.filter.parser import Expression, Operand, Test, parse

_OPERATORS: dict[str, Callable[[Any, Any], Mask]] = {
    "==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
}  # fmt: skip


class Filter:
    """Raises FilterError if the text does not parse."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._expression = parse(text)

    def __call__(self, decoded: Decoded) -> Mask:
        return _evaluate(self._expression, decoded)

    def select(self, decoded: Decoded) -> Decoded:
        return decoded.take(np.flatnonzero(self(decoded)))

    def fields(self) -> list[Entry]:
        return list(_fields(self._expression))


def optional_filter(text: str | None) -> Filter | None:
    """A blank filter selects everything."""
    return Filter(text) if text and text.strip() else None


def _fields(expression: Expression) -> Iterator[Entry]:
    if isinstance(expression, Test):
        yield from (operand.entry for operand in (expression.operand, expression.other) if operand)
    else:
        for term in expression.terms:
            yield from _fields(term)


def _evaluate(expression: Expression, decoded: Decoded) -> Mask:
    if isinstance(expression, Test):
        return _test(expression, decoded)
    mask = _evaluate(expression.terms[0], decoded)
    if expression.operator == "not":
        return ~mask
    for term in expression.terms[1:]:
        if expression.operator == "and" and not mask.any():
            break
        mask = _OPERATORS[expression.operator](mask, _evaluate(term, decoded))
    return mask


def _test(test: Test, decoded: Decoded) -> Mask:
    column = _read(test.operand, decoded)
    if test.operator == "present":
        return column.any_per_packet(column.valid, len(decoded))
    relation = "==" if test.operator == "!=" else test.operator
    if test.other:
        column, others = _crossed(column, _read(test.other, decoded), len(decoded))
        hits = _OPERATORS[relation](column.values, others)
    else:
        hits = reduce(operator.or_, (_matches(column, relation, value, decoded) for value in test.values))
    matched = column.any_per_packet(hits, len(decoded))
    return column.any_per_packet(column.valid, len(decoded)) & ~matched if test.operator == "!=" else matched


def _read(operand: Operand, decoded: Decoded) -> Column:
    column = decoded.column(operand.entry)
    if operand.mask is not None:
        return Column(column.values & np.uint64(operand.mask), column.valid, rows=column.rows)
    if operand.cut and column.lengths is not None:
        offset, length = operand.cut
        valid = column.valid & (column.lengths >= offset + length)
        return Column(column.values + offset, valid, valid * length, column.rows)
    return column


def _crossed(left: Column, right: Column, packets: int) -> tuple[Column, Any]:
    """Every pairing of a packet's values on the left with its values on the right."""
    if left.rows is None and right.rows is None:
        return Column(left.values, left.valid & right.valid), right.values
    left_rows, right_rows = (np.arange(packets) if side.rows is None else side.rows for side in (left, right))
    firsts, ends = np.searchsorted(right_rows, left_rows), np.searchsorted(right_rows, left_rows, "right")
    lefts = np.repeat(np.arange(len(left_rows)), ends - firsts)
    rights = firsts[lefts] + np.arange(len(lefts)) - np.searchsorted(lefts, lefts)
    valid = left.valid[lefts] & right.valid[rights]
    return Column(left.values[lefts], valid, rows=left_rows[lefts]), right.values[rights]


def _matches(column: Column, relation: str, value: Literal, decoded: Decoded) -> Mask:
    if isinstance(value, Octets):
        assert column.lengths is not None
        result = np.empty(len(column.values), np.uint8)
        if relation == "contains":
            extract.spans_contain(decoded.batch.data, column.values, column.lengths, value.value, result)
            return result.view(np.bool_)
        extract.compare_spans(decoded.batch.data, column.values, column.lengths, value.value, value.prefix_bits, result)
        return _OPERATORS[relation](result, 1)
    if relation == "==" and value.low != value.high:
        return _OPERATORS[">="](column.values, value.low) & _OPERATORS["<="](column.values, value.high)
    return _OPERATORS[relation](column.values, value.high if relation in (">", "<=") else value.low)
