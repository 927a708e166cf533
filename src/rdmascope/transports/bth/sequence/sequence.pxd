cimport cython

from enums.Disposition cimport Disposition
from enums.Fabric cimport Fabric
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Sending cimport Sending
from enums.SentState cimport SentState
from enums.Shape cimport Shape
from enums.Transport cimport Transport
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.sequence.history cimport History
from rdmascope.transports.bth.records cimport Record, RecordRow
from rdmascope.transports.bth.sequence.resends cimport ResendCauses
from rdmascope.transports.bth.sequence.window cimport WindowBudget, Sent, SentRow, entry_at


@cython.final
cdef class Sequence(History):
    cdef public bint closed  # by a disconnect or a fatal NAK
    cdef bint doubled  # the capture holds its packets twice
    cdef readonly i64 resent
    cdef readonly ResendCauses resend_causes
    cdef i64 _port
    cdef i64 last_copy_ns  # of a packet that the capture repeated
    cdef i64 _stray  # the latest PSN that was far from all others, as on the wire; or -1
    cdef bint _unsettled  # late packets or a resend are under way

    # The resend under way; its length is 0 when there is none.
    cdef i64 _run_length
    cdef bint _run_explained
    cdef bint _run_is_new  # even one packet of it is no mere duplicate

    # Packets that filled gaps. The next request tells whether they were late, or began a resend.
    cdef i64 _late_count, _late_psn, _late_end, _late_frame, _late_ns, _late_quiet, _late_sending
    cdef bint _ids_lag  # a gap used fewer IP identifications than PSNs, so those do not show the order of sending
    cdef i64 _late_followers  # new packets since, all in step with them

    cdef i64 _refill_end, _refill_length, _longest_refill  # of the gaps that resends filled

    cdef i64 request(self, RecordRow packet) except -1 nogil
    cdef i64 _begin(self, RecordRow packet) except -1 nogil
    cdef i64 _out_of_turn(self, RecordRow packet, i64 psn) except -1 nogil
    cdef bint _is_far(self, i64 psn) noexcept nogil
    cdef bint _starts_new_use(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _far_request(self, RecordRow packet, i64 psn) except -1 with gil
    cdef i64 leap(self, RecordRow packet, i64 what, i64 missing) except -1
    cdef bint _is_same_packet(self, RecordRow packet, SentRow entry) noexcept nogil
    cdef bint _is_unprompted(self, RecordRow packet) noexcept nogil
    cdef i64 _resumes_by(self) noexcept nogil
    cdef i64 _fill_gap(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _repeat(self, RecordRow packet, i64 psn, i64 position) except -1 nogil
    cdef i64 _overlap(self, RecordRow packet, i64 psn) except -1 with gil
    cdef i64 _go_on_resending(self, i64 psn, i64 end) except -1 nogil
    cdef i64 _go_back(self, RecordRow packet, i64 psn, i64 end) except -1 nogil
    cdef i64 _note_late(self, RecordRow packet, i64 psn) except -1 nogil
    cdef i64 _refilled(self, i64 frame, i64 time_ns, i64 psn, i64 count) except -1 nogil
    cdef bint _is_one_way(self) noexcept nogil
    cdef bint _awaits_followers(self, i64 psn, i64 time_ns) except -1 nogil
    cdef bint _is_in_step(self, i64 psn, i64 time_ns) except -1 nogil
    cdef bint _is_resend_unasked(self) except -1 nogil
    cdef bint _may_lack_nak(self) except -1 nogil
    cdef i64 _settle_late(self) except -1 nogil
    cdef i64 _settle(self, i64 time_ns) except -1 nogil
    cdef i64 answer(self, RecordRow packet, bint fresh) except -1 nogil
    cdef i64 _refused(self, RecordRow packet, i64 psn) except -1 nogil
    cdef bint awaits(self, i64 wire_psn) noexcept nogil
    cdef bint is_complete(self) noexcept
    cdef i64 finish(self, i64 end_ns) except -1
    cdef i64 _tell_causes(self, i64 time_ns, bint progress) except -1 nogil
    cdef i64 _open_causes(self) except -1 nogil
