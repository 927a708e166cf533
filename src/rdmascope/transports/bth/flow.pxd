cimport cython
from libc.stdint cimport uint64_t

from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable
from rdmascope.transports.bth.sequence.sequence cimport Sequence
from rdmascope.tally.tally cimport Evidence, Ledger, add_to
from rdmascope.transports.bth.sequence.window cimport Allowance, entry_at


@cython.final
cdef class Half:
    cdef public Sequence sequence  # of its own requests
    cdef public Sequence answers  # that its responses echo: the peer's, or a stand-in until it pairs
    cdef public Half peer
    cdef public bint doubled  # the capture holds its packets twice
    cdef public i64 next_pairing  # the count of responses at which to try again
    cdef readonly i64 serial, packets, wire_bytes, last_frame, last_ns, not_ect
    cdef readonly i64 responses, naks, rnr_naks, response_bytes

    cdef Evidence _request_marks, _response_marks
    cdef i64 _request_priority, _response_priority
    cdef i64 _next_response  # after the highest PSN of a READ or atomic response; -1 before the first
    cdef i64 _holes_end, _forgotten_end
    cdef list _holes  # ranges below that, which no such response has used
    cdef bint _mid_response

    cdef readonly object name  # a HalfName
    cdef public object connection
    cdef public i64 port
    cdef readonly i64 first_frame, first_ns, fabric, transport
    cdef readonly Ledger ledger
    cdef tuple _marks  # Evidence for each priority of its requests, and of its responses

    cdef inline i64 take(self, RecordRow packet, i64 asked) except -1 nogil
    cdef inline i64 _count(self, RecordRow packet) except -1 nogil
    cdef i64 _change_marks(self, bint response, i64 priority) except -1 with gil
    cdef i64 _check_trimming(self, RecordRow packet, i64 usual_priority, i64 mtu) except -1 nogil
    cdef i64 _note(self, i64 what, RecordRow packet) except -1 nogil
    cdef i64 _respond(self, RecordRow packet) except -1 nogil
    cdef i64 _add_hole(self, i64 end) except -1 with gil
    cdef bint _fill_hole(self, RecordRow packet, i64 psn) except -1 with gil


# With hundreds of connections, a half's state has left the cache by its next packet. So each key has a row of
# addresses to prefetch. They are only hints: a stale one does no harm.

cdef inline void leave_trail(IntTable trails, i64 key, Half half, bint response) noexcept nogil:
    if <uint64_t> key >= <uint64_t> trails.shape[0]:
        return
    cdef void** trail = <void**> &trails[key, 0]
    trail[0] = <void*> half
    if response:
        trail[1], trail[2], trail[3] = <void*> half._response_marks, <void*> half.answers, <void*> half.answers._window
        trail[4] = entry_at(half.answers._window, half.answers._open)
    else:
        trail[1], trail[2], trail[3] = <void*> half._request_marks, <void*> half.sequence, <void*> half.sequence._window
        trail[4] = entry_at(half.sequence._window, half.sequence._window.tail)

cdef inline void follow_trail(IntTable trails, i64 key) noexcept nogil:
    if <uint64_t> key >= <uint64_t> trails.shape[0]:
        return
    cdef char** trail = <char**> &trails[key, 0]
    # The cache lines, past each object's header, of the members that every packet uses.
    prefetch(trail[0] + 24)
    prefetch(trail[0] + 88)
    prefetch(trail[0] + 152)
    prefetch(trail[1] + 24)
    prefetch(trail[2] + 16)
    prefetch(trail[2] + 80)
    prefetch(trail[2] + 144)
    prefetch(trail[2] + 208)
    prefetch(trail[2] + 272)
    prefetch(trail[2] + 336)
    prefetch(trail[3] + 40)
    prefetch(trail[4])
    prefetch(trail[4] + 64)
    prefetch(trail[4] + 128)
    prefetch(trail[4] + 192)
