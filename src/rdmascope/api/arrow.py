"""Columns as Arrow arrays. Importing this module needs pyarrow."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdmascope.batch import Column, Mask
from rdmascope.decode import catalog
from rdmascope.decode.catalog import Entry
from rdmascope.decode.compact import joined
from rdmascope.decode.decoded import Decoded
from rdmascope.errors import RdmascopeError
from rdmascope.layout import Kind, plain_value


class MissingExtraError(RdmascopeError, ImportError):
    """The commands print it as one message, and Python callers can catch it as an ImportError."""


try:
    import pyarrow as pa
except ImportError as error:
    raise MissingExtraError(f"Arrow tables and Parquet need pyarrow ({error}); run: pip install pyarrow") from None

__all__ = ["ArrowColumns", "pa", "schema_of"]


def schema_of(types: dict[str, pa.DataType]) -> pa.Schema:
    """With a note for pandas, which would otherwise turn integers with nulls into floats and round 64-bit ones."""
    columns = [{"name": name, "field_name": name, "metadata": None} | _for_pandas(kind) for name, kind in types.items()]
    note = {"index_columns": [], "column_indexes": [], "columns": columns}
    return pa.schema(types, metadata={"pandas": json.dumps(note)})


def _for_pandas(kind: pa.DataType) -> dict[str, str]:
    if pa.types.is_integer(kind):
        return {"pandas_type": str(kind), "numpy_type": str(kind).replace("u", "U").replace("i", "I")}
    return {"pandas_type": "object", "numpy_type": "object"}


def _element_type(entry: Entry) -> pa.DataType:
    if entry.kind <= Kind.HEX:
        return pa.type_for_alias(f"uint{next(bits for bits in (8, 16, 32, 64) if entry.bits <= bits)}")
    if entry.kind == Kind.TIME:
        return pa.timestamp("ns", "UTC") if entry.field.name == "frame.time_epoch" else pa.duration("ns")
    return pa.binary() if entry.kind == Kind.BYTES else pa.string()


class ArrowColumns:
    """A column for each name, headed as it was typed. The schema does not depend on the packets."""

    def __init__(self, names: Iterable[str]) -> None:
        entries = {name: catalog.resolve(name) for name in ([names] if isinstance(names, str) else names)}
        if not entries:
            raise RdmascopeError("name at least one field; `rdmascope fields` lists them")
        self.entries = list(entries.values())
        self.schema = schema_of(
            {name: pa.list_(_element_type(e)) if e.repeats else _element_type(e) for name, e in entries.items()}
        )

    def batch(self, decoded: Decoded) -> pa.RecordBatch:
        arrays = [_array(decoded, entry, kind) for entry, kind in zip(self.entries, self.schema.types, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)


def _array(decoded: Decoded, entry: Entry, kind: pa.DataType) -> pa.Array:
    column = decoded.column(entry)
    if not pa.types.is_list(kind):
        return _elements(decoded, entry.kind, column, kind)
    held = np.flatnonzero(column.valid)
    counts = np.bincount(held if column.rows is None else column.rows[held], minlength=len(decoded))
    present = Column(column.values[held], column.valid[held], None if column.lengths is None else column.lengths[held])
    elements = _elements(decoded, entry.kind, present, kind.value_type)
    return pa.Array.from_buffers(kind, len(counts), [_validity(counts > 0), _offsets(counts)], children=[elements])


def _elements(decoded: Decoded, meaning: Kind, column: Column, kind: pa.DataType) -> pa.Array:
    # Built from buffers throughout: `pa.array` would import pandas, which takes longer than most exports.
    if column.lengths is not None:
        lengths = column.lengths * column.valid
        data = joined(decoded.batch.data, column.values * column.valid, lengths)
        raw = _binary(pa.binary(), lengths, data, _validity(column.valid))
    else:
        stored = pa.uint64() if kind == pa.string() else kind
        values: NDArray[Any] = column.values.astype(f"u{stored.byte_width}")
        raw = pa.Array.from_buffers(stored, len(values), [_validity(column.valid), pa.py_buffer(values)])
    if kind != pa.string():
        return raw
    distinct = raw.dictionary_encode()  # a batch has few addresses, so Python can afford to spell each
    texts = [str(plain_value(meaning, value)).encode() for value in distinct.dictionary.to_pylist()]
    return _binary(kind, np.array([len(text) for text in texts], np.int64), b"".join(texts)).take(distinct.indices)


def _binary(kind: pa.DataType, lengths: NDArray[np.int64], data: Any, validity: pa.Buffer | None = None) -> pa.Array:
    return pa.Array.from_buffers(kind, len(lengths), [validity, _offsets(lengths), pa.py_buffer(data)])


def _validity(valid: Mask) -> pa.Buffer | None:
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _offsets(lengths: NDArray[Any]) -> pa.Buffer:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return pa.py_buffer(offsets)
