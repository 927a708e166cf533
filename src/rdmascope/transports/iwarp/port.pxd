cimport cython

from rdmascope.kernel.native cimport *


@cython.final
cdef class Poll:
    cdef i64 speed, _length, _start_ns, _bytes, _packets, _stretches
    cdef list _votes

    cdef inline i64 add(self, i64 wire, i64 time_ns) except -1
    cdef i64 _vote(self, double bps) except -1


@cython.final
cdef class Port:
    cdef i64 sent, _given_bps
    cdef Poll _short, _long

    cdef i64 send(self, i64 wire, i64 time_ns) except -1
    cdef i64 measured_bps(self) noexcept
    cdef i64 link_bps(self) noexcept
