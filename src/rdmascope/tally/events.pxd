cimport cython

from rdmascope.kernel.native cimport *


@cython.final
@cython.no_gc
cdef class Occurrences:
    cdef public i64 count, total, first_ns, last_ns, last_frame
    cdef public object example
    cdef i64 _frames[12]
    cdef int _psns[12]

    cdef i64 add(self, i64 frame, i64 time_ns, i64 psn, i64 amount) except -1 nogil


cdef inline i64 add_to(Occurrences some, i64 frame, i64 time_ns, i64 psn, i64 amount) except -1 nogil:
    # `add`, without a call once the first frames are kept.
    if some.count < 12:
        return some.add(frame, time_ns, psn, amount)
    some.count += 1
    some.total += amount
    some.last_ns = time_ns
    some.last_frame = frame
    return 0


@cython.final
@cython.no_gc
cdef class EventCounts:
    cdef list _kinds

    cdef i64 add(self, i64 what, i64 frame, i64 time_ns, i64 psn, i64 amount, i64 example) except -1 nogil
    cdef i64 _open(self, i64 what, object example) except -1
    cdef bint is_empty(self) noexcept
    cdef i64 extend(self, i64 what, i64 amount) except -1 nogil
