cimport cython

from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *


@cython.final
cdef class Ticks:
    cdef readonly object kept  # a row for each: its number and its time
    cdef readonly i64 filled
    cdef IntTable _kept
    cdef i64 _bits  # a tick lasts 2 ** this many nanoseconds

    cdef i64 _fill(self, FrameTable frames, i64 first) except -1 nogil
    cdef i64 _thin(self) except -1 nogil
