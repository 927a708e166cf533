from libc.stdint cimport uint32_t, uint64_t

from rdmascope.kernel.native cimport *

ctypedef int (*Step)(void*, void*) noexcept nogil
ctypedef int (*Next)(void*) noexcept nogil
ctypedef void (*End)(void*) noexcept nogil
ctypedef uint32_t (*Read32)(void*) noexcept nogil
ctypedef uint64_t (*Read64)(void*) noexcept nogil


# Each takes an ibv_cq_ex, and the offset of one of its members. completions.py has their twins.
cdef inline i64 word_at(i64 queue, i64 member) noexcept nogil:
    return (<i64*> (queue + member))[0]


cdef inline i64 int_at(i64 queue, i64 member) noexcept nogil:
    return (<int*> (queue + member))[0]


cdef inline i64 start_poll(i64 queue, i64 member) noexcept nogil:
    cdef uint32_t no_attributes = 0
    return (<Step> word_at(queue, member))(<void*> queue, &no_attributes)


cdef inline i64 next_poll(i64 queue, i64 member) noexcept nogil:
    return (<Next> word_at(queue, member))(<void*> queue)


cdef inline void end_poll(i64 queue, i64 member) noexcept nogil:
    (<End> word_at(queue, member))(<void*> queue)


cdef inline i64 read32(i64 queue, i64 member) noexcept nogil:
    return (<Read32> word_at(queue, member))(<void*> queue)


cdef inline i64 read64(i64 queue, i64 member) noexcept nogil:
    return <i64> (<Read64> word_at(queue, member))(<void*> queue)
