from libc.stdint cimport int32_t, int64_t

from enums.Family cimport Family
from enums.LinkType cimport LinkType
from enums.Wholeness cimport Wholeness
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *

# A flow sample or a drop report. A `Frame` beside it gives the packet's header.
cdef struct Sample:
    int64_t agent_high
    int64_t agent_low
    int64_t sub_agent
    int64_t source  # the class, from bit 32, and the index
    int64_t port  # an ifIndex: of the source, or else of the input; 0 if neither is known
    int64_t output  # the ifIndex of the output, or 0
    int64_t sequence
    int64_t rate  # 1 in so many; 0 for a drop report, which is not sampled
    int64_t missed  # samples or reports that the agent itself could not send, ever
    int64_t reason  # why it was dropped, or -1
    int32_t agent_family
    int32_t datagram  # its row in the batch

ctypedef Sample[::1] SampleTable
ctypedef Sample* SampleRow
