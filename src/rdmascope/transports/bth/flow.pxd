cimport cython
from libc.stdint cimport uint64_t

from enums.AckKind cimport AckKind
from enums.Ask cimport Ask
from enums.Disposition cimport Disposition
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Shape cimport Shape
from enums.Transport cimport Transport
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.holes cimport Holes
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable, RowList
from rdmascope.transports.bth.sequence.sequence cimport Sequence
from rdmascope.tally.events cimport Occurrences, EventCounts, add_to
from rdmascope.transports.bth.sequence.window cimport WindowBudget, entry_at
from rdmascope.transports.bth.train cimport Train, prefetch_record


@cython.final
cdef class FlowState:
    cdef public Sequence sequence  # of its own requests
    cdef public Sequence answers  # that its responses echo: the peer's, or `unseen_requester` until it pairs
    cdef public FlowState peer
    cdef public bint doubled  # the capture holds its packets twice
    cdef bint indexed  # its route finds it by a range of PSNs
    cdef public i64 next_pairing  # the count of responses at which to try again
    cdef readonly i64 serial, packets, wire_bytes, last_frame, last_ns, not_ect
    cdef readonly i64 responses, naks, rnr_naks, response_bytes

    cdef Occurrences _request_marks, _response_marks
    cdef i64 _request_priority, _response_priority
    cdef i64 _next_response  # after the highest PSN of a READ or atomic response; -1 before the first
    cdef i64 _holes_end, _resent_before_hole
    cdef Holes _holes  # below that; None until there is one
    cdef bint _mid_response

    cdef readonly object route  # a RouteState
    cdef readonly i64 queue  # a queue word
    cdef readonly i64 key  # its row in the KeyTable; 0 until it has sent
    cdef int scope, traits  # as in its KeyEntry
    cdef i64 indexed_first, indexed_end, bucket
    cdef Sequence unseen_requester  # stands in for the requests that it answers while it has no peer
    # Of its connection.
    cdef readonly object exchange  # an ExchangeState, or None
    cdef bint connected, opens, tied, _finished
    cdef i64 paired_by

    cdef public i64 port
    cdef readonly i64 first_frame, first_ns, fabric, transport
    cdef readonly EventCounts events
    cdef tuple by_priority  # Occurrences, whose example is 1 + a priority of requests, or -1 - one of responses

    cdef tuple with_peer(self)
    cdef bint is_untroubled(self) noexcept
    cdef i64 finish(self, i64 time_ns) except -1
    cdef i64 release(self) except -1
    cdef inline i64 _keep_indexed(self) except -1 nogil
    cdef inline i64 take_train(self, Train train, RecordRow first) except -1 nogil
    cdef inline i64 take(self, RecordRow packet, i64 asked) except -1 nogil
    cdef inline i64 _count(self, RecordRow packet) except -1 nogil
    cdef i64 _change_marks(self, bint response, i64 priority) except -1 with gil
    cdef i64 _check_trimming(self, RecordRow packet, i64 usual_priority, i64 mtu) except -1 nogil
    cdef i64 _same_again(self, RecordRow packet) except -1 nogil
    cdef i64 _note(self, i64 what, RecordRow packet) except -1 nogil
    cdef i64 _respond(self, RecordRow packet) except -1 nogil
    cdef i64 _add_hole(self, i64 end) except -1 nogil
    cdef bint _fill_hole(self, RecordRow packet, i64 psn) except -1 nogil


@cython.final
cdef class Progress(Train):
    cdef readonly i64 mads  # without the capture's copies
    cdef readonly i64 marked  # not 0 if there was a congestion mark or a CNP

    cdef i64 run(self, i64 end, list flows, IntTable hints, i64 asked) except -1 nogil
    cdef inline i64 count(self, RecordRow packet) noexcept nogil


# With hundreds of connections, a flow's state has left the cache by its next packet. So each key has a row of
# addresses to prefetch. They are only hints: a stale one does no harm.

cdef inline void leave_prefetch_hint(IntTable hints, i64 key, FlowState flow, bint response) noexcept nogil:
    if <uint64_t> key >= <uint64_t> hints.shape[0]:
        return
    cdef void** hint = <void**> &hints[key, 0]
    hint[0] = <void*> flow
    if response:
        hint[1], hint[2], hint[3] = <void*> flow._response_marks, <void*> flow.answers, <void*> flow.answers.ack_latency
        hint[4] = entry_at(flow.answers._window, flow.answers._open)
        hint[5], hint[6] = <void*> flow.answers.read_first_latency, <void*> flow.answers.read_latency
    else:
        hint[1], hint[2], hint[3] = <void*> flow._request_marks, <void*> flow.sequence, <void*> flow.sequence._window
        hint[4] = entry_at(flow.sequence._window, flow.sequence._window.tail)
        hint[5] = hint[6] = <void*> flow.sequence.sizes

cdef inline void prefetch_hint(IntTable hints, i64 key) noexcept nogil:
    if <uint64_t> key < <uint64_t> hints.shape[0]:
        prefetch_row(&hints[key, 0])

cdef inline void follow_prefetch_hint(IntTable hints, i64 key, i64 block, i64 entries) noexcept nogil:
    if <uint64_t> key >= <uint64_t> hints.shape[0]:
        return
    cdef char** hint = <char**> &hints[key, 0]
    if hint[7] == <char*> block:
        return
    hint[7] = <char*> block
    # The cache lines, past each object's header, of the members that every packet uses.
    cdef int at
    for at in range(24, 200, 64):
        prefetch(hint[0] + at)
    prefetch(hint[1] + 24)
    for at in range(16, 380, 64):
        prefetch(hint[2] + at)
    for at in range(24, 100, 64):
        prefetch(hint[3] + at)
        prefetch(hint[5] + at)
        prefetch(hint[6] + at)
    for at in range(0, 64 * entries, 64):
        prefetch(hint[4] + at)
