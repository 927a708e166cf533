cimport cython
from libc.stdint cimport int64_t

from enums.AckKind cimport AckKind
from enums.NakCode cimport NakCode
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Shape cimport Shape
from enums.StallKind cimport StallKind
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.sequence.history cimport History
from rdmascope.transports.bth.sequence.naks cimport NakMatcher
from rdmascope.transports.bth.sequence.rewinds cimport Rewinds
from rdmascope.transports.bth.sequence.window cimport SentRow, entry_at

# A resend on a timer.
cdef struct Timeout:
    int64_t frame
    int64_t time_ns
    int64_t psn
    int64_t silence_ns

ctypedef Timeout* TimeoutRow


@cython.final
cdef class ResendCauses(NakMatcher):
    cdef Rewinds _rewinds

    # The RNR NAKs for the latest PSN that drew any. Echoes are sequence NAKs that only repeat them.
    cdef bint awaits_rnr_resend
    cdef i64 _rnr_psn, _rnr_naks, _rnr_echoes, _rnr_ns, _rnr_wait_ns, _rnr_opcode
    cdef i64 _rnr_frames[12]

    cdef i64 timeouts  # not judged yet
    cdef Timeout _timeouts[8]
    cdef bint _timeouts_acked
    cdef bint _went_back_short  # with no NAK, to another PSN than the oldest unacknowledged one
    cdef i64 _requests_before, _first_ack_ns, _repeated_acks

    cdef i64 _odd_frame, _odd_ns, _odd_psn, _odd_age_ns  # of a resend with no visible trigger

    cdef i64 refused(self, i64 frame, i64 time_ns, i64 psn, i64 syndrome) except -1 nogil
    cdef i64 _not_ready(self, i64 frame, i64 time_ns, i64 psn, i64 wait_ns) except -1 nogil
    cdef i64 _fatal(self, i64 frame, i64 time_ns, i64 psn, i64 code) except -1 with gil
    cdef bint is_duplicate(self, i64 frame, i64 time_ns, i64 psn, i64 quiet_ns) except -1 nogil
    cdef bint resend_began(self, i64 psn, i64 frame, i64 time_ns, i64 quiet_ns) except -1 nogil
    cdef bint _explain_without_nak(self, i64 psn, i64 frame, i64 time_ns, i64 quiet_ns) except -1 nogil
    cdef i64 resend_ended(self, i64 length, bint is_new) except -1 nogil
    cdef i64 _add_timeout(self, i64 frame, i64 time_ns, i64 psn, i64 silence_ns) except -1 nogil
    cdef i64 acknowledged(self, i64 time_ns, bint progress) except -1 nogil
    cdef i64 _close_timeouts(self, i64 cause) except -1 nogil
