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
_FEW_VALUES = 32  # a larger set is searched, and not tried member by member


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
        column, hits = _against_field(column, relation, _read(test.other, decoded), len(decoded))
    else:
        hits = _against_values(column, relation, test.values, decoded)
    matched = column.any_per_packet(hits, len(decoded))
    return column.any_per_packet(column.valid, len(decoded)) & ~matched if test.operator == "!=" else matched


def _read(operand: Operand, decoded: Decoded) -> Column:
    column = decoded.column(operand.entry)
    if operand.mask is not None:
        return Column(column.values & np.uint64(operand.mask), column.valid, rows=column.rows)
    if not operand.cut:
        return column
    offset, length = operand.cut
    if column.lengths is None:
        part = column.values >> np.uint64(operand.entry.bits - 8 * (offset + length)) & np.uint64(256**length - 1)
        return Column(part, column.valid, rows=column.rows)
    starts = offset + column.lengths * (offset < 0)
    room = column.lengths - starts
    valid = column.valid & (starts >= 0) & (room >= (length or 1))
    return Column((column.values + starts) * valid, valid, valid * (length or room), column.rows)


def _against_field(left: Column, relation: str, right: Column, packets: int) -> tuple[Column, Mask]:
    """The left column, null where its packet has nothing on the right, and which elements relate to any there."""
    if left.rows is None and right.rows is None:
        return Column(left.values, left.valid & right.valid), _OPERATORS[relation](left.values, right.values)
    # One sortable key of packet and value, as trying every pair would take memory by the square of their number.
    ranks = np.unique(np.concatenate([left.values, right.values]), return_inverse=True)[1]
    span, split = len(ranks), len(left.values)
    bases, right_bases = (span * (np.arange(packets) if side.rows is None else side.rows) for side in (left, right))
    keys, others = bases + ranks[:split], np.sort((right_bases + ranks[split:])[right.valid])
    first, same, higher, end = (others.searchsorted(at) for at in (bases, keys, keys + 1, bases + span))
    hits = {"==": same < higher, "<": higher < end, "<=": same < end, ">": first < same, ">=": first < higher}
    return Column(left.values, left.valid & (first < end), rows=left.rows), hits[relation]


def _against_values(column: Column, relation: str, values: tuple[Literal, ...], decoded: Decoded) -> Mask:
    ranges = sorted((value.low, value.high) for value in values if not isinstance(value, Octets))
    if len(ranges) <= _FEW_VALUES:
        return reduce(operator.or_, (_matches(column, relation, value, decoded) for value in values))
    lows, highs = np.array(ranges, column.values.dtype).T
    started = lows.searchsorted(column.values, "right")
    hits: Mask = (started > 0) & (column.values <= np.maximum.accumulate(highs)[started - 1])
    return hits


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
