from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.SentState cimport SentState
from enums.Shape cimport Shape
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.sequence.messages cimport Messages
from rdmascope.transports.bth.records cimport Record, RecordRow
from rdmascope.tally.histogram cimport Histogram
from rdmascope.transports.bth.sequence.window cimport WindowBudget, Sent, SentRow, Window, entry_at
from rdmascope.transports.bth.train cimport Train, prefetch_record

cdef object request_of(SentRow entry)


cdef class History(Messages):
    cdef readonly i64 requests, responses, acked_bytes, largest_acked
    cdef readonly Histogram ack_latency, read_first_latency, read_latency
    cdef readonly bint reliable
    cdef public bint watched_from_start  # a handshake shows that the capture began before it
    cdef readonly i64 last_ns, last_frame  # of a request
    cdef readonly i64 last_new_ns, progress_ns

    # Unwrapped PSNs.
    cdef readonly i64 first_psn
    cdef readonly i64 next_psn  # after the highest that was sent
    cdef readonly i64 acked  # the highest that a response covers
    cdef i64 _floor  # after the last that has left the window
    cdef i64 _cursor  # after the latest packet of the current pass

    cdef Window _window
    cdef WindowBudget _budget
    cdef i64 _open  # the position of the oldest unacknowledged entry
    cdef i64 _greatest_mtu
    cdef bint _forgot_open  # an open gap had to leave the window
    cdef bint _response_skipped
    cdef bint _acked_early  # the capture has stored an ACK before its request
    cdef readonly i64 gaps_passed  # by ACKs, which shows that the tap misses packets
    cdef readonly i64 msn  # the responder's latest count of messages
    cdef i64 skipped_psns  # those that it used before `first_psn` moved

    cdef i64 _open_latencies(self) except -1 with gil
    cdef i64 unwrapped(self, i64 wire_psn) noexcept nogil
    cdef inline i64 _span(self, RecordRow packet) except -1 nogil
    cdef i64 _fit_read(self, i64 psn) except -1 nogil
    cdef i64 release_all(self, i64 end_ns) except -1
    cdef i64 free_window(self) except -1
    cpdef i64 learn_mtu(self, i64 mtu) except -1
    cdef i64 take_train(self, Train train, RecordRow first, Window window) except -1 nogil
    cdef inline i64 _room_at_once(self, Window window) noexcept nogil
    cdef inline i64 _put(self, i64 position, RecordRow packet, i64 psn, i64 span, i64 state) except -1 nogil
    cdef bint would_grow(self) noexcept nogil
    cdef i64 _append(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _insert(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _make_room(self) except -1 nogil
    cdef i64 _release_oldest(self, i64 end_ns) except -1 nogil
    cdef i64 _take_response(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _acknowledge(self, i64 psn, RecordRow packet) except -1 nogil
    cdef bint skipped_a_response(self) noexcept nogil
    cdef i64 round_trip_ns(self) noexcept nogil
    cdef i64 shortest_timer_ns(self) except -1 nogil
    cdef i64 _newest_id(self) noexcept nogil
    cdef bint _is_left_behind(self, SentRow entry) noexcept nogil
    cdef i64 reach(self) noexcept nogil
    cdef bint _is_answered(self) noexcept
    cdef bint has_sent(self, i64 wire_psn) except -1
    cdef bint _differs(self, SentRow entry, i64 shape, i64 target, i64 psn) noexcept nogil
