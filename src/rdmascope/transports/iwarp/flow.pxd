cimport cython

from enums.Fabric cimport Fabric
from enums.PairedBy cimport PairedBy
from enums.Priorities cimport Priorities
from enums.Seen cimport Seen
from enums.Sent cimport Sent
from enums.TcpFlag cimport TcpFlag
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.facts.rows cimport FlowPointer
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.tally.events cimport Occurrences, add_to
from rdmascope.tally.packing cimport Packer
from rdmascope.transports.iwarp.messages cimport Messages
from rdmascope.transports.iwarp.pace cimport Pace
from rdmascope.transports.iwarp.port cimport Port
from rdmascope.transports.iwarp.tcp cimport Sender


@cython.final
cdef class TcpFlow:
    cdef TcpFlow peer
    cdef Sender sender
    cdef Messages messages
    cdef Pace pace
    cdef i64 serial, route, queue, scope, packets, wire_bytes, first_frame, first_ns, last_frame, last_ns, responses
    cdef bint opens, is_closed, is_judged
    cdef tuple _by_priority
    cdef Occurrences _marks
    cdef i64 _priority, _identity, _copies, _copy_bytes

    cdef i64 add(self, SegmentRow segment, FrameRow frame) except -1
    cdef i64 _change_priority(self, i64 priority) except -1
    cdef i64 quiet_ns(self) noexcept
    cdef i64 finish(self, i64 end_ns) except -1
    cdef bint is_doubled(self) noexcept
    cdef i64 fill(self, FlowPointer row) except -1
    cdef bytes details(self, Packer packer)
    cdef object trouble(self)
