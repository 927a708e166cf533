from enums.Replaced cimport Replaced
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef class Scribe:
    cdef object _pseudonyms, _batch, _copy
    cdef Bytes _data, _out, _cache
    cdef object _storage
    cdef FrameTable _frames, _places
    cdef i64 _key_secret, _shift_secret, crc_secret
    cdef Bytes packet, out

    cdef i64 open(self, i64 row, i64 limit) except -1
    cdef i64 keep(self, i64 at, i64 count) except -1
    cdef i64 address(self, i64 kind, i64 at, i64 size) except -1
    cdef i64 name(self, i64 at, i64 size) except -1
    cdef i64 key(self, i64 at, bint is_queue_key) except -1
    cdef i64 region(self, i64 at, i64 key_at, bint big) except -1
    cdef i64 _learn(self, Bytes entry, i64 kind, i64 at, i64 size) except -1
    cpdef i64 new_key(self, i64 key) except -1
    cpdef i64 shift(self, i64 key) except -1

cdef i64 scramble(i64 secret, i64 word) except -1
