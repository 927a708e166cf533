from libc.stdint cimport intptr_t, uint32_t, uint64_t

from enums.Check cimport Check
from enums.Fabric cimport Fabric
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

ctypedef uint32_t (*Crc32)(uint32_t crc, const unsigned char* data, uint64_t size) noexcept nogil

cdef inline i64 call_crc32(i64 function, i64 crc, Bytes data) noexcept nogil:
    return (<Crc32> <intptr_t> function)(crc, data.data, data.size)

cdef i64 original_port(Bytes packet, LayersRow found, Bytes scratch) except -1 nogil
cdef i64 icrc_of(Bytes packet, LayersRow found, Bytes masked) except -1 nogil
cdef i64 vcrc_of(Bytes packet, LayersRow found) except -1 nogil
cdef i64 crc32_of(Bytes data) except -1 nogil
