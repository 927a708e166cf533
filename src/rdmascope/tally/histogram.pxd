cimport cython

from rdmascope.kernel.native cimport *


@cython.final
@cython.no_gc
cdef class Histogram:
    cdef readonly i64 count, least, most, most_frame
    cdef bint _bucketed, _wide
    cdef short _first, _end  # of the buckets that it holds
    cdef short _waiting_count
    cdef unsigned short _waiting[8]  # buckets to count in
    cdef object _storage
    cdef Bytes _words  # none while all values are equal, then the values themselves, then buckets

    cdef i64 add(self, i64 value, i64 frame) except -1 nogil
    cdef i64 _widen(self, i64 value) except -1 with gil
    cdef i64 _keep(self, bytearray storage) except -1
    cdef i64 _make_room_for(self, i64 bucket) except -1 with gil
    cdef inline i64 _held_in(self, i64 bucket) except -1 nogil
    cdef i64 _middle_of(self, i64 bucket) except -1
    cdef i64 _bucket_at(self, i64 rank) except -1
    cdef i64 _count_waiting(self) except -1 nogil
    cdef inline i64 _count_in(self, i64 bucket, i64 times) except -1 nogil
