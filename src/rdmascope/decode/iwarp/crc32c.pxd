from libc.stdint cimport intptr_t, uint32_t

from rdmascope.decode.iwarp.rows cimport copy_of
from rdmascope.kernel.native cimport *

ctypedef uint32_t (*Extend)(uint32_t crc, const unsigned char* data, size_t size) noexcept nogil

cdef inline i64 call_extend(i64 function, i64 crc, Bytes data) noexcept nogil:
    return (<Extend> <intptr_t> function)(crc, data.data, data.size)

cdef i64 extend_crc(i64 crc, Bytes data) except -1
