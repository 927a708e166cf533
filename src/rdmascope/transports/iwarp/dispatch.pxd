cimport cython

from enums.Placed cimport Placed
from enums.Sent cimport Sent
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.facts.rows cimport FlowTable
from rdmascope.identify.table cimport family_of, host_word, queue_word, scope_of
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.tally.events cimport Occurrences
from rdmascope.tally.packing cimport Packer
from rdmascope.transports.iwarp.flow cimport TcpFlow
from rdmascope.transports.iwarp.port cimport Port


@cython.final
cdef class TcpFlows:
    cdef readonly dict flows, routes
    cdef readonly Occurrences untracked
    cdef dict _route_numbers, _ports
    cdef i64 _serial, _route, _link_bps

    cdef TcpFlow _open(self, Bytes packet, LayersRow found, SegmentRow segment)
    cdef Port _port(self, object host)
    cdef i64 _number(self, object route) except -1
