cimport cython

from rdmascope.kernel.native cimport *
from rdmascope.tally.events cimport Occurrences
from rdmascope.tally.histogram cimport Histogram

cdef inline Bytes inside(bytes packed):
    # As `whole`, without the cost of a memory view. The caller keeps `packed` alive.
    return Bytes(<unsigned char*> packed, len(packed))

cdef inline bytes copy_of(Bytes b):
    return (<char*> b.data)[:b.size]


@cython.final
cdef class Packer:
    cdef bytearray _storage
    cdef Bytes _out
    cdef i64 _at

    cdef i64 number(self, i64 value) except -1
    cdef i64 fixed(self, i64 value, i64 size) except -1
    cdef i64 raw(self, Bytes source) except -1
    cdef i64 occurrences(self, Occurrences some) except -1
    cdef i64 histogram(self, Histogram values) except -1
    cdef bytes take(self)
    cdef i64 _make_room(self, i64 count) except -1


@cython.final
cdef class Unpacker:
    cdef bytes _packed
    cdef Bytes _in
    cdef i64 _at

    cpdef i64 number(self) except? -1
