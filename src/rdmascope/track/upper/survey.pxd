from rdmascope.native cimport *
from rdmascope.rows cimport *
from rdmascope.track.upper.halves cimport *
from rdmascope.track.upper.shapes cimport *


cdef class Survey:
    cdef readonly Halves halves
    cdef readonly i64 frame, clock_ns
    cdef i64 _last_hint, _source, _destination
    cdef bint _roce
    cdef Bytes _packet
    cdef LayersRow _found
    cdef UpperTable _scratch
    cdef IntTable _rules, _hints, _handshakes

    cdef i64 _management(self, Bytes mad) except -1
    cdef i64 _request(self, Bytes body) except -1
    cdef i64 _reply(self, Bytes body) except -1
    cdef i64 _datagram(self, i64 qpn) except -1
    cdef i64 _send(self, i64 qpn, i64 kind) except -1
    cdef i64 _message(self, i64 index, i64 qpn, i64 kind) except -1
    cdef i64 _add(self, i64 to, bint datagram, i64 qpn, i64 born) except -1
    cdef i64 _ruled(self, i64 selector, i64 host, i64 number) except -1
    cdef i64 _obey(self, i64 index, i64 to, bint datagram, i64 qpn) except -1
    cdef i64 _count(self, i64 index, i64 shape, i64 weight) except -1
    cdef i64 _renew(self, HalfRow half) except -1
    cdef i64 _conclude(self, i64 index) except -1
    cdef i64 _hint(self, i64 index, i64 value) except -1
    cdef i64 _vote(self, i64 index, i64 qpn, i64 value, i64 weight) except -1
    cdef i64 _join(self, i64 index, i64 known) except -1
    cdef i64 _join_by_handshake(self, i64 index, i64 qpn) except -1
    cdef i64 _remember(self, i64 source, i64 destination, i64 name, i64 qpn) except -1
    cdef i64 _recall(self, i64 source, i64 destination, i64 name) except -1
