cimport cython

from enums.Priorities cimport Priorities
from enums.Seen cimport Seen
from enums.Trait cimport Trait
from enums.Transport cimport Transport
from rdmascope.facts.rows cimport FlowPointer, FlowRow, FlowTable
from rdmascope.kernel.native cimport *
from rdmascope.tally.events cimport Occurrences
from rdmascope.tally.packing cimport Packer
from rdmascope.transports.bth.flow cimport FlowState
from rdmascope.transports.bth.sequence.sequence cimport Sequence

cdef i64 quiet_since(FlowState flow) except? -1


@cython.final
cdef class Archive:
    cdef bytearray _rows
    cdef list _details
    cdef dict _troubles
    cdef Packer _packer
    cdef bytearray _scratch_bytes
    cdef FlowTable _scratch  # one row, in those bytes

    cdef i64 add(self, FlowState flow) except -1
    cdef FlowPointer withdraw(self, i64 place) except NULL
    cdef i64 _fill(self, FlowPointer row, FlowState flow) except -1
