from rdmascope.native cimport *
from rdmascope.track.records cimport Record, RecordRow, RecordTable
from rdmascope.track.sequence cimport Sequence
from rdmascope.track.tally cimport Evidence
from rdmascope.track.window cimport Allowance


cdef class Half:
    cdef readonly object name  # a HalfName
    cdef readonly i64 serial
    cdef public object connection
    cdef public Half peer
    cdef public Sequence sequence  # of its own requests
    cdef public Sequence answers  # that its responses echo: the peer's, or a stand-in until it pairs
    cdef public bint doubled  # the capture holds its packets twice
    cdef public i64 next_pairing  # the count of responses at which to try again

    cdef readonly i64 packets, wire_bytes, first_frame, first_ns, last_frame, last_ns
    cdef readonly i64 port, fabric, transport, not_ect
    cdef readonly i64 responses, naks, rnr_naks, response_bytes
    cdef readonly object ledger
    cdef readonly dict priorities  # (is a response, packed priority) to Evidence

    cdef Evidence _request_marks, _response_marks
    cdef i64 _request_priority, _response_priority
    cdef i64 _next_response  # after the highest PSN of a READ or atomic response; -1 before the first
    cdef list _holes  # ranges below that, which no such response has used
    cdef bint _mid_response

    cdef i64 _count(self, RecordRow packet) except -1
    cdef i64 _check_trimming(self, RecordRow packet, i64 usual_priority, i64 mtu) except -1
    cdef i64 _note_rare(self, RecordRow packet) except -1
    cdef Evidence _marks(self, bint response, i64 priority)
    cdef i64 _respond(self, RecordRow packet) except -1
    cdef bint _is_fresh(self, RecordRow packet, i64 psn) except -1
