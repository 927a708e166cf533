cimport cython
from libc.stdint cimport int32_t, int64_t

from enums.Carries cimport Carries
from enums.Role cimport Role
from enums.Transport cimport Transport
from rdmascope.identify.table cimport KeyRow, KeyTable
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# Packets of one route that follow each other closely. It ends with a message, at the latest.
cdef struct Burst:
    int64_t start_ns
    int64_t end_ns
    int64_t answered_ns  # when the latest ACK had come back, at its start
    int64_t hole_ns  # if PSNs were skipped, since when the capture may lack packets; else 0
    int64_t first_frame
    int64_t last_frame
    int64_t mark  # the QPN and PSN of its last packet, by which other captures know it
    int64_t wire_bytes  # without its first packet, whose time on the link lies outside it
    int64_t payload_bytes
    int32_t packets
    int32_t progress  # in packets, with those that the capture missed and without retransmissions
    int32_t route  # the way back is this ^ 1
    int32_t carries

ctypedef Burst[::1] BurstTable
ctypedef Burst* BurstRow


@cython.final
cdef class BurstTracker:
    cdef readonly object routes
    cdef readonly i64 forgotten
    cdef object _numbers
    cdef object _rows
    cdef BurstTable _bursts
    cdef i64 _count
    cdef KeyTable _keys
    cdef IntTable _flows
    cdef IntTable _ways

    cdef i64 _flow(self, Bytes packet, LayersRow found, i64 queue) except -1 nogil
    cdef i64 _add_flow(self, i64 flow) except -1 with gil
    cdef i64 _take(self, FrameRow frame, LayersRow found, i64 flow, i64 opcode, i64 mark) except -1 nogil
    cdef i64 _make_room(self) except -1 with gil
