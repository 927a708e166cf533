from enums.Part cimport Part
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef i64 ABSENT, SEALED

cdef i64 word(Bytes message, i64 at) except -1 nogil
cdef i64 past_opaque(Bytes message, i64 at) except -1 nogil
cdef i64 locate_rpc(Bytes message, UpperRow row) except -1 nogil
cdef i64 locate_rpc_body(Bytes message, i64 at, UpperRow row) except -1 nogil
cdef i64 wrapping(Bytes message, i64 call) except -1 nogil
cdef i64 locate_network(Bytes message, i64 kind, i64 at, UpperRow row) except -1 nogil
cdef i64 locate_ethernet(Bytes message, UpperRow row) except -1 nogil
