cimport cython

from enums.Check cimport Check
from enums.Note cimport Note
from enums.Status cimport Status
from rdmascope.kernel.native cimport *
from rdmascope.kernel.rows cimport *
from rdmascope.tally.events cimport Occurrences, EventCounts


@cython.final
cdef class QualityTracker:
    cdef readonly i64 packets, rdma_packets, wire_bytes, first_ns, last_ns, good_icrcs, bad_icrcs, mads_without_bth
    cdef readonly Occurrences snapped, malformed
    cdef readonly Occurrences unreadable
    cdef readonly Occurrences backwards
    cdef readonly object stray_udp_ports
    cdef EventCounts _unjudged
    cdef i64 _previous_ns
    cdef i64 _fabrics  # a bit for each

    cdef i64 _count_frames(self, FrameTable frames) except -1 nogil
    cdef i64 _count_snapped(self, FrameTable frames, Bytes notes) except -1 nogil
    cdef i64 _count_fabrics(self, Bytes notes) except -1 nogil
    cdef i64 _step_back(self, FrameRow frame, i64 previous_ns) except -1 nogil
    cdef i64 _count_flaw(self, FrameRow frame, LayersRow found) except -1 nogil
