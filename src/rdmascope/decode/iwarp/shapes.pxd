from enums.Mpa cimport Mpa
from enums.PduKind cimport PduKind
from rdmascope.kernel.native cimport *

cdef i64 greeting_kind(Bytes start) except -1 nogil
cdef i64 fpdu_size(Bytes start) except -1 nogil
cdef i64 next_fpdu(Bytes data, i64 at) except -1 nogil
