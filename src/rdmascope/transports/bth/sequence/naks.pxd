from libc.stdint cimport int32_t, int64_t

from enums.Seen cimport Seen
from enums.Sending cimport Sending
from enums.SentState cimport SentState
from enums.StallKind cimport StallKind
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.sequence.history cimport History
from rdmascope.transports.bth.sequence.window cimport SentRow, entry_at

# A sequence NAK that has not been judged yet.
cdef struct Nak:
    int64_t psn
    int64_t frame
    int64_t time_ns
    int64_t sent_until  # the requester's next PSN when the NAK passed
    int64_t sent_ns  # when its packet passed, if it did
    int64_t filled_ns
    int64_t filled_end  # after the PSNs that came with the missing one
    int64_t resent_ns
    int64_t lost_ns
    int32_t filled  # if the missing packet came alone, at that time, a Sending: FIRST unless it is surely a resend
    int32_t resent  # 1 once the requester has gone back, at that time; or if the packet came as late as a resend would
    int32_t sends  # of its packet, until the NAK
    int32_t asks_for_ack
    int32_t may_be_late
    int32_t cause  # a Seen

ctypedef Nak* NakRow

cdef inline NakRow naks_in(bytearray storage):
    return <NakRow> <char*> storage


cdef class NakMatcher:
    cdef readonly bint stalls_complete
    cdef readonly i64 owed  # one resend may serve several NAKs, or each may draw its own
    cdef readonly bint naked
    cdef readonly i64 nak_psn, nak_sent_until  # of the latest sequence NAK, if `naked`

    cdef bint doubled  # the capture holds its packets twice
    cdef bint echoed  # a NAK came after the ACK of its PSN
    cdef i64 _echo_psn  # of the latest such NAK

    cdef readonly i64 go_backs, selections  # resends of all that followed, and of only what was missing
    cdef History _history
    cdef i64 _since_ns, _since_frame  # when the requester went back; the frame is 0 once it has caught up
    cdef i64 _counted_ns, _last_stall_end_ns, _last_cause
    cdef i64 _first_nak_ns  # of those for the packets that were in flight together
    cdef i64 _quickest_resend_ns  # from a NAK; 0 if it is unknown
    cdef bytearray _nak_storage
    cdef NakRow _naks  # `_nak` keeps the bounds
    cdef i64 _open, _room
    cdef bytearray _stall_storage
    cdef Bytes _stalls
    cdef i64 _stalls_end

    cdef NakRow _nak(self, i64 index) except NULL nogil
    cdef i64 _widen_naks(self) except -1 with gil
    cdef i64 _widen_stalls(self) except -1 with gil
    cdef bint _may_be_late(self, NakRow nak, i64 time_ns) noexcept nogil
    cdef i64 _cause(self, i64 psn) except -1 nogil
    cdef i64 take_nak(self, i64 frame, i64 time_ns, i64 psn) except -1 nogil
    cdef bint claims_late(self, i64 first, i64 end, i64 time_ns, i64 sending) except -1 nogil
    cdef i64 _close_overtaken(self, i64 psn) except -1 nogil
    cdef i64 progressed(self, i64 time_ns) except -1 nogil
    cdef bint _arrived_after_all(self, NakRow nak, i64 time_ns) except -1 nogil
    cdef i64 _resend_came(self, i64 psn, i64 time_ns) except -1 nogil
    cdef i64 caught_up(self, i64 time_ns, i64 resent, i64 left_out) except -1 nogil
    cdef i64 _close_all(self) except -1 nogil
    cdef i64 _judge_filled(self, NakRow nak, bint overtaken) except -1 nogil
    cdef i64 _judge(self, NakRow nak, bint overtaken) except -1 nogil
    cdef i64 _stall_between(self, i64 start_ns, i64 end_ns, i64 frame) except? -1 nogil
    cdef bint asks_anew(self, i64 psn, i64 time_ns) except -1 nogil
    cdef bint _prompted(self, i64 psn) except -1 nogil
    cdef i64 _stand(self, i64 kind, i64 start_ns, i64 end_ns, i64 frame) except -1 nogil
    cdef i64 _stall(self, i64 kind, i64 start_ns, i64 end_ns, i64 frame) except -1 nogil
