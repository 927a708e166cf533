cimport cython

from rdmascope.kernel.native cimport *
from rdmascope.topics.calls.records cimport *
from rdmascope.topics.calls.streams cimport *

cdef i64 READ_COMMAND, WRITE_COMMAND, CANCEL_COMMAND

cdef i64 message_id(Bytes header) except -1 nogil
cdef i64 read_smb_request(CallRow call, Bytes header) except -1 nogil
cdef i64 descriptors_field(Bytes header) except -1 nogil
cdef bint read_smb_reply(CallRow call, Bytes header) except -1 nogil


@cython.final
cdef class SmbHeaders:
    cdef readonly i64 sealed, first_sealed
    cdef Bytes header
    cdef bint fresh
    cdef Streams _streams
    cdef Bytes _piece
    cdef i64 _flow, _frame, _start, _end

    cdef i64 enter(self, i64 flow, i64 frame, Bytes payload, i64 length, bint first) except -1 nogil
    cdef bint advance(self) except -1 nogil
    cdef i64 _open_fragment(self, StreamRow stream, Bytes payload, i64 length) except -1 nogil
    cdef i64 _step(self, StreamRow stream) except -1 nogil
    cdef i64 _lose(self, StreamRow stream) except -1 nogil
