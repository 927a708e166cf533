from enums.EtherType cimport EtherType
from enums.GreType cimport GreType
from enums.LinkType cimport LinkType
from enums.Replaced cimport Replaced
from enums.TunnelPort cimport TunnelPort
from enums.TunnelProtocol cimport TunnelProtocol
from rdmascope.anonymize.checksums cimport mend_fcs, mend_icrc, mend_sum, mend_vcrc
from rdmascope.anonymize.scribe cimport Scribe
from rdmascope.decode.tunnels cimport inside_ip, inside_mpls, inside_udp, shim_bytes
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef class Envelope:
    cdef Scribe _scribe
    cdef object _storage
    cdef Bytes _scratch
    cdef LayersRow _found
    cdef i64 _depth

    cdef i64 _link(self, i64 link) except -1
    cdef i64 _fabric(self, i64 row, i64 ipoib, i64 ethernet) except -1
    cdef i64 _inner(self, i64 inner) except -1
    cdef i64 _ethernet(self, i64 at) except -1
    cdef i64 _network(self, i64 kind, i64 at) except -1
    cdef i64 _labels(self, i64 at) except -1
    cdef i64 _ipv4(self, i64 at) except -1
    cdef i64 _ipv6(self, i64 at) except -1
    cdef i64 _protocol(self, i64 protocol, i64 at, i64 end, i64 hosts, i64 size) except -1
    cdef i64 _udp(self, i64 at) except -1
    cdef i64 _tcp(self, i64 at) except -1
    cdef i64 _gre(self, i64 gre, i64 end) except -1
