from libc.stdint cimport int32_t, int64_t, uint8_t

from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Shape cimport Shape
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.transports.bth.records cimport RecordRow, RecordTable

# One packet at one tap.
cdef struct Row:
    int64_t identity  # a hash of what no hop changes and no snap length hides
    int64_t time
    int64_t frame
    int32_t flow
    int32_t psn
    int32_t marks  # the packed Priority, with CONGESTED
    int32_t length  # of a TCP segment's payload, whose sequence number is `psn`; -1 for any other packet
    int32_t ack  # likewise
    uint8_t opcode
    uint8_t hops  # the TTL or hop limit; 0 if there is none
    uint8_t flags  # the low byte of Flag
    uint8_t syndrome  # of an ACK or NAK; of a MAD, a hash of its method and transaction ID; of TCP, its timestamp; otherwise 0

ctypedef Row[::1] RowTable
ctypedef Row* RowPointer

cdef i64 scrambled(i64 word) noexcept nogil
