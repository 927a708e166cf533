cimport cython

from enums.Seen cimport Seen
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.sequence.history cimport History, request_of
from rdmascope.transports.bth.sequence.window cimport Window, entry_at


@cython.final
cdef class Rewinds:
    cdef i64 count
    cdef readonly object livelock  # the first, once it has ended
    cdef History _history
    cdef Window _kept  # of one entry: the request
    cdef bint _has_request, _is_first_livelock
    cdef i64 _psn, _progress_ns, _first_ns, _last_ns, _answered, _silent, _responses, _follower_bytes, _frames_kept
    cdef i64 _frames[12]

    cdef i64 add(self, i64 psn, i64 frame, i64 time_ns, bint naked, bint lone_follower) except -1 nogil
    cdef i64 _begin(self, i64 psn, i64 time_ns) except -1 nogil
    cdef bint _keep_request(self) except -1 nogil
    cdef i64 _add_frame(self, i64 frame) except -1 nogil
