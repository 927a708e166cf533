cimport cython

from enums.Seen cimport Seen
from enums.Sent cimport Sent
from enums.TcpFlag cimport TcpFlag
from rdmascope.decode.iwarp.rows cimport *
from rdmascope.kernel.native cimport *
from rdmascope.tally.events cimport EventCounts, Occurrences
from rdmascope.tally.histogram cimport Histogram


@cython.final
cdef class Hole:
    cdef i64 start, end, frame, time_ns, ip_id, clock, acked_ns


@cython.final
cdef class Repair:
    cdef i64 what, start, end, frame, time_ns, since_ns, silence_ns, recover, acked_ns


@cython.final
cdef class Sender:
    cdef EventCounts events
    cdef Occurrences copies
    cdef Histogram ack_latency
    cdef list stalls
    cdef bint stalls_complete, window_closed
    cdef i64 high, acked, first, segments, resent, missed, answers, largest, largest_acked, progress_ns, recover
    cdef list _holes, _repairs, _stuck_frames
    cdef i64 _missing_up_to, _last_seq, _last_ns, _ip_id, _clock, _window, _window_ns, _counted_ns
    cdef i64 _timed_end, _timed_ns, _timed_length, _largest_end
    cdef i64 _stuck_at, _stuck_length, _stuck_since_ns, _stuck_first_ns, _stuck_ns, _rewinds, _silent_rewinds
    cdef bint _answered, _timed_out, _counts_ids

    cdef i64 send(self, SegmentRow segment, i64 frame, i64 time_ns) except -1
    cdef i64 acknowledge(self, SegmentRow answer, i64 frame, i64 time_ns) except -1
    cdef i64 in_flight(self) noexcept
    cdef bint is_recovering(self) except -1
    cdef i64 finish(self, i64 frame, i64 time_ns) except -1
    cdef object recovery(self)
    cdef i64 _advance(self, i64 start, SegmentRow segment, i64 frame, i64 time_ns) except -1
    cdef i64 _again(self, i64 start, SegmentRow segment, i64 frame, i64 time_ns) except -1
    cdef Hole _fill(self, i64 start, i64 end)
    cdef i64 _repair(self, i64 what, i64 start, i64 end, i64 frame, i64 time_ns, i64 since_ns) except -1
    cdef i64 _rewind(self, i64 start, i64 length, i64 frame, i64 time_ns) except -1
    cdef i64 _watch_window(self, SegmentRow answer, i64 frame, i64 time_ns) except -1
    cdef i64 _received_twice(self, i64 start, i64 end, i64 time_ns) except -1
    cdef i64 _settle(self, i64 time_ns) except -1
    cdef i64 _count(self, Repair repair, i64 end_ns) except -1
    cdef i64 _missed(self, i64 what, i64 size, i64 frame, i64 time_ns) except -1
