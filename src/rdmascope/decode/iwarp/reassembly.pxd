cimport cython

from enums.Arrival cimport Arrival
from enums.CrcUse cimport CrcUse
from enums.Mpa cimport Mpa
from enums.TcpFlag cimport TcpFlag
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.decode.iwarp.shapes cimport greeting_kind
from rdmascope.decode.iwarp.walker cimport Output, Walker
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *


@cython.final
cdef class Stream:
    cdef Walker walker
    cdef list early
    cdef i64 early_bytes, acked, acked_ns, first_early


@cython.final
cdef class Connection:
    cdef Stream even, odd
    cdef i64 last_frame
    cdef bint agreed


@cython.final
cdef class Reassembler:
    cdef readonly Output out
    cdef dict _connections, _waiting
    cdef i64 _early_bytes, _most_bytes, _most_bytes_each

    cdef Connection _connection(self, i64 number)
    cdef i64 _segment(self, Connection connection, SegmentRow segment, Bytes payload, FrameRow frame) except -1
    cdef i64 _acknowledge(self, Stream stream, SegmentRow segment, i64 time_ns) except -1
    cdef i64 _agree(self, Connection connection) except -1
    cdef i64 _hold(self, Stream stream, i64 position, SegmentRow segment, Bytes payload, FrameRow frame) except -1
    cdef i64 _release(self, Stream stream, i64 missing_up_to) except -1
