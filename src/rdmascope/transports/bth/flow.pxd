cimport cython
from libc.stdint cimport uint64_t

from enums.AckKind cimport AckKind
from enums.Disposition cimport Disposition
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Shape cimport Shape
from enums.Transport cimport Transport
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable
from rdmascope.transports.bth.sequence.sequence cimport Sequence
from rdmascope.tally.tally cimport Evidence, EventCounts, add_to
from rdmascope.transports.bth.sequence.window cimport WindowBudget, entry_at


@cython.final
cdef class FlowState:
    cdef public Sequence sequence  # of its own requests
    cdef public Sequence answers  # that its responses echo: the peer's, or a stand-in until it pairs
    cdef public FlowState peer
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
    cdef readonly EventCounts events
    cdef tuple _by_priority  # Evidence for each priority of its requests, and of its responses

    cdef inline i64 take(self, RecordRow packet, i64 asked) except -1 nogil
    cdef inline i64 _count(self, RecordRow packet) except -1 nogil
    cdef i64 _change_marks(self, bint response, i64 priority) except -1 with gil
    cdef i64 _check_trimming(self, RecordRow packet, i64 usual_priority, i64 mtu) except -1 nogil
    cdef i64 _note(self, i64 what, RecordRow packet) except -1 nogil
    cdef i64 _respond(self, RecordRow packet) except -1 nogil
    cdef i64 _add_hole(self, i64 end) except -1 with gil
    cdef bint _fill_hole(self, RecordRow packet, i64 psn) except -1 with gil


# With hundreds of connections, a flow's state has left the cache by its next packet. So each key has a row of
# addresses to prefetch. They are only hints: a stale one does no harm.

cdef inline void leave_prefetch_hint(IntTable hints, i64 key, FlowState flow, bint response) noexcept nogil:
    if <uint64_t> key >= <uint64_t> hints.shape[0]:
        return
    cdef void** hint = <void**> &hints[key, 0]
    hint[0] = <void*> flow
    if response:
        hint[1], hint[2], hint[3] = <void*> flow._response_marks, <void*> flow.answers, <void*> flow.answers._window
        hint[4] = entry_at(flow.answers._window, flow.answers._open)
    else:
        hint[1], hint[2], hint[3] = <void*> flow._request_marks, <void*> flow.sequence, <void*> flow.sequence._window
        hint[4] = entry_at(flow.sequence._window, flow.sequence._window.tail)

cdef inline void follow_prefetch_hint(IntTable hints, i64 key) noexcept nogil:
    if <uint64_t> key >= <uint64_t> hints.shape[0]:
        return
    cdef char** hint = <char**> &hints[key, 0]
    # The cache lines, past each object's header, of the members that every packet uses.
    prefetch(hint[0] + 24)
    prefetch(hint[0] + 88)
    prefetch(hint[0] + 152)
    prefetch(hint[1] + 24)
    prefetch(hint[2] + 16)
    prefetch(hint[2] + 80)
    prefetch(hint[2] + 144)
    prefetch(hint[2] + 208)
    prefetch(hint[2] + 272)
    prefetch(hint[2] + 336)
    prefetch(hint[3] + 40)
    prefetch(hint[4])
    prefetch(hint[4] + 64)
    prefetch(hint[4] + 128)
    prefetch(hint[4] + 192)
