cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from enums.Family cimport Family
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# A Key. `traits`, `scope` and the last four members are for the table's owner.
cdef struct KeyEntry:
    int64_t source_high
    int64_t source_low
    int64_t destination_high
    int64_t destination_low
    uint8_t family
    uint8_t traits  # of Trait
    int32_t scope  # of its first packet; see key.py
    int64_t queue  # a queue word; see key.py
    uint32_t originals
    uint32_t repeated
    int64_t last_identity
    int64_t other_identity  # of the latest request if that was a response, and the other way round

ctypedef KeyEntry[::1] KeyEntries
ctypedef KeyEntry* KeyRow
ctypedef int32_t[::1] Slots

cdef i64 family_of(LayersRow found) noexcept nogil
cdef i64 host_word(Bytes packet, LayersRow found, i64 destination, i64 low) except? -1 nogil
cdef i64 queue_word(i64 queue, i64 source_queue) noexcept nogil
cdef i64 scope_of(Bytes packet, LayersRow found) except -1 nogil
cdef i64 tenant_word(i64 word, i64 scope) noexcept nogil
cdef i64 word_back(i64 word) noexcept nogil


@cython.final
cdef class KeyTable:
    cdef readonly i64 added  # keys, ever
    cdef readonly object rows
    cdef KeyEntries entries  # the same rows
    cdef Slots _slots  # a hash table of them
    cdef IntArray _spare  # the unused ones, as a stack
    cdef i64 _spare_count
    cdef IntArray _expected  # the slots of the last few calls of `expect`
    cdef i64 _turn  # among those

    cdef i64 number(self, Bytes packet, LayersRow found, i64 word) except -1 nogil
    cdef i64 expect(self, Bytes packet, LayersRow found, i64 word) except -1 nogil
    cdef i64 _list(self, i64 row) except -1 nogil
    cdef i64 _add(self) except -1 nogil
    cdef i64 _grow(self) except -1 with gil
