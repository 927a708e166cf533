from rdmascope.kernel.native cimport *

cdef i64 put_decimal(Bytes out, i64 at, i64 value) except -1 nogil
cdef i64 put_digits(Bytes out, i64 at, i64 value, i64 width) except -1 nogil
cdef i64 digit_count(i64 value) except -1 nogil
cdef i64 put_hex(Bytes out, i64 at, i64 value, i64 width) except -1 nogil
cdef i64 put_seconds(Bytes out, i64 at, i64 nanoseconds) except -1 nogil
cdef i64 put_ipv4(Bytes out, i64 at, i64 value) except -1 nogil
cdef i64 put_ipv6(Bytes out, i64 at, Bytes raw) except -1 nogil
cdef i64 put_mac(Bytes out, i64 at, i64 value) except -1 nogil
