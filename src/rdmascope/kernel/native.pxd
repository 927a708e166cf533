# Bounds-checked access to bytes, inlined into every kernel. native.py gives the same names to uncompiled runs.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

ctypedef int64_t i64
ctypedef const unsigned char[::1] ByteArray
ctypedef unsigned char[::1] OutArray
ctypedef int64_t[::1] IntArray
ctypedef int64_t[:, ::1] IntTable
ctypedef const int[:, ::1] OffsetTable

cdef struct Bytes:
    unsigned char* data
    int64_t size


cdef extern from *:
    """
    static __attribute__((noinline, cold, unused)) int rdmascope_out_of_bounds(void) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyErr_SetString(PyExc_IndexError, "a kernel went outside its buffer");
        PyGILState_Release(state);
        return -1;
    }
    """
    int out_of_bounds "rdmascope_out_of_bounds" () noexcept nogil


cdef inline bint outside(Bytes b, i64 at, i64 count) noexcept nogil:
    return at < 0 or count < 0 or at > b.size - count

cdef inline Bytes whole(ByteArray array) noexcept nogil:
    cdef Bytes b
    b.size = array.shape[0]
    b.data = <unsigned char*> &array[0] if b.size else NULL
    return b

cdef inline Bytes part(Bytes b, i64 at, i64 count) noexcept nogil:
    # A span that does not fit is empty, so that the first read from it raises.
    if outside(b, at, count):
        b.size = 0
    else:
        b.data += at
        b.size = count
    return b

cdef inline Bytes rest(Bytes b, i64 at) noexcept nogil:
    # After one test of its size, the compiler drops the checks of reads at fixed places in it.
    if <uint64_t> at > <uint64_t> b.size:
        b.size = 0
    else:
        b.data += at
        b.size -= at
    return b

cdef inline i64 size_of(Bytes b) noexcept nogil:
    return b.size

cdef inline i64 u8(Bytes b, i64 at) except -1 nogil:
    if <uint64_t> at >= <uint64_t> b.size:
        return out_of_bounds()
    return b.data[at]

cdef inline i64 be16(Bytes b, i64 at) except -1 nogil:
    if outside(b, at, 2):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    return <unsigned short> (p[0] << 8 | p[1])

cdef inline i64 be32(Bytes b, i64 at) except -1 nogil:
    if outside(b, at, 4):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    return <unsigned int> p[0] << 24 | <unsigned int> p[1] << 16 | <unsigned int> p[2] << 8 | <unsigned int> p[3]

cdef inline i64 be64(Bytes b, i64 at) except? -1 nogil:
    if outside(b, at, 8):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    return <i64> (
        <uint64_t> p[0] << 56 | <uint64_t> p[1] << 48 | <uint64_t> p[2] << 40 | <uint64_t> p[3] << 32
        | <uint64_t> p[4] << 24 | <uint64_t> p[5] << 16 | <uint64_t> p[6] << 8 | <uint64_t> p[7]
    )

cdef inline i64 le16(Bytes b, i64 at) except -1 nogil:
    if outside(b, at, 2):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    return <unsigned short> (p[1] << 8 | p[0])

cdef inline i64 le32(Bytes b, i64 at) except -1 nogil:
    if outside(b, at, 4):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    return <unsigned int> p[3] << 24 | <unsigned int> p[2] << 16 | <unsigned int> p[1] << 8 | <unsigned int> p[0]

cdef inline i64 word16(Bytes b, i64 at, bint big) except -1 nogil:
    return be16(b, at) if big else le16(b, at)

cdef inline i64 word32(Bytes b, i64 at, bint big) except -1 nogil:
    return be32(b, at) if big else le32(b, at)

cdef inline i64 wrapped(i64 value) noexcept nogil:
    return value

cdef inline i64 spread(i64 value) noexcept nogil:
    return <i64> (<uint64_t> value * <uint64_t> 0x2545F4914F6CDD1D)

cdef inline i64 unwrap_psn(i64 wire_psn, i64 near) noexcept nogil:
    return near + (wire_psn - near + 0x800000 & 0xFFFFFF) - 0x800000

cdef inline i64 put8(Bytes b, i64 at, i64 value) except -1 nogil:
    if <uint64_t> at >= <uint64_t> b.size:
        return out_of_bounds()
    b.data[at] = <unsigned char> value
    return at + 1

cdef inline i64 put_be16(Bytes b, i64 at, i64 value) except -1 nogil:
    if outside(b, at, 2):
        return out_of_bounds()
    b.data[at] = <unsigned char> (value >> 8)
    b.data[at + 1] = <unsigned char> value
    return at + 2

cdef inline i64 put_le32(Bytes b, i64 at, i64 value) except -1 nogil:
    if outside(b, at, 4):
        return out_of_bounds()
    cdef unsigned char* p = b.data + at
    p[0], p[1] = <unsigned char> value, <unsigned char> (value >> 8)
    p[2], p[3] = <unsigned char> (value >> 16), <unsigned char> (value >> 24)
    return at + 4

cdef inline i64 put_le64(Bytes b, i64 at, i64 value) except -1 nogil:
    return put_le32(b, put_le32(b, at, value), value >> 32)

cdef inline i64 put_bytes(Bytes b, i64 at, Bytes source, i64 start, i64 count) except -1 nogil:
    if outside(b, at, count) or outside(source, start, count):
        return out_of_bounds()
    if count:
        memcpy(b.data + at, source.data + start, count)
    return at + count


cdef extern from "Python.h":
    void* list_item "PyList_GetItem" (void* items, Py_ssize_t at) noexcept nogil
    Py_ssize_t list_size "PyList_Size" (void* items) noexcept nogil

cdef extern from *:
    """
    // Without the empty statement, GCC drops calls to a function that only prefetches, as having no effect.
    #define rdmascope_prefetch(place) ({ __builtin_prefetch(place); __asm__ volatile (""); })
    """
    void prefetch "rdmascope_prefetch" (const void* place) noexcept nogil
    int leading_zeros "__builtin_clzll" (uint64_t value) noexcept nogil

cdef inline void prefetch_bytes(Bytes b, i64 at) noexcept nogil:
    # A prefetch never faults, so it needs no bounds.
    prefetch(b.data + at)
    prefetch(b.data + at + 64)

cdef inline void prefetch_row(const void* row) noexcept nogil:
    prefetch(row)
    prefetch(<const char*> row + 64)

cdef inline void prefetch_onward(const void* row) noexcept nogil:
    prefetch(<const char*> row + 1024)
    prefetch(<const char*> row + 1088)

cdef inline i64 bit_length(i64 positive) noexcept nogil:
    return 64 - leading_zeros(positive)

# These read a list without the GIL, so no other thread may change that list.
cdef inline bint vacant(list items, i64 at) noexcept nogil:
    return not 0 <= at < list_size(<void*> items) or list_item(<void*> items, at) == <void*> None

cdef inline i64 length_of(list items) noexcept nogil:
    return list_size(<void*> items)

cdef inline void* borrowed(list items, i64 at) noexcept nogil:
    return list_item(<void*> items, at)

cdef inline bint is_none(void* item) noexcept nogil:
    return item == <void*> None
