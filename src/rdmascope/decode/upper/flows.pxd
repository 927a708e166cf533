cimport cython
from libc.stdint cimport int32_t, int64_t

from enums.Role cimport Role
from enums.Transport cimport Transport
from rdmascope.identify.table cimport family_of, host_word
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# One source, destination and destination QP. A datagram QP has no source; `exchange` names a CM exchange instead.
cdef struct UpperFlow:
    int64_t source
    int64_t destination
    int64_t qpn
    int64_t source_high  # the addresses themselves, to print
    int64_t source_low
    int64_t destination_high
    int64_t destination_low
    int64_t born  # before this frame, the key meant `previous`
    int64_t known_from  # the frames from which `service`, `peer` and the admin queue hold
    int64_t paired_from
    int64_t admin_from
    int64_t since  # the earliest message that a verdict still to come will cover
    int64_t since_ns
    int64_t closed_ns
    int64_t exchange
    int32_t hung_up  # its source sent the first DREQ
    int32_t fabric
    int32_t family
    int32_t previous
    int32_t service
    int32_t origin  # an Origin
    int32_t peer
    int32_t queue  # NVMe's queue ID plus one, if the handshake told it
    int32_t guess  # what its latest messages looked like
    int32_t passes
    int32_t message_psn  # of the latest, plus one
    int32_t failures
    int32_t likely_peer  # the likeliest peer
    int32_t votes

ctypedef UpperFlow[::1] UpperFlowTable
ctypedef UpperFlow* UpperFlowRow
ctypedef int32_t[::1] Index

cdef Bytes TRAITS, OPENS_A_MESSAGE
cdef i64 SEND, WRITE, READ, RESPONSE, FIRST, LAST, DATAGRAM

cdef i64 traits(Bytes packet, LayersRow found) except -1 nogil
cdef Bytes payload_of(Bytes packet, LayersRow found) noexcept nogil
cdef i64 address_key(Bytes packet, LayersRow found, i64 destination) except -1 nogil
cdef i64 exchange(i64 communication_id) except -1 nogil
cdef i64 mix(i64 source, i64 destination, i64 value) except -1 nogil


@cython.final
cdef class UpperFlows:
    cdef readonly object table
    cdef readonly i64 count
    cdef UpperFlowTable _rows
    cdef Index _index
    cdef i64 _last_slot
    cdef bint _has_service

    cdef UpperFlowRow at(self, i64 flow) except NULL nogil
    cdef i64 find(self, i64 source, i64 destination, i64 qpn) except -1 nogil
    cdef i64 find_at(self, i64 source, i64 destination, i64 qpn, i64 frame) except -1 nogil
    cdef i64 add(self, Bytes packet, LayersRow found, i64 to, bint datagram, i64 qpn, i64 frame) except -1 nogil
    cdef i64 _widen(self) except -1 nogil
    cdef i64 _slot(self, i64 source, i64 destination, i64 qpn) except -1 nogil
