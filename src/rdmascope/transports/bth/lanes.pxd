cimport cython

from enums.Ask cimport Ask
from rdmascope.identify.table cimport KeyEntries, KeyEntry, KeyRow
from rdmascope.kernel.native cimport *
from rdmascope.transports.bth.flow cimport Progress
from rdmascope.transports.bth.records cimport Record, RecordRow, RecordTable, RowList


@cython.final
cdef class Lanes:
    cdef RowList rows  # of the block in hand, lane after lane
    cdef RowList _by_key  # its lane; 0 until it is needed
    cdef RowList _by_row
    cdef IntArray _ends  # of each lane in `rows`
    cdef IntArray _stops  # the row at which each lane asked

    cdef i64 sort(self, RecordTable records, KeyEntries keys) except -1
    cdef i64 list_the_rest(self) except -1
