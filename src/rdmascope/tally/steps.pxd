cimport cython

from rdmascope.kernel.native cimport *


@cython.final
cdef class StepCounts:
    cdef object _table
    cdef IntTable _counts  # a ring of steps, with a column for each series
    cdef IntArray _folded
    cdef i64 _used  # columns
    cdef i64 _first, _last  # in shortest steps
    cdef i64 _bits  # a step is 2 ** this many of those

    cpdef i64 add(self, i64 series, i64 time_ns) except -1 nogil
    cdef i64 _cover(self, i64 moment) except -1 nogil
