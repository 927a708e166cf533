cimport cython

from enums.Ask cimport Ask
from enums.PairedBy cimport PairedBy
from rdmascope.facts.rows cimport FlowPointer, FlowRow
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.flow cimport FlowState
from rdmascope.transports.bth.pairing.exchanges cimport ExchangeState
from rdmascope.transports.bth.pairing.registry cimport Registry
from rdmascope.transports.bth.pairing.routes cimport RouteState
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable


@cython.final
cdef class Parking:
    cdef Registry _registry
    cdef object _recent  # the latest blocks: their records, and the flows that were born in each
    cdef list _logs  # for each time that flows were parked: their serials, and their records in that order
    cdef dict _routes  # of parked flows, by number

    cdef i64 _park(self, FlowState opener) except -1
    cdef FlowState _restore(self, i64 place)
