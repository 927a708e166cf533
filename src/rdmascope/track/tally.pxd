from rdmascope.native cimport *


cdef class Evidence:
    cdef public i64 count, total, first_ns, last_ns, last_frame
    cdef public list frames, psns
    cdef public object example

    cpdef i64 add(self, i64 frame, i64 time_ns, i64 psn, i64 amount) except -1


cdef class Histogram:
    cdef readonly i64 count, least, most, most_frame
    cdef list _samples
    cdef object _storage
    cdef Bytes _buckets

    cdef i64 add(self, i64 value, i64 frame) except -1
    cdef i64 _count_in(self, i64 value, i64 times) except -1
