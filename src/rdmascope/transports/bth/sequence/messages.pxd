cimport cython

from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Shape cimport Shape
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow
from rdmascope.tally.events cimport EventCounts
from rdmascope.tally.histogram cimport Histogram


cdef class Messages:
    cdef readonly i64 messages, payload_bytes
    cdef readonly i64 mtu  # 0 until known
    cdef readonly Histogram sizes
    cdef readonly EventCounts events
    cdef i64 _least_mtu

    # The message under way. The role is 0 between messages, and -1 after a gap.
    cdef i64 _role, _message_bytes, _stated_bytes

    cdef i64 count_new(self, RecordRow packet) except -1 nogil
    cdef i64 _open_sizes(self) except -1 with gil
    cdef i64 _count_next(self, RecordRow packet) except -1 nogil
    cdef i64 check_size(self, RecordRow packet) except -1 nogil
    cdef i64 _odd_size(self, RecordRow packet) except -1 with gil
    cdef i64 _out_of_order(self, RecordRow packet) except -1 with gil
    cdef i64 _wrong_total(self, RecordRow packet) except -1 with gil
    cpdef i64 learn_mtu(self, i64 mtu) except -1
