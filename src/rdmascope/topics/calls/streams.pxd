cimport cython
from libc.stdint cimport int32_t, int64_t

from rdmascope.kernel.native cimport *

# The requests of one flow.
cdef struct Stream:
    int64_t next_psn  # one past the highest seen; zero before the first
    int64_t read_key  # the highest request, if it is a READ
    int64_t read_start
    int64_t read_length
    int64_t holes  # PSNs that were skipped and have not come since
    int64_t last_hole_frame
    int64_t ahead_frame  # of an ACK for a packet that has not been seen, if any
    int64_t acked  # the PSN of the latest ACK, plus one
    int64_t early_frame  # of the latest reply to it that matched no call
    int64_t early_ns
    int64_t gathered  # bytes of a message that goes on in later packets
    int64_t gather_psn
    int64_t gather_frame
    int64_t gather_ns
    int64_t seen_end  # where its memory ends: a bit for each recent PSN, and that message; zero until needed
    int64_t message_end
    int64_t unread_frame  # of the latest message whose headers could not all be read
    int64_t message_at  # SMB Direct: how much of its message has passed, and how much is to come
    int64_t message_left
    int64_t fragment_left
    int64_t header_at  # the SMB2 header that is being gathered, if `in_chain`
    int64_t chained  # how far after that one the next stands
    int32_t in_chain
    int32_t newest  # its open calls
    int32_t oldest
    int32_t open_calls
    int32_t long_calls
    int32_t has_sent
    int32_t has_called
    int32_t has_good_icrc

ctypedef Stream[::1] StreamTable
ctypedef Stream* StreamRow


@cython.final
cdef class Streams:
    cdef StreamTable _rows
    cdef object _storage
    cdef Bytes _memory
    cdef i64 _taken

    cdef StreamRow at(self, i64 flow) except NULL nogil
    cdef bint is_new(self, i64 flow, i64 psn, i64 frame) except -1 nogil
    cdef bint is_new_read(self, i64 flow, i64 psn, i64 frame, i64 key, i64 start, i64 length) except -1 nogil
    cdef i64 acknowledge(self, i64 flow, i64 psn, i64 frame) except -1 nogil
    cdef bint misses_packets(self, i64 flow, i64 since_frame) except -1 nogil
    cdef i64 gather(self, StreamRow stream, Bytes payload) except -1 nogil
    cdef Bytes message_of(self, StreamRow stream) noexcept nogil
    cdef i64 _take(self, i64 size) except -1 nogil
    cdef i64 _grow(self) except -1 with gil
