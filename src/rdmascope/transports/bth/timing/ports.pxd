cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from enums.Disposition cimport Disposition
from enums.Fabric cimport Fabric
from rdmascope.identify.table cimport KeyEntries, KeyEntry, KeyRow
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable

# What is kept for every key. A key that has no `source` yet has not been introduced.
cdef struct Path:
    int64_t first_ns  # of the flow's data
    int32_t serial  # of the flow that the key stands for now
    int32_t account  # or 0
    int32_t peer  # the key of the flow the other way, or 0
    int32_t packets  # of data, until it has an account
    uint16_t source  # rows of ports
    uint16_t destination

# One host's link. Bytes include what the wire adds to each frame.
cdef struct Port:
    int64_t sent
    int64_t received
    int64_t last_data_ns
    int64_t paused_ns
    int64_t send_pace  # nanoseconds for 2 ** PACE_BITS bytes; 0 if unknown
    int64_t receive_pace

# A few packets in a row, in one direction of a port.
cdef struct Stretch:
    int64_t start_ns
    int64_t bytes
    int64_t packets

ctypedef Path[::1] PathTable
ctypedef Path* PathRow
ctypedef Port[::1] PortTable
ctypedef Port* PortRow
ctypedef Stretch[::1] StretchTable
ctypedef Stretch* StretchRow

cdef inline i64 on_the_wire(RecordRow packet) noexcept nogil:
    return packet.wire + (24 if packet.fabric == Fabric.ROCE_V2 or packet.fabric == Fabric.ROCE_V1 else 4)


@cython.final
cdef class Ports:
    cdef readonly object path_rows, port_rows, votes
    cdef PathTable paths  # by key
    cdef PortTable ports
    cdef dict _numbers  # by address
    cdef StretchTable _stretches  # for each port: sent and received, each short and long
    cdef IntTable _votes  # for each of those
    cdef IntTable _bounds

    cpdef i64 introduce(self, RecordTable records, i64 row, KeyEntries keys) except -1
    cdef i64 _number(self, i64 high, i64 low, i64 family) except -1
    cdef inline i64 _extend(self, i64 place, RecordRow packet, i64 packets) except -1 nogil
