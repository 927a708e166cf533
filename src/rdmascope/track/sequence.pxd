from rdmascope.native cimport *
from rdmascope.track.records cimport Record, RecordRow
from rdmascope.track.tally cimport Histogram
from rdmascope.track.window cimport Allowance, Sent, SentRow, Window


cdef class Sequence:
    # Set from outside.
    cdef public bint watched_from_start  # a handshake shows that the capture began before it
    cdef public i64 mtu  # 0 until known

    # Counts.
    cdef readonly i64 requests, messages, payload_bytes, acked_bytes, largest_acked, resent, responses
    cdef readonly Histogram sizes, ack_latency, read_first_latency, read_latency
    cdef readonly object ledger, episodes

    # Unwrapped PSNs.
    cdef readonly i64 first_psn
    cdef readonly i64 next_psn  # after the highest that was sent
    cdef readonly i64 acked  # the highest that a response covers
    cdef i64 _floor  # after the last that has left the window
    cdef i64 _cursor  # after the latest packet of the current pass
    cdef i64 _stray  # the latest that was far from all others, as on the wire; or -1

    cdef readonly i64 first_ns, last_ns, last_frame, last_new_ns, progress_ns
    cdef readonly bint reliable
    cdef public bint closed  # by a disconnect or a fatal NAK
    cdef public bint wants_repeated_acks
    cdef bint _unsettled  # late packets or a resend are under way
    cdef bint _forgot_open  # an unacknowledged packet had to leave the window
    cdef bint _response_skipped
    cdef i64 _least_mtu, _greatest_mtu, _port
    cdef Window _window
    cdef Allowance _allowance
    cdef i64 _open  # the position of the oldest unacknowledged entry

    # The message under way. The role is 0 between messages, and -1 after a gap.
    cdef i64 _role, _message_bytes, _stated_bytes

    # The resend under way; its length is 0 when there is none.
    cdef i64 _run_length
    cdef bint _run_explained

    # Packets that filled gaps. The next request tells whether they were late, or began a resend.
    cdef i64 _late_count, _late_psn, _late_end, _late_frame, _late_ns, _late_quiet

    cdef i64 request(self, RecordRow packet) except -1
    cdef i64 count_unordered(self, RecordRow packet) except -1
    cdef i64 answer(self, RecordRow packet, bint fresh) except -1
    cdef bint skipped_a_response(self) except -1
    cdef i64 check_size(self, RecordRow packet) except -1
    cpdef i64 learn_mtu(self, i64 mtu) except -1
    cpdef i64 settle_late(self) except -1
    cdef bint awaits(self, i64 wire_psn) except -1
    cdef bint has_sent(self, i64 wire_psn) except -1
    cpdef i64 unwrap(self, i64 wire_psn) except? -1

    cdef i64 _begin(self, RecordRow packet) except -1
    cdef i64 _out_of_turn(self, RecordRow packet, i64 psn) except -1
    cdef bint _starts_new_use(self, RecordRow packet, i64 psn, bint far) except -1
    cdef i64 _far_request(self, RecordRow packet, i64 psn) except -1
    cdef i64 _fill_gap(self, RecordRow packet, i64 psn) except -1
    cdef i64 _repeat(self, RecordRow packet, i64 psn, i64 position) except -1
    cdef i64 _note_late(self, RecordRow packet, i64 psn) except -1
    cdef i64 _settle(self) except -1
    cdef i64 _mark(self, i64 first, i64 end, i64 state) except -1
    cdef i64 _count_new(self, RecordRow packet) except -1
    cdef i64 _check_message(self, RecordRow packet) except -1
    cdef i64 _span(self, i64 length) except -1
    cdef i64 _fit_read(self, i64 psn) except -1
    cdef i64 _store(self, RecordRow packet, i64 psn, i64 position) except -1
    cdef i64 _make_room(self) except -1
    cdef i64 _release_oldest(self, i64 end_ns) except -1
    cdef i64 _acknowledge(self, i64 psn, RecordRow packet) except -1
    cdef i64 _covering(self, i64 psn) except? -1
    cdef object _judge(self)
