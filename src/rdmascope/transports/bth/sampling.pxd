cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from enums.AckKind cimport AckKind
from enums.Disposition cimport Disposition
from enums.Flag cimport Flag
from enums.PointKind cimport PointKind
from enums.Reason cimport Reason
from enums.Role cimport Role
from enums.Shape cimport Shape
from enums.Sum cimport Sum
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport RecordRow, RecordTable

# One packet, as a chart shows it.
cdef struct Point:
    int64_t frame
    int64_t time_ns
    int64_t psn  # unwrapped
    int64_t ordinal  # among those that its lane kept for the same reason
    int32_t lane
    uint8_t kind  # a PointKind
    uint8_t reason  # a Reason

ctypedef Point[::1] PointTable
ctypedef Point* PointRow
ctypedef int64_t* Counts  # indexed only by the members of an enum

cdef inline Counts counts_at(IntTable table, i64 row) except NULL nogil:
    return &table[row, 0]


@cython.final
cdef class Sampler:
    cdef readonly object pool, recent, lanes
    cdef public i64 filled, quota
    cdef PointTable _pool, _recent
    cdef IntTable _lanes
    cdef i64 _run_start_ns, _run_end_ns, _run_bytes, _run_packets  # of the latest packets, for the peak rate

    cdef inline i64 _add_payload(self, RecordRow packet, Counts totals) except -1 nogil
    cdef inline i64 _sample(self, RecordRow packet, i64 lane, i64 kind) except -1 nogil
    cdef i64 _keep_trouble(self, PointRow point, Counts counts) except -1 nogil
    cdef i64 _keep_turn(self, PointRow before, PointRow point, Counts counts) except -1 nogil
    cdef inline i64 _offer(self, PointRow point, i64 reason, i64 ordinal) except -1 nogil
