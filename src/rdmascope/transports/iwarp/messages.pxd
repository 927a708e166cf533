cimport cython

from enums.Check cimport Check
from enums.Mpa cimport Mpa
from enums.PduKind cimport PduKind
from enums.Rdmap cimport Rdmap
from enums.Seen cimport Seen
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.kernel.native cimport *
from rdmascope.tally.events cimport EventCounts
from rdmascope.tally.histogram cimport Histogram


@cython.final
cdef class Messages:
    cdef EventCounts events
    cdef Histogram sizes, read_first_latency, read_latency
    cdef i64 fpdus, count, payload_bytes, response_bytes, request_frame, request_ns
    cdef bint has_replied, is_peer_to_peer, asks_markers
    cdef object _reads
    cdef i64 _size, _read_ns
    cdef bint _whole, _responding

    cdef i64 add(self, PduRow pdu, Bytes head, Messages peer) except -1
    cdef i64 _greeting(self, PduRow pdu, Bytes head, Messages peer) except -1
    cdef i64 _respond(self, PduRow pdu, Bytes head, Messages peer) except -1
