"""NumPy types for the C structs in .pxd files, so that each row is declared once."""

import os
import re
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray as NDArray
else:  # importing numpy.typing takes a millisecond, to format its docstrings
    NDArray = np.ndarray

Table: TypeAlias = NDArray[Any]
FrameTable: TypeAlias = Table
LayersTable: TypeAlias = Table
UpperTable: TypeAlias = Table
FrameRow: TypeAlias = Any
LayersRow: TypeAlias = Any
UpperRow: TypeAlias = Any


def prefetch_rows(data: object, frames: Table, layers: Table, rows: Table, at: int) -> None:
    """In a compiled loop over scattered `rows`, asks the processor for those that come after `at`."""


def struct_type(module_file: str, name: str) -> np.dtype[Any]:
    """The type of `cdef struct NAME` in the .pxd beside a module. Cython checks it at every call."""
    folder, file_name = os.path.split(module_file)
    with open(os.path.join(folder, file_name.partition(".")[0] + ".pxd"), encoding="utf-8") as file:
        text = file.read()
    body = text.partition(f"cdef struct {name}:\n")[2].partition("\n\n")[0]
    members = [(member, kind) for kind, member in re.findall(r"^ +(u?int\d+)_t (\w+)", body, re.MULTILINE)]
    return np.dtype((np.record, np.dtype(members, align=True)))


FRAME = struct_type(__file__, "Frame")
LAYERS = struct_type(__file__, "Layers")
UPPER = struct_type(__file__, "Upper")
