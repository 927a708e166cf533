from enums.Fabric cimport Fabric
from enums.LinkType cimport LinkType
from enums.Note cimport Note
from enums.Status cimport Status
from enums.Transport cimport Transport
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

cdef i64 walk_plain(
    Bytes data, FrameTable frames, LayersTable layers, Bytes opcodes, Bytes notes, i64 row, i64 roce_port
) except -1 nogil
cdef i64 walk_local(Bytes data, FrameTable frames, LayersTable layers, Bytes opcodes, Bytes notes, i64 row) except -1 nogil
