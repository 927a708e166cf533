cimport cython

from enums.Message cimport Message
from enums.PairedBy cimport PairedBy
from rdmascope.facts.rows cimport FlowPointer, FlowRow
from rdmascope.identify.table cimport word_back
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.archive cimport Archive, quiet_since
from rdmascope.transports.bth.flow cimport FlowState
from rdmascope.transports.bth.pairing.exchanges cimport Exchanges, ExchangeState
from rdmascope.transports.bth.pairing.routes cimport RouteState
from rdmascope.transports.bth.sequence.sequence cimport Sequence
from rdmascope.transports.bth.sequence.window cimport WindowBudget


@cython.final
cdef class Registry:
    cdef readonly list by_key  # the current FlowState, or None
    cdef readonly dict live  # by serial; all other flows are in the archive
    cdef readonly dict routes  # by Route
    cdef readonly Archive archive
    cdef readonly Exchanges exchanges
    cdef readonly object hints
    cdef public object revive  # makes live flows again from a ticket
    cdef list born  # the flows made since this was last emptied
    cdef WindowBudget budget
    cdef dict _resolved  # SIDR exchanges, by the route and QP that they named
    cdef i64 _serial, _route_number

    cdef FlowState find(self, RouteState route, i64 queue)
    cdef FlowState flow(self, RouteState route, i64 queue)
    cdef FlowState enter(self, RouteState route, i64 queue, i64 serial)
    cdef i64 end(self, FlowState flow, i64 time_ns) except -1
    cdef i64 retire(self, FlowState flow) except -1
    cdef i64 open(self, FlowState flow, i64 transport, i64 port, i64 psn) except -1
    cdef i64 pair(self, FlowState first, FlowState second, i64 by) except -1
    cdef list requesters_of(self, FlowState flow, i64 psn, i64 port)
    cdef i64 follow_exchange(self, ExchangeState exchange, i64 kind, i64 time_ns) except -1
    cdef i64 adopt(self, FlowState flow, ExchangeState exchange) except -1
    cdef i64 _open_datagrams(self, FlowState flow) except -1
    cdef bint _pair_by_hint(self, FlowState flow, i64 psn) except -1
    cdef bint _pair_by_port(self, FlowState flow, i64 transport) except -1
    cdef i64 _establish(self, ExchangeState exchange, i64 time_ns) except -1
    cdef i64 _end_if_older(self, FlowState old, ExchangeState exchange, i64 time_ns) except -1
