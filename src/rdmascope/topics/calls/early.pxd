cimport cython
from libc.stdint cimport int64_t

from rdmascope.kernel.native cimport *

# A reply that matched no call.
cdef struct Early:
    int64_t caller  # the flow that would carry the call; 0 once it is taken
    int64_t identifier
    int64_t acked  # as the caller's Stream had it then
    int64_t frame
    int64_t time_ns
    int64_t size

ctypedef Early[::1] EarlyTable
ctypedef Early* EarlyRow


@cython.final
cdef class EarlyReplies:
    cdef EarlyTable _rows
    cdef object _storage
    cdef Bytes _messages
    cdef i64 _kept

    cdef EarlyRow at(self, i64 place) except NULL nogil
    cdef i64 keep(self, Bytes message, i64 caller, i64 identifier, i64 acked, i64 frame, i64 time_ns) except -1 nogil
    cdef bint is_recent(self, i64 reply_ns, i64 call_ns) noexcept nogil
    cdef bint covers(self, i64 acked, i64 psn) noexcept nogil
    cdef i64 find(self, i64 caller, i64 identifier, i64 psn, i64 time_ns) except -2 nogil
    cdef Bytes take(self, EarlyRow reply, i64 place) noexcept nogil
