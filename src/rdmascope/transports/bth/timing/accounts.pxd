cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from enums.AckKind cimport AckKind
from enums.Disposition cimport Disposition
from enums.Flag cimport Flag
from enums.Role cimport Role
from enums.Shape cimport Shape
from enums.TimePart cimport TimePart
from enums.Transport cimport Transport
from rdmascope.identify.table cimport KeyEntries, KeyEntry
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.flow cimport FlowState
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable
from rdmascope.transports.bth.timing.ports cimport Path, PathRow, PathTable, Port, PortRow, Ports, PortTable, on_the_wire

# One flow. It opens with the members of TimeSpent (facts/time_spent.py), and those with the parts in their order.
cdef struct Account:
    int64_t link
    int64_t sender
    int64_t receiver
    int64_t window
    int64_t congestion
    int64_t pause
    int64_t recovery
    int64_t unknown
    int64_t data_packets
    int64_t sending_bytes
    int64_t sending_ns
    int64_t last_ns  # of its latest data packet; the next three are its ports' counts just before that
    int64_t port_sent
    int64_t port_received
    int64_t port_paused_ns
    int64_t owed_ns  # time on the link that earlier gaps were too short for, as time stamps come in bunches
    int64_t answer_ns  # of the latest ACK, or of the end of a READ's response
    int64_t notified_ns  # of the latest mark or CNP
    int64_t refused_ns  # of the latest NAK
    int64_t asked_ns  # of the peer's first READ since this flow's latest data
    int64_t granted_ns  # when credits came after there were none
    int64_t unprompted_ns  # the length of its latest wait, if that ended with no cause in sight
    int64_t usual_gap_ns
    int64_t throttled_ns
    int64_t crowded_ns
    int32_t serial
    int32_t psn  # of its latest data packet, as are the next two
    int32_t payload
    int32_t role
    int32_t answered_psn
    int32_t holes  # gaps with PSNs missing
    int32_t source  # its port
    uint8_t not_ready  # 1 after an RNR NAK, and 2 while it sends those packets again
    uint8_t starved  # the latest ACK gave no credit

# Small messages from one host to another. One that the other's data follows at once was its go-ahead.
cdef struct Signal:
    int64_t ports
    int64_t before_ns  # the last one before the latest burst
    int64_t start_ns  # of that burst
    int64_t last_ns

# The latest two pauses of one source and priority.
cdef struct PauseTimer:
    int64_t start_ns
    int64_t end_ns
    int64_t earlier_start_ns
    int64_t earlier_end_ns

ctypedef Account[::1] AccountTable
ctypedef Account* AccountRow
ctypedef Signal[::1] SignalTable
ctypedef Signal* SignalRow
ctypedef PauseTimer[::1] PauseTimerTable
ctypedef PauseTimer* PauseTimerRow

cdef inline void charge(AccountRow account, i64 part, i64 time_ns) noexcept nogil:
    # `part` is always a TimePart.
    (<int64_t*> account)[part & 7] += time_ns


@cython.final
cdef class Accounts:
    cdef readonly object rows
    cdef readonly i64 filled  # rows past this have never been used; row 0 is no flow's
    cdef AccountTable _accounts
    cdef IntArray _free
    cdef i64 _freed
    cdef Ports _ports
    cdef SignalTable _signals
    cdef PauseTimerTable _timers
    cdef i64 _timers_used
    cdef IntTable _pauses  # of the block in hand
    cdef i64 _next_pause

    cdef i64 _run(self, RecordTable records, i64 start, list flows) except -1 nogil
    cdef inline i64 _run_with(self, RecordTable records, i64 start, list flows, PathTable paths, PortTable ports, bint pauses) except -1 nogil
    cdef inline i64 _expect(self, RecordRow packet, PathTable paths) except -1 nogil
    cdef i64 _take_pauses(self, i64 frame) except -1 nogil
    cdef i64 _open(self, PathRow path, RecordRow packet) except -1 nogil
    cdef inline i64 _tell_peer(self, PathRow path, RecordRow packet, list flows) except -1 nogil
    cdef inline i64 _signal(self, PathRow path, i64 now) except -1 nogil
    cdef inline i64 _data(self, PathRow path, RecordRow packet, PortRow source, PortRow destination, bint pauses) except -1 nogil
    cdef i64 _paused_between(self, i64 before, i64 now) except -1 nogil
    cdef inline i64 _split_gap(self, AccountRow account, PathRow path, RecordRow packet, PortRow source, PortRow destination, i64 paused) except -1 nogil
    cdef inline i64 _between_requests(self, AccountRow account, PathRow path, RecordRow packet) except -1 nogil
