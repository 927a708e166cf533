cimport cython

from enums.Ask cimport Ask
from enums.Disposition cimport Disposition
from enums.Flag cimport Flag
from enums.PairedBy cimport PairedBy
from enums.Role cimport Role
from enums.Seen cimport Seen
from enums.Shape cimport Shape
from enums.Trait cimport Trait
from rdmascope.identify.table cimport KeyEntries, KeyEntry, KeyRow
from rdmascope.kernel.native cimport *
from rdmascope.tally.events cimport Occurrences
from rdmascope.transports.bth.flow cimport FlowState, Progress
from rdmascope.transports.bth.lanes cimport Lanes
from rdmascope.transports.bth.pairing.exchanges cimport ExchangeState
from rdmascope.transports.bth.pairing.registry cimport Registry
from rdmascope.transports.bth.pairing.routes cimport RouteState
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable, RowList
from rdmascope.transports.bth.sequence.sequence cimport Sequence


@cython.final
cdef class Dispatcher:
    cdef readonly i64 mads  # of all blocks
    cdef readonly i64 marked  # of the latest; see Progress
    cdef readonly Occurrences untracked  # packets of flows past the limit
    cdef Registry _registry
    cdef Lanes _lanes
    cdef object _crew
    cdef dict _routes  # a cache, by the members of a KeyEntry
    cdef IntTable _prefetch_hints  # by key
    # Of the block in hand.
    cdef object _lookahead
    cdef KeyEntries _keys
    cdef object _doubled_keys
    cdef ByteArray _doubled  # the same
    cdef bytes _handshakes
    cdef Bytes _held  # the same bytes

    cdef i64 _follow_in_lanes(self, object block) except -1
    cdef i64 _add_up(self, Progress done) except -1
    cdef i64 _follow_in_turn(self, RecordTable records, RowList rows, i64 count) except -1
    cdef i64 _help(self, RecordRow packet, i64 row, i64 ask) except -1
    cdef i64 _keyless(self, RecordRow packet) except -1
    cdef RouteState _route_of(self, i64 key)
    cdef FlowState _new_key(self, i64 key)
    cdef i64 _first_packet(self, RecordRow packet, FlowState flow) except -1
    cdef i64 _reuse(self, RecordRow packet, FlowState old) except -1
    cdef i64 _unexpected_response(self, RecordRow packet, FlowState flow) except -1
    cdef i64 _unpaired_response(self, RecordRow packet, i64 row, FlowState flow) except -1
    cdef bint _has_a_rival(self, FlowState flow, RecordRow packet, list candidates) except -1
    cdef bint _is_someone_elses(self, RecordRow packet, list candidates) except -1
    cdef bint _is_hole(self, RecordRow packet, i64 row, FlowState flow) except -1
