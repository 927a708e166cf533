from libc.stdint cimport int8_t, int32_t, int64_t, uint16_t

from enums.Control cimport Control
from enums.EtherType cimport EtherType
from enums.LinkType cimport LinkType
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# What a pause frame says of one priority.
cdef struct Pause:
    int64_t frame
    int64_t time_ns
    int64_t source  # a MAC address, or -1
    int32_t interface
    uint16_t quanta
    int8_t priority

ctypedef Pause[::1] PauseTable
ctypedef Pause* PauseRow
