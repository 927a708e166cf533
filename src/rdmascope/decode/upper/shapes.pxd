from enums.Part cimport Part
from enums.Service cimport Service
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.decode.upper.messages cimport *

cdef i64 UNCLEAR

cdef i64 message_shape(Bytes message, i64 length, bint complete, bint infiniband, UpperRow scratch) except -1 nogil
cdef i64 datagram_shape(Bytes message, i64 length, UpperRow scratch) except -1 nogil
cdef i64 requested_service(Bytes request, bint infiniband) except -1 nogil
cdef i64 private_start(Bytes request) except -1 nogil
cdef bint has_rpc_private_data(Bytes message, i64 at) except -1 nogil
cdef bint is_srp_login(Bytes request) except -1 nogil
cdef bint is_admin_command(Bytes command) except -1 nogil
cdef i64 smb_part(Bytes message, i64 length) except -1 nogil
