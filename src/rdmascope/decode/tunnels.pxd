from enums.EtherType cimport EtherType
from enums.GreType cimport GreType
from enums.TunnelPort cimport TunnelPort
from enums.TunnelProtocol cimport TunnelProtocol
from rdmascope.kernel.native cimport *

cdef i64 shim_bytes(Bytes packet, i64 kind, i64 at) except -1 nogil
cdef i64 inside_udp(Bytes packet, i64 port, i64 at) except -1 nogil
cdef i64 inside_ip(Bytes packet, i64 protocol, i64 at) except -1 nogil
cdef i64 inside_mpls(Bytes packet, i64 at) except -1 nogil
