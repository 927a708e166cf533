cimport cython

from enums.CallState cimport CallState
from enums.Check cimport Check
from enums.Layer cimport Layer
from enums.Part cimport Part
from enums.Service cimport Service
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.topics.calls.early cimport *
from rdmascope.decode.upper.flows cimport *
from rdmascope.decode.upper.messages cimport *
from rdmascope.topics.calls.records cimport *
from rdmascope.topics.calls.smb cimport *
from rdmascope.topics.calls.streams cimport *


@cython.final
cdef class Matcher:
    cdef readonly i64 strays, finished
    cdef Streams _streams
    cdef readonly SmbHeaders smb
    cdef object _table, _ended
    cdef CallTable _pool, _done
    cdef UpperTable _scratch
    cdef i64 _used, _free, _frame, _time_ns, _flow, _peer, _psn
    cdef EarlyReplies _early
    cdef bint _damaged
    cdef IntTable _regions

    cdef i64 _packet(self, Bytes packet, LayersRow found, UpperRow row, i64 kind) except -1 nogil
    cdef i64 _stray(self, Bytes message, i64 identifier) except -1 nogil
    cdef i64 _opened(self, i64 index, bint is_nvme) except -1 nogil
    cdef i64 _nvme(self, Bytes message, i64 part_kind) except -1 nogil
    cdef i64 _smb(self, Bytes payload, i64 length, bint first) except -1 nogil
    cdef i64 _smb_request(self, Bytes header) except -1 nogil
    cdef i64 _smb_reply(self, i64 index, Bytes header, i64 frame, i64 time_ns) except -1 nogil
    cdef i64 _rpc(self, Bytes message, bint more) except -1 nogil
    cdef i64 _offer_chunks(self, i64 index, Bytes message, UpperRow row) except -1 nogil
    cdef i64 _offer_segment(self, i64 index, Bytes message, i64 at) except -1 nogil
    cdef i64 _offer(self, i64 index, i64 key, i64 start, i64 length) except -1 nogil
    cdef i64 _transfer(self, Bytes packet, LayersRow found, i64 kind, i64 psn) except -1 nogil
    cdef i64 _long_call(self, Bytes message, i64 psn) except -1 nogil
    cdef CallRow _call(self, i64 index) except NULL nogil
    cdef i64 _find(self, i64 flow, i64 identifier) except -1 nogil
    cdef i64 _open(self, i64 identifier) except -1 nogil
    cdef i64 _answer(self, CallRow call) except -1 nogil
    cdef i64 _close(self, i64 index, i64 state) except -1 nogil
    cdef i64 _grow(self) except -1 with gil
