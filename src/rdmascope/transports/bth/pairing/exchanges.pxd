cimport cython

from enums.Ending cimport Ending
from enums.Message cimport Message
from enums.Priorities cimport Priorities
from rdmascope.facts.rows cimport ExchangePointer, ExchangeRow, ExchangeTable
from rdmascope.kernel.native cimport *
from rdmascope.tally.packing cimport Packer, copy_of, inside
from rdmascope.transports.bth.pairing.routes cimport RouteState
from rdmascope.transports.bth.records cimport Record, RecordRow


@cython.final
@cython.no_gc
cdef class ExchangeState:
    cdef readonly int serial
    cdef RouteState route  # from the active side to the passive one
    cdef bytes messages, bodies  # packed as facts/exchange.py says
    cdef readonly i64 last_ns
    cdef i64 first_frame, last_frame, refusal
    cdef int sent  # a bit for each kind of message from each side
    cdef int fabric, priority, ending
    cdef bint irregular  # a message came twice, or a REJ came after a REP
    cdef bint closed  # by a DREQ, a DREP or a REJ, after it had made a connection
    # From its REQ and its REP; -1 where they were not captured.
    cdef int active_qpn, passive_qpn, mtu, announced
    # A flow of its connection, which is on `route`; the serial is 0 if there is none.
    cdef readonly int flow_serial
    cdef i64 flow_queue

    cdef bint has(self, i64 kind) noexcept
    cdef i64 add(self, i64 kind, bint from_active, RecordRow packet, Packer packer) except -1
    cdef i64 read(self, i64 kind, Bytes body, Packer packer) except -1


@cython.final
cdef class Exchanges:
    cdef readonly dict all  # by serial
    cdef readonly list untracked  # the first frames past the limit
    cdef i64 _serial
    cdef Packer _packer
    cdef i64 news  # the kind of the message that `add` was last given

    cdef ExchangeState add(self, RouteState route, RecordRow packet, Bytes held)
