from enums.Origin cimport Origin
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.decode.upper.flows cimport *
from rdmascope.decode.upper.shapes cimport *

cdef i64 FRAMES, ENOUGH_MESSAGES


cdef class Verdicts:
    cdef readonly UpperFlows flows
    cdef readonly i64 frame, clock_ns
    cdef i64 _last_hint, _last_since, _source, _destination
    cdef i64 _end_frame, _end_ns  # of the latest batch
    cdef Bytes _packet
    cdef LayersRow _found
    cdef IntTable _hints, _handshakes

    cdef i64 _take(self, Bytes packet, FrameRow frame, LayersRow found) except -1 nogil
    cdef i64 _add(self, i64 to, bint datagram, i64 qpn, i64 born) except -1 nogil
    cdef i64 _count(self, i64 index, i64 shape, i64 weight) except -1 nogil
    cdef i64 _renew(self, UpperFlowRow flow) except -1 nogil
    cdef i64 _conclude(self, i64 index) except -1 nogil
    cdef i64 _hint(self, i64 index, i64 value) except -1 nogil
    cdef i64 _vote(self, i64 index, i64 qpn, i64 value, i64 weight) except -1 nogil
    cdef i64 _join(self, i64 index, i64 known) except -1 nogil
    cdef i64 _join_by_handshake(self, i64 index, i64 qpn) except -1 nogil
    cdef i64 _remember(self, i64 source, i64 destination, i64 name, i64 qpn) except -1 nogil
    cdef i64 _recall(self, i64 source, i64 destination, i64 name) except -1 nogil
