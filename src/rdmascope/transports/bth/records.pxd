cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from enums.Check cimport Check
from enums.Fabric cimport Fabric
from enums.Family cimport Family
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Shape cimport Shape
from enums.Status cimport Status
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# All that tracking needs of one packet.
cdef struct Record:
    int64_t frame
    int64_t time_ns
    int64_t address  # from a RETH or AtomicETH
    uint32_t rkey  # from those, or from an IETH
    uint32_t length  # from a RETH; in a response, the whole AETH
    int32_t key  # its row among the keys
    int32_t psn
    int32_t payload
    int32_t wire
    int32_t priority  # packed; see Priority in marks.py
    int32_t flow  # set by tracking: the serial number of its FlowState
    uint16_t port  # UDP source
    uint16_t flags  # of Flag
    uint8_t opcode
    uint8_t shape  # a Role, with Shape's bits
    uint8_t fabric
    uint8_t disposition  # set by tracking: a Disposition

# One source, destination and destination QP, with a tally that tells whether the capture doubles its packets.
cdef struct Key:
    int64_t source_high
    int64_t source_low
    int64_t destination_high
    int64_t destination_low
    int64_t queue  # the QPN; from bit 24 a datagram's source QPN; from bit 48 a Family; bit 52 marks a datagram
    int64_t originals
    int64_t repeated
    int64_t last_identity

# A recent packet, kept to recognise its copies.
cdef struct RecentPacket:
    int64_t digest
    int64_t time_ns
    int64_t frame
    int64_t copies

ctypedef Record[::1] RecordTable
ctypedef Record* RecordRow
ctypedef Key[::1] KeyTable
ctypedef Key* KeyRow
ctypedef RecentPacket[::1] RecentPacketTable
ctypedef RecentPacket* RecentPacketRow


@cython.final
cdef class RecordMaker:
    cdef readonly i64 added  # keys, ever
    cdef object _rows
    cdef KeyTable _keys  # the same rows
    cdef IntArray _slots  # a hash table of them
    cdef IntArray _spare  # the unused ones, as a stack
    cdef RecentPacketTable _recent
    cdef i64 _spare_count, _last_nak

    cdef inline i64 _fill(self, Bytes packet, FrameRow frame, LayersRow found, i64 icrc, RecordRow record) except -1 nogil
    cdef inline i64 _slot_of(self, KeyRow wanted) except -1 nogil
    cdef i64 _add_key(self, i64 slot) except -1 nogil
    cdef i64 _look_for_copy(self, RecordRow record, KeyRow key, i64 digest, bint refusal) except -1 nogil
