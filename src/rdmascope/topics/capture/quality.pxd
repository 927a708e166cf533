cimport cython

from enums.Check cimport Check
from enums.Note cimport Note
from enums.Status cimport Status
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.tally.tally cimport Evidence, EventCounts, add_to


@cython.final
cdef class QualityTracker:
    cdef readonly i64 packets, rdma_packets, wire_bytes, first_ns, last_ns, good_icrcs, bad_icrcs, mads_without_bth
    cdef readonly Evidence snapped, malformed
    cdef readonly Evidence unreadable  # snapped inside their transport headers
    cdef readonly Evidence backwards  # its total is the longest step
    cdef readonly object stray_udp_ports  # where datagrams look like RoCE, while no RDMA has been seen
    cdef EventCounts _unjudged
    cdef public object dropped, quirks  # told by the source
    cdef i64 _previous_ns
    cdef i64 _fabrics  # a bit for each

    cdef i64 _step_back(self, FrameRow frame, i64 previous_ns) except -1 nogil
    cdef i64 _count_flaws(self, FrameRow frame, LayersRow found) except -1 nogil
