cimport cython

from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.flow cimport FlowState


@cython.final
cdef class RouteState:
    cdef readonly object route  # a Route
    cdef readonly i64 number
    cdef public RouteState back
    cdef readonly dict flows  # by queue word: the current FlowState, or the ticket of one that is parked
    cdef readonly dict exchanges  # by the communication ID that the source gave each
    cdef public i64 opened  # flows that have sent
    cdef public object other_version  # the route between the same hosts in the other version of RoCE, or None
    cdef public i64 start_of_same_ports  # the first PSN of a requester that it answered on that one's port
    cdef public bint same_ports  # responses were left unpaired for being on another port
    # The flows that still lack a peer, each with its place in their order.
    cdef readonly dict unpaired
    cdef dict _by_port
    cdef dict _by_psn  # None while there are few
    cdef i64 _levels  # a bit for each size of range that `_by_psn` has held

    cdef i64 list_unpaired(self, FlowState flow) except -1
    cdef i64 unlist(self, FlowState flow) except -1
    cpdef i64 reindex(self, FlowState flow) except -1
    cdef i64 _unindex(self, FlowState flow) except -1
    cdef dict sharing_port(self, i64 port)
    cdef list senders_of(self, i64 psn, i64 port)
