cimport cython

from rdmascope.kernel.native cimport *


@cython.final
cdef class Holes:
    cdef i64 forgotten_end
    cdef IntTable _rows
    cdef i64 _count

    cdef i64 add(self, i64 first, i64 end) except -1 nogil
    cdef bint fill(self, i64 psn) except -1 nogil
    cdef i64 _insert(self, i64 at, i64 first, i64 end) except -1 nogil
    cdef i64 _remove(self, i64 at) except -1 nogil
    cdef inline i64 _move(self, i64 row, i64 to) except -1 nogil
