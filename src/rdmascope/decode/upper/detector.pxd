cimport cython

from enums.Origin cimport Origin
from enums.Service cimport Service
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.decode.upper.flows cimport *
from rdmascope.decode.upper.shapes cimport *
from rdmascope.decode.upper.verdicts cimport *


@cython.final
cdef class ProtocolDetector(Verdicts):
    cdef bint _roce
    cdef UpperTable _scratch
    cdef IntTable _rules
    cdef IntArray _openers

    cdef i64 _skip_plain(self, Bytes data, FrameTable frames, LayersTable layers, Bytes opcodes) except -1 nogil
    cdef bint _may_matter(self, Bytes packet, LayersRow found) except -1 nogil
    cdef i64 _read(self, Bytes data, FrameTable frames, LayersTable layers, Bytes opcodes, i64 first) except -1 nogil
    cdef i64 _management(self, Bytes mad) except -1 nogil
    cdef i64 _request(self, Bytes body) except -1 nogil
    cdef i64 _reply(self, Bytes body) except -1 nogil
    cdef i64 _datagram(self, i64 qpn) except -1 nogil
    cdef i64 _send(self, i64 qpn, i64 kind) except -1 nogil
    cdef i64 _message(self, i64 index, i64 qpn, i64 kind) except -1 nogil
    cdef i64 _ruled(self, i64 selector, i64 host, i64 number) except -1 nogil
    cdef i64 _obey(self, i64 index, i64 to, bint datagram, i64 qpn) except -1 nogil


cdef inline void prefetch_layers(LayersRow found) noexcept nogil:
    prefetch(&found.lrh)
    prefetch(&found.limit)
