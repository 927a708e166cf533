cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from rdmascope.kernel.native cimport *

# One request packet, as last sent. What it shares with a Record is in that order, and so is copied in few moves.
cdef struct Sent:
    int64_t frame
    int64_t time_ns
    int64_t address
    uint32_t rkey
    uint32_t length
    int64_t psn  # unwrapped
    int64_t acked_ns
    int32_t span  # the PSNs it uses
    int32_t answered  # of those, the ones whose READ or atomic response was seen
    uint16_t payload
    uint16_t ip_id
    uint8_t opcode
    uint8_t shape
    uint8_t sends
    uint8_t state  # of SentState

ctypedef Sent* SentRow

cdef inline SentRow entries_in(bytearray storage):
    return <SentRow> <char*> storage


@cython.final
cdef class WindowBudget:
    cdef public i64 slots, reserve


@cython.final
@cython.no_gc
cdef class Window:
    cdef readonly i64 head, tail, size
    cdef bytearray _storage
    cdef SentRow _slots  # a memoryview would cost more memory than a small window
    cdef i64 _mask  # keeps every position within them

    cdef i64 find(self, i64 psn) except -2 nogil
    cdef i64 covering(self, i64 psn) except -2 nogil
    cdef i64 shift_from(self, i64 position) except -1 nogil
    cdef i64 mark(self, i64 first, i64 end, i64 state) except -1 nogil
    cdef i64 grow(self) except -1 with gil


cdef inline SentRow entry_at(Window window, i64 position) noexcept nogil:
    return &window._slots[position & window._mask]

