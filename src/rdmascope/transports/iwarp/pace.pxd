cimport cython

from enums.Sent cimport Sent
from enums.TimePart cimport TimePart
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.kernel.native cimport *
from rdmascope.transports.iwarp.port cimport Port
from rdmascope.transports.iwarp.tcp cimport Sender


@cython.final
cdef class Pace:
    cdef Port port
    cdef i64 packets, sending_bytes, sending_ns
    cdef i64 _parts[8]
    cdef i64 _port_sent, _last_ns, _released_ns, _drained_ns, _marked_ns
    cdef bint _has_more, _was_closed

    cdef i64 answer(self, Sender sender, SegmentRow answer, i64 gained, i64 time_ns) except -1
    cdef i64 send(self, Sender sender, SegmentRow segment, i64 sent, i64 wire, i64 time_ns) except -1
    cdef i64 _cause(self, Sender sender, i64 sent, i64 time_ns) except -1
    cdef object frozen(self, i64 serial)
