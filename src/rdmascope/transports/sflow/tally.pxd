from libc.stdint cimport int32_t, int64_t

from enums.Role cimport Role
from enums.Sighted cimport Sighted
from enums.Transport cimport Transport
from rdmascope.decode.sflow.datagrams cimport SampleRow, SampleTable
from rdmascope.identify.table cimport family_of, host_word, queue_word
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# One kind of thing, of one flow, at one port of one agent. The members before `serial` are the key.
cdef struct Tally:
    int64_t what  # a Sighted
    int64_t detail
    int64_t agent_family
    int64_t agent_high
    int64_t agent_low
    int64_t port
    int64_t family
    int64_t source_high
    int64_t source_low
    int64_t destination_high
    int64_t destination_low
    int64_t queue  # a queue word; for a SOURCE, its class and index
    int64_t serial
    int64_t count
    int64_t estimated  # packets: each sample times its rate
    int64_t payload_bytes
    int64_t estimated_bytes
    int64_t wire_bytes
    int64_t first_frame
    int64_t last_frame
    int64_t first_ns
    int64_t last_ns
    int64_t sequence  # these three are for a SOURCE: its highest sample number
    int64_t missed  # the agent's own count at that sample
    int64_t lost  # samples that were skipped on the way, or that the agent could not send
    int32_t fabric
    int32_t transport  # -1 while only CNPs and unknown opcodes were seen
    int32_t udp_port
    int32_t connected  # 1 unless it is multicast or management

ctypedef Tally[::1] TallyTable
ctypedef Tally* TallyRow
ctypedef int32_t[::1] Slots


cdef class Tallies:
    cdef readonly object table, frames
    cdef readonly i64 used, copies, unread, untallied, rdma_samples, rdma_estimated, fabrics
    cdef TallyTable _rows
    cdef IntTable _frames
    cdef Slots _slots
    cdef IntArray _recent
    cdef i64 _serial

    cdef bint _is_copy(self, SampleRow sample, Bytes packet) except -1
    cdef i64 _source(self, SampleRow sample, FrameRow frame) except -1
    cdef i64 _packet(self, SampleRow sample, FrameRow frame, Bytes packet, LayersRow found) except -1
    cdef i64 _count(self, i64 what, i64 detail, i64 rate, FrameRow frame) except -1
    cdef i64 _slot(self, TallyRow wanted) except -1
