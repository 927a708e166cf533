from enums.Part cimport Part
from enums.Service cimport Service
from rdmascope.anonymize.scribe cimport Scribe
from rdmascope.decode.upper.messages cimport *
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef class RpcCopier:
    cdef Scribe _scribe
    cdef IntArray _xids
    cdef UpperTable _scratch

    cdef i64 _transport(self, i64 at) except -1
    cdef i64 _chunk(self, i64 at) except -1
    cdef i64 _segment(self, i64 at) except -1
    cdef i64 _message(self, i64 at) except -1
    cdef i64 _call(self, i64 at) except -1
    cdef i64 _compound(self, i64 at, i64 main) except -1
    cdef i64 _reply(self, i64 at) except -1
    cdef i64 _opaque(self, i64 at) except -1
    cdef i64 _word(self, i64 at) except -1
